"""build, generate, verify and params, from a user's files to checked C."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from sklearn.decomposition import PCA

import mvgen
from mvgen.api import Code
from tests.support import dataset, outside_file

FAT = "tecator.csv --inputs ch1..ch100 --response fat"


def test_build_then_verify_then_corrupt(run):
    out, err = run(f"build {FAT} --steps 'snv, savgol(15, 2, deriv=1), pls(10)' --cv 3 --name fat")
    assert out.index("The model's own error") < out.index("The C's error against Python")
    assert "Verified" in out and not err
    table = dataset("tecator")
    answers = Code.open("out/fat").compile().predict(table)
    np.testing.assert_allclose(answers, mvgen.load("out/fat/fat.mvgen").predict(table), atol=2e-3)
    assert run("predict out/fat tecator.csv").out.count("\n") == 216
    run("verify out/fat tecator.csv")

    source = Path("out/fat/fat.c")
    source.write_text(re.sub(r"(\d\.\d{4})(\d+f,)", r"1\1\2", source.read_text()))
    assert "verification failed" in run("verify out/fat", status=1).err


def test_tolerance_accepts_what_the_type_cannot_meet(run):
    run("build tecator.csv --inputs ch1..ch100 --steps 'pca(3)' --tolerance 1e-12", status=1)
    run("verify out/model --tolerance 1e-3")


def test_a_classifier_on_a_chip_and_in_integers(run):
    run("fit wine.csv --response cultivar --steps 'standardize, pca(2), tree' --out wine.mvgen")
    run("generate wine.mvgen --target cortex-m4 --arduino")
    assert Path("out/wine/arduino").is_dir()
    out, _ = run("verify out/wine wine.csv --on host --on cortex-m4 --toolchain gnu")
    assert "wine on host" in out and "wine on cortex-m4" in out and "instructions" in out
    run("build iris.csv --response species --steps lda --dtype fixed --input-range -1 10 --out a")
    run("build iris.csv --response species --steps lda --dtype fixed --input-scale 0.1 --out b")
    assert "int16_t" in Path("a/a.h").read_text() and Path("b/b.c").exists()


def test_corn_protein_from_the_mat_file(run):
    corn = outside_file("files/eigenvector_corn.mat")
    files = f"{corn}:m5spec --responses {corn}:propvals --response protein"
    out, _ = run(f"build {files} --steps 'snv, pls(10)' --name corn")
    assert "1100..2498 (700)" in out and "Response  Protein" in out and "Verified" in out


def test_tablet_hardness_from_the_workbook(run):
    book = outside_file("files/Tablets.xlsx")
    files = f"{book}:Spectra --responses {book}:Hardness --join Sample"
    out, err = run(f"build {files} --steps 'snv, pls(5)' --name hardness")
    assert "600nm..1898nm (650)" in out and "Verified" in out and "4 rows with no match" in err


def test_matlabs_arrays_become_c(run):
    X = dataset("iris").iloc[:, :4].to_numpy()
    peer, beta = PCA(2).fit(X), np.array([[1.0], [2], [-3], [0.5], [4]])
    savemat("m.mat", {"coeff": peer.components_.T, "mu": peer.mean_, "BETA": beta})
    assert "m.mat:beta" in run("generate m.mat", status=2).err
    run("generate m.mat:coeff --sample iris.csv --dtype float64 --out scores")
    run("verify scores iris.csv")
    np.testing.assert_allclose(Code.open("scores").compile().transform(X), peer.transform(X))
    assert Code.open("scores").model.feature_names_in_[0] == "sepal_length"

    run("generate m.mat:beta --steps 'normalize(l1)' --out line")
    run("verify line iris.csv")
    expected = 1 + X / X.sum(axis=1, keepdims=True) @ beta[1:]
    np.testing.assert_allclose(Code.open("line").model.predict(X), expected[:, 0])
    run("generate m.mat:beta --no-intercept --out five")
    assert Code.open("five").model.n_features_in_ == 5
    savemat("other.mat", {"X": X})
    assert "needs coeff and mu" in run("generate other.mat", status=2).err


def test_params(run):
    run(f"build {FAT} --steps 'pls(4)' --updatable --name meter")
    run(f"fit {FAT} --steps 'pls(4, intercept=false)' --out again.mvgen")
    run("params out/meter again.mvgen --out again.bin")
    block = Code.open("out/meter").export_params(mvgen.load("again.mvgen"))
    assert Path("again.bin").read_bytes() == block
    run(f"fit {FAT} --steps 'pls(5)' --out wider.mvgen")
    assert "does not fit" in run("params out/meter wider.mvgen --out again.bin", status=2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"build {FAT} --steps 'pls(2)' --name 2x", "not a C identifier"),
        (f"build {FAT} --steps 'pls(2)' --dtype half", "float32"),
        (f"build {FAT} --steps 'pls(2)' --on z80", "cortex-m4"),
        (f"build {FAT} --steps 'pls(2)' --out wine.csv", "is a file"),
        ("verify nowhere", "not generated code"),
        ("generate none.mat", "none.mat: No such file"),
    ],
)
def test_mistakes(run, line, message):
    assert message in run(line, status=2).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input-range 0 5", "--input-range describes integer inputs, so it needs --dtype fixed"),
        ("--dtype fixed --input-offset 1", "--input-offset needs --input-scale"),
        ("--dtype fixed --project-missing", "use --dtype float32"),
        ("--dtype float64 --target avr", "--dtype float32 or --dtype fixed"),
        ("--target input_range", "--target must be one of 'portable'"),
        ("--target input_range", "not 'input_range'"),
        ("--toolchain gnu", "--toolchain is for chips"),
        ("--tolerance -1", "--tolerance must be"),
        ("--confidence 99", "--confidence must be"),
        ("--cv 500", "--cv, with 215 rows"),
        ("--cv 5 --seed -1", "--seed must be"),
        ("--q-limit -1", "--q-limit must be"),
        ("--test input_range.csv", "no file input_range.csv"),
    ],
)
def test_messages_name_the_options(run, options, message):
    assert message in run(f"build {FAT} --steps 'pls(2)' {options}", status=2).err


def test_advice_names_the_options(run):
    out, _ = run(f"build {FAT} --steps 'pls(2)' --dtype fixed --input-range 3 3.1", status=1)
    assert "--input-range" in out and "--dtype" in out
    assert "--tolerance" in run(f"build {FAT} --steps 'pls(2)' --tolerance 1e-12", status=1).out
    run(f"fit {FAT} --steps 'pls(2)' --out again.mvgen")
    assert "--updatable" in run("params out/model again.mvgen --out block.bin", status=2).err


def test_raw_counts_go_in_and_the_report_shows_the_chip(run):
    counts = "--dtype fixed --input-scale 0.0002 --input-offset 3"
    run(f"build {FAT} --steps 'pls(3)' {counts} --target cortex-m4 --name adc")
    interface = Code.open("out/adc").manifest["interface"]
    assert np.all(np.equal(interface["input_scale"], 0.0002))
    assert np.all(np.equal(interface["input_offset"], 3))
    run("report out/adc tecator.csv --on cortex-m4 --toolchain zig --out page.html")
    page = Path("page.html").read_text()
    assert "Instructions" in page and "RMSE<" in page and "Test set" not in page
