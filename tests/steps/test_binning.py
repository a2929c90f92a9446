"""Bin, from its fit to its C."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter

import mvgen
from mvgen import PLS, SNV, Bin, Pipeline, SavGol, Select
from tests.support import spectra, tecator


@pytest.mark.parametrize("width", [1, 4, 7, 100])
def test_bins_are_pandas_group_means(width):
    X = tecator()[0]
    expected = X.T.groupby(np.arange(100) // width).mean().T
    assert np.allclose(Bin(width).fit_transform(X), expected, rtol=1e-14)


def test_no_bin_or_later_window_spans_a_jump():
    X = tecator()[0].to_numpy()
    model = Pipeline(Select([slice(0, 30), slice(60, 100)]), Bin(4), SavGol(5, 2, deriv=1)).fit(X)
    runs = (pd.DataFrame(run.T) for run in (X[:, :30], X[:, 60:]))
    binned = (run.groupby(run.index // 4).mean().T for run in runs)
    expected = np.hstack([savgol_filter(run, 5, 2, deriv=1) for run in binned])
    assert np.allclose(model.transform(X), expected)


@pytest.mark.parametrize("width, cause", [(0, "at least 1"), (2.5, "whole"), (101, "wider than")])
def test_a_bad_width_is_refused(width, cause):
    with pytest.raises(mvgen.InputError, match=cause):
        Bin(width).fit(tecator()[0])


@pytest.mark.parametrize("dtype", ["float32", "fixed"])
@pytest.mark.parametrize("name", ["tecator", "gasoline"])
@pytest.mark.parametrize(
    "steps", [[Bin(3)], [Bin(4), SNV()], [SNV(), Bin(2)], [SavGol(7, 2, deriv=1), Bin(5)]], ids=repr
)
def test_real_calibrations_verify(generate, steps, name, dtype):
    X, y, _ = spectra(name)
    report = mvgen.verify(generate(Pipeline(*steps, PLS(6)).fit(X, y), dtype=dtype), X)
    assert report.ok, report


@pytest.mark.parametrize("dtype", ["float32", "fixed"])
def test_binning_1024_channels_shrinks_the_tables(generate, dtype):
    random, axis = np.random.default_rng(0), np.linspace(0, 1, 1024)
    amounts, bands = (
        random.random((100, 12)),
        np.exp(-(((axis - random.random((12, 1))) * 20) ** 2)),
    )
    X = amounts @ bands + random.normal(1, 0.002, (100, 1024))

    def table_bytes(*steps):
        code = generate(Pipeline(*steps, PLS(8)).fit(X, amounts[:, 0]), dtype=dtype)
        assert mvgen.verify(code, X).ok
        tables = code.source.read_text().partition("---- Self-test")[0]
        found = re.findall(r"static const (real|u?int\d+)_t \w+((?:\[\d+\])+)", tables)
        return sum(
            int(re.sub(r"\D", "", kind) or 32) // 8 * np.prod(list(map(int, re.findall(r"\d+", n))))
            for kind, n in found
        )

    assert table_bytes(Bin(4)) < 0.3 * table_bytes()


@pytest.mark.parametrize("dtype", ["float32", "fixed"])
@pytest.mark.parametrize("kept", [range(5), range(1, 100, 2), range(3, 98, 3), range(99, 0, -2)])
def test_windows_over_selected_channels(generate, kept, dtype):
    X, y = (part.to_numpy() for part in tecator())
    for window in (mvgen.Bin(4), mvgen.SavGol(5, 2)):
        model = mvgen.Pipeline(mvgen.Select(list(kept)), window, mvgen.PLS(1)).fit(X, y)
        report = mvgen.verify(generate(model, dtype=dtype), X)
        assert report.ok, report


def test_plots_put_bins_at_their_wavelengths():
    X = pd.DataFrame(tecator()[0].to_numpy(), columns=[f"nm{850 + 2 * i}" for i in range(100)])
    ax = mvgen.plot.loadings(Pipeline(Bin(2), mvgen.PCA(2)).fit(X))
    assert ax.get_xlabel() == "Wavelength (nm)"
    assert ax.lines[0].get_xdata().tolist() == list(range(851, 1050, 4))
