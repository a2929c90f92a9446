"""A text file too large for memory, read a piece at a time into a `MappedTable`.

Each piece goes to the compiled parser, or cell by cell if it is irregular, under the plan that the
first rows showed. Columns of text are judged whole, at the end, as those of a small file are.
"""

from collections.abc import Iterator
from dataclasses import replace
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO, NoReturn

import numpy as np
import pandas as pd

from mvgen.data.blocks import rows_counted_from
from mvgen.errors import InputError
from mvgen.tables import bulk, cells, delimited, grid
from mvgen.tables.layout import Row, footer_length
from mvgen.tables.mapped import MappedTable, spooled
from mvgen.tables.table import ReadOptions
from mvgen.tables.text import decode, encoding_notes

PIECE = 2**23  # bytes
TAIL = 2**16  # the last piece is about this long, and may hold a footer
MOST_LATE_TEXT = 16  # columns that start as numbers and turn out not to be: each is held in memory


class _Replan(Exception):
    """A piece showed what the first rows did not, so the reading starts again."""


def read_in_pieces(path: Path, options: ReadOptions) -> MappedTable:
    """Raises `bulk.Irregular` if the start of the file does not show how to read it."""
    reader = _Reader(path, options)
    while True:
        try:
            return reader.read()
        except _Replan:
            continue


