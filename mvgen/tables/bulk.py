"""A long, regular text file at the speed of a compiled parser.

The first rows are read as `grid` reads them, and the parser is told what they showed. Whatever it
would pass over in silence raises `Irregular`, so the result is the table that `grid` would give.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from mmap import mmap
from typing import NamedTuple

import numpy as np
import pandas as pd

from mvgen.linalg.threads import map_threads, thread_count
from mvgen.tables import cells, grid
from mvgen.tables.layout import Layout, Row, find_layout
from mvgen.tables.table import ReadOptions, Table, column_names, index_names
from mvgen.tables.text import encoding_notes, encoding_of

LEAST_PART = 2**19  # bytes that are worth a thread
_BLOCK = 2**18  # bytes scanned at a time, to stay in cache
_FEW_ROWS = 500


class Irregular(Exception):
    """The file needs reading cell by cell, to skip something or to name a fault."""


@dataclass(frozen=True)
class Lines:
    """Whole lines of a file, in an encoding where ASCII stands for itself."""

    data: bytes
    separator: str
    given_encoding: str | None

    @cached_property
    def encoding(self) -> str | None:
        return encoding_of(self.data, self.given_encoding)

    @cached_property
    def is_padded(self) -> bool:
        return f"{self.separator} ".encode() in self.data[:_BLOCK]

    def blocks(self, overlap: int = 0) -> Iterator[np.ndarray]:
        for start in range(0, len(self.data), _BLOCK):
            yield np.frombuffer(self.data, np.uint8)[start : start + _BLOCK + overlap]

    def count_separators(self) -> int:
        return sum(int(np.count_nonzero(block == ord(self.separator))) for block in self.blocks())

    def has_leading_zero(self) -> bool:
        """Whether any cell starts as 07 does. NumPy scans ten times faster than a pattern."""
        for block in (np.frombuffer(b"\n" + self.data[:3], np.uint8), *self.blocks(overlap=2)):
            found = block[:-2] == ord(self.separator)
            for mark in b'\r\n"' + b" " * self.is_padded:
                found |= block[:-2] == mark
            found &= block[1:-1] == ord("0")
            found &= block[2:] - ord("0") < 10
            if found.any():
                return True
        return False


@dataclass(frozen=True)
class Plan:
    """What the first rows showed. Columns go by position."""

    separator: str
    layout: Layout
    first: Row
    names: list[str]
    decimal: str
    sure_of_decimal: bool
    text: set[int]  # to be judged cell by cell
    whole: set[int]
    notes: list[str]
    index_names: tuple[str, ...]

    @property
    def padding(self) -> bytes:
        """All that an empty row may hold."""
        return b" \t\r\n" + self.separator.encode()

    @property
    def worthwhile_bytes(self) -> int:
        """With fewer, pandas' work for each column outweighs that for the rows."""
        return _FEW_ROWS * len(",".join(self.first.cells))

    def with_text(self, columns: set[int]) -> "Plan":
        return replace(self, text=self.text | columns, whole=self.whole - columns)


def survey(source: str, head: list[Row], separator: str, options: ReadOptions) -> Plan:
    rows = [row for row in head if any(row.cells)]
    require(rows)
    layout = find_layout(source, rows, options.header_row, set(options.missing))
    body = rows[layout.start :]
    require(body)
    header, columns = grid.header_and_columns(source, layout, body)
    require(all(name or any(column) for name, column in zip(header, columns, strict=True)))
    names = column_names(source, header)
    whole = {i for i, column in enumerate(columns) if cells.are_whole(column)}
    decimal, sure = options.decimal or ".", bool(options.decimal)
    if not options.decimal and len(whole) < len(columns):
        decimal = grid.file_decimal(source, dict(zip(names, columns, strict=True)), body, separator)
        sure = grid.decimal_mark(body) is not None
    require(decimal != separator)
    text = _text_columns(names, columns, whole, decimal, options)
    notes = grid.skipped_above(rows, layout)
    return Plan(
        separator,
        layout,
        body[0],
        names,
        decimal,
        sure,
        text,
        whole - text,
        notes,
        index_names(header),
    )


