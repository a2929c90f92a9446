"""Read users' tables, whatever saved them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from mvgen.data.names import among
from mvgen.errors import InputError
from mvgen.files import StrPath
from mvgen.tables.arrays import read_arrays
from mvgen.tables.pieces import read_delimited
from mvgen.tables.sheets import read_sheet
from mvgen.tables.table import ReadOptions, Table


def read_table(
    source: StrPath,
    *,
    transpose: bool = False,
    missing: str | float | Iterable[str | float] = (),
    text: str | Iterable[str] = (),
    header_row: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, a workbook, .mat, .npy or .npz. "FILE:part" picks a sheet or a variable.

    transpose: the file has one sample in each column.
    missing: values that mark a gap, such as -200, besides empty cells and NaN.
    text: columns to keep as text even if they hold numbers.
    header_row: the row of names, from 1, or 0 if there is none. Found if not given.
    decimal, encoding: found if not given.

    Column names are strings. `attrs["notes"]` lists the rows that were skipped.
    """
    codes: Any = missing if pd.api.types.is_list_like(missing) else [missing]
    text = [text] if isinstance(text, str) else list(text)
    markers = tuple(str(marker).strip() for marker in codes)
    options = ReadOptions(transpose, markers, header_row, decimal, encoding, is_text=among(text))
    table = open_table(source, options)
    table.columns.select(text)
    if table.damaged:
        try:
            table.numbers(table.damaged)
        except InputError as error:
            raise InputError(f"{error}; if the column holds labels, name it in text=") from None
    if table.excluded:  # so that rows keep their labels, and their partners in another table
        table.frame.index = pd.Index(table.rows - 1)
    table.frame.attrs["notes"] = table.notes
    return table.frame


def open_table(source: StrPath, options: ReadOptions) -> Table:
    """Like `read_table`, but a bad cell is an error only once its column is used."""
    path, part = _split_part(source)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_sheet(path, part, options)
    if path.suffix.lower() in (".mat", ".npy", ".npz"):
        return read_arrays(path, part, options)
    if part is not None:
        raise InputError(f"{path} is read as text, so it has no sheet or variable {part!r}")
    return read_delimited(path, options)


def _split_part(source: StrPath) -> tuple[Path, str | None]:
    """`corn.mat:m5spec` as a file and a part. A file whose own name has a colon wins."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a table is read from a file's name, not from a {type(source).__name__}")
    whole = Path(source).expanduser()
    if whole.is_dir():
        raise InputError(f"{whole} is a folder, not a data file")
    if whole.exists():
        return whole, None
    file, _, part = os.fspath(whole).rpartition(":")
    if Path(file).is_file():
        return Path(file), part
    raise InputError(f"there is no file {file if Path(file).suffix else whole}")
