"""CSV, TSV and instruments' text exports."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from mvgen.errors import InputError
from mvgen.tables import bulk, cells, grid
from mvgen.tables.layout import HEAD_ROWS, Row, footer_length, usual_width
from mvgen.tables.table import ReadOptions, Table
from mvgen.tables.text import decode

BULK_SIZE = 2**16  # bytes: past this, a regular file is worth handing to a compiled parser
_FOOTER_SIZE = 2**12  # bytes: a longer footer makes a file irregular
_LINE_END = r"\r\n?|\n"
_SPACE, _NO_SEPARATOR = " ", "\x1f"


def read_delimited(path: Path, options: ReadOptions) -> Table:
    source = str(path)
    if path.stat().st_size > BULK_SIZE and not options.transpose:
        with (
            path.open("rb") as file,
            mmap(file.fileno(), 0, access=ACCESS_READ) as mapped,
            suppress(bulk.Irregular, InputError),  # the slow way below names any fault
        ):
            return _read_long(source, mapped, options)
    text, notes = decode(source, path.read_bytes(), options.encoding)
    start = text.lstrip("\r\n")
    separator = _separator(start[: _head_length(start)])
    table = grid.table_from_rows(source, split_rows(source, text, separator), options, separator)
    return replace(table, notes=notes + table.notes)


def _read_long(source: str, data: mmap, options: ReadOptions) -> Table:
    plan, start = opening(source, data, options)
    end, footer = _ending(source, data, start, plan, options)
    table = bulk.read(source, data, range(start, end), plan, options)
    footer = [row._replace(number=row.number + int(table.rows[-1])) for row in footer]
    below = grid.skipped(footer, "below the data") + grid.skipped_between(table.rows)
    return replace(table, notes=list(dict.fromkeys(table.notes + plan.notes + below)))


def opening(source: str, data: mmap, options: ReadOptions) -> tuple[bulk.Plan, int]:
    """What the first rows show, and the byte at which the data start."""
    first_lines = data[: _head_length(data)]
    bulk.require(b"\0" not in first_lines)  # UTF-16, whose bytes cannot be scanned
    head, notes = decode(source, first_lines, options.encoding)
    separator = _separator(head)
    plan = bulk.survey(source, split_rows(source, head, separator), separator, options)
    n_lines = _count_lines(head, separator, plan.first.number - 1)
    above = b"".join(first_lines.splitlines(keepends=True)[:n_lines])
    start = len(above) or len(first_lines) - len(first_lines.removeprefix(codecs.BOM_UTF8))
    return replace(plan, notes=notes + plan.notes), start


def _ending(
    source: str, data: mmap, first: int, plan: bulk.Plan, options: ReadOptions
) -> tuple[int, list[Row]]:
    """The byte at which the data end, and the footer's rows, numbered from there."""
    end = len(data)
    while end > first and not data[max(first, end - _FOOTER_SIZE) : end].strip(plan.padding):
        end -= _FOOTER_SIZE
    start, line_end = max(end - 2 * _FOOTER_SIZE, 0), b"\n" if data.find(b"\n") >= 0 else b"\r"
    for _ in range(2):  # so that even long rows leave a whole one above the footer
        start = max(data.rfind(line_end, 0, start), 0)
    start = max(start + 1, first)
    lines = data[start:].splitlines(keepends=True)
    rows = split_rows(source, decode(source, data[start:], options.encoding)[0], plan.separator)
    bulk.require(len(rows) == len(lines))
    rows = [row for row in rows if any(row.cells)]
    n_data = len(rows) - footer_length(rows, plan.layout)
    bulk.require(n_data > 1)
    last = rows[n_data - 1].number
    footer = [row._replace(number=row.number - last) for row in rows[n_data:]]
    return start + sum(map(len, lines[:last])), footer


def _head_length(text: str | mmap) -> int:
    """Enough whole lines to show the layout."""
    line_end: re.Pattern = re.compile(_LINE_END if isinstance(text, str) else _LINE_END.encode())
    start = 0
    for count, match in enumerate(line_end.finditer(text)):
        end = match.end()
        in_the_data = (end - start) * count > end // 4  # lines of a preamble are short
        if count == HEAD_ROWS or (end > BULK_SIZE // 4 and count > 6 and in_the_data):
            return end
        start = end
    return len(text)


def _split(text: str, separator: str) -> Iterator[list[str]]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == _SPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _count_lines(text: str, separator: str, n_rows: int) -> int:
    """The lines that the first rows take up: a quoted cell may hold several."""
    reader: Any = _split(text, separator)
    list(islice(reader, n_rows))
    return reader.line_num


def split_rows(source: str, text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    try:
        for number, row in enumerate(_split(text, separator), 1):
            rows.append(Row(number, [cell.strip() for cell in row]))
    except csv.Error as error:
        raise InputError(f"{source}, row {len(rows) + 1}: {error}. Is a quote left open?") from None
    if '"' in text:
        for number, row in rows:
            if any(_holds_rows(cell, separator, len(row)) for cell in row if "\n" in cell):
                raise InputError(f"{source}, row {number}: a quote is opened and not closed")
    return rows


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines has swallowed the rows below it."""
    return cell.split("\n")[1].count(separator) >= max(width - 1, 1) and separator != _SPACE


def _separator(head: str) -> str:
    """The one that gives most numbers in rows of equal length. Rarer marks win ties."""
    if declared := re.match(r'"?sep=(.)"?[\r\n]', head):
        return declared[1]
    scores = {mark: _score(head, mark) for mark in "\t;|," if mark in head}
    best = max(scores, key=scores.__getitem__, default=_NO_SEPARATOR)
    numbers, rows = scores.get(best, (0, 0))
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    if 2 * rows <= len(lines) or not numbers:
        spaced_numbers, spaced_rows = _score(head, _SPACE)
        if spaced_numbers > max(spaced_rows, 2 * numbers):
            return _SPACE
    # One column, under a name: with decimal commas, or with separators only in its title.
    is_one_column = len(lines) > 1 and all(map(cells.looks_like_number, lines[1:]))
    if is_one_column and not (best in lines[0] and best in lines[1]):
        return _NO_SEPARATOR
    return best


def _score(head: str, separator: str) -> tuple[int, int]:
    """Numbers, and rows, among the rows of the usual length."""
    try:
        rows = [row for row in _split(head, separator) if row]
    except csv.Error:
        return 0, 0
    width = usual_width(rows) if rows else 1
    usual = [row for row in rows if len(row) == width > 1]
    sample = [cell.strip() for row in usual[-20:] for cell in row[:20]]
    numbers = sum(cells.looks_like_number(cell) is not None for cell in sample)
    return numbers * len(usual) * width // max(len(sample), 1), len(usual)