def _text_columns(
    names: list[str],
    columns: list[Sequence[str]],
    whole: set[int],
    decimal: str,
    options: ReadOptions,
) -> set[int]:
    if options.missing:
        columns = [[cell for cell in column if cell not in options.missing] for column in columns]
    return {
        i
        for i, column in enumerate(columns)
        if options.is_text(names[i])
        or cells.to_numbers(column, decimal)[1]
        or (i not in whole and cells.names_an_id(names[i]))
    }


def read(source: str, data: mmap, body: range, plan: Plan, options: ReadOptions) -> Table:
    """The table in these bytes of the file."""
    parts = [
        Lines(data[start:stop], plan.separator, options.encoding)
        for start, stop in pairwise(_edges(data, body, plan))
    ]
    if plan.whole and any(map_threads(Lines.has_leading_zero, parts)):
        require(len(body) > plan.worthwhile_bytes)
        plan = plan.with_text(plan.whole)
    parsed = map_threads(partial(parse, plan=plan, options=options), parts)
    frames, numbers, lengths = zip(*parsed, strict=True)
    starts = plan.first.number + np.cumsum([0, *lengths[:-1]])
    frame = pd.concat(frames, ignore_index=True)
    ids = [i for i in plan.whole if cells.names_an_id(plan.names[i])]
    if odd := {i for i in ids if frame[i].dtype.kind == "f"}:  # such as the well 1E5, further down
        return read(source, data, body, plan.with_text(odd), options)

    damaged, columns = [], {}
    for i, name in enumerate(plan.names):
        if i in plan.text:
            columns[i], is_damaged = typed(name, frame[i], plan.decimal, options)
            damaged += [name] * is_damaged
        elif options.missing:
            columns[i] = options.blank_missing(frame[i].to_numpy())
    frame = _with_columns(frame, pd.DataFrame(columns, copy=False))
    frame.columns = pd.Index(plan.names)
    return Table(
        source,
        frame,
        rows=np.concatenate([start + lines for start, lines in zip(starts, numbers, strict=True)]),
        has_header=plan.layout.header is not None,
        decimal=plan.decimal,
        damaged=tuple(damaged),
        index_names=plan.index_names,
        notes=encoding_notes((part.encoding for part in parts if plan.text), options.encoding),
    )


