"""A long, regular text file at the speed of a compiled parser.

The first rows are read as `grid` reads them, and the parser is told what they showed. Whatever it
would pass over in silence raises `Irregular`, so the result is the table that `grid` would give.
"""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from mmap import mmap
from pathlib import Path

import numpy as np
import pandas as pd

from mvgen.io import cells, grid
from mvgen.io.layout import Layout, Row, find_layout, footer_length
from mvgen.io.table import ReadOptions, Table, column_names

_BLOCK = 2**18  # bytes scanned at a time, to stay in cache
_FEW_ROWS = 500  # with fewer, pandas' work for each column outweighs its faster parser


class Irregular(Exception):
    """The file needs reading cell by cell, to skip something or to name a fault."""


@dataclass
class File:
    """A file in an encoding where ASCII stands for itself."""

    path: Path
    data: mmap | bytes
    """All of the file, mapped; or some whole lines of it."""
    encoding: str
    separator: str

    def open(self) -> Path | io.BytesIO:
        return io.BytesIO(self.data) if isinstance(self.data, bytes) else self.path

    @cached_property
    def ending(self) -> list[bytes]:
        """The last line that holds something, and the empty ones after it."""
        tail = self.data[-8 * _BLOCK :]
        end = len(tail.rstrip(b" \t\r\n" + self.separator.encode()))
        start = tail.rfind(b"\n", 0, end) + 1
        return tail[max(start, tail.rfind(b"\r", start, end) + 1) :].splitlines()

    @cached_property
    def is_padded(self) -> bool:
        return f"{self.separator} ".encode() in self.data[:_BLOCK]

    def blocks(self, overlap: int = 0) -> Iterator[np.ndarray]:
        for start in range(0, len(self.data), _BLOCK):
            yield np.frombuffer(self.data[start : start + _BLOCK + overlap], np.uint8)

    def count_separators(self) -> int:
        return sum(int(np.count_nonzero(block == ord(self.separator))) for block in self.blocks())

    def has_leading_zero(self) -> bool:
        """Whether any cell starts as 07 does. NumPy scans ten times faster than a pattern."""
        for block in self.blocks(overlap=2):
            found = block[:-2] == ord(self.separator)
            for mark in b'\r\n"' + b" " * self.is_padded:
                found |= block[:-2] == mark
            found &= block[1:-1] == ord("0")
            found &= block[2:] - ord("0") < 10
            if found.any():
                return True
        return False


@dataclass(frozen=True)
class _Plan:
    """What the first rows showed. Columns go by position."""

    first: Row
    names: list[str]
    decimal: str
    text: set[int]  # to be judged cell by cell
    whole: set[int]


def read(file: File, head: list[Row], last: Row, options: ReadOptions) -> Table:
    source = str(file.path)
    layout, body, plan = survey(file, head, options)
    require(any(last.cells) and not footer_length([body[0], last], layout))

    frame = _parse_wide(file, plan) if _is_wide(file, plan) else None
    if frame is None:
        frame = parse(file, head[: plan.first.number - 1], plan, options)
    kinds = _number_kinds(frame, plan)
    if file.separator == ";" and "f" in kinds and not options.decimal:
        require(cells.decimal_mark(cell for row in body for cell in row.cells))

    damaged = []
    for i, name in enumerate(plan.names):
        if i in plan.text:
            frame[i], is_damaged = typed(name, frame[i], plan.decimal, options)
            damaged += [name] * is_damaged
        elif options.missing:
            frame[i] = options.blank_missing(frame[i].to_numpy())
    frame.columns = pd.Index(plan.names)
    return Table(
        source,
        frame,
        rows=np.arange(len(frame)) + plan.first.number,
        has_header=layout.header is not None,
        decimal=plan.decimal,
        damaged=tuple(damaged),
        notes=grid.skipped_above([row for row in head if any(row.cells)], layout),
    )


def survey(file: File, head: list[Row], options: ReadOptions) -> tuple[Layout, list[Row], _Plan]:
    """What the first rows show: the layout, those of them that are data, and the plan."""
    source, rows = str(file.path), [row for row in head if any(row.cells)]
    require(rows)
    layout = find_layout(source, rows, options.header_row, set(options.missing))
    body = rows[layout.start :]
    require(body)
    return layout, body, _plan(file, body, *grid.header_and_columns(source, layout, body), options)


def parse(file: File, above: list[Row], plan: _Plan, options: ReadOptions) -> pd.DataFrame:
    """The rows of data, with numbers in every column that the plan does not take for text."""
    frame = _trimmed(_parse(file, plan, options), file, above, plan)
    require(_number_kinds(frame, plan) <= {"i", "f"})
    return frame


def require_closed_quotes(written: list[str]) -> None:
    require("\n" not in "".join(written))
    require(not any(cell.lstrip().startswith('"') for cell in written))


def require(condition: object) -> None:
    if not condition:
        raise Irregular


def _plan(
    file: File,
    body: list[Row],
    header: list[str],
    columns: list[Sequence[str]],
    options: ReadOptions,
) -> _Plan:
    source = str(file.path)
    require(all(name or any(column) for name, column in zip(header, columns, strict=True)))
    names = column_names(source, header)
    whole = {i for i, column in enumerate(columns) if cells.are_whole(column)}
    decimal = options.decimal or "."
    if not options.decimal and len(whole) < len(columns):
        named = dict(zip(names, columns, strict=True))
        decimal = grid.file_decimal(source, named, body, file.separator)
    require(decimal != file.separator)
    if options.missing:
        columns = [[cell for cell in column if cell not in options.missing] for column in columns]
    text = {
        i
        for i, column in enumerate(columns)
        if options.is_text(names[i])
        or cells.to_numbers(column, decimal)[1]
        or (i not in whole and cells.names_an_id(names[i]))
    }
    if whole - text and file.has_leading_zero():
        text |= whole
    return _Plan(body[0], names, decimal, text, whole - text)


