"""A piece of a long text file at the speed of pandas' compiled parser.

The parser is told what the first rows showed, and is trusted with plain numbers only. Whatever it
would pass over in silence raises `Irregular`, so the table is the one that the cells would give.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from mmap import mmap

import numpy as np
import pandas as pd

from mvgen.linalg.threads import map_threads, thread_count
from mvgen.tables import cells
from mvgen.tables.delimited import decode, encoding_notes, encoding_of, split_rows
from mvgen.tables.grid import Piece, Plan, with_columns
from mvgen.tables.layout import Row, split_footer

LEAST_PART = 2**19  # bytes that are worth a thread
_BLOCK = 2**18  # bytes scanned at a time, to stay in cache
_FEW_ROWS = 500  # with fewer, pandas' work for each column outweighs that for the rows
_FOOTER_SIZE = 2**12  # bytes: a longer footer is irregular


class Irregular(Exception):
    """The rows need reading cell by cell, to skip something or to name a fault."""


def require(condition: object) -> None:
    if not condition:
        raise Irregular


def with_types(plan: Plan, head: Piece) -> Plan:
    """The plan, with what the parser may expect of each column."""
    options, text = plan.options, set()
    whole = frozenset(i for i, column in head.text.items() if cells.are_whole(column))
    for i, name in enumerate(plan.names):
        is_id = i not in whole and cells.names_an_id(name)
        column = options.blank_markers(head.text[i])
        if is_id or options.is_text(name) or cells.to_numbers(column, plan.decimal or ".")[1]:
            text.add(i)
    return replace(plan, whole=whole).with_text(text)


def parse(
    plan: Plan, data: bytes | mmap, start: int, first_row: int, is_last: bool
) -> tuple[Piece, int]:
    """The piece in `data[start:]`, and the number of the row after it."""
    require(plan.decimal != plan.separator)
    end, footer, notes = _ending(plan, data, start) if is_last else (len(data), [], [])
    worthwhile = _FEW_ROWS * len(",".join(plan.first.cells))
    edges = _edges(data, start, end, max(LEAST_PART, worthwhile))
    parts = [_Lines(data[first:last], plan) for first, last in pairwise(edges)]
    if plan.whole and any(map_threads(_Lines.has_leading_zero, parts)):
        require(end - start > worthwhile or 2 * len(plan.whole) < plan.width)
        plan = plan.with_text(plan.whole)
    frames, lengths = zip(*map_threads(partial(_parse, plan=plan), parts), strict=True)
    *starts, next_row = first_row + np.cumsum([0, *lengths])
    rows = np.concatenate([at + each.index for at, each in zip(starts, frames, strict=True)])
    frame = pd.concat(frames, ignore_index=True)
    ids = [i for i in plan.whole if cells.names_an_id(plan.names[i])]
    if odd := {i for i in ids if frame[i].dtype.kind == "f"}:  # such as the well 1E5, further down
        return parse(plan.with_text(odd), data, start, first_row, is_last)
    text = {i: frame[i] for i in plan.text}
    notes += encoding_notes((part.encoding for part in parts if text), plan.options.encoding)
    footer = [row._replace(number=row.number + int(rows[-1])) for row in footer]
    numbers = frame.drop(columns=list(text)) if text else frame
    return Piece(rows, text, numbers, plan.decimal, footer, notes), int(next_row)


def _ending(plan: Plan, data: bytes | mmap, first: int) -> tuple[int, list[Row], list[str]]:
    """The byte at which the data end, the footer's rows numbered from there, and any notes."""
    end = len(data)
    while end > first and _is_empty(data[max(first, end - _FOOTER_SIZE) : end], plan):
        end -= _FOOTER_SIZE
    start, line_end = max(end - 2 * _FOOTER_SIZE, 0), b"\n" if data.find(b"\n") >= 0 else b"\r"
    for _ in range(2):  # so that even long rows leave a whole one above the footer
        start = max(data.rfind(line_end, 0, start), 0)
    start = max(start + 1, first) if start else first
    lines = data[start:].splitlines(keepends=True)
    text, notes = decode(plan.source, data[start:], plan.options.encoding)
    rows = split_rows(plan.source, text, plan.separator)
    require(len(rows) == len(lines))
    body, footer = split_footer([row for row in rows if any(row.cells)], plan.layout)
    require(len(body) > 1)
    last = body[-1].number
    footer = [row._replace(number=row.number - last) for row in footer]
    return start + sum(map(len, lines[:last])), footer, notes


def _is_empty(lines: bytes, plan: Plan) -> bool:
    return not lines.strip(b" \t\r\n" + plan.separator.encode())


