"""Find the table among a file's rows: below titles, above footers, with or without a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from mvgen.data.frames import are_numbered
from mvgen.errors import InputError
from mvgen.tables import cells
from mvgen.tables.table import index_names

HEAD_ROWS = 1000  # the table must start within these
_HEAD_CELLS = 800  # enough numbers to tell what each column holds
_SIDE_COLUMNS = 32  # of a wide table, this many on each side show its layout
_AXIS_COLUMNS = 128  # a smooth spectrum can be as even as an axis, but not for this long

_UNIT = re.compile(
    r"[\[(].*[\])]|.*[%°‰].*|[-1]|[kcmnuµμ]?(?:m|g|l|s|v|a|pa|hz|mol|bar)(?:[/^].*|-?[1-3²³])?"
    r"|a\.?u\.?|abs|pp[mb]|min|h|k|rpm|counts?|units?|deg ?[cf]?|text",
    re.IGNORECASE,
)
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|mean|average|avg|median|std\.? ?(?:dev)?|stdev|sd|min|max):?",
    re.IGNORECASE,
)


class Row(NamedTuple):
    number: int  # in the file, from 1
    cells: list[str]


class Cell(Enum):
    GAP, NUMBER, WORD = range(3)


@dataclass(frozen=True)
class Layout:
    header: Row | None
    start: int  # position of the first row of data
    width: int
    numeric: list[int]  # the columns that were looked at, and hold numbers


def filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The row length that accounts for most separators, so that a long preamble cannot win."""
    counts = Counter(map(len, rows))
    repeated = [width for width, count in counts.items() if count > 1 and width > 1]
    if not repeated and counts[1] > 2:
        return 1
    return max(repeated or counts, key=lambda width: counts[width] * (width - 1))


def find_layout(source: str, rows: list[Row], header_row: int | None, gaps: set[str]) -> Layout:
    """Where the names and the data are, given the non-empty rows."""
    if header_row:
        rows_above = sum(row.number < header_row for row in rows[:HEAD_ROWS])
        if rows_above == len(rows) or rows[rows_above].number != header_row:
            raise InputError(f"{source}: row {header_row} is empty, so it cannot be the header")
        head = _Head(rows[rows_above + 1 :] or rows, gaps)
        start = rows_above + 1
        start += start < len(rows) and head.is_units(rows[start])
        return Layout(rows[rows_above], start, head.width, head.numeric)
    head = _Head(rows, gaps)
    header, start = (None, head.first_data()) if header_row == 0 else head.split(source)
    return Layout(header, start, head.width, head.numeric)


def split_footer(rows: list[Row], layout: Layout) -> tuple[list[Row], list[Row]]:
    """The data, and the remarks or summaries below them."""
    end = len(rows)
    while end > 1 and _is_footer(rows[end - 1], rows[end - 2], layout):
        end -= 1
    return rows[:end], rows[end:]


def _is_footer(row: Row, previous: Row, layout: Layout) -> bool:
    if layout.width == 1:
        return row.cells[0].startswith("```")
    first = next(cell for cell in row.cells if cell)
    if first == row.cells[0] and layout.numeric and _SUMMARY.fullmatch(first):
        return previous.cells[0] != first  # a repeated word is a class
    if cells.looks_like_number(first) or first in cells.NUMBER_GAPS:
        return False
    set_apart = row.number > previous.number + 1
    if len(row.cells) < layout.width:
        return set_apart or not any(map(cells.looks_like_number, row.cells))
    return filled(row) == 1 and first == row.cells[0] and (set_apart or 0 in layout.numeric)


