"""`mvgen fit`: which rows and columns it uses, and what it says about them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression

import mvgen
from tests.support import dataset, outside_file

FAT = "--inputs ch1..ch100 --response fat"
CHAIN = '--steps "snv, savgol(15, 2, deriv=1), pls(10)"'


def test_the_model_is_scikit_learns(run):
    out, err = run(f"fit tecator.csv {FAT} --response water --steps 'PLS(100)' --out a.mvgen")
    assert "ch1..ch100 (100)" in out and "Not used  protein" in out and "fat, water" in out
    assert not err
    run(f"fit tecator.csv {FAT} --steps 'pls(5)' --out a.mvgen")
    table = dataset("tecator")
    peer = PLSRegression(5, scale=False).fit(table.iloc[:, 3:], table["fat"])
    np.testing.assert_allclose(
        mvgen.load("a.mvgen").predict(table), peer.predict(table.iloc[:, 3:])
    )


def test_test_set_and_cross_validation(run):
    table = dataset("tecator")
    table[:172].to_csv("train.csv", index=False)
    table[172:].iloc[:, ::-1].to_csv("test.csv", index=False, sep=";", decimal=",")
    out, _ = run(f"fit train.csv {FAT} {CHAIN} --cv 5 --test test.csv --out a.mvgen")
    assert "RMSECV" in out and "Test set, 43 rows" in out and "2.066" in out
    assert set(mvgen.load("a.mvgen").validation_) == {"test", "cross-validation"}


def test_the_kind_of_each_limit_is_named(run):
    line = f"fit tecator.csv {FAT} --steps 'pls(3)' --out a.mvgen"
    assert "(validated, 99% confidence)" in run(line).out
    out, _ = run(f"{line} --limits classical --q-limit 2")
    t2 = mvgen.load("a.mvgen").limits_[0]
    assert f"T2 {t2:.6g}, Q 2 (T2: classical, 99% confidence; Q: set by the user)" in out


def test_the_cap_on_components_is_mentioned_once(run):
    _, err = run(f"fit tecator.csv {FAT} --steps 'pls(cv, max_components=3)' --cv 5")
    assert err.count("stopped at max_components=3") == 1


def test_a_gap_code_applies_to_the_test_sets_responses(run):
    table = dataset("tecator")
    table.loc[3, "fat"] = -99.0
    table.to_csv("test.csv", index=False)
    line = f"fit tecator.csv {FAT} --steps 'pls(3)' --test test.csv --missing -99"
    assert "Test set, 214 rows" in run(line).out


def test_groups_keep_replicates_from_flattering_the_model(run):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(60, 121))).add_prefix("c").assign(lot=range(60))
    pd.concat([noise] * 3).to_csv("thrice.csv", index=False)
    line = "fit thrice.csv --response c0 --steps 'pls(cv)' --cv 5"
    run(f"{line} --drop lot --out leaky.mvgen")
    run(f"{line} --groups lot --out whole.mvgen")
    leaky, whole = mvgen.load("leaky.mvgen"), mvgen.load("whole.mvgen")
    assert whole.n_features_in_ == 120
    assert whole.validation_["cross-validation"].r2 < 0.2 < leaky.validation_["cross-validation"].r2
    assert whole.latent.n_components_ < 5 < leaky.latent.n_components_


def test_ids_and_other_responses_are_not_used_unnoticed(run):
    table = dataset("tecator")
    table.insert(0, "SampleID", np.arange(215) * 7 + 3)
    table.assign(site="north", spare=np.nan).to_csv("ids.csv")
    out, err = run("fit ids.csv --response fat --steps 'pls(3)'")
    assert "Inputs    ch1..ch100 (100)" in out and "warning" not in err
    assert "x1, SampleID (ID); water, protein (beside a spectrum" in out
    assert "site (text); spare (empty)" in out


def test_spectra_down_the_rows_are_pointed_out(run):
    dataset("tecator").iloc[:9, 3:].set_axis(range(850, 1050, 2), axis=1).T.to_csv("down.csv")
    assert "give --transpose" in run("fit down.csv --steps 'pca(2)'", status=2).err
    assert "850..1048 (100)" in run("fit down.csv --steps 'pca(2)' --transpose").out


def test_labels_need_a_classifier(run):
    assert "with plsda" in run("fit iris.csv --response species --steps 'pls(2)'", status=2).err


def test_dropped_rows_are_counted(run):
    table = dataset("tecator")
    table.loc[[0, 1], "fat"] = table.loc[[1, 2, 9], "ch7"] = table.loc[20, "water"] = np.nan
    table.to_csv("gaps.csv", index=False)
    out, err = run(f"fit gaps.csv {FAT} --steps 'pls(3)'")
    assert "dropped 2 of 215 rows with no fat (rows 2, 3)" in err
    assert "dropped 2 of 215 rows with gaps, 3 of them in 'ch7' (rows 4, 11)" in err
    assert "fitted on 211 rows" in out
    assert "on 213 rows" in run(f"fit gaps.csv {FAT} --steps 'select(ch8..ch99), pls(3)'").out
    assert "on 213 rows" in run(f"fit gaps.csv {FAT} --steps ppca(2),linear").out


def test_labels(run):
    out, _ = run("fit wine.csv --response cultivar --steps 'standardize, lda' --cv 5 --out a.mvgen")
    assert "cultivar: 1 (59), 2 (71), 3 (48)" in out and "accuracy" in out
    assert mvgen.load("a.mvgen").classes_.tolist() == [1, 2, 3]
    names = {"setosa": "NA", "versicolor": "07", "virginica": "007"}
    dataset("iris").replace(names).to_csv("codes.csv", index=False)
    run("fit codes.csv --response species --steps tree --test codes.csv --out a.mvgen")
    assert mvgen.load("a.mvgen").classes_.tolist() == ["007", "07", "NA"]


def test_a_label_in_two_spellings_is_pointed_out(run):
    Path("two.csv").write_text(Path("iris.csv").read_text().replace("setosa", "Setosa.", 1))
    line = "fit two.csv --response species --steps tree"
    assert "'Setosa.' (in 1 of the rows)" in run(line, status=2).err
    assert "Setosa. (1), setosa (49)" in run(f"{line} --exact-labels").out


def test_a_second_table_is_paired_by_its_ids(run):
    table = dataset("tecator").assign(id=[f"{i:03}" for i in range(215)])
    table.iloc[:, 3:].to_csv("spectra.csv", index=False)
    table[["id", "fat"]].sample(frac=1, random_state=0).to_csv("lab.csv", index=False)
    line = "fit spectra.csv --responses lab.csv --steps 'pls(5)'"
    assert "Give --join id" in run(line, status=2).err
    run(f"{line} --join id --test spectra.csv --out joined.mvgen")
    run(f"fit tecator.csv {FAT} --steps 'pls(5)' --out plain.mvgen")
    np.testing.assert_allclose(
        *(mvgen.load(f"{m}.mvgen").predict(table) for m in ("joined", "plain"))
    )

    table[["id", "fat"]][3:].to_csv("lab.csv", index=False)
    assert "dropped 3 of 215 rows with no match" in run(f"{line} --join id").err
    pd.concat([table[["id", "fat"]]] * 2).to_csv("lab.csv", index=False)
    assert "'000' is in both row 2 and row 217" in run(f"{line} --join id", status=2).err


def test_arrays_without_names(run):
    table = dataset("tecator")
    np.save("X.npy", table.iloc[:, 3:].T)
    np.save("y.npy", table[["fat"]].T)
    tests = "--test X.npy --test-responses y.npy"
    out, _ = run(f"fit X.npy --transpose --responses y.npy --steps 'pls(5)' {tests}")
    assert "x1..x100 (100)" in out and "Response  y1" in out and "Test set, 215 rows" in out


def test_a_reference_spectrum_from_a_file(run):
    white = np.linspace(4000, 5000, 100)
    table = dataset("tecator")
    (white * 10 ** -table.iloc[:, 3:]).to_csv("counts.csv", index=False)
    np.savetxt("White.txt", np.c_[np.arange(850, 1050, 2), white], delimiter="\t")
    run("fit counts.csv --steps 'absorbance(White.txt)' --out a.mvgen")
    absorbances = mvgen.load("a.mvgen").transform(mvgen.read_table("counts.csv"))
    np.testing.assert_allclose(absorbances, table.iloc[:, 3:])


def test_monitoring_options(run):
    data = outside_file("tests/tep_d00_train.csv")
    line = f"fit {data} --steps 'standardize, pca(9)' --out a.mvgen"
    out, _ = run(f"{line} --limits classical --test {outside_file('tests/tep_d00_test.csv')}")
    assert "T2 22.3948, Q 46.3067" in out and "69 of 960 test rows" in out
    run(f"{line} --project-missing --confidence 0.95 --q-limit 60")
    model = mvgen.load("a.mvgen")
    assert (model.missing, model.confidence, model.limits_[1]) == ("project", 0.95, 60)


def test_a_gap_code_is_pointed_out(run):
    line = f"fit {outside_file('files/AirQualityUCI.csv')} --drop 'NMHC(GT)' --steps 'pca(2)'"
    assert "give --missing -200" in run(line, status=2).err
    assert "on 9,357 rows" in run(f"{line} --missing NaN").out
    assert "dropped 2,416 of 9,357 rows with gaps" in run(f"{line} --missing -200").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--response fta --steps 'pls(2)'", "no column 'fta'"),
        ("--steps 'pls(2)'", "give --response"),
        ("--response fat --inputs water..ch9 --steps 'pls(2)'", "'fat' is a response"),
        ("--inputs ch9..ch1 --steps 'pca(2)'", "runs backwards"),
        ("--inputs ch1..ch101 --steps 'pca(2)'", "no column 'ch101'"),
        ("--drop water..ch100 --steps 'pca(2)'", "no columns of numbers left"),
        (f"{FAT} --steps 'savgol(4), pls(2)'", "SavGol(4"),
        (f"{FAT} --steps 'snv, pls(2)' --project-missing", "after SNV"),
        (f"{FAT} --steps 'pls(500)'", "PLS(500)"),
        (f"{FAT} --steps lda", "needs class labels"),
        (f"{FAT} --steps linear --groups water", "--groups needs --cv"),
        (f"{FAT} --steps 'pls(2)' --limits honest", "limits must be"),
        (f"{FAT} --steps 'pls(2)' --cv 1", "at least 2 folds"),
        (f"{FAT} --steps 'pls(2)' --test wine.csv", "lacks 100 inputs of the model: ch1..ch100"),
        (f"{FAT} --steps 'pls(2)' --out wine.csv", "not an mvgen model file"),
        (f"{FAT} --steps 'pls(2)' --out wine.csv/a.mvgen", "wine.csv"),
        ("--steps 'pca(2)' --cv 5", "predicts nothing"),
    ],
)
def test_mistakes_get_one_line(run, options, message):
    _, err = run(f"fit tecator.csv {options}", status=2)
    assert err.splitlines()[-1].startswith("error: ") and message in err
    assert len(dataset("wine")) == len(pd.read_csv("wine.csv"))


@pytest.mark.parametrize(("cell", "message"), [("5.1 cm", "is not a number"), ("inf", "infinite")])
def test_a_bad_cell_matters_only_if_its_column_is_used(run, cell, message):
    Path("bad.csv").write_text(Path("iris.csv").read_text().replace("4.9", cell, 1))
    err = run("fit bad.csv --steps 'pca(2)'", status=2).err
    assert "row 3, column 'sepal_length'" in err and message in err
    assert "(3)" in run("fit bad.csv --steps 'pca(2)' --drop sepal_length").out


def test_users_text_does_not_act_on_the_terminal(run):
    table = dataset("iris").replace(
        {"setosa": "[/red]\x1b]0;title\x07", "virginica": "a\nerror: b"}
    )
    table.rename(columns={"sepal_width": "[bold]:smile:\x1b[2J"}).to_csv("odd.csv", index=False)
    out, _ = run("fit odd.csv --response species --steps lda --encoding utf-8")
    assert r"[bold]:smile:\x1b[2J" in out and r"[/red]\x1b]0;title\x07" in out
    assert "\x1b" not in out and "\nerror" not in out


def test_a_terminal_shows_progress_and_may_lack_a_script(run):
    pty = pytest.importorskip("pty")
    dataset("iris").replace({"setosa": "温度"}).to_csv("odd.csv", index=False)
    ours, theirs = pty.openpty()
    command = ["fit", "odd.csv", "--response", "species", "--steps", "lda", "--cv", "3"]
    environment = os.environ | {"PYTHONIOENCODING": "latin-1", "TERM": "xterm"}
    done = subprocess.run(
        [sys.executable, "-m", "mvgen", *command],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=environment,
    )
    shown = os.read(ours, 2**16)
    os.close(ours), os.close(theirs)
    assert done.returncode == 0 and rb"\u6e29\u5ea6 (50)" in done.stdout
    assert b"Reading odd.csv" in shown


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "mvgen", "build", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--steps" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pandas", "jinja2", "cffi"}


def test_ids_in_another_spelling_and_order_are_not_paired_by_position(run):
    table = dataset("tecator")
    table.iloc[:, 3:].assign(file=[f"S{i}.spc" for i in table.index]).to_csv("x.csv", index=False)
    lab = table[["fat"]].assign(sample=[f"s{i:03}" for i in table.index])
    line = "fit x.csv --responses y.csv --response fat --steps 'pls(5)'"
    lab.sample(frac=1, random_state=0).to_csv("y.csv", index=False)
    assert "same IDs in different rows" in run(line, status=2).err
    lab.to_csv("y.csv", index=False)
    run(line)
