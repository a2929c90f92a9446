"""Rows of text, from a delimited file or a sheet, as a typed table.

The first rows give a `Plan`, and the rows of data come as one `Piece` or more. However those are
read, the rules here decide what each column holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mvgen.data.text import tidy
from mvgen.errors import InputError
from mvgen.tables import cells
from mvgen.tables.layout import Layout, Row, filled, find_layout, split_footer, usual_width
from mvgen.tables.mapped import MappedTable, mapped_frame
from mvgen.tables.table import ReadOptions, Table, counted, header_names, index_names

Column: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray


@dataclass(frozen=True)
class Plan:
    """What the first rows showed. Columns go by position."""

    source: str
    options: ReadOptions
    separator: str  # "" for a sheet
    layout: Layout
    first: Row  # of data
    width: int  # with any columns that have neither a name nor a value
    names: list[str]
    index_names: tuple[str, ...]
    notes: list[str]
    decimal: str | None  # None until a cell or an option tells
    text: frozenset[int] = frozenset()  # the columns that a compiled parser must leave as text
    whole: frozenset[int] = frozenset()  # of the others, those that start with whole numbers

    def with_text(self, columns: frozenset[int] | set[int]) -> "Plan":
        return replace(self, text=self.text | columns, whole=self.whole - columns)


@dataclass(frozen=True)
class Piece:
    """Rows of data that follow one another. Each column is in `text` or in `numbers`."""

    rows: np.ndarray  # each one's number in the file
    text: dict[int, Any]  # yet to be judged: cells, or a Series of them from the compiled parser
    numbers: pd.DataFrame
    decimal: str | None
    footer: list[Row]
    notes: list[str]


def table_from_rows(
    source: str, rows: list[Row], options: ReadOptions, separator: str, notes: list[str]
) -> Table:
    plan, piece = survey(source, rows, options, separator, is_last=True)
    return table_of(plan, replace(piece, notes=notes))


def survey(
    source: str, rows: list[Row], options: ReadOptions, separator: str, is_last: bool
) -> tuple[Plan, Piece]:
    """The plan that a file's first rows show, and the data among them."""
    notes: list[str] = []
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InputError(f"{source} is empty")
    if options.transpose:
        rows = _transposed(source, rows, notes)
    layout = find_layout(source, rows, options.header_row, set(options.missing))
    above, body = rows[: layout.start], rows[layout.start :]
    if not body:
        raise InputError(f"{source} has a header but no rows of data")
    notes += _skipped([row for row in above if row is not layout.header], "above the data")
    if layout.header is None:
        notes.append("no header, so the columns are named x1, x2, ...")
    body, footer = split_footer(body, layout) if is_last else (body, [])

    header, columns = _header_and_columns(source, layout, body)
    kept = [i for i, column in enumerate(columns) if header[i] or any(column)]
    header, width = [header[i] for i in kept], len(header)
    names = header_names(source, header), index_names(header)
    plan = Plan(source, options, separator, layout, body[0], width, *names, notes, options.decimal)
    piece = _piece(plan, body, [columns[i] for i in kept], footer)
    return replace(plan, decimal=piece.decimal), piece


def piece_of(plan: Plan, rows: list[Row], is_last: bool) -> Piece:
    """Of rows that come anywhere below the header."""
    body, footer = [row for row in rows if any(row.cells)], list[Row]()
    if is_last:  # below the first row, since this piece may hold nothing but the footer
        (_, *body), footer = split_footer([plan.first, *body], plan.layout)
    _require_width(plan.source, body, plan.width, plan.layout.header is not None)
    columns = list(zip(*(row.cells for row in body), strict=False)) or [()] * plan.width
    return _piece(plan, body, columns[: plan.width], footer)


def _piece(plan: Plan, body: list[Row], columns: Sequence[Any], footer: list[Row]) -> Piece:
    decimal = plan.decimal or _decimal_shown(plan, body, columns)
    rows = np.array([row.number for row in body], np.int64)
    no_numbers = pd.DataFrame(index=range(len(rows)))
    return Piece(rows, dict(enumerate(columns)), no_numbers, decimal, footer, [])


