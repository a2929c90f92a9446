"""Tables whose numbers stay on disk: in the user's .npy file, or in a temporary one."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mvgen.data.blocks import cut, is_mapped
from mvgen.tables.table import Table, number_text

LARGE_FILE = 2**26  # bytes: the commands never hold the numbers of a larger file in memory


def is_large(n_bytes: int) -> bool:
    return n_bytes > LARGE_FILE


def row_runs(X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """A matrix a block at a time, each with its place."""
    for block in cut(X, None, 0):
        yield slice(block.first_row, block.first_row + len(block.X)), block.X


def spooled(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The blocks as one float64 matrix, in a nameless file that lasts as long as the matrix."""
    with tempfile.TemporaryFile() as file:
        n_rows = width = 0
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float64).reshape(-1).data)
            n_rows, width = n_rows + len(block), block.shape[1]
        file.flush()
        if not n_rows * width:
            return np.empty((n_rows, width))
        return np.memmap(file, np.float64, "r", shape=(n_rows, width))


def take_rows(X: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`X[positions]`; on disk if X is, and the positions rise."""
    if not is_mapped(X) or (np.diff(positions) < 0).any():
        return X[positions]
    return spooled(
        block[positions[slice(*positions.searchsorted([rows.start, rows.stop]))] - rows.start]
        for rows, block in row_runs(X[: positions.max(initial=0) + 1])
    )


def mapped_frame(names: list[str], matrix: np.ndarray, others: dict[int, Any]) -> pd.DataFrame:
    """A view of the matrix, with `others` put in among its columns by position."""
    mapped = [name for i, name in enumerate(names) if i not in others]
    frame = pd.DataFrame(matrix, columns=mapped, copy=False)
    with warnings.catch_warnings(action="ignore"):  # joining the columns up would copy them
        for position in sorted(others):
            frame.insert(position, names[position], others[position])
    return frame


@dataclass(frozen=True)
class MappedTable(Table):
    """Reading a column of `frame` would page in the whole matrix, so these methods go by rows."""

    matrix: np.ndarray = field(kw_only=True)
    in_memory: tuple[int, ...] = ()  # the positions of the columns that it lacks, such as text

    @cached_property
    def places(self) -> np.ndarray:
        """Each column's place in the matrix, or -1."""
        on_disk = ~np.isin(np.arange(len(self.names)), self.in_memory)
        return np.where(on_disk, on_disk.cumsum() - 1, -1)

    def take(self, positions: np.ndarray) -> Self:
        matrix = take_rows(self.matrix, positions)
        others = {i: self.frame.iloc[:, i].array[positions] for i in self.in_memory}
        frame = mapped_frame(self.names, matrix, others)
        return replace(self, frame=frame, matrix=matrix, rows=self.rows[positions])

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Left on disk, unless it is small. Neighbouring columns keep the file's own precision."""
        places = self.places[self.frame.columns.get_indexer(pd.Index(names))]
        large = is_large(8 * len(self.rows) * len(names)) and len(names) > 1
        if large and places[0] >= 0 and (np.diff(places) == 1).all():
            return self.matrix[:, places[0] : places[-1] + 1]
        others = super().numbers([name for name, at in zip(names, places, strict=True) if at < 0])
        if (places < 0).all():
            return others

        def blocks() -> Iterator[np.ndarray]:
            for rows, block in row_runs(self.matrix):
                chosen = block.take(places, axis=1).astype(np.float64, copy=False)
                chosen[:, places < 0] = others[rows]
                yield chosen

        return spooled(blocks()) if large else np.concatenate(list(blocks()))

    def labels(self, name: str) -> np.ndarray:
        if self.names.index(name) in self.in_memory:
            return super().labels(name)
        return np.array(list(map(number_text, self.numbers([name])[:, 0].tolist())), dtype=object)

    def empty_names(self) -> set[str]:
        empty = np.ones(self.matrix.shape[1], dtype=bool)
        for _, block in row_runs(self.matrix) if self.matrix.size else ():
            empty &= np.isnan(block).all(axis=0)
            if not empty.any():
                break
        held = self.frame.iloc[:, list(self.in_memory)]
        return {*self.frame.columns[self.places >= 0][empty], *held.columns[held.isna().all()]}