def _is_wide(file: File, plan: _Plan) -> bool:
    few_rows = len(file.data) < _FEW_ROWS * len(file.ending[0])
    plain = plan.decimal == "." and file.separator != " " and not file.is_padded
    return few_rows and plain and len(plan.first.cells) == len(plan.names) > 100 > len(plan.text)


def _parse_wide(file: File, plan: _Plan) -> pd.DataFrame | None:
    """A few long spectra in one block, or None if they have gaps."""
    texts: dict[int, list[str]] = {i: [] for i in plan.text}

    def collector(column: list[str]) -> Callable[[str], float]:
        return lambda cell: column.append(cell) or 0.0  # type: ignore[func-returns-value]

    with suppress(ValueError):
        values = np.loadtxt(
            file.path,
            delimiter=file.separator,
            skiprows=plan.first.number - 1,
            encoding=file.encoding,
            comments=None,
            quotechar='"',
            converters={i: collector(column) for i, column in texts.items()},
            ndmin=2,
        )
        frame = pd.DataFrame(values, copy=False)
        for i, column in texts.items():
            frame[i] = pd.Series(column, dtype="str")
        return _with_integers(frame, plan)
    return None


def _parse(file: File, plan: _Plan, options: ReadOptions) -> pd.DataFrame:
    gaps = [*cells.NUMBER_GAPS, *(m for m in options.missing if not cells.looks_like_number(m))]
    if not plan.text:
        return _read_csv(file, plan, gaps)
    # NA is a gap among numbers only, but markers for each column slow pandas down by a third.
    frame = _read_csv(file, plan, list(cells.TEXT_GAPS))
    if _number_kinds(frame, plan) <= {"i", "f"}:
        return frame
    return _read_csv(file, plan, {i: [""] if i in plan.text else gaps for i in frame.columns})


def _number_kinds(frame: pd.DataFrame, plan: _Plan) -> set[str]:
    return {dtype.kind for i, dtype in enumerate(frame.dtypes) if i not in plan.text}


def _read_csv(file: File, plan: _Plan, gaps: list[str] | dict[int, list[str]]) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore"):  # of mixed types, which `read` checks
            return pd.read_csv(
                file.open(),
                sep=r"\s+" if file.separator == " " else file.separator,
                encoding=file.encoding,
                compression=None,
                header=None,
                names=range(len(plan.first.cells)),
                skiprows=plan.first.number - 1,
                skip_blank_lines=False,
                skipinitialspace=file.is_padded,
                decimal=plan.decimal,
                dtype=dict.fromkeys(plan.text, "str") or None,
                keep_default_na=False,
                na_values=gaps,
            )
    except (ValueError, OverflowError):
        raise Irregular from None


def _trimmed(frame: pd.DataFrame, file: File, above: list[Row], plan: _Plan) -> pd.DataFrame:
    """Without empty rows at the end and empty columns at the side."""
    width, empty_lines = len(plan.names), file.ending[1:]
    if empty_lines:
        frame = _with_integers(frame.iloc[: -len(empty_lines)], plan)
    if frame[width - 1].hasnans:  # pandas fills a short row, or an empty one, with gaps
        require(not frame[frame[width - 1].isna()].isna().all(axis=1).any())
        elsewhere = sum(max(len(row.cells) - 1, 0) for row in above)
        elsewhere += b"".join(empty_lines).count(file.separator.encode())
        require(file.count_separators() - elsewhere == len(frame) * (frame.shape[1] - 1))
    if frame.shape[1] > width:
        require(frame.iloc[:, width:].isna().all(axis=None))
        frame = frame.iloc[:, :width]
    return frame


def _with_integers(frame: pd.DataFrame, plan: _Plan) -> pd.DataFrame:
    """Columns of whole numbers that the parser gave as floats, as integers again."""
    candidates = frame[sorted(plan.whole)].select_dtypes(np.float64)
    values = candidates.to_numpy()
    whole = (np.isfinite(values) & (values == np.round(values))).all(axis=0)
    if not whole.any():
        return frame
    require(np.abs(values[:, whole]).max() < 2**53)
    integers = pd.DataFrame(values[:, whole].astype(np.int64), columns=candidates.columns[whole])
    return pd.concat([frame.drop(columns=integers.columns), integers], axis=1)[frame.columns]


def typed(
    name: str, column: pd.Series, decimal: str, options: ReadOptions
) -> tuple[grid.Column, bool]:
    """As `grid.typed_column`, but labels are looked at once each."""
    codes, distinct = pd.factorize(column.array)
    written = [*(cell.strip() for cell in distinct.tolist()), ""]  # a gap has the code -1
    require_closed_quotes(written)
    if options.is_text(name) or not any(map(cells.looks_like_number, written)):
        labels, _ = grid.typed_column(name, written, decimal, options)
        as_written = labels[:-1].tolist() == distinct.tolist()
        return column.array if as_written else labels[codes], False
    return grid.typed_column(name, np.array(written, object)[codes].tolist(), decimal, options)