class _Reader:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.source, self.options = path, str(path), options
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            self.plan, self.offset = delimited.opening(self.source, data, options)
        self.encodings: set[str | None] = set()
        self.most_text = len(self.plan.text) + MOST_LATE_TEXT

    def read(self) -> MappedTable:
        plan, texts, numbers = self.plan, list[pd.DataFrame](), list[np.ndarray]()
        text = sorted(plan.text)
        self.below: list[str] = []

        def blocks() -> Iterator[np.ndarray]:
            for frame in self._frames():
                texts.append(frame[text].copy())
                numbers.append(frame.index.to_numpy())
                yield self.options.blank_missing(frame.drop(columns=text).to_numpy(np.float64))

        matrix, rows = spooled(blocks()), np.concatenate(numbers)
        if not len(rows):
            raise InputError(f"{self.source} has a header but no rows of data")
        typed = {i: self._typed(i, pd.concat([part[i] for part in texts])) for i in text}
        guessed = encoding_notes(self.encodings, self.options.encoding)
        return MappedTable.of(
            self.source,
            plan.names,
            matrix,
            {i: column for i, (column, _) in typed.items()},
            rows=rows,
            has_header=self.plan.layout.header is not None,
            decimal=plan.decimal,
            index_names=plan.index_names,
            damaged=tuple(plan.names[i] for i, (_, is_damaged) in typed.items() if is_damaged),
            notes=list(
                dict.fromkeys(guessed + plan.notes + self.below + grid.skipped_between(rows))
            ),
        )

    def _typed(self, i: int, column: pd.Series) -> tuple[grid.Column, bool]:
        name, decimal = self.plan.names[i], self.plan.decimal
        try:
            return bulk.typed(name, column, decimal, self.options)
        except bulk.Irregular:  # cells of several lines, which their pieces have vouched for
            return grid.typed_column(
                name, column.fillna("").str.strip().tolist(), decimal, self.options
            )

    def _frames(self) -> Iterator[pd.DataFrame]:
        """Columns go by position, and the index is each row's number in the file."""
        done = self.plan.first.number - 1
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for data, is_last in _pieces(file, self.path.stat().st_size):
                piece = bulk.Lines(data, self.plan.separator, self.options.encoding)
                self.encodings.add(piece.encoding)
                with rows_counted_from(done):
                    try:
                        bulk.require(not is_last)
                        frame, length = self._quickly(piece)
                    except bulk.Irregular:
                        frame, length = self._cell_by_cell(piece, is_last, done)
                frame.index += done
                done += length
                yield frame

    def _quickly(self, piece: bulk.Lines) -> tuple[pd.DataFrame, int]:
        plan = self.plan
        unsure = plan.whole if plan.whole and piece.has_leading_zero() else set()
        reading = plan.with_text(unsure)
        frame, lines, n_lines = bulk.parse(piece, reading, self.options)
        frame.index = pd.Index(lines + 1)
        ids = {i for i in reading.whole if cells.names_an_id(plan.names[i])}
        if odd := {i for i in ids if frame[i].dtype.kind == "f"}:  # such as the well 1E5
            self._replan_as_text(odd)
        if b'"' in piece.data:
            for i in reading.text:
                bulk.require_closed_quotes(frame[i].dropna().unique().tolist())
        self._read_as_numbers(frame, {i: frame[i].fillna("").str.strip().tolist() for i in unsure})
        bulk.require(not (frame[sorted(plan.whole)].abs() >= 2**53).any(axis=None))
        return frame, n_lines

    def _cell_by_cell(
        self, piece: bulk.Lines, is_last: bool, done: int
    ) -> tuple[pd.DataFrame, int]:
        text, _ = decode(self.source, piece.data, self.options.encoding)
        rows = delimited.split_rows(self.source, text, self.plan.separator)
        body, plan = [row for row in rows if any(row.cells)], self.plan
        if is_last and body:
            end = len(body) - footer_length([Row(0, plan.first.cells), *body], self.plan.layout)
            footer = [row._replace(number=row.number + done) for row in body[end:]]
            body, self.below = body[:end], grid.skipped(footer, "below the data")
        grid.require_width(self.source, body, len(plan.names), self.plan.layout.header is not None)
        columns = {i: [row.cells[i] for row in body] for i in range(len(plan.names))}
        self._check_decimal(body, columns)
        frame = pd.DataFrame(
            {
                i: pd.array(c, "str") if i in plan.text else np.zeros(len(c))
                for i, c in columns.items()
            },
            index=np.array([row.number for row in body], np.int64),
        )
        self._read_as_numbers(frame, {i: c for i, c in columns.items() if i not in plan.text})
        return frame, len(rows)

    def _check_decimal(self, body: list[Row], columns: dict[int, list[str]]) -> None:
        if self.plan.sure_of_decimal:
            return
        named = dict(zip(self.plan.names, columns.values(), strict=True))
        decimal = grid.file_decimal(self.source, dict(named), body, self.plan.separator)
        changed, sure = decimal != self.plan.decimal, grid.decimal_mark(body) is not None
        self.plan = replace(self.plan, decimal=decimal, sure_of_decimal=sure)
        if changed:
            raise _Replan

    def _read_as_numbers(self, frame: pd.DataFrame, columns: dict[int, list[str]]) -> None:
        """A column in which that fails, or loses something, must be read again as text."""
        late, faults = set(), []
        for i, column in columns.items():
            if self.options.missing:
                column = ["" if cell in self.options.missing else cell for cell in column]
            values, unread = cells.to_numbers(column, self.plan.decimal)
            frame[i] = values
            faults += [(frame.index[row], i, column[row]) for row in unread[:1]]
            if unread or self._loses_something(i, column, values):
                late.add(i)
        if faults and len(self.plan.text | late) > self.most_text:
            row, i, cell = min(faults)
            place = f"{self.source}, row {row}, column {self.plan.names[i]!r}"
            raise InputError(
                f"{place}: {cell[:60]!r} is not a number. If it marks a gap, give it as --missing"
            )
        if late:
            self._replan_as_text(late)

    def _loses_something(self, i: int, column: list[str], values: np.ndarray) -> bool:
        plan = self.plan
        if not self.options.decimal and cells.doubtful_group(column, plan.decimal) is not None:
            return True
        if i not in plan.whole:
            return False
        odd_id = cells.names_an_id(plan.names[i]) and not cells.are_whole(column)
        return bool(odd_id or cells.are_codes(column) or (abs(values) >= 2**53).any())

    def _replan_as_text(self, columns: set[int]) -> NoReturn:
        self.plan = self.plan.with_text(columns)
        raise _Replan


def _pieces(file: BinaryIO, size: int) -> Iterator[tuple[bytes, bool]]:
    """Whole lines that do not end inside quotes, and whether they are the last."""
    while left := size - file.tell():
        lines = [file.read(min(PIECE, left - TAIL) if left > 2 * TAIL else left) + file.readline()]
        quotes = lines[0].count(b'"')
        while quotes % 2 and len(lines) < 1000 and (line := file.readline()):
            lines.append(line)
            quotes += line.count(b'"')
        is_last = not lines[0] or file.tell() >= size
        yield b"".join(lines), is_last
        if is_last:
            return
