"""A delimited file, a piece at a time. One that fits in memory is a single piece.

Each piece goes to the compiled parser, or is read cell by cell if it is irregular. The numbers of
a large file go to disk as they come; columns of text are judged whole, at the end.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from mvgen.errors import InputError
from mvgen.tables import bulk, cells, grid
from mvgen.tables.delimited import decode, find_separator, head_length, offset_of_row, split_rows
from mvgen.tables.grid import Piece, Plan
from mvgen.tables.mapped import is_large, spooled
from mvgen.tables.table import ReadOptions, Table, not_a_number

SHORT_FILE = 2**16  # bytes: up to this, all the rows are surveyed, and none is left to parse
PIECE = 2**23  # bytes
TAIL = 2**16  # the last piece is about this long, and may hold a footer
MOST_LATE_TEXT = 16  # columns that start as numbers and turn out not to be: each is held in memory


class _Replan(Exception):
    """A piece showed what the first rows did not, so the reading starts again with this plan."""


def read_delimited(path: Path, options: ReadOptions) -> Table:
    source, size = str(path), path.stat().st_size
    on_disk = options.on_disk and is_large(size)
    if (on_disk or size > SHORT_FILE) and not options.transpose:
        # What seems a fault may come of first rows that mislead. In memory, all of them can tell.
        doubts = (bulk.Irregular,) if on_disk else (bulk.Irregular, InputError)
        with (
            path.open("rb") as file,
            mmap(file.fileno(), 0, access=ACCESS_READ) as data,
            suppress(*doubts),
        ):
            plan, start = _plan(source, data[: head_length(data)], options)
            if on_disk:
                return _read_to_disk(plan, file, start, size)
            return grid.table_of(plan, _piece(plan, data, start, plan.first.number, True)[0])
    text, notes = decode(source, path.read_bytes(), options.encoding)
    head = text.lstrip("\r\n")
    separator = find_separator(head[: head_length(head)])
    rows = split_rows(source, text, separator)
    return grid.table_from_rows(source, rows, options, separator, notes)


def _plan(source: str, head: bytes, options: ReadOptions) -> tuple[Plan, int]:
    """What the first lines show, and the byte at which the data start."""
    bulk.require(b"\0" not in head)  # UTF-16, whose bytes cannot be scanned
    text, notes = decode(source, head, options.encoding)
    separator = find_separator(text)
    rows = split_rows(source, text, separator)
    filled = [row.number for row in rows if any(row.cells)]
    bulk.require(len(filled) > 2 and filled[-2] > (options.header_row or 0))  # so some are data
    plan, first = grid.survey(source, rows, options, separator, is_last=False)
    bulk.require(len(plan.names) == plan.width)  # a blank column may have values further down
    plan = replace(bulk.with_types(plan, first), notes=notes + plan.notes)
    return plan, offset_of_row(head, text, separator, plan.first.number)


def _piece(
    plan: Plan, data: bytes | mmap, start: int, first_row: int, is_last: bool
) -> tuple[Piece, int]:
    """The piece in `data[start:]`, and the number of the row after it."""
    with suppress(bulk.Irregular, InputError):
        return bulk.parse(plan, data, start, first_row, is_last)
    text, notes = decode(plan.source, data[start:], plan.options.encoding)
    rows = split_rows(plan.source, text, plan.separator, first_row)
    return replace(grid.piece_of(plan, rows, is_last), notes=notes), first_row + len(rows)


def _read_to_disk(plan: Plan, file: BinaryIO, start: int, size: int) -> Table:
    most_text = len(plan.text) + MOST_LATE_TEXT
    while True:
        file.seek(start)
        kept: list[Piece] = []
        try:
            matrix = spooled(_blocks(plan, _cut(file, size), kept, most_text))
        except _Replan as replan:
            (plan,) = replan.args
            continue
        rows = np.concatenate([piece.rows for piece in kept])
        text = {i: pd.concat([piece.text[i] for piece in kept]) for i in plan.text}
        notes = [note for piece in kept for note in piece.notes]
        return grid.table_of(plan, replace(kept[-1], rows=rows, text=text, notes=notes), matrix)


def _cut(file: BinaryIO, size: int) -> Iterator[tuple[bytes, bool]]:
    """Whole lines that do not end inside quotes, and whether they are the last."""
    is_last = False
    while not is_last:
        left = size - file.tell()
        lines = [file.read(min(PIECE, left - TAIL) if left > 2 * TAIL else left) + file.readline()]
        quotes = lines[0].count(b'"')
        while quotes % 2 and len(lines) < 1000 and (line := file.readline()):
            lines.append(line)
            quotes += line.count(b'"')
        is_last = not lines[0] or file.tell() >= size
        yield b"".join(lines), is_last


def _blocks(
    plan: Plan, parts: Iterable[tuple[bytes, bool]], kept: list[Piece], most_text: int
) -> Iterator[np.ndarray]:
    """The numbers of each piece. The rest of it is added to `kept`."""
    row = plan.first.number
    for data, is_last in parts:
        piece, row = _piece(plan, data, 0, row, is_last)
        if piece.decimal != plan.decimal:
            plan = replace(plan, decimal=piece.decimal)
            if plan.decimal == ",":  # until now, it was taken to be a point
                raise _Replan(plan)
        text = {i: pd.Series(piece.text[i], dtype="str") for i in plan.text}
        kept.append(replace(piece, text=text, numbers=pd.DataFrame()))
        if len(piece.rows):
            yield _matrix(plan, piece, most_text)


def _matrix(plan: Plan, piece: Piece, most_text: int) -> np.ndarray:
    """The columns that the plan takes for numbers. One that is not must be read again, as text."""
    options, decimal = plan.options, plan.decimal or "."
    columns, late, faults = {}, set(), []
    for i in sorted(piece.text.keys() - plan.text):
        column = piece.text[i]
        if isinstance(column, pd.Series):
            column = column.fillna("").str.strip().tolist()
        columns[i], _ = grid.typed_column(plan.names[i], column, decimal, options)
        kinds = "i" if cells.names_an_id(plan.names[i]) else "if"
        if columns[i].dtype.kind not in kinds or cells.decimal_mark(column) not in (None, decimal):
            late.add(i)
            unread = cells.to_numbers(options.blank_markers(column), decimal)[1]
            faults += [(piece.rows[row], i, column[row]) for row in unread[:1]]
    if faults and len(plan.text | late) > most_text:
        row, i, cell = min(faults)
        raise not_a_number(f"{plan.source}, row {row}, column {plan.names[i]!r}", cell)
    if not late:
        frame = grid.with_columns(piece.numbers, columns)
        matrix, whole = frame.to_numpy(np.float64), frame.columns.isin(plan.whole)
        late = set(frame.columns[whole][(abs(matrix[:, whole]) >= 2**53).any(axis=0)])
    if late:
        raise _Replan(plan.with_text(late))
    return options.blank_missing(matrix)
