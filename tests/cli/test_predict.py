"""`mvgen predict`."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd

import mvgen
from tests.support import dataset

FIT = "fit tecator.csv --inputs ch1..ch100 --response fat --steps 'snv, pls(5)' --out fat.mvgen"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_columns_match_by_name_and_ids_are_kept(run):
    run(FIT)
    table = dataset("tecator")[:4]
    ids = {"sample": ["1.10", "1.1", "1e3", "007"], "site": ["NA", "a;b", "", "x y"]}
    table.assign(**ids).iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False)
    rows = rows_of(run("predict fat.mvgen new.csv").out)
    assert list(rows[0]) == [
        "SITE",
        "SAMPLE",
        "predicted_fat",
        "t2",
        "q",
        "outlier",
        "mvgen_status",
    ]
    assert {name: [row[name.upper()] for row in rows] for name in ids} == ids
    model = mvgen.load("fat.mvgen")
    assert [float(row["predicted_fat"]) for row in rows] == model.predict(table).tolist()
    assert [float(row["q"]) for row in rows] == model.diagnose(table).q.tolist()
    assert rows_of(run("predict fat.mvgen new.csv --keep fat").out)[0]["FAT"] == "22.5"


def test_files_without_names_match_by_position_only_if_they_fit(run):
    run(FIT)
    table = dataset("tecator")
    np.save("spectra.npy", table.iloc[:, 3:])
    out, err = run("predict fat.mvgen spectra.npy")
    assert out == run("predict fat.mvgen tecator.csv").out and "by position" in err
    np.save("all.npy", table)
    assert "103 columns of numbers" in run("predict fat.mvgen all.npy", status=2).err
    run("fit spectra.npy --steps 'pca(2)' --out unnamed.mvgen")
    assert "103 columns of numbers" in run("predict unnamed.mvgen all.npy", status=2).err
    table.drop(columns="ch50").to_csv("short.csv", index=False)
    assert "lacks 1 input of the model: ch50" in run("predict fat.mvgen short.csv", status=2).err


def test_every_row_gets_a_line_and_a_status(run):
    run(
        "fit wine.csv --drop cultivar --steps 'standardize, pca(3)' --project-missing --out w.mvgen"
    )
    table = dataset("wine")[:4].astype(float)
    table.iloc[1, 2] = table.iloc[2, 1:12] = np.nan
    table.iloc[3, 1] = 99
    table.to_csv("new.csv", index=False)
    out, err = run("predict w.mvgen new.csv")
    rows = rows_of(out)
    assert [row["mvgen_status"] for row in rows] == ["ok", "gaps", "unanswered", "ok"]
    assert [row["outlier"] for row in rows] == ["0", "0", "1", "1"]
    assert [bool(row["score3"]) for row in rows] == [True, True, False, True]
    assert "no answer for 1 row, from row 4" in err


def test_a_spreadsheet_runs_nothing(run):
    labels = {"setosa": "=1+1", "versicolor": '"; rm;=2', "virginica": "温度"}
    table = dataset("iris").replace(labels)
    table["@note"] = ["+cmd", "-2+3", "-5"] * 50
    table.to_csv("odd.csv", index=False)
    run("fit odd.csv --response species --steps lda --out odd.mvgen")
    run("predict odd.mvgen odd.csv --out answers.csv")
    answers = pd.read_csv("answers.csv", dtype=str)
    assert answers["'@note"][:3].tolist() == ["'+cmd", "'-2+3", "-5"]
    assert set(answers["predicted_species"]) == {"'=1+1", '"; rm;=2', "温度"}
    assert "p_=1+1" in answers


def test_only_its_own_output_is_replaced(run):
    run(FIT)
    for _ in range(2):
        assert "215 rows" in run("predict fat.mvgen tecator.csv --out answers.csv").out
    for name in ("tecator.csv", "wine.csv", "fat.mvgen"):
        before = Path(name).read_bytes()
        assert "choose another" in run(f"predict fat.mvgen tecator.csv --out {name}", status=2).err
        assert Path(name).read_bytes() == before


def test_a_model_file_that_is_not_one(run):
    assert "not an mvgen model file" in run("predict wine.csv wine.csv", status=2).err
    assert "does not exist" in run("predict none.mvgen wine.csv", status=2).err
