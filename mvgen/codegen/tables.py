"""A model's numbers: constant arrays, or the members of a parameter block."""

import struct
import zlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.codegen.text import c_type

_HEADER_BYTES = 8
_FLASH_READERS = {1: "pgm_read_byte", 2: "pgm_read_word", 4: "pgm_read_dword"}


@dataclass(frozen=True, eq=False)
class CTable:
    """Axes of length 1 are left out of `values` and the C. Templates index them all the same."""

    values: NDArray
    axes: tuple[bool, ...]  # which of the indices count
    name: str = ""
    comment: str = ""
    is_parameter: bool = False
    in_flash: bool = False

    @classmethod
    def of(cls, values: NDArray, whole: bool = False, name: str = "") -> Self:
        """Unless it must be whole, a table of equal numbers is one number."""
        if not whole and (values == values.flat[0]).all():
            values = values[(slice(1),) * values.ndim]
        return cls(values.squeeze(), tuple(size > 1 for size in values.shape), name)

    @property
    def fingerprint(self) -> Hashable:
        return self.values.shape, self.values.dtype, self.values.tobytes()

    @property
    def type(self) -> str:
        return c_type(self.values.dtype)

    @property
    def declarator(self) -> str:
        return self.name + "".join(f"[{size}]" for size in self.values.shape)

    def place(self, *indices: object) -> str:
        """An element, to take the address of."""
        subscripts = (f"[{i}]" for i, counts in zip(indices, self.axes, strict=True) if counts)
        return "params->" * self.is_parameter + self.name + "".join(subscripts)

    def row(self, *indices: object) -> str:
        """All the last axis at these indices."""
        return self.place(*indices).rpartition("[")[0]

    def at(self, *indices: object) -> str:
        """An element's value."""
        place, dtype = self.place(*indices), self.values.dtype
        if not self.in_flash:
            return place
        if dtype.kind == "f":
            return f"pgm_read_float(&{place})"
        if dtype.itemsize == 8:
            return f"read_int64(&{place})"
        return (
            f"({self.type})" * (dtype.kind == "i") + f"{_FLASH_READERS[dtype.itemsize]}(&{place})"
        )


class Identifiers:
    """Hands out identifiers, each once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._given: dict[Hashable, str] = {}

    def of(self, owner: Hashable, wish: str) -> str:
        if owner not in self._given:
            name, number = wish, 1
            while name in self._taken:
                number += 1
                name = f"{wish}_{number}"
            self._taken.add(name)
            self._given[owner] = name
        return self._given[owner]


@dataclass(frozen=True)
class ParameterBlock:
    """Layout id, CRC-32 of the rest, then the tables with the widest type first.

    That order, and padding at the end, leave no compiler a gap to fill in its own way. The CRC is
    that of the little-endian bytes, whatever order the block is in.
    """

    tables: list[CTable]
    structure: int  # a digest of all that a refit must share with the code
    layout: int  # the same, with what the numbers mean

    @classmethod
    def of(cls, tables: list[CTable], structure: object, meaning: object) -> "ParameterBlock":
        tables = sorted(tables, key=lambda table: -table.values.itemsize)
        shapes = [(table.declarator, table.values.dtype.name) for table in tables]
        digest = zlib.crc32(ascii([shapes, structure]).encode())
        # Its first and last bytes differ, so that it cannot be read in the other byte order.
        return cls(tables, digest, zlib.crc32(ascii(meaning).encode(), digest) & ~0x80 | 1 << 31)

    @property
    def padding(self) -> int:
        return -sum(table.values.nbytes for table in self.tables) % 8

    @property
    def parts(self) -> list[tuple[int, int, int]]:
        """The runs of numbers of one width: the first byte, the count of bytes, and that width."""
        counts: Counter[int] = Counter()
        for table in self.tables:
            counts[table.values.itemsize] += table.values.nbytes
        counts += Counter({1: self.padding})
        starts = accumulate(counts.values(), initial=_HEADER_BYTES)
        return list(zip(starts, counts.values(), counts, strict=False))

    @property
    def crc(self) -> int:
        return zlib.crc32(self._payload("<"))

    def _payload(self, order: Literal["<", ">"]) -> bytes:
        arrays = (t.values.astype(t.values.dtype.newbyteorder(order)) for t in self.tables)
        return b"".join(array.tobytes() for array in arrays) + bytes(self.padding)

    def offset_of(self, name: str) -> int | None:
        sizes = accumulate((table.values.nbytes for table in self.tables), initial=_HEADER_BYTES)
        return dict(zip((table.name for table in self.tables), sizes, strict=False)).get(name)

    def to_bytes(self, byteorder: str = "little") -> bytes:
        order: Literal["<", ">"] = "<" if byteorder == "little" else ">"
        return struct.pack(f"{order}II", self.layout, self.crc) + self._payload(order)


def narrowest(indices: ArrayLike, count: int) -> NDArray:
    """In the smallest unsigned type that can tell `count` things apart."""
    return np.asarray(indices).astype(np.min_scalar_type(max(count - 1, 0)))
