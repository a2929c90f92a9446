"""Rows of text, from a delimited file or a sheet, as a typed table."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import TypeAlias

import numpy as np
import pandas as pd

from mvgen.errors import InputError
from mvgen.tables import cells
from mvgen.tables.layout import Layout, Row, filled, find_layout, footer_length, usual_width
from mvgen.tables.table import ReadOptions, Table, column_names, counted, index_names

Column: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray


def table_from_rows(source: str, rows: list[Row], options: ReadOptions, separator: str) -> Table:
    """`separator` is "" for a sheet."""
    notes: list[str] = []
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InputError(f"{source} is empty")
    if options.transpose:
        rows = _transposed(source, rows, notes)
    layout = find_layout(source, rows, options.header_row, set(options.missing))
    body = rows[layout.start :]
    if not body:
        raise InputError(f"{source} has a header but no rows of data")
    end = len(body) - footer_length(body, layout)
    notes += skipped_above(rows, layout) + skipped(body[end:], "below the data")
    body = body[:end]
    numbers = np.array([row.number for row in body])

    header, columns = header_and_columns(source, layout, body)
    kept = [i for i, column in enumerate(columns) if header[i] or any(column)]
    names = column_names(source, [header[i] for i in kept])
    by_name = dict(zip(names, (columns[i] for i in kept), strict=True))
    decimal = options.decimal or file_decimal(source, by_name, body, separator)
    typed = {name: typed_column(name, column, decimal, options) for name, column in by_name.items()}
    return Table(
        source,
        pd.DataFrame({name: values for name, (values, _) in typed.items()}),
        rows=numbers,
        has_header=layout.header is not None,
        transposed=options.transpose,
        decimal=decimal,
        damaged=tuple(name for name, (_, is_damaged) in typed.items() if is_damaged),
        notes=notes + skipped_between(numbers),
        index_names=index_names([header[i] for i in kept]),
    )


def skipped_above(rows: list[Row], layout: Layout) -> list[str]:
    notes = skipped([r for r in rows[: layout.start] if r is not layout.header], "above the data")
    if layout.header is None:
        notes.append("no header, so the columns are named x1, x2, ...")
    return notes


def skipped_between(numbers: np.ndarray) -> list[str]:
    empty = int(numbers[-1] - numbers[0]) + 1 - len(numbers)
    return [f"skipped {counted(empty, 'empty row')}"] if empty else []


def skipped(rows: list[Row], where: str) -> list[str]:
    if not rows:
        return []
    text = " ".join(filter(None, rows[0].cells))
    return [
        f"skipped {counted(len(rows), 'row')} {where}, from row {rows[0].number}: {text[:40]!r}"
    ]


def header_and_columns(
    source: str, layout: Layout, body: list[Row]
) -> tuple[list[str], list[Sequence[str]]]:
    """One header cell for each column, after checking that every row has all its cells."""
    columns: list[Sequence[str]] = list(zip_longest(*(row.cells for row in body), fillvalue=""))
    header = list(layout.header.cells) if layout.header else []
    if header and header[0].split(" ")[0] == "#":  # as NumPy writes a header
        header = header[1:] if len(header) > layout.width else [header[0][2:] or "#", *header[1:]]
    used = max(i for i, column in enumerate(columns[: layout.width], 1) if any(column) or i == 1)
    if len(header) == layout.width - 1 == used - 1 > 0 and _start_with_row_names(columns, header):
        header.insert(0, "")  # as R writes a table
    while header and not header[-1] and len(header) > used:
        header.pop()
    width = len(header) or used
    require_width(source, body, width, bool(header))
    return header or [""] * width, columns[:width]


def require_width(source: str, body: list[Row], width: int, has_header: bool) -> None:
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            expected = "the header has" if has_header else "the other rows have"
            raise InputError(
                f"{source}, row {row.number}: {counted(len(row.cells), 'cell')}, but {expected} "
                f"{width}. Is the row cut short, or is there a separator inside a value?"
            )


def _start_with_row_names(columns: list[Sequence[str]], header: list[str]) -> bool:
    first = columns[0]
    counts_up = list(first) == [str(i) for i in range(1, len(first) + 1)]
    names = len(set(first)) == len(first) and not any(map(cells.looks_like_number, first))
    # Otherwise an unquoted decimal comma would pass for this, and shift every name.
    has_points = any("." in cell for column in columns[1:] for cell in column)
    return (counts_up or names) and has_points and not cells.names_an_id(header[0])


def _transposed(source: str, rows: list[Row], notes: list[str]) -> list[Row]:
    """The block between the titles and the footers, with its columns as rows."""
    width = usual_width([row.cells for row in rows])
    most = max(map(filled, rows))
    inside = [
        i
        for i, row in enumerate(rows)
        if len(row.cells) == width
        and (2 * filled(row) > most or not row.cells[0] or cells.looks_like_number(row.cells[0]))
    ]
    first, last = (inside[0], inside[-1]) if inside else (0, len(rows) - 1)
    notes += skipped(rows[:first], "above the data") + skipped(rows[last + 1 :], "below the data")
    _, columns = header_and_columns(source, Layout(None, 0, width, []), rows[first : last + 1])
    return [Row(number, list(column)) for number, column in enumerate(columns, 1) if any(column)]


def decimal_mark(rows: list[Row]) -> str | None:
    return cells.decimal_mark(chain.from_iterable(row.cells for row in rows))


def file_decimal(
    source: str, columns: dict[str, Sequence[str]], body: list[Row], separator: str
) -> str:
    """The file's decimal mark; an error if its numbers read differently under each."""
    if mark := decimal_mark(body):
        return mark
    for name, column in columns.items():
        # Beside plain 735 in a file of semicolons, 1.065 may well be a thousand and 65.
        doubtful = ",." if separator == ";" and any(map(str.isdigit, column)) else ","
        for row, cell in zip(body, column, strict=True):
            if any(mark in cell for mark in doubtful) and cells.looks_like_number(cell):
                raise InputError(
                    f"{source}, row {row.number}, column {name!r}: {cell!r} could hold a decimal "
                    "mark or a thousands separator. Give --decimal , or --decimal ."
                )
    return "."


def typed_column(
    name: str, column: Sequence[str], decimal: str, options: ReadOptions
) -> tuple[Column, bool]:
    """Numbers if every cell is a number or a gap, else text; and whether it is damaged numbers."""
    if options.missing:
        column = ["" if cell in options.missing else cell for cell in column]
    if options.is_text(name) or cells.are_codes(column):
        return _text(column), False
    values, unread = cells.to_numbers(column, decimal)
    if unread and not options.decimal and cells.decimal_mark(column) not in (None, decimal):
        decimal = "," if decimal == "." else "."
        values, unread = cells.to_numbers(column, decimal)
    written = "".join(column).lower() if cells.names_an_id(name) else decimal
    if decimal not in written and (unread or "e" in written):  # IDs such as 12b, or the well 1E5
        return _text(column), False
    if unread:
        return _text(column), cells.are_damaged_numbers(column, values, unread)
    if not options.decimal and cells.doubtful_group(column, decimal) is not None:
        return _text(column), True
    if np.isfinite(values).all() and cells.are_whole(column):
        exact = np.abs(values).max() < 2**53 or not "".join(column).isdigit()
        values = (values if exact else np.array(column)).astype(np.int64)
    return options.blank_missing(values), False


def _text(column: Sequence[str]) -> Column:
    label = {cell: cells.tidy(cell) for cell in set(column) - cells.TEXT_GAPS}
    return pd.array([label.get(cell) for cell in column], dtype="str")
