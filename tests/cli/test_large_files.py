"""The commands give the same output for a file that is streamed as for one that is read whole."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvgen
from tests.support import peak_bytes
from tests.tables.samples import count_as_large, csv, measurements, with_cells, with_line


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