def _edges(data: bytes | mmap, start: int, end: int, least: int) -> list[int]:
    """Line ends that cut the bytes into parts for the threads. A cut inside quotes fails later."""
    most = thread_count() if isinstance(data, mmap) else 1  # or the bytes would be held twice
    n_parts = min(most, (end - start) // least)
    middles = (start + (end - start) * part // n_parts for part in range(1, n_parts))
    return sorted({start, end} | {data.find(b"\n", at, end) + 1 or end for at in middles})


@dataclass(frozen=True)
class _Lines:
    """Whole lines of a file, in an encoding where ASCII stands for itself."""

    data: bytes
    plan: Plan

    @cached_property
    def encoding(self) -> str | None:
        return encoding_of(self.data, self.plan.options.encoding)

    @cached_property
    def is_padded(self) -> bool:
        return f"{self.plan.separator} ".encode() in self.data[:_BLOCK]

    def blocks(self, overlap: int = 0) -> Iterator[np.ndarray]:
        for start in range(0, len(self.data), _BLOCK):
            yield np.frombuffer(self.data, np.uint8)[start : start + _BLOCK + overlap]

    def has_leading_zero(self) -> bool:
        """Whether any cell starts as 07 does. NumPy scans ten times faster than a pattern."""
        for block in (np.frombuffer(b"\n" + self.data[:3], np.uint8), *self.blocks(overlap=2)):
            found = block[:-2] == ord(self.plan.separator)
            for mark in b'\r\n"' + b" " * self.is_padded:
                found |= block[:-2] == mark
            found &= block[1:-1] == ord("0")
            found &= block[2:] - ord("0") < 10
            if found.any():
                return True
        return False


def _parse(lines: _Lines, plan: Plan) -> tuple[pd.DataFrame, int]:
    """The rows, with each one's line from 0 as the index; and the number of lines."""
    if plan.separator == ";" and not plan.decimal:
        require(b"." not in lines.data)  # it may separate thousands
    frame, width = _frame(lines, plan), plan.width
    n_lines = len(frame)
    require(frame.index.equals(pd.RangeIndex(n_lines)))  # a long first row becomes an index
    require(_has_numbers(frame, plan))
    for i in plan.text if b'"' in lines.data else ():  # a quote may have been left open
        require(not frame[i].str.contains("\n", regex=False).any())
        require(not frame[i].str.lstrip().str.startswith('"').any())
    if len(plan.text) == width:  # with no number to be missing, a row of spaces would pass for data
        require(not frame[0].str.isspace().any())
    if frame[width - 1].hasnans:
        frame = _without_empty_rows(frame, lines, plan)
    if frame.shape[1] > width:
        require(frame.iloc[:, width:].isna().all(axis=None))
        frame = frame.iloc[:, :width]
    return frame, n_lines


def _frame(lines: _Lines, plan: Plan) -> pd.DataFrame:
    markers = (marker for marker in plan.options.missing if not cells.looks_like_number(marker))
    gaps = [*cells.NUMBER_GAPS, *markers]
    if not plan.text:
        return _read_csv(lines, plan, gaps, ())
    # Markers and types for each column slow pandas down by a third, so try without them first.
    unlike_text = [i for i in plan.text if cells.looks_like_number(plan.first.cells[i])]
    frame = _read_csv(lines, plan, list(cells.TEXT_GAPS), unlike_text)
    if _has_numbers(frame, plan) and all(frame[i].dtype == "str" for i in plan.text):
        return frame
    by_column = {i: [""] if i in plan.text else gaps for i in frame.columns}  # NA may be a label
    return _read_csv(lines, plan, by_column, plan.text)


def _has_numbers(frame: pd.DataFrame, plan: Plan) -> bool:
    """In every column that the plan does not take for text."""
    return all(dtype.kind in "if" for i, dtype in enumerate(frame.dtypes) if i not in plan.text)


def _read_csv(
    lines: _Lines, plan: Plan, gaps: list[str] | dict[int, list[str]], text: Iterable[int]
) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(lines.data),
            sep=r"\s+" if plan.separator == " " else plan.separator,
            encoding=lines.encoding if plan.text else plan.options.encoding,
            header=None,
            names=range(len(plan.first.cells)),
            skip_blank_lines=False,
            skipinitialspace=lines.is_padded,
            decimal=plan.decimal or ".",
            dtype=dict.fromkeys(text, "str") or None,
            keep_default_na=False,
            na_values=gaps,
            low_memory=False,  # or a column could have a different type in each of its chunks
        )
    except (ValueError, OverflowError):
        raise Irregular from None


def _without_empty_rows(frame: pd.DataFrame, lines: _Lines, plan: Plan) -> pd.DataFrame:
    """pandas fills an empty row with gaps, and a short one too, which is a fault."""
    suspects = frame[frame[plan.width - 1].isna()]
    spaced = plan.separator == " "  # runs of spaces cannot be counted, so each row is looked at
    if not spaced:
        suspects = suspects[suspects.drop(columns=plan.text).isna().all(axis=1)]
    written = lines.data.splitlines() if len(suspects) else []
    require(len(written) in (0, len(frame)))
    filled = {row: written[row] for row in suspects.index if not _is_empty(written[row], plan)}
    require(not any(b'"' in line for line in filled.values()))
    empty = [row for row in suspects.index if row not in filled]
    if spaced:
        require(all(len(line.split()) == frame.shape[1] for line in filled.values()))
    else:
        in_empty = b"".join(written[row] for row in empty).count(plan.separator.encode())
        in_others = (len(frame) - len(empty)) * (frame.shape[1] - 1)
        in_all = sum(np.count_nonzero(block == ord(plan.separator)) for block in lines.blocks())
        require(in_all == in_empty + in_others)
    return _with_integers(frame.drop(index=empty), plan) if empty else frame


def _with_integers(frame: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """Columns of whole numbers that the parser gave as floats, as integers again."""
    candidates = frame[sorted(plan.whole)].select_dtypes(np.float64)
    values = candidates.to_numpy()
    whole = (np.isfinite(values) & (values == np.round(values))).all(axis=0)
    require((np.abs(values[:, whole]) < 2**53).all())
    integers = values[:, whole].astype(np.int64).T
    return with_columns(frame, dict(zip(candidates.columns[whole], integers, strict=True)))
