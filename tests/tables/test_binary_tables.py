"""Workbooks, MATLAB and NumPy files, and files as their users saved them."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from scipy.io import savemat

import mvgen
from mvgen.tables import sheets
from tests.support import dataset, outside_file

MATRIX = np.array([[0.1, 1 / 3, 1e-300], [4.0, -200.0, 6.5]])


def saved(name, part="", **options):
    return mvgen.read_table(f"{outside_file('files/' + name)}{part}", **options)


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    return path


def test_air_quality():
    table = saved("AirQualityUCI.csv", missing=-200)
    assert table.shape == (9357, 15)
    assert table.isna().sum().sum() == 16701
    assert table.iloc[0, [0, 1, 2, 14]].tolist() == ["10/03/2004", "18.00.00", 2.6, 0.7578]


@pytest.mark.parametrize("sheet", ["Spectra", "Hardness"])
def test_tablets(sheet):
    expected = pd.read_excel(outside_file("files/Tablets.xlsx"), sheet, engine="openpyxl")
    pd.testing.assert_frame_equal(saved("Tablets.xlsx", f":{sheet}"), expected, check_exact=True)


def test_corn_datasets():
    corn = dataset("corn_m5")
    spectra, values = (saved("eigenvector_corn.mat", part) for part in (":m5spec", ":propvals"))
    assert list(spectra) == [str(nm) for nm in range(1100, 2500, 2)]
    assert list(values) == ["Moisture", "Oil", "Protein", "Starch"]
    np.testing.assert_allclose(np.c_[values, spectra], corn, rtol=1e-7)


def test_napalm():
    spectra = saved("pnnl_napalm_data.mat", ":A_unknown")
    np.testing.assert_allclose(spectra, dataset("napalm_test").iloc[:, 3:], rtol=1e-6)
    names = saved("pnnl_napalm_data.mat", ":ConstituentNames")
    assert names.iloc[0].tolist() == ["Benzene", "Polystyrene", "Gasoline"]


def test_a_spectrum_that_runs_down_the_rows():
    down = saved("spectrasuite_OOusb4000.txt")
    assert down.shape == (3648, 2)
    assert down.iloc[[0, -1]].to_numpy().tolist() == [[178.65, 0], [888.37, -12.792]]
    across = saved("spectrasuite_OOusb4000.txt", transpose=True)
    assert across.columns.astype(float).tolist() == down["x1"].tolist()
    assert across.iloc[0].tolist() == down["x2"].tolist()


@pytest.mark.parametrize(
    ("name", "listed"), [("Tablets.xlsx", "Spectra, Hardness"), ("eigenvector_corn.mat", "m5spec")]
)
def test_several_parts_need_a_choice(name, listed):
    with pytest.raises(mvgen.InputError, match=f"has several .*{listed}.*{name}:"):
        saved(name)
    with pytest.raises(mvgen.InputError, match=f"has no .* 'other'.*{listed}"):
        saved(name, ":other")


def test_sheet_with_a_title_and_text_codes(tmp_path):
    rows = [["Title"], [], [None, "id", 850, 852, 854]]
    rows += [[None, code, *row] for code, row in zip(["007", "07"], MATRIX.tolist(), strict=True)]
    table = mvgen.read_table(workbook(tmp_path / "a.XLSX", rows), header_row=3)
    assert list(table) == ["id", "850", "852", "854"]
    assert table["id"].tolist() == ["007", "07"]
    np.testing.assert_array_equal(table.iloc[:, 1:], MATRIX)


def test_an_error_cell_is_not_a_gap(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["a", "b"], [1, 2], [3, "#DIV/0!"], [5, 6]])
    with pytest.raises(mvgen.InputError, match="row 3, column 'b': '#DIV/0!'"):
        mvgen.read_table(path)


def test_arrays(tmp_path):
    np.save(tmp_path / "a.npy", MATRIX)
    np.savez(tmp_path / "a.npz", X=MATRIX, y=np.array(["u", "v"]))
    savemat(tmp_path / "a.mat", {"note": "text", "ans": 1, "run": {"X": MATRIX}})
    for source in ("a.npy", "a.npz:X", "a.mat", "a.mat:run.X"):
        np.testing.assert_array_equal(mvgen.read_table(tmp_path / source), MATRIX)
    assert mvgen.read_table(tmp_path / "a.npz:y")["x1"].tolist() == ["u", "v"]
    table = mvgen.read_table(tmp_path / "a.npy", transpose=True, missing="-200")
    np.testing.assert_array_equal(table, np.where(MATRIX == -200, np.nan, MATRIX).T)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}]), "pickled objects are never loaded"),
        (np.zeros((2, 2, 2)), "is not a table"),
        (np.ones((2, 2), complex), "real numbers"),
    ],
)
def test_arrays_that_are_not_tables(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(mvgen.InputError, match=message):
        mvgen.read_table(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "a.xlsx"])
def test_files_cut_short(tmp_path, name):
    np.save(tmp_path / "a.npy", MATRIX)
    np.savez(tmp_path / "a.npz", X=MATRIX)
    savemat(tmp_path / "a.mat", {"X": MATRIX}, do_compression=True)
    workbook(tmp_path / "a.xlsx", MATRIX.tolist())
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole) - 25, len(whole) // 9):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(mvgen.InputError, match=name):
            mvgen.read_table(tmp_path / name)


def test_a_missing_file(tmp_path):
    with pytest.raises(mvgen.InputError, match=r"there is no file .*none\.mat$"):
        mvgen.read_table(tmp_path / "none.mat:X")


def test_opendocument(tmp_path):
    table = pd.DataFrame(MATRIX, columns=["a", "b", "温度"]).assign(lot=["07", "NA"])
    table.to_excel(tmp_path / "book.ods", index=False, engine="odf")
    pd.testing.assert_frame_equal(mvgen.read_table(tmp_path / "book.ods"), table, check_exact=True)


def test_excel_97(tmp_path):
    table = pd.DataFrame(MATRIX, columns=["a", "b", "温度"]).assign(lot=["07", "NA"])
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, values in enumerate([["A title"], list(table), *table.to_numpy().tolist()]):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    book.save(tmp_path / "book.xls")
    pd.testing.assert_frame_equal(mvgen.read_table(tmp_path / "book.xls"), table, check_exact=True)


def test_workbooks_past_the_limits_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["ZZ1000000"] = 1
    book.save(path := tmp_path / "far.xlsx")
    with pytest.raises(mvgen.InputError, match="the limit is 20,000,000 cells"):
        mvgen.read_table(path)
    monkeypatch.setattr(sheets, "MAX_WORKBOOK_BYTES", path.stat().st_size)
    with pytest.raises(mvgen.InputError, match="unpacks to"):
        mvgen.read_table(path)
