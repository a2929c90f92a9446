import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

import mvgen
from mvgen import InputError, MvgenWarning
from tests.matlab.references import FORMS, assert_close, centred, graded, with_gaps
from tests.support import dataset

SHAPES = [(40, 7), (9, 9), (10, 9), (12, 50), (15_001, 19), (30, 9_000)]
SMALL = graded(20, 4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("decades", [1, 5])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_route_is_as_accurate_as_an_svd(shape, decades, form):
    X = FORMS[form](graded(*shape, decades))
    before = X.copy()
    result, d = mvgen.pca(X), min(shape[0] - 1, shape[1])
    U, s, Vt = scipy.linalg.svd(centred(X), full_matrices=False)
    tolerance = 3e-7 if form == "float32" else 1e-9
    np.testing.assert_allclose(result.latent, s[:d] ** 2 / (len(X) - 1), rtol=tolerance)
    signs = np.sign(Vt[np.arange(d), np.abs(Vt[:d]).argmax(axis=1)])
    assert_close(result.coeff, Vt[:d].T * signs, 10 * tolerance)
    assert_close(result.score, (U * s)[:, :d] * signs, 10 * tolerance)
    assert {output.dtype for output in result} == {X.dtype}
    assert np.array_equal(X, before)
    assert not any(np.shares_memory(output, X) for output in result)


@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize("algorithm", ["svd", "eig", "als"])
@pytest.mark.parametrize("shape", [(40, 7), (12, 50), (15_001, 19)], ids=str)
def test_the_solvers_agree_under_both_kinds_of_weights(shape, algorithm, centered):
    random = np.random.default_rng(3)
    X, w, v = graded(*shape, 4) + 3, *(random.uniform(0.2, 5, size) for size in shape)
    options = {"weights": w, "variable_weights": v, "centered": centered}
    result = mvgen.pca(X, algorithm=algorithm, num_components=3, **options)
    X0 = centred(X, w) if centered else X
    _, s, Vt = scipy.linalg.svd(X0 * np.sqrt(np.outer(w, v)), full_matrices=False)
    np.testing.assert_allclose(result.latent[:3], s[:3] ** 2 / (len(X) - centered), rtol=1e-9)
    assert_close(np.abs(result.coeff), np.abs(Vt[:3].T) / np.sqrt(v)[:, None], 1e-8)
    assert_close(result.score, (X - result.mu) * v @ result.coeff, 1e-12)
    assert_close(result.tsquared_reduced, np.sum(result.score**2 / result.latent[:3], 1), 1e-12)


@pytest.mark.parametrize("spectrum", ["falling", "flat", "repeated"])
@pytest.mark.parametrize("shape", [(900, 700), (650, 800)], ids=str)
def test_a_few_components_of_a_large_matrix(shape, spectrum):
    X = graded(*shape, 0 if spectrum == "flat" else 30) + 1e-2 * graded(*shape, 0, seed=1)
    if spectrum == "repeated":
        U, s, Vt = np.linalg.svd(centred(X), full_matrices=False)
        X = U * np.minimum(s, s[3]) @ Vt
    few, latent = mvgen.PCA(5).fit(X), scipy.linalg.svdvals(centred(X)) ** 2 / (len(X) - 1)
    np.testing.assert_allclose(few.latent_[:5], latent[:5], rtol=1e-11)
    np.testing.assert_allclose(few.explained_[:5], 100 * latent[:5] / latent.sum(), rtol=1e-11)
    assert_close(np.cov(few.transform(X).T), np.diag(latent[:5]), 1e-11)
    whole = mvgen.PCA.from_arrays(few.coeff_, few.mean_, latent, len(X))
    assert few.alarm_limits(0.99, validated=False) == pytest.approx(whole.limits_, rel=1e-9)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e8)])
def test_an_offset_does_not_swamp_the_variance(dtype, offset):
    X = (np.tile(np.eye(2), (10, 1)) + offset).astype(dtype)
    with pytest.warns(MvgenWarning, match="linearly dependent"):
        result = mvgen.pca(X)
    assert result.latent[0] == pytest.approx(0.526316, abs=1e-6)
    assert result.tsquared == pytest.approx(0.95)


