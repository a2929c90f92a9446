"""A table as read from a file, which remembers where each cell came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from mvgen.data.names import NameIndex, abridged
from mvgen.data.text import tidy, to_number
from mvgen.errors import InputError
from mvgen.tables import cells

MOST_LEVELS = 3  # of an unnamed index


@dataclass(frozen=True)
class ReadOptions:
    """What settles a file that can be read in more than one way. See `read_table`."""

    transpose: bool = False
    missing: tuple[str, ...] = ()
    header_row: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    is_text: Callable[[str], bool] = lambda name: False
    on_disk: bool = False  # the numbers of a large text or .npy file are not held in memory
    every_row: bool = False  # even those that a DataSet excludes

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        row = self.header_row
        if not (row is None or (isinstance(row, int | np.integer) and row >= 0)):
            raise InputError("the header row counts from 1, or is 0 for a file without a header")

    def blank_markers(self, column: Sequence[str]) -> Sequence[str]:
        """An empty cell for each that is written as a marker of a gap."""
        return ["" if cell in self.missing else cell for cell in column] if self.missing else column

    def blank_missing(self, values: np.ndarray) -> np.ndarray:
        """NaN for each number that stands for a gap, such as -200."""
        codes = [to_number(code, cells.decimal_mark([code]) or ".") for code in self.missing]
        found = np.any([values == code for code in codes if code is not None], axis=0)
        return np.where(found, np.nan, values) if found.any() else values


@dataclass(frozen=True)
class Table:
    source: str
    options: ReadOptions
    frame: pd.DataFrame
    rows: np.ndarray  # each row's number in the file, from 1
    has_header: bool = True
    decimal: str = "."
    damaged: tuple[str, ...] = ()  # columns of numbers with unreadable cells, held as text
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed
    index_names: tuple[str, ...] = ()  # the first columns, if the header leaves them unnamed
    excluded: tuple[int, ...] = ()  # the places, from 0, of rows that a DataSet leaves out

    @property
    def n_stored(self) -> int:
        return len(self.rows) + len(self.excluded)

    @cached_property
    def names(self) -> list[str]:
        return self.frame.columns.tolist()

    @cached_property
    def columns(self) -> NameIndex:
        return NameIndex(self.names, self.source)

    @cached_property
    def text_names(self) -> list[str]:
        return [name for name, dtype in self.frame.dtypes.items() if dtype.kind == "O"]

    def empty_names(self) -> set[str]:
        suspects = self.frame.loc[:, self.frame.iloc[:1].isna().all()]
        return set(suspects.columns[suspects.isna().all()])

    def place(self, position: int, name: str) -> str:
        along, across = ("column", "row") if self.options.transpose else ("row", "column")
        return f"{self.source}, {along} {self.rows[position]}, {across} {name!r}"

    def take(self, positions: np.ndarray) -> Self:
        frame = self.frame.iloc[positions].reset_index(drop=True)
        return replace(self, frame=frame, rows=self.rows[positions])

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """These columns as a float64 matrix, or an error that names the first cell of text."""
        chosen, text = self.frame[list(names)], set(self.text_names)
        for name in filter(text.__contains__, names):
            chosen[name] = self._parse(name)
        return chosen.to_numpy(dtype=np.float64)

    def labels(self, name: str) -> np.ndarray:
        """A column as text, with "" for gaps."""
        column = self.frame[name]
        if column.dtype.kind == "O":
            return column.fillna("").to_numpy(dtype=object)
        return np.array([number_text(value) for value in column.tolist()], dtype=object)

    def _parse(self, name: str) -> np.ndarray:
        column = self.labels(name).tolist()
        decimal = self.options.decimal or cells.decimal_mark(column) or self.decimal
        values, unread = cells.to_numbers(column, decimal)
        if not self.options.decimal and (at := cells.doubtful_group(column, decimal)) is not None:
            raise InputError(
                f"{self.place(at, name)}: {column[at]!r} could hold a decimal mark or a thousands "
                f"separator. Correct the cell, or give --decimal {decimal} if it is thousands"
            )
        if unread:
            others = f" (nor are {len(unread) - 1} more in that column)" if unread[1:] else ""
            if not unread[1:] and unread[0] < 30 and column[unread[0]].isalpha():
                others = f" (for names in that row, give --header-row {self.rows[unread[0]]})"
            raise not_a_number(self.place(unread[0], name), column[unread[0]], others)
        return values


def not_a_number(place: str, cell: str, remark: str = "") -> InputError:
    return InputError(
        f"{place}: {cell[:60]!r} is not a number{remark}. If it marks a gap, give it as --missing"
    )


def number_text(value: float) -> str:
    """The shortest text that reads back exactly: 1100 for 1100.0, nothing for NaN."""
    return "" if value != value else repr(value).removesuffix(".0")


def header_names(source: str, header: Sequence[str]) -> list[str]:
    """The header's names, with x1, x2... by position where it has none."""
    names = [tidy(cell) or f"x{position}" for position, cell in enumerate(header, 1)]
    first: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if first.setdefault(name, position) != position:
            raise InputError(
                f"{source}: columns {first[name]} and {position} are both named {name!r}. "
                "Rename one, or give --header-row if the names are in another row"
            )
    return names


def index_names(header: Sequence[str]) -> tuple[str, ...]:
    """pandas and R write the labels of the rows first, under no name."""
    blanks = next((position for position, cell in enumerate(header) if cell), 0)
    return tuple(f"x{position + 1}" for position in range(blanks)) if blanks <= MOST_LEVELS else ()


def choose_part(path: Path, part: str | None, names: Sequence[str], noun: str) -> str:
    """The sheet or variable that `FILE:part` asks for, or the only one."""
    if not names:
        raise InputError(f"{path} has no {noun}s")
    if part is not None:
        return NameIndex(names, str(path), noun).find(part)
    if len(names) > 1:
        raise InputError(
            f"{path} has several {noun}s: {abridged(names, 30)}. Pick one, as in {path}:{names[0]}"
        )
    return names[0]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
