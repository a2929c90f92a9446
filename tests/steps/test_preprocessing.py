import numpy as np
import pandas as pd
import pytest
from chemotools.baseline import PolynomialCorrection
from chemotools.scatter import MultiplicativeScatterCorrection
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from sklearn.preprocessing import normalize

from mvgen import (
    LDA,
    MSC,
    SNV,
    Absorbance,
    Detrend,
    InputError,
    Linear,
    MvgenWarning,
    Normalize,
    Pipeline,
    SavGol,
    Select,
    Standardize,
)
from tests.model.samples import correlated, tecator

SPECTRA = tecator()[0].to_numpy()
TABLE = pd.DataFrame(np.arange(12.0).reshape(2, 6), columns=["id", "900.0", "902.0", *"xy", "a..b"])


@pytest.mark.parametrize(
    ("columns", "indices"),
    [
        (2, [2]),
        ([4, 0, -1], [4, 0, 5]),
        (np.array([3, 1]), [3, 1]),
        (slice(1, None, 2), [1, 3, 5]),
        (range(2, 4), [2, 3]),
        ([True, False, False, True, False, False], [0, 3]),
        ("x", [3]),
        ("900..x", [1, 2, 3]),
        (["y", "id..900.0", slice(2, 3)], [4, 0, 1, 2]),
        ("a..b", [5]),
        (TABLE.columns[1:3], [1, 2]),
    ],
)
def test_select(columns, indices):
    assert_array_equal(Select(columns).fit_transform(TABLE), TABLE.to_numpy()[:, indices])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (6, "no column 6"),
        (range(10**12), "no column 6"),
        (slice(0, 9), "does not fit 6"),
        ([], "no column is selected"),
        ([1, "900"], "more than once"),
        ([True, False], "mask has 2"),
        ("z", "named 'z'"),
        ("y..x", "backwards"),
        (1.5, "not by 1.5"),
    ],
)
def test_select_refuses(columns, cause):
    with pytest.raises(InputError, match=f"Select.*{cause}"):
        Select(columns).fit(TABLE)


def test_select_without_names_takes_a_range_of_indices():
    assert Select("1..3").fit(TABLE.to_numpy()).indices_.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="have none"):
        Select("x").fit(TABLE.to_numpy())


def test_names_survive_earlier_steps():
    model = Pipeline(Select("ch11..ch30"), SNV(), Select("ch12")).fit(tecator()[0])
    assert model.steps[2].indices_.tolist() == [1]


@pytest.mark.parametrize("shape", [(20, 3), (70_000, 7), (300, 1_500)])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.float32])
def test_standardize_matches_scipy_and_skips_gaps(shape, layout):
    X = layout(correlated(*shape))
    X[::7, 1] = np.nan
    step, exact = Standardize().fit(X), X.astype(float)
    assert_allclose(step.mean_, np.nanmean(exact, axis=0), rtol=1e-11, atol=1e-13)
    assert_allclose(step.scale_, np.nanstd(exact, axis=0, ddof=1), rtol=1e-11)
    assert not ((exact < step.profile_.low) | (exact > step.profile_.high)).any()
    expected = stats.zscore(exact, ddof=1, nan_policy="omit")[1:7]
    assert_allclose(step.transform(X[1:7]), expected, atol=1e-9)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("shape", [(70_001, 5), (31, 9_001)], ids=str)
def test_standardize_a_large_table(shape, unit, order):
    X = np.array(correlated(*shape) + 1e6, order=order)
    X[:, 2] = 0.1
    deviations = np.std(X - X[0], axis=0, ddof=1)
    X[:, 1] *= (unit := 2.0 ** np.round(np.log2(unit)))
    deviations[1:3] = deviations[1] * unit, 1
    step = Standardize().fit(X)
    assert_allclose(step.scale_, deviations, rtol=1e-12)
    assert_allclose(step.mean_, X[0] + (X - X[0]).mean(axis=0), rtol=1e-15)
    assert (step.profile_.high >= X.max(axis=0)).all()


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_standardize_at_any_scale_and_with_a_constant_column(unit):
    X = np.column_stack([np.array([1.0, 2, 3]) * unit, np.full(3, 0.1), 1e9 + np.arange(3)])
    assert_allclose(Standardize().fit_transform(X), [[-1, 0, -1], [0, 0, 0], [1, 0, 1]], atol=1e-14)


def test_standardize_options_and_an_empty_column():
    X = np.array([[1.0, 4], [3, 10], [5, 16]])
    assert_allclose(Standardize(center=False).fit_transform(X), X / [2, 6])
    assert_allclose(Standardize(scale=False).fit_transform(X), X - [3, 10])
    with pytest.raises(InputError, match="column 'b' holds only NaN"):
        Standardize().fit(pd.DataFrame({"a": [1, 2], "b": np.nan}))


def test_absorbance():
    step = Absorbance(reference=[102, 1002], dark=2).fit([[12, 12]])
    assert_allclose(step.transform([12, 12]), [1, 2])
    assert_allclose(step.inverse_transform([1, 2]), [12, 12])
    assert np.isnan(step.transform([[2, 12], [1, 12]])).all()
    with pytest.raises(InputError, match="above dark, but is not in column 1"):
        Absorbance(reference=[3, 2], dark=2).fit([[1, 1]])
    with pytest.raises(InputError, match="a row has 2 channels"):
        Absorbance(reference=[1, 1, 1]).fit([[1, 1]])


