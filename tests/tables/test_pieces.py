"""A file that is read in pieces is the table that it is when read whole."""

import pytest

from mvgen import InputError
from mvgen.tables import mapped
from mvgen.tables.read import open_table
from mvgen.tables.table import ReadOptions
from tests.tables.samples import count_as_large, csv, measurements, with_cells, with_line


def whole_at_first(**options):
    frame = measurements().filter(like="ch").astype(object)
    frame.iloc[:1100] = frame.iloc[:1100].astype(int)
    return csv(frame, sep=";").replace(".", options["decimal"])


FILES = {
    "plain": csv,
    "excel": lambda: "\ufeff" + csv(sep=";", decimal=",", lineterminator="\r\n") + ";;;\r\n" * 3,
    "no header": lambda: "\ufeff" + csv(measurements().filter(like="ch"), header=False),
    "spaces": lambda: csv(sep=" "),
    "title and footer": lambda: f'"Plant 7\nline 2"\n\n{csv()}\nEnd of the export\n',
    "empty line": lambda: with_line(csv(), ""),
    "gaps": lambda: with_cells((500, "ch3", "NA"), (900, "grade", ""), (901, "ch4", "-200")),
    "late word": lambda: with_cells((1100, "ch3", "error")),
    "late code": lambda: with_cells((1100, "lot", "007")),
    "late well": lambda: with_cells((1100, "lot", "1E5")).replace("lot", "well_id"),
    "last well": lambda: with_cells((1199, "lot", "1E5")).replace("lot", "well_id"),
    "late comma": lambda: with_cells((1100, "ch3", "25,125")),
    "late barcode": lambda: with_cells((1100, "lot", 2**53 + 1)),
    "lines in a cell": lambda: with_cells(*((row, "sample", "a\nb") for row in range(300, 900))),
    "only text": lambda: with_line(csv(measurements()[["sample", "grade"]]), '"a\nb",good'),
    "late commas": lambda: whole_at_first(decimal=","),
    "late points": lambda: whole_at_first(decimal="."),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_pieces_is_the_same_table(name, tmp_path, monkeypatch):
    (path := tmp_path / "data.csv").write_bytes(FILES[name]().encode())
    options = ReadOptions(missing=("-200",) * (name == "gaps"), on_disk=True)
    wanted = open_table(path, options)
    count_as_large(monkeypatch)
    found = open_table(path, options)
    assert isinstance(found, mapped.MappedTable) and not isinstance(wanted, mapped.MappedTable)
    for field in ("names", "text_names", "damaged", "notes", "decimal", "has_header"):
        assert getattr(found, field) == getattr(wanted, field)
    assert found.rows.tolist() == wanted.rows.tolist()
    for column in wanted.names:
        assert found.labels(column).tolist() == wanted.labels(column).tolist()


def test_many_columns_that_turn_to_text_are_an_error_and_do_not_fill_memory(tmp_path, monkeypatch):
    text = with_cells(*((1100, f"ch{j}", "error") for j in range(1, 21)))
    (path := tmp_path / "data.csv").write_bytes(text.encode())
    count_as_large(monkeypatch)
    with pytest.raises(InputError, match="row 1102, column 'ch1': 'error' is not a number"):
        open_table(path, ReadOptions(on_disk=True))
