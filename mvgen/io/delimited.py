"""CSV, TSV and instruments' text exports."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import chardet

from mvgen.errors import InputError
from mvgen.io import bulk, cells, grid
from mvgen.io.layout import HEAD_ROWS, Row, usual_width
from mvgen.io.table import ReadOptions, Table

BULK_SIZE = 2**16  # bytes: past this, a regular file is worth handing to a compiled parser
_ENCODING_SAMPLE = 200_000  # bytes: as far as chardet looks
_LINE_END = r"\r\n?|\n"
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"),  # what Excel saves on Windows
]
_SPACE, _NO_SEPARATOR = " ", "\x1f"


def read_delimited(path: Path, options: ReadOptions) -> Table:
    if path.stat().st_size > BULK_SIZE and not options.transpose:
        with (
            path.open("rb") as file,
            mmap(file.fileno(), 0, access=ACCESS_READ) as mapped,
            suppress(bulk.Irregular, InputError),  # the slow way below names any fault
        ):
            return _read_long(path, mapped, options)
    data = path.read_bytes()
    text = decode(path, data, _encoding(data, options))
    start = text.lstrip("\r\n")
    separator = _separator(start[: _head_length(start)])
    return grid.table_from_rows(
        str(path), split_rows(str(path), text, separator), options, separator
    )


def _read_long(path: Path, data: mmap, options: ReadOptions) -> Table:
    file, head = opening(path, data, options)
    last = split_rows(str(path), decode(path, file.ending[0], file.encoding) + "\n", file.separator)
    return bulk.read(file, split_rows(str(path), head, file.separator), last[0], options)


def opening(path: Path, data: mmap | bytes, options: ReadOptions) -> tuple[bulk.File, str]:
    """The file's dialect, and the lines that show its layout."""
    encoding = _encoding(data[:_ENCODING_SAMPLE], options)
    if decode(path, b",\n", encoding) != ",\n":  # UTF-16, whose bytes cannot be scanned
        raise bulk.Irregular
    head = decode(path, data[: _head_length(data)], encoding)
    return bulk.File(path, data, encoding, _separator(head)), head


def _encoding(data: bytes, options: ReadOptions) -> str:
    found = options.encoding or chardet.detect(data, include_encodings=_ENCODINGS)["encoding"]
    return "utf-8" if found == "ascii" else found or "a known encoding"


def decode(path: Path, data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (LookupError, ValueError):
        raise InputError(
            f"{path} is not text in {encoding}. Give --encoding if it is text; "
            "mvgen also reads workbooks, .mat, .npy and .npz"
        ) from None


def _head_length(text: str | bytes | mmap) -> int:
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


def count_lines(text: str, separator: str, n_rows: int) -> int:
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
