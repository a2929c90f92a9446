"""What is asked of a chip, and what comes back."""

from dataclasses import dataclass

import numpy as np

from mvgen.errors import MvgenError

# Fills outputs before each call. It is huge in every number type, so it never passes as an answer.
UNWRITTEN = 0x7B
BLOCK, INPUT = "parameter block", "input"


class ChipFailure(MvgenError):
    """The code does not compile for the chip, does not fit it, or misbehaves on it."""

    row: int | None = None


@dataclass(frozen=True)
class Calls:
    """`int symbol([block,] [row,] outputs...)`, once for each row. Every argument is a pointer.

    `rows=None` is one call without a row. A block is aligned to 8 bytes.
    """

    symbol: str
    rows: np.ndarray | None
    output_bytes: tuple[int, ...] = ()
    block: bytes | None = None

    def row_bytes(self) -> np.ndarray:
        """Each row as the chip sees it: (n, bytes), little-endian."""
        if self.rows is None:
            return np.empty((1, 0), np.uint8)
        rows = np.ascontiguousarray(self.rows, self.rows.dtype.newbyteorder("<"))
        return rows.reshape(len(rows), int(np.prod(rows.shape[1:]))).view(np.uint8)

    def argument_bytes(self) -> dict[str, int]:
        """The size of each argument, in order, by the name that messages give it."""
        sizes = {} if self.block is None else {BLOCK: len(self.block)}
        if self.rows is not None:
            sizes[INPUT] = self.row_bytes().shape[1]
        return sizes | {f"output {i}": size for i, size in enumerate(self.output_bytes, 1)}


@dataclass
class Outcome:
    """The results of one `Calls`, with an entry for each row.

    `instructions` is exact on every chip and row: from the function's first instruction to its
    return, with those that an IT block skips. The sizes are of this function alone, with the tables
    and library code that it pulls in. `stack_bytes` is the peak over these rows.
    """

    status: np.ndarray
    outputs: list[np.ndarray]
    instructions: np.ndarray
    stack_bytes: int
    flash_bytes: int
    ram_bytes: int


@dataclass(frozen=True)
class ChipRun:
    compiler: str
    outcomes: list[Outcome]
