"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from mvgen.errors import InputError
from mvgen.io import grid
from mvgen.io.columns import choose_part
from mvgen.io.layout import Row
from mvgen.io.table import ReadOptions, Table, number_text


def read_sheet(path: Path, part: str | None, options: ReadOptions) -> Table:
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            if part is None and len(names) > 1:
                names = [
                    name
                    for name in names
                    if book.get_sheet_by_name(name, load_merged_cells=False).height
                ] or names[:1]
            name = choose_part(path, part, names, "sheet")
            values: list[Any] = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                False, preserve_errors=True
            )
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook: {error}") from None
    rows = [Row(number, [_text(cell) for cell in row]) for number, row in enumerate(values, 1)]
    return grid.table_from_rows(f"{path}:{name}", rows, options, separator="")


def _text(cell: object) -> str:
    """As text, so that a sheet follows the same rules as a CSV file. Numbers survive exactly."""
    if isinstance(cell, float):
        return number_text(cell)
    return cell.value if isinstance(cell, CellError) else str(cell).strip()