@pytest.mark.parametrize("n", [20_000, 80_000])
def test_small_variances_survive_a_large_offset(n):
    X = np.random.default_rng(0).standard_normal((n, 5)) * [1, 0.5, 0.1, 0.01, 0.001] + 1e6
    expected = scipy.linalg.svdvals(centred(X)) ** 2 / (n - 1)
    np.testing.assert_allclose(mvgen.pca(X).latent, expected, rtol=1e-10)
    np.testing.assert_allclose(mvgen.PCA(5).fit(X).latent_, expected, rtol=1e-10)


def test_the_order_of_the_rows_does_not_matter():
    X = graded(30, 500)
    assert np.array_equal(mvgen.pca(X).coeff, mvgen.pca(X).coeff)
    shuffled = np.random.default_rng(0).permutation(X)
    assert_close(mvgen.pca(shuffled).coeff, mvgen.pca(X).coeff, 1e-9)


def test_without_economy_the_basis_is_completed():
    X = graded(4, 7)
    coeff, score, latent, tsquared, explained, mu = mvgen.pca(X, economy=False)
    assert_close(coeff.T @ coeff, np.eye(7), 1e-12)
    assert_close(score @ coeff.T + mu, X, 1e-12)
    assert not (latent[3:].any() or score[:, 3:].any() or explained[3:].any())
    assert_close(tsquared, mvgen.pca(X).tsquared, 1e-14)
    assert mvgen.pca(X, economy=False, num_components=5).score.shape == (4, 5)


@pytest.mark.parametrize("shape", [(200, 5), (60_000, 5)], ids=str)
def test_incomplete_rows_are_dropped_after_centring(shape):
    X = with_gaps(graded(*shape), 0.02)
    result, complete = mvgen.pca(X), ~np.isnan(X).any(axis=1)
    s = scipy.linalg.svdvals((X - np.nanmean(X, axis=0))[complete])
    np.testing.assert_allclose(result.latent, s**2 / (complete.sum() - 1), rtol=1e-10)
    assert np.array_equal(np.isnan(result.tsquared), ~complete)


def test_pairwise_covariances():
    X = with_gaps(graded(300, 4, 0.5), 0.1)
    expected = np.linalg.eigvalsh(np.ma.cov(np.ma.masked_invalid(X), rowvar=False))[::-1]
    with pytest.warns(MvgenWarning, match='algorithm="eig"'):
        result = mvgen.pca(X, rows="pairwise", algorithm="svd")
    np.testing.assert_allclose(result.latent, expected, rtol=1e-12)


@pytest.mark.parametrize("shape", [(30, 5), (60_000, 5), (4, 6)], ids=str)
def test_constant_data_have_no_variance(shape):
    with pytest.warns(MvgenWarning, match="only 0 of"):
        result = mvgen.pca(np.full(shape, 0.1))
    assert not (result.latent.any() or result.tsquared.any() or result.score.any())


def test_a_result_slices_and_prints_briefly():
    result = mvgen.pca(dataset("hald"), num_components=2)
    coeff, score = result[:2]
    assert coeff is result.coeff and score is result[1] and len(result) == 6
    assert repr(result).startswith("PCAResult(coeff=<5 x 2>, score=<13 x 2>, latent=<5>,")


