"""Excel and OpenDocument workbooks."""

import zipfile
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from mvgen.errors import InputError
from mvgen.tables import grid
from mvgen.tables.layout import Row
from mvgen.tables.table import ReadOptions, Table, choose_part, number_text

MAX_WORKBOOK_BYTES = 2**30  # once unpacked
MAX_SHEET_CELLS = 20_000_000  # from A1 to the last one in use; each takes about 150 bytes
_ADVICE = "Save the table as CSV, which may have any size"


def read_sheet(path: Path, part: str | None, options: ReadOptions) -> Table:
    size = path.stat().st_size
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:  # .xls is not packed
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{path} unpacks to {size:,} bytes; the limit is {MAX_WORKBOOK_BYTES:,}. {_ADVICE}"
        )
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name, values = _chosen_sheet(path, book, part)
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook: {error}") from None
    rows = [Row(number, [_text(cell) for cell in row]) for number, row in enumerate(values, 1)]
    return grid.table_from_rows(f"{path}:{name}", rows, options, separator="", notes=[])


def _chosen_sheet(path: Path, book: CalamineWorkbook, part: str | None) -> tuple[str, list[Any]]:
    """Its name and rows. Empty sheets are no reason to ask which is meant."""
    load = cache(partial(book.get_sheet_by_name, load_merged_cells=False))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if part is None:
        names = [name for name in names if load(name).height] or names[:1]
    name = choose_part(path, part, names, "sheet")
    height, width = (last + 1 for last in load(name).end or (0, 0))
    if height * width > MAX_SHEET_CELLS:
        raise InputError(
            f"{path}:{name} spans {height:,} rows and {width:,} columns; the limit is "
            f"{MAX_SHEET_CELLS:,} cells. {_ADVICE}"
        )
    return name, load(name).to_python(False, preserve_errors=True)


def _text(cell: object) -> str:
    """As text, so that a sheet follows the same rules as a CSV file. Numbers survive exactly."""
    if isinstance(cell, float):
        return number_text(cell)
    return cell.value if isinstance(cell, CellError) else str(cell).strip()
