"""The commands use the right rows and columns, or ask; and the options that they suggest work."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

import mvgen
from tests.support import dataset

MEAT, WINE = dataset("tecator"), dataset("wine")
SPECTRA, FAT = MEAT.loc[:, "ch1":], MEAT["fat"]
MIXED = WINE.sample(frac=0.75, random_state=0)
IDS = [f"s{row}" for row in range(len(MEAT))]
BETA = mvgen.PLS(3).fit(SPECTRA, FAT).beta_


def fitted(run, options):
    run(f"fit {options} --out m.mvgen")
    return mvgen.load("m.mvgen")


@pytest.mark.parametrize(
    "table",
    [
        MIXED,
        MIXED.set_axis(MIXED.index / 7),
        pd.concat({1: MIXED[:60], 2: MIXED[60:]}),
        MIXED.reset_index(names="Unnamed: 0"),
        MIXED.reset_index(),
        MIXED.assign(Batch=MIXED["cultivar"], sample_no=MIXED.index // 3, time_s=MIXED.index / 7),
    ],
)
def test_labels_of_rows_are_not_inputs(run, table):
    table.to_csv("data.csv")
    model = fitted(run, "data.csv --response cultivar --steps tree")
    assert set(model.feature_names_in_) == set(WINE) - {"cultivar"}


@pytest.mark.parametrize("name", ["{}", "nm{}", "{} nm", "X{}", "nir_{}"])
def test_only_the_channels_of_a_spectrum_are_inputs(run, name):
    channels = [name.format(nm) for nm in range(850, 1050, 2)]
    MEAT.set_axis([*MEAT.columns[:3], *channels], axis=1).to_csv("data.csv", index=False)
    assert_allclose(fitted(run, "data.csv --response fat --steps 'pls(3)'")[0].beta_, BETA)


@pytest.mark.parametrize(
    "table",
    [
        SPECTRA.rename(columns=lambda name: name.replace("ch", "V")).assign(extra=MEAT["water"]),
        MIXED.assign(extra=MIXED.index),
        WINE.assign(extra=0.5 * WINE.index),
    ],
)
def test_a_doubtful_input_is_asked_about(run, table):
    table.to_csv("data.csv", index=False)
    error = run("fit data.csv --steps 'pca(2)'", status=2).err
    drop, keep = re.search(r"give (--drop .*); to use it, give (--inputs .*)", error).groups()
    assert fitted(run, f"data.csv --steps 'pca(2)' {keep}").feature_names_in_ == tuple(table)
    assert fitted(run, f"data.csv --steps 'pca(2)' {drop}").feature_names_in_ == tuple(table)[:-1]


@pytest.mark.parametrize(
    ("ours", "theirs", "ids", "join"),
    [
        ("Sample", "sample", IDS, "--join Sample"),
        ("Probe", "PROBE", 7 * FAT.index + 3, "--join Probe"),
        (None, None, FAT.index, "--join x1"),
        ("Sample", "Name", IDS, ""),
    ],
)
def test_responses_in_another_order(run, ours, theirs, ids, join):
    SPECTRA.set_axis(pd.Index(ids, name=ours)).to_csv("data.csv")
    FAT.set_axis(pd.Index(ids, name=theirs)).sample(frac=1, random_state=0).to_csv("lab.csv")
    line = "data.csv --responses lab.csv --steps 'pls(3)'"
    if join:
        assert join in run(f"fit {line}", status=2).err
    assert_allclose(fitted(run, f"{line} {join}")[0].beta_, BETA)


@pytest.mark.parametrize(
    "lab",
    [
        MEAT[["fat"]],
        MEAT[["fat"]].set_axis(3 * MEAT.index),
        MEAT[["fat"]].set_axis([0], axis=1),
        pd.DataFrame({"cetane_number": FAT.round(), "refractive index": 1 + FAT / 100}),
    ],
)
def test_the_names_of_responses(run, lab):
    SPECTRA.to_csv("data.csv")
    lab.to_csv("lab.csv")
    model = fitted(run, "data.csv --responses lab.csv --steps 'pls(3)'")
    assert model.response_names_ == tuple(map(str, lab))
    assert_allclose(model[0].beta_, mvgen.PLS(3).fit(SPECTRA, lab.to_numpy()).beta_)


def data_set(values, rows, columns):
    include, blank = np.empty((2, 1), object), np.empty((0, 0))
    include[:, 0] = [np.array([rows]) + 1, np.array([columns]) + 1]
    return {"data": np.asarray(values), "label": blank, "axisscale": blank, "include": include}


def test_what_a_data_set_excludes_is_left_out(run):
    X, y = data_set(SPECTRA, range(1, 215), range(90)), data_set(FAT.to_frame(), range(214), [0])
    savemat("sets.mat", {"X": X, "y": y})
    pd.testing.assert_index_equal(mvgen.read_table("sets.mat:X").index, FAT.index[1:], exact=False)
    model = fitted(run, "sets.mat:X --responses sets.mat:y --steps 'pls(3)'")
    assert_allclose(model[0].beta_, mvgen.PLS(3).fit(SPECTRA.iloc[1:214, :90], FAT[1:214]).beta_)
    assert len(run("predict m.mvgen sets.mat:X").out.splitlines()) == 1 + 215


@pytest.mark.parametrize(("decimal", "cell"), [(",", "25.125"), (".", "25,125")])
@pytest.mark.parametrize("repeats", [1, 20])
def test_one_cell_with_the_other_mark(run, decimal, cell, repeats):
    text = pd.concat([WINE] * repeats).to_csv(sep=";", decimal=decimal, index=False)
    Path("data.csv").write_text(text + ";".join([cell] * 2 + ["1"] * 12))
    with pytest.raises(mvgen.InputError, match=f"'{cell}' could hold a decimal mark"):
        mvgen.read_table("data.csv")
    assert mvgen.read_table("data.csv", decimal=decimal).iloc[-1, 1] == 25125


@pytest.mark.parametrize("header", [",fat", "water,fat"])
def test_a_bad_first_cell_is_not_a_header(run, header):
    Path("lab.csv").write_text(f"{header}\n54,#DIV/0!\n3,1.5\n7,2.5\n9,0.5\n")
    with pytest.raises(mvgen.InputError, match="row 2, column 'fat'"):
        mvgen.read_table("lab.csv")


def test_thousands_that_their_column_shows(run):
    Path("data.csv").write_text("a;b;c\n1,5;735;1.234,5\n2,5;1.065;25.125\n")
    assert mvgen.read_table("data.csv").iloc[1].tolist() == [2.5, 1065, 25125]


def test_new_rows_are_checked_like_training_rows(run):
    iris = dataset("iris")
    iris.assign(species=iris["species"].str.upper()).to_csv("test.csv", index=False)
    model = fitted(run, "iris.csv --response species --steps lda --test test.csv")
    assert model.validation_["test"].accuracy == 0.98
    iris[:1].assign(sepal_width=-999).to_csv("new.csv", index=False)
    assert "give --missing -999" in run("predict m.mvgen new.csv", status=2).err
    assert "unanswered" in run("predict m.mvgen new.csv --missing -999").out


def test_matching_by_position(run):
    np.save("data.npy", WINE.iloc[:, 1:4])
    fitted(run, "data.npy --inputs x3,x1,x2 --steps 'pca(2)'")
    WINE.iloc[:, 1:4].to_csv("named.csv", index=False)
    assert run("predict m.mvgen named.csv").out == run("predict m.mvgen data.npy").out
    WINE.iloc[:, 1:4].set_axis(["x2", "x1", "z"], axis=1).to_csv("named.csv", index=False)
    assert "lacks 1 input of the model: x3" in run("predict m.mvgen named.csv", status=2).err


def test_matlabs_arrays_are_told_apart(run):
    savemat("m.mat", {"a": {"beta": np.ones(4), "XL": np.ones((4, 2))}, "b": {"beta": np.ones(3)}})
    assert "both a.beta and b.beta" in run("generate m.mat", status=2).err
    assert "with 4 inputs" in run("generate m.mat:a.beta --out a").out
    assert "with 2 inputs" in run("generate m.mat:b.beta --out b").out


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "".join(f"mine,{line}" for line in text.splitlines(keepends=True)),
        lambda text: text.replace("\n", ",mine\n"),
        lambda text: text.replace(",ok", ",checked", 1),
        lambda text: text + "a remark\n",
    ],
)
def test_predictions_that_were_changed_are_kept(run, change):
    out, line = Path("answers.csv"), "predict m.mvgen tecator.csv --out answers.csv"
    for k in (2, 3):
        fitted(run, f"tecator.csv --response fat --steps 'pls({k})'")
        run(line)
    out.write_text(changed := change(out.read_text()))
    assert "has been changed" in run(line, status=2).err
    assert out.read_text() == changed