def named(column):
    return pd.DataFrame(SMALL, columns=list("abcd")).assign(c=column)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (named(np.nan), {}, "X has no value in column 'c'"),
        (named(np.inf), {}, "X holds infinity in row 0, column 'c'"),
        (named(0.1), {"variable_weights": "variance"}, "column 'c' of X is constant"),
        (named(0.1)[:3], {"variable_weights": "variance"}, "column 'c' of X is constant"),
        (named("text"), {}, "row 0, column 'c' is 'text'"),
        (SMALL * 1e200, {}, "overflow"),
        (SMALL.T * 1e200, {}, "overflow"),
        (SMALL + 1j, {}, "complex"),
        (np.empty((0, 3)), {}, "rows and columns"),
        (SMALL[:1], {}, "too few rows"),
        (np.where(np.eye(4), np.nan, 1), {}, "too few complete rows"),
        (SMALL, {"weights": np.arange(20)}, "weights must be positive and finite, but entry 0"),
        (SMALL, {"weights": [1, 2]}, "weights must be a vector of 20"),
        (SMALL, {"variable_weights": [1, 1, -1, 1]}, "variable_weights must be positive"),
        (SMALL, {"num_components": 5}, "num_components must be a whole number from 1 to 4"),
        (SMALL.T, {"num_components": 5}, "5 components are too many"),
        (SMALL, {"algorithm": "qr"}, "algorithm must be one of"),
        (SMALL, {"coeff0": np.eye(4)}, 'algorithm="als" only'),
        (SMALL, {"algorithm": "als", "coeff0": np.eye(3)}, "coeff0 must have shape"),
        (np.eye(2, 30_000), {"economy": False}, "economy=False needs an array of 900,000,000"),
        (SMALL, {"tol_x": 0}, "tol_x must be a positive number"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(InputError, match=message):
        mvgen.pca(X, **options)


@pytest.mark.parametrize("widths", [(3, 3), (2, 5), (4, 1)])
def test_subspace_agrees_with_scipy(widths):
    A, B = (graded(9, width, seed=seed) for seed, width in enumerate(widths))
    assert mvgen.subspace(A, B) == pytest.approx(scipy.linalg.subspace_angles(A, B).max())


def test_subspace_resolves_angles_at_both_ends():
    assert mvgen.subspace([1, 0], [1, 1e-12]) == pytest.approx(1e-12, rel=1e-6, abs=0)
    assert np.pi / 2 - mvgen.subspace([1, 0], [1e-9, 1]) == pytest.approx(1e-9, rel=1e-5, abs=0)


def test_mahal_agrees_with_scipy_whatever_the_units():
    Y, units = graded(6, 4, seed=5), np.array([1e-9, 1, 1e9, 1])
    expected = cdist(Y, [SMALL.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(SMALL.T))) ** 2
    assert_close(mvgen.mahal(Y * units, SMALL * units), expected[:, 0], 1e-9)
    assert_close(mvgen.mahal(Y[0], SMALL), expected[0], 1e-9)
    with pytest.raises(InputError, match="linearly dependent"):
        mvgen.mahal(Y, SMALL[:, [0, 1, 2, 2]])
    with pytest.raises(InputError, match="column 'c' of X is constant, so its covariance"):
        mvgen.mahal(Y, named(1.0))


@pytest.mark.parametrize("keep", [{"n_components": 3}, {"n_components": 40}, {"explained": 99}, {}])
@pytest.mark.parametrize("shape", [(900, 170), (170, 900), (260, 210), (210, 210)], ids=str)
@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_middling_orders_give_the_svd_and_every_variance(shape, keep, unit):
    X = graded(*shape)
    _, values, axes = np.linalg.svd(centred(X), full_matrices=False)
    step = mvgen.PCA(**keep).fit(X * unit)
    variances = values[: len(X) - 1] ** 2 / (len(X) - 1)
    assert_close(step.latent_ / unit**2, variances, 1e-13)
    cosines = np.abs(axes[: step.n_components_] @ step.coeff_)
    assert_close(cosines, np.eye(step.n_components_), 1e-9)


@pytest.mark.parametrize("k", [12, 40])
def test_equal_variances_still_give_orthonormal_axes(k):
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((180, 180)))[0]
    for axes in np.eye(180), rotation:
        step = mvgen.PCA(k).fit(np.vstack([axes, -axes]))
        assert_close(step.coeff_.T @ step.coeff_, np.eye(k), 1e-13)
        assert_close(step.latent_, np.full(180, 2 / 359), 1e-13)


def test_overflow_in_a_square_matrix_is_named():
    with pytest.raises(InputError, match="overflow"):
        mvgen.pca(np.eye(200) * 1e154)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("variable_weights", [None, "variance"])
def test_options_on_a_nearly_square_matrix(variable_weights, weighted):
    X, weights = graded(260, 210), 1 + weighted * np.linspace(0, 1, 260)
    options = {"weights": weights if weighted else None, "variable_weights": variable_weights}
    whole, most = mvgen.PCA(**options).fit(X), mvgen.PCA(209, **options).fit(X)
    assert_close(whole.latent_, most.latent_, 1e-13)
    assert_close(whole.coeff_[:, :5], most.coeff_[:, :5], 1e-9)