def _edges(data: mmap, body: range, plan: Plan) -> list[int]:
    """Line ends that cut the body into parts for the threads. A cut inside quotes fails later."""
    least = max(LEAST_PART, plan.worthwhile_bytes)
    n_parts = min(thread_count(), len(body) // least)
    middles = (body.start + len(body) * part // n_parts for part in range(1, n_parts))
    cuts = {data.find(b"\n", middle, body.stop) + 1 for middle in middles} - {0}
    return sorted({body.start, *cuts, body.stop})


class Parsed(NamedTuple):
    frame: pd.DataFrame
    """With numbers in every column that the plan does not take for text."""
    lines: np.ndarray
    """Each row's line, from 0."""
    n_lines: int


def parse(lines: Lines, plan: Plan, options: ReadOptions) -> Parsed:
    if lines.separator == ";" and not plan.sure_of_decimal:
        require(b"." not in lines.data)  # it may separate thousands
    frame, width = _parse(lines, plan, options), len(plan.names)
    n_lines = len(frame)
    require(frame.index.equals(pd.RangeIndex(n_lines)))  # a long first row becomes an index
    require(_number_kinds(frame, plan) <= {"i", "f"})
    if len(plan.text) == width:  # with no number to be missing, a row of spaces would pass for data
        require(not frame[0].str.isspace().any())
    if frame[width - 1].hasnans:
        frame = _without_empty_rows(frame, lines, plan)
    if frame.shape[1] > width:
        require(frame.iloc[:, width:].isna().all(axis=None))
        frame = frame.iloc[:, :width]
    return Parsed(frame, frame.index.to_numpy(), n_lines)


def require_closed_quotes(written: list[str]) -> None:
    require("\n" not in "".join(written))
    require(not any(cell.lstrip().startswith('"') for cell in written))


def require(condition: object) -> None:
    if not condition:
        raise Irregular


def _parse(lines: Lines, plan: Plan, options: ReadOptions) -> pd.DataFrame:
    gaps = [*cells.NUMBER_GAPS, *(m for m in options.missing if not cells.looks_like_number(m))]
    if not plan.text:
        return _read_csv(lines, plan, gaps, ())
    # Markers and types for each column slow pandas down by a third, so try without them first.
    unlike_text = [i for i in plan.text if cells.looks_like_number(plan.first.cells[i])]
    frame = _read_csv(lines, plan, list(cells.TEXT_GAPS), unlike_text)
    if _number_kinds(frame, plan) <= {"i", "f"} and all(frame[i].dtype == "str" for i in plan.text):
        return frame
    by_column = {i: [""] if i in plan.text else gaps for i in frame.columns}  # NA may be a label
    return _read_csv(lines, plan, by_column, plan.text)


def _number_kinds(frame: pd.DataFrame, plan: Plan) -> set[str]:
    return {dtype.kind for i, dtype in enumerate(frame.dtypes) if i not in plan.text}


def _read_csv(
    lines: Lines, plan: Plan, gaps: list[str] | dict[int, list[str]], text: Iterable[int]
) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(lines.data),
            sep=r"\s+" if lines.separator == " " else lines.separator,
            encoding=lines.encoding if plan.text else lines.given_encoding,
            header=None,
            names=range(len(plan.first.cells)),
            skip_blank_lines=False,
            skipinitialspace=lines.is_padded,
            decimal=plan.decimal,
            dtype=dict.fromkeys(text, "str") or None,
            keep_default_na=False,
            na_values=gaps,
            low_memory=False,  # or a column could have a different type in each of its chunks
        )
    except (ValueError, OverflowError):
        raise Irregular from None


def _without_empty_rows(frame: pd.DataFrame, lines: Lines, plan: Plan) -> pd.DataFrame:
    """pandas fills an empty row with gaps, and a short one too, which is a fault."""
    suspects = frame[frame[len(plan.names) - 1].isna()]
    spaced = lines.separator == " "  # runs of spaces cannot be counted, so each row is looked at
    if not spaced:
        suspects = suspects[suspects.drop(columns=plan.text).isna().all(axis=1)]
    written = lines.data.splitlines() if len(suspects) else []
    require(len(written) in (0, len(frame)))
    filled = {row: written[row] for row in suspects.index if written[row].strip(plan.padding)}
    require(not any(b'"' in line for line in filled.values()))
    empty = [row for row in suspects.index if row not in filled]
    if spaced:
        require(all(len(line.split()) == frame.shape[1] for line in filled.values()))
    else:
        in_empty = b"".join(written[row] for row in empty).count(lines.separator.encode())
        in_others = (len(frame) - len(empty)) * (frame.shape[1] - 1)
        require(lines.count_separators() == in_empty + in_others)
    return _with_integers(frame.drop(index=empty), plan) if empty else frame


def _with_integers(frame: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """Columns of whole numbers that the parser gave as floats, as integers again."""
    if not (plan.whole and len(frame)):
        return frame
    candidates = frame[sorted(plan.whole)].select_dtypes(np.float64)
    values = candidates.to_numpy()
    whole = (np.isfinite(values) & (values == np.round(values))).all(axis=0)
    if not whole.any():
        return frame
    require(np.abs(values[:, whole]).max() < 2**53)
    integers = pd.DataFrame(
        values[:, whole].astype(np.int64), frame.index, candidates.columns[whole]
    )
    return _with_columns(frame, integers)


def _with_columns(frame: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """All at once: setting each column in turn costs the square of their number."""
    if new.empty:
        return frame
    return pd.concat([frame.drop(columns=new.columns), new], axis=1)[frame.columns]


def typed(
    name: str, column: pd.Series, decimal: str, options: ReadOptions
) -> tuple[grid.Column, bool]:
    """As `grid.typed_column`, but labels are looked at once each."""
    codes, distinct = pd.factorize(column.array)
    found, is_text = distinct.tolist(), options.is_text(name)
    if found and cells.are_plain_labels(found, is_text) and set(options.missing).isdisjoint(found):
        return column.array, False
    written = [*(cell.strip() for cell in found), ""]  # a gap has the code -1
    require_closed_quotes(written)
    if is_text or not any(map(cells.looks_like_number, written)):
        return grid.typed_column(name, written, decimal, options)[0][codes], False
    return grid.typed_column(name, np.array(written, object)[codes].tolist(), decimal, options)