def table_of(plan: Plan, piece: Piece, matrix: np.ndarray | None = None) -> Table:
    """From all the rows as one piece. Its numbers may be in a `matrix` on disk instead."""
    names, options, decimal = plan.names, plan.options, piece.decimal or "."
    typed = {i: _typed(names[i], piece.text[i], decimal, options) for i in sorted(piece.text)}
    columns = {i: values for i, (values, _) in typed.items()}
    notes = piece.notes + plan.notes + _skipped(piece.footer, "below the data")
    if empty := int(piece.rows[-1] - piece.rows[0]) + 1 - len(piece.rows):
        notes.append(f"skipped {counted(empty, 'empty row')}")
    facts: dict[str, Any] = {
        "rows": piece.rows,
        "has_header": plan.layout.header is not None,
        "decimal": decimal,
        "damaged": tuple(names[i] for i, (_, is_damaged) in typed.items() if is_damaged),
        "notes": list(dict.fromkeys(notes)),
        "index_names": plan.index_names,
    }
    if matrix is not None:
        frame, held = mapped_frame(names, matrix, columns), tuple(columns)
        return MappedTable(plan.source, options, frame, matrix=matrix, in_memory=held, **facts)
    if options.missing:
        columns |= {i: options.blank_missing(each.to_numpy()) for i, each in piece.numbers.items()}
    frame = with_columns(piece.numbers, columns)
    frame.columns = pd.Index(names)
    return Table(plan.source, options, frame, **facts)


def with_columns(frame: pd.DataFrame, columns: dict[int, Any]) -> pd.DataFrame:
    """All at once, by position: setting each column in turn costs the square of their number."""
    if not columns:
        return frame
    if frame.columns.empty:
        return pd.DataFrame(columns)
    new = pd.DataFrame(columns, frame.index, copy=False)
    others = frame.drop(columns=new.columns, errors="ignore")
    return pd.concat([others, new], axis=1).sort_index(axis=1)


def _skipped(rows: list[Row], where: str) -> list[str]:
    if not rows:
        return []
    text = " ".join(filter(None, rows[0].cells))[:40]
    return [f"skipped {counted(len(rows), 'row')} {where}, from row {rows[0].number}: {text!r}"]


def _header_and_columns(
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
    _require_width(source, body, width, bool(header))
    return header or [""] * width, columns[:width]


def _require_width(source: str, body: list[Row], width: int, has_header: bool) -> None:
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
    notes += _skipped(rows[:first], "above the data") + _skipped(rows[last + 1 :], "below the data")
    _, columns = _header_and_columns(source, Layout(None, 0, width, []), rows[first : last + 1])
    return [Row(number, list(column)) for number, column in enumerate(columns, 1) if any(column)]


def _decimal_shown(plan: Plan, body: list[Row], columns: Sequence[Sequence[str]]) -> str | None:
    """None if no cell tells; an error if the numbers then read differently under each mark."""
    if all(cells.are_whole(row.cells) for row in body):
        return None
    if mark := cells.decimal_mark(chain.from_iterable(row.cells for row in body)):
        return mark
    for name, column in zip(plan.names, columns, strict=True):
        # Beside plain 735 in a file of semicolons, 1.065 may well be a thousand and 65.
        doubtful = ",." if plan.separator == ";" and any(map(str.isdigit, column)) else ","
        for row, cell in zip(body, column, strict=True):
            if any(mark in cell for mark in doubtful) and cells.looks_like_number(cell):
                raise InputError(
                    f"{plan.source}, row {row.number}, column {name!r}: {cell!r} could hold a "
                    "decimal mark or a thousands separator. Give --decimal , or --decimal ."
                )
    return None


def _typed(name: str, column: Any, decimal: str, options: ReadOptions) -> tuple[Column, bool]:
    """`typed_column`; but in a Series, which is long, labels are looked at once each."""
    if not isinstance(column, pd.Series):
        return typed_column(name, column, decimal, options)
    codes, distinct = pd.factorize(column.array)
    found, is_text = distinct.tolist(), options.is_text(name)
    if found and cells.are_plain_labels(found, is_text) and set(options.missing).isdisjoint(found):
        return column.array, False
    written = [*(cell.strip() for cell in found), ""]  # a gap has the code -1
    if is_text or not any(map(cells.looks_like_number, written)):
        return typed_column(name, written, decimal, options)[0][codes], False
    return typed_column(name, np.array(written, object)[codes].tolist(), decimal, options)


def typed_column(
    name: str, column: Sequence[str], decimal: str, options: ReadOptions
) -> tuple[Column, bool]:
    """Numbers if every cell is a number or a gap, else text; and whether it is damaged numbers."""
    column = options.blank_markers(column)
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
        if np.abs(values).max() < 2**53:
            values = values.astype(np.int64)
        elif "".join(column).isdigit():  # floats have lost their last digits
            values = np.array(column).astype(np.int64)
    return options.blank_missing(values), False


def _text(column: Sequence[str]) -> Column:
    label = {cell: tidy(cell) for cell in set(column) - cells.TEXT_GAPS}
    return pd.array([label.get(cell) for cell in column], dtype="str")
