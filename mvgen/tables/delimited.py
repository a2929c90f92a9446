"""The syntax of CSV, TSV and instruments' text exports: their encoding, separator and rows."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from mmap import mmap
from typing import Any

import chardet

from mvgen.errors import InputError
from mvgen.tables import cells
from mvgen.tables.layout import HEAD_ROWS, Row, usual_width

HEAD_SIZE = 2**14  # bytes of data that show the layout
_LINE_END = r"\r\n?|\n"
_SPACE, _NO_SEPARATOR = " ", "\x1f"

# A few words among many numbers cannot tell one code page from another, so only one is offered.
_CODE_PAGE = "cp1252"
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", _CODE_PAGE]
_detect = partial(
    chardet.detect, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False
)


def encoding_of(data: bytes, given: str | None) -> str | None:
    """None if the bytes are not text."""
    return given or _detect(data, max_bytes=len(data) + 1)["encoding"]


def decode(source: str, data: bytes, given: str | None) -> tuple[str, list[str]]:
    """The text, and what the user should be told of it."""
    encoding = encoding_of(data, given)
    try:
        return data.decode(encoding or "").removeprefix("\ufeff"), encoding_notes([encoding], given)
    except (LookupError, ValueError):
        raise InputError(
            f"{source} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Give "
            "--encoding if it is text; mvgen also reads workbooks, .mat, .npy and .npz"
        ) from None


def encoding_notes(used: Iterable[str | None], given: str | None) -> list[str]:
    note = "not UTF-8, so read as Windows-1252. If names or labels look wrong, give --encoding"
    return [note] if not given and _CODE_PAGE in used else []


def head_length(text: str | mmap) -> int:
    """Enough whole lines to show the layout."""
    line_end: re.Pattern = re.compile(_LINE_END if isinstance(text, str) else _LINE_END.encode())
    start = 0
    for count, match in enumerate(line_end.finditer(text)):
        end = match.end()
        in_the_data = (end - start) * count > end // 4  # lines of a preamble are short
        if count == HEAD_ROWS or (end > HEAD_SIZE and count > 6 and in_the_data):
            return end
        start = end
    return len(text)


def _split(text: str, separator: str) -> Iterator[list[str]]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == _SPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def offset_of_row(head: bytes, text: str, separator: str, number: int) -> int:
    """The byte at which a row starts, given these bytes' text. A quoted cell may hold lines."""
    reader: Any = _split(text, separator)
    list(islice(reader, number - 1))
    above = sum(map(len, head.splitlines(keepends=True)[: reader.line_num]))
    return above or len(head) - len(head.removeprefix(codecs.BOM_UTF8))


def split_rows(source: str, text: str, separator: str, first: int = 1) -> list[Row]:
    """Numbered from `first`, with the empty ones."""
    rows: list[Row] = []
    try:
        for number, row in enumerate(_split(text, separator), first):
            rows.append(Row(number, [cell.strip() for cell in row]))
    except csv.Error as error:
        place = f"{source}, row {first + len(rows)}"
        raise InputError(f"{place}: {error}. Is a quote left open?") from None
    if '"' in text:
        for number, row in rows:
            if any(_holds_rows(cell, separator, len(row)) for cell in row if "\n" in cell):
                raise InputError(f"{source}, row {number}: a quote is opened and not closed")
    return rows


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines has swallowed the rows below it."""
    return cell.split("\n")[1].count(separator) >= max(width - 1, 1) and separator != _SPACE


def find_separator(head: str) -> str:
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