class _Head:
    """The first rows of a file, and what they show about its columns."""

    def __init__(self, rows: list[Row], gaps: set[str]) -> None:
        self.gaps = cells.NUMBER_GAPS | gaps
        self.width = usual_width([row.cells for row in rows[:HEAD_ROWS]])
        columns = range(self.width)
        self.seen = sorted({*columns[:_SIDE_COLUMNS], *columns[-_SIDE_COLUMNS:]})
        kinds, counts = [], []
        for row in rows[:HEAD_ROWS]:
            kinds.append(self._kinds(row, self.seen))
            counts.append(kinds[-1].count(Cell.NUMBER) if len(row.cells) > self.width // 2 else 0)
            if sum(counts) > _HEAD_CELLS:
                break
        self.rows = rows[: len(kinds)]
        typical = [k for k, n in zip(kinds, counts, strict=True) if n and 2 * n >= max(counts)]
        tallies = [Counter(column) for column in zip(*typical, strict=True)]
        self.numeric = [
            column
            for column, tally in zip(self.seen, tallies, strict=False)
            if tally[Cell.NUMBER] >= max(tally[Cell.WORD], 1)
        ]
        if 4 * len(typical) < len(self.rows) and max(counts) < 2 and not any(counts[-3:]):
            self.numeric = []  # a few numbers among labels
        self.usual_count = sorted(k.count(Cell.NUMBER) for k in typical or [[]])[len(typical) // 2]

    def _kinds(self, row: Row, columns: list[int]) -> list[Cell]:
        picked = [row.cells[column] if column < len(row.cells) else "" for column in columns]
        is_number = cells.looks_like_number
        return [
            Cell.GAP if cell in self.gaps else Cell.NUMBER if is_number(cell) else Cell.WORD
            for cell in picked
        ]

    def _tally(self, row: Row) -> tuple[int, int]:
        """The numbers and the words that a row has in the columns of numbers."""
        kinds = self._kinds(row, self.numeric)
        return kinds.count(Cell.NUMBER), kinds.count(Cell.WORD)

    def _first_dense(self) -> int:
        for position, row in enumerate(self.rows):
            numbers, words = self._tally(row)
            if numbers > words and 2 * numbers > self.usual_count:
                return position
        return next(i for i, row in enumerate(self.rows) if self._tally(row)[0])

    def first_data(self) -> int:
        """Where data start if nothing names them: sparse rows count, titles do not."""
        if not self.numeric:
            return next(i for i, row in enumerate(self.rows) if len(row.cells) == self.width)
        position = self._first_dense()
        while position:
            row = self.rows[position - 1]
            numbers, words = self._tally(row)
            is_title = filled(row) == 1 and row.cells[0] not in self.gaps and not numbers
            if words or is_title or len(row.cells) != self.width:
                break
            position -= 1
        return position

    def split(self, source: str) -> tuple[Row | None, int]:
        """The header, and the position of the first row of data."""
        if not self.numeric:
            position = self.first_data()
            return self.rows[position], position + 1
        dense = self._first_dense()
        row = self.rows[dense]
        named = [i for i in range(dense) if self._names_columns(self.rows[i])]
        is_axis = self._is_axis(row, self.rows[dense + 1 :])
        if named:
            return self._split_below_names(named, dense, is_axis)
        if (top := self._numbered_header(dense)) is not None:
            return self.rows[top], top + 1
        if is_axis is None or (not is_axis and self._tally(row)[1]):
            raise InputError(
                f"{source}: row {row.number} could be names or data. Give --header-row "
                f"{row.number} if it names the columns, or --header-row 0 if no row does"
            )
        return (row, dense + 1) if is_axis else (None, self.first_data())

    def _numbered_header(self, dense: int) -> int | None:
        """Where pandas wrote ",0" or ",0,1" for a table that had no names."""
        for position in range(max(dense - 1, 0), dense + 1):
            names, below = self._after_index(self.rows[position]), self.rows[position + 1 :]
            if names and are_numbered(tuple(names)) and below and all(r.cells[0] for r in below):
                return position
        return None

    def _split_below_names(
        self, named: list[int], dense: int, is_axis: bool | None
    ) -> tuple[Row, int]:
        stack, numbers = [named[-1]], [row.number for row in self.rows]
        while (top := stack[0]) - 1 in named and numbers[top - 1] == numbers[top] - 1:
            stack.insert(0, top - 1)
        if len(self.numeric) == 1:
            # Here a bad first cell looks like a second header, so only a unit is passed over.
            stack = [i for i in stack if filled(self.rows[i]) >= filled(self.rows[stack[-1]])]
            stack = stack[:1] if self.width > 1 else stack[-2:]
        if len(self.numeric) == 2:  # and here so does a row with one number and one bad cell
            stack = [i for i in stack if not self._tally(self.rows[i])[0]] or stack
        position = max(reversed(stack), key=lambda i: self._name_count(self.rows[i]))
        if self.width == 1 and not self.is_units(self.rows[stack[-1]]):
            position = stack[-1]
        header, start = self.rows[position], position + 1
        while start < dense and self.is_units(self.rows[start]):
            start += 1
        if is_axis and start == dense and len(self.numeric) >= 8:  # wavelengths below names
            distinct = len(set(header.cells) - {""})
            return header if 2 * distinct > self.width else self.rows[dense], dense + 1
        return header, start

    def _names_columns(self, row: Row) -> bool:
        numbers, words = self._tally(row)
        spans = len(row.cells) >= self.width - 1 and (filled(row) > 1 or self.width == 1)
        lone_name = len(row.cells) == self.width == 2 and not row.cells[0]
        if words and not numbers and self._after_index(row):
            return True
        covers = 2 * (words + numbers) > len(self.numeric)
        return (spans or lone_name) and words >= numbers and covers

    def _after_index(self, row: Row) -> list[str]:
        """The cells of a row that is blank only at its start, as a header is above an index."""
        start = len(index_names(row.cells))
        rest = row.cells[start : max(self.numeric) + 1]
        return rest if start and len(row.cells) == self.width and all(rest) else []

    def _name_count(self, row: Row) -> int:
        names = set(row.cells) - {""}
        return 2 * len(names) - sum(_UNIT.fullmatch(name) is not None for name in names)

    def is_units(self, row: Row) -> bool:
        numbers, words = self._tally(row)
        if numbers or not words:
            return not numbers and "-" in row.cells and set(row.cells) <= {"", "-"}
        below = [row.cells[c] for c in self.numeric if c < len(row.cells) and row.cells[c]]
        if any(cell.startswith("#") for cell in below):
            return False
        return words > 2 or any(map(_UNIT.fullmatch, below))

    def _is_axis(self, row: Row, below: list[Row]) -> bool | None:
        """Whether a row of numbers is wavelengths or positions. None if it could be either."""
        not_numeric = set(self.seen) - set(self.numeric)
        columns = [
            column
            for column, cell in enumerate(row.cells[: min(self.width, _AXIS_COLUMNS)])
            if column not in not_numeric and cell not in self.gaps and cells.looks_like_number(cell)
        ]
        below = [other for other in below[:20] if not _SUMMARY.fullmatch(other.cells[0])]
        if len(columns) < 2 or not below:
            return False
        first, *others = (_values(r, columns) for r in [row, *below])
        body = np.array(others)
        low, high = np.fmin.reduce(body), np.fmax.reduce(body)
        with np.errstate(invalid="ignore", over="ignore"):
            margin = 3 * (high - low) + (0 if len(body) > 5 else 10 * np.abs(high))
            stands_out = ((first < low - margin) | (first > high + margin)).mean() > 0.75
            unevenness, typical = _unevenness(first), np.array([_unevenness(r) for r in body])
            slack = 1.5 if len(columns) >= 12 else 1.001  # pixels drift, and names are rounded
            even = len(columns) > 2 and unevenness < slack and np.median(typical) > slack**3
            counts_up = first[0] in (0, 1) and (np.diff(first) == 1).all() and (body % 1 > 0).any()
        if unevenness < np.inf and (stands_out or even):
            is_sure = len(columns) >= 5 or (stands_out and len(columns) >= 3) or counts_up
            return True if is_sure or self._tally(row)[1] else None
        return None if stands_out and len(set(first)) == len(first) > 4 else False


def _values(row: Row, columns: list[int]) -> np.ndarray:
    picked = [row.cells[column] if column < len(row.cells) else "" for column in columns]
    return cells.to_numbers(picked, cells.decimal_mark(picked) or ".")[0]


def _unevenness(values: np.ndarray) -> float:
    """The longest step over the shortest; infinite unless the values only rise or only fall."""
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    return float(steps.max() / steps.min()) if 0 < steps.min() < np.inf else np.inf
