"""Spectra whose channels jump from one range to another."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter

import mvgen
from mvgen import Detrend, InputError, Pipeline, SavGol, Select
from mvgen.data.axis import run_starts
from tests.support import tecator

KEPT = np.r_[0:40, 60:100]


def apart(X, mode="interp"):
    return np.hstack([savgol_filter(run, 9, 2, 1, mode=mode) for run in (X[:, :40], X[:, 60:])])


@pytest.mark.parametrize("mode", ["interp", "nearest", "mirror", "constant"])
def test_selected_ranges_are_filtered_alone(mode, tmp_path):
    X = tecator()[0].to_numpy()
    model = Pipeline(Select(KEPT), mvgen.Standardize(False, False), SavGol(9, 2, 1, mode=mode))
    model.fit([X[:100], X[100:]]).save(tmp_path / "runs.mvgen")
    for each in (model, mvgen.load(tmp_path / "runs.mvgen"), mvgen.compile(model, dtype="float64")):
        assert_allclose(each.transform(X), apart(X, mode), atol=1e-12)


@pytest.mark.parametrize("name", ["{}", "nm{}", "{}.5 nm", "-{}"])
def test_a_jump_in_the_names_is_one_too(name):
    X = tecator()[0].to_numpy()
    frame = pd.DataFrame(X[:, KEPT], columns=[name.format(850 + 2 * i) for i in KEPT])
    assert_allclose(SavGol(9, 2, 1).fit_transform(frame), apart(X), atol=1e-12)


def test_a_trend_spans_the_gap():
    slopes = np.outer([1, 2, 3], np.arange(100.0))
    assert_allclose(Pipeline(Select(KEPT), Detrend()).fit_transform(slopes), 0, atol=1e-10)


@pytest.mark.parametrize(
    "places, starts",
    [
        (np.arange(0, 100, 3), []),
        (np.rint(np.arange(100) * 1.25), []),
        (1e7 / np.arange(4000, 10_000, 8), []),
        (np.random.default_rng(0).permutation(100), []),
        (np.delete(np.arange(100), 50), [50]),
        (np.r_[400:1010:2, 1000:1700:6], [305]),
    ],
)
def test_what_counts_as_a_jump(places, starts):
    assert run_starts(places.astype(float)).tolist() == starts


def test_a_run_shorter_than_the_window_is_named():
    with pytest.raises(InputError, match="run of 5 from column 'ch61'"):
        Pipeline(Select(["ch1..ch40", "ch61..ch65"]), SavGol(9)).fit(tecator()[0])
