"""The commands give the same output for a file that is streamed as for one that is read whole."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvgen
from mvgen.data import blocks
from mvgen.tables import mapped, pieces
from mvgen.tables.read import open_table
from mvgen.tables.table import ReadOptions
from tests.support import peak_bytes

N, P = 1200, 20


def count_as_large(patch, cells=2**12, piece=2**14):
    patch.setattr(mapped, "LARGE_FILE", 2**12)
    patch.setattr(pieces, "PIECE", piece)
    patch.setattr(pieces, "TAIL", 2**9)
    patch.setattr(blocks, "CELLS", cells)


def measurements(n=N, p=P):
    random = np.random.default_rng(0)
    factors = random.standard_normal((n, 4))
    X = 5 + factors @ random.standard_normal((4, p)) + 0.1 * random.standard_normal((n, p))
    frame = pd.DataFrame(X.round(4), columns=[f"ch{j}" for j in range(1, p + 1)])
    frame.insert(0, "sample", [f"é{row}" for row in range(n)])
    frame.insert(9, "fat", (factors[:, 0] + 0.1 * random.standard_normal(n)).round(3))
    frame["lot"] = np.arange(n) // 100
    frame["grade"] = np.where(factors[:, 1] > 0, "good", "poor")
    return frame


def csv(frame=None, **options):
    return (measurements() if frame is None else frame).to_csv(index=False, **options)


def with_cells(*changes):
    frame = measurements().astype(object)
    for row, column, value in changes:
        frame.loc[row, column] = value
    return csv(frame)


def with_line(text, line, at=700):
    lines = text.splitlines()
    return "\n".join([*lines[:at], line, *lines[at:], ""])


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


def both_ways(run, monkeypatch, line, status=0):
    """The command's output for a file read whole, once it has been seen to be the same streamed."""
    wanted = run(line.replace("WAY", "whole"), status)
    with monkeypatch.context() as patch:
        count_as_large(patch)
        found = run(line.replace("WAY", "parts"), status)
    assert found.err == wanted.err
    return found.out.replace("parts", "whole"), wanted.out


def assert_same_answers(run, monkeypatch, source):
    texts = both_ways(run, monkeypatch, f"predict WAY.mvgen {source}")
    found, wanted = (pd.read_csv(io.StringIO(text)) for text in texts)
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-9, atol=1e-9)
    both_ways(run, monkeypatch, f"predict whole.mvgen {source} --out WAY.csv")
    assert Path("parts.csv").read_bytes()[:9] == Path("whole.csv").read_bytes()[:9]
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), wanted, rtol=1e-9, atol=1e-9)


def without_bias(text):
    """The bias on the training set is rounding, which differs."""
    return [word for word in text.split() if "e-" not in word and set(word) - set("-─0")]


@pytest.mark.parametrize(
    "options",
    [
        "--response fat --drop lot --steps 'snv, savgol(5), pls(3)'",
        "--response fat --inputs ch9..ch20 --steps 'pls(3)' --cv 3 --groups lot --test data.csv",
        "--response grade --steps 'standardize, pca(3), tree'",
        "--steps 'select(ch1..ch8), standardize, pca(3)' --project-missing",
        "--responses lab.csv --join sample --drop lot --steps 'pls(2)'",
    ],
)
def test_csv(run, monkeypatch, options):
    Path("data.csv").write_bytes(with_cells((500, "ch3", ""), (900, "fat", "")).encode())
    lab = measurements()[["sample", "fat"]].rename(columns={"fat": "protein"})
    lab.iloc[:50:-1].to_csv("lab.csv", index=False)
    found, wanted = both_ways(run, monkeypatch, f"fit data.csv {options} --out WAY.mvgen")
    assert without_bias(found) == without_bias(wanted)
    assert_same_answers(run, monkeypatch, "data.csv")


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("f8", ""), ("f4", ""), ("i2", "--missing -200"), ("f8", "--transpose")],
)
def test_npy(run, monkeypatch, dtype, options):
    frame = measurements()
    X = (100 * frame.filter(like="ch").to_numpy()).astype(dtype)
    X[700, 3] = -200 if "missing" in options else -201
    np.save("X.npy", np.ascontiguousarray(X.T) if "transpose" in options else X)
    np.save("y.npy", frame["fat"])
    line = f"fit X.npy {options} --responses y.npy --steps 'msc, pls(3)' --out WAY.mvgen"
    found, wanted = both_ways(run, monkeypatch, line)
    assert without_bias(found) == without_bias(wanted)
    assert_same_answers(run, monkeypatch, f"X.npy {options}")


@pytest.mark.parametrize(
    "make",
    [
        lambda: with_cells((1100, "ch3", "error")),
        lambda: with_cells((1100, "ch3", "inf")),
        lambda: with_line(csv(), "a,1,2", at=1100),
        lambda: with_line(csv(), csv().partition("\n")[0], at=1100),
    ],
)
def test_a_fault_is_named_by_its_row(run, monkeypatch, make):
    Path("data.csv").write_bytes(make().encode())
    count_as_large(monkeypatch)
    error = run("fit data.csv --steps 'pca(2)'", status=2).err
    assert "row 1102, column 'ch3'" in error or "row 1101" in error


def test_build_holds_no_copy_of_the_numbers(run, monkeypatch):
    frame = measurements(30_000, 100).drop(columns=["sample", "grade", "lot"])
    np.save("X.npy", frame)
    line = "X.npy --response x9 --steps 'standardize, pls(4)'"
    count_as_large(monkeypatch, cells=2**17)
    run(f"build {line} --name fat --out out")
    for command in f"fit {line}", "predict out/fat.mvgen X.npy --out answers.csv":
        assert peak_bytes(run, command) < 8 * frame.size / 2
    X, y = frame.drop(columns="fat").to_numpy(), frame["fat"]
    wanted = mvgen.Pipeline(mvgen.Standardize(), mvgen.PLS(4)).fit(X, y).predict(X)
    assert_allclose(pd.read_csv("answers.csv")["predicted_x9"], wanted, atol=1e-9)