@pytest.mark.parametrize(
    ("step", "peer"),
    [
        (SNV(), lambda X: stats.zscore(X, axis=1, ddof=1)),
        (SNV(ddof=0), lambda X: stats.zscore(X, axis=1)),
        (MSC(), MultiplicativeScatterCorrection().fit_transform),
        (MSC(SPECTRA[3]), MultiplicativeScatterCorrection(reference=SPECTRA[3]).fit_transform),
        (Normalize(), normalize),
        (Normalize("l1"), lambda X: normalize(X, "l1")),
        (Normalize("max"), lambda X: normalize(X, "max")),
        (Detrend(0), lambda X: signal.detrend(X, type="constant")),
        (Detrend(), signal.detrend),
        (Detrend(3), PolynomialCorrection(3).fit_transform),
    ],
)
def test_row_steps_match_their_peers(step, peer):
    X = SPECTRA - 3
    assert_allclose(step.fit_transform(X), peer(X), atol=1e-10)


@pytest.mark.parametrize("mode", ["interp", "nearest", "mirror", "constant"])
def test_savgol_matches_scipy(mode):
    random = np.random.default_rng(1)
    for _ in range(40):
        window = 2 * int(random.integers(12)) + 1
        order = int(random.integers(min(window, 6)))
        options = window, order, int(random.integers(order + 1)), random.choice([1, 0.5, -2, 1e9])
        X = random.normal(size=(3, window + random.choice([0, 1, 30])))
        expected = signal.savgol_filter(X, *options, mode=mode)
        actual = SavGol(*options, mode=mode).fit_transform(X)
        if options[3] == 1e9:  # where SciPy mistakes its own tiny weights for symmetric ones
            expected = signal.savgol_filter(X, *options[:3], mode=mode) / 1e9 ** options[2]
        assert_allclose(actual, expected, atol=1e-9 * np.abs(expected).max())


def test_savgol_keeps_a_ramp_to_its_edges():
    ramp = np.arange(1.0, 11)[None, :]
    assert_allclose(SavGol(5, 1).fit_transform(ramp), ramp, rtol=1e-14)


@pytest.mark.parametrize(
    "steps",
    [
        [SNV()],
        [MSC()],
        [SavGol(15, 2, deriv=1), SNV()],
        [Detrend(), Normalize()],
        [SavGol(7, 2, deriv=2), MSC()],
    ],
)
def test_a_flat_spectrum_is_unanswered(steps):
    model = Pipeline(*steps).fit(SPECTRA)
    answers = model.transform([np.full(100, 0.1), SPECTRA[0], np.zeros(100)])
    assert np.isnan(answers).all(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize("step", [SNV(), Normalize()])
def test_a_row_whose_squares_overflow_is_unanswered(step):
    assert np.isnan(step.fit(SPECTRA).transform(np.append(SPECTRA[0, 1:], 1e200))).all()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (SavGol(101), "longer than a row of 100"),
        (SavGol(14), "must be odd"),
        (SavGol(5, 5), "order must be"),
        (SavGol(5, 1, deriv=2), "deriv must be"),
        (SavGol(5, delta=0), "delta"),
        (SavGol(5, mode="wrap"), "mode must be"),
        (Normalize("l3"), "norm must be"),
        (Detrend(-1), "order must be"),
        (MSC(np.ones(100)), "flat"),
        (SNV(ddof=2), "ddof"),
    ],
)
def test_senseless_options_name_their_step(step, cause):
    with pytest.raises(InputError, match=f"^{type(step).__name__}.*{cause}"):
        step.fit(SPECTRA)


def test_a_slope_at_a_mirrored_edge_is_exactly_zero():
    X = 20 + np.random.default_rng(0).normal(size=(50, 12))
    assert not SavGol(5, 2, deriv=1, mode="mirror").fit_transform(X)[:, [0, -1]].any()


def with_a_channel_of_rounding_noise():
    """The last channel lies on the row's own level, so removing that leaves it nothing."""
    X = 20 + np.random.default_rng(0).normal(size=(80, 7))
    return np.c_[X, X.mean(axis=1)]


def test_standardize_does_not_magnify_rounding_noise():
    model = Pipeline(Detrend(0), Standardize())
    Z = model.fit_transform(with_a_channel_of_rounding_noise())
    assert model[-1].scale_[-1] == 1 and np.abs(Z[:, -1]).max() < 1e-12
    np.testing.assert_allclose(Z[:, :-1].std(axis=0, ddof=1), 1)


@pytest.mark.parametrize("last", [Linear, LDA])
def test_linear_models_do_not_fit_rounding_noise(last):
    model = Pipeline(Detrend(0), last())
    with pytest.warns(MvgenWarning, match="only 6 of its 8"):
        model.fit(with_a_channel_of_rounding_noise(), np.arange(80) % 2)
    assert not model[-1].weights_[-1].any()


def test_raw_columns_may_have_any_units():
    X = np.random.default_rng(0).normal(size=(50, 2)) * [1e9, 1e-9]
    np.testing.assert_allclose(Standardize().fit_transform(X).std(axis=0, ddof=1), 1)
