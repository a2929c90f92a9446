"""PPCA, and PCA by alternating least squares."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA

import mvgen
from mvgen import InputError, MvgenWarning
from tests.matlab.references import assert_close, graded, with_gaps
from tests.support import dataset

FULL = graded(60, 6, 1.5) + 10
GAPPY = with_gaps(FULL, 0.15)


def negative_log_likelihood(Y, W, mu, v):
    C, total = W @ W.T + v * np.eye(len(W)), 0.0
    for seen in np.unique(~np.isnan(Y), axis=0):
        rows = Y[(~np.isnan(Y) == seen).all(axis=1)][:, seen]
        total -= np.sum(multivariate_normal.logpdf(rows, mu[seen], C[np.ix_(seen, seen)]))
    return total


def filled(result):
    return result.score @ result.coeff.T + result.mu


def test_the_closed_form_agrees_with_scikit_learn():
    result, peer = mvgen.ppca(FULL, 2), PCA(2).fit(FULL)
    W, v = result.s.w, result.v
    assert_close(W @ W.T + v * np.eye(6), peer.get_covariance(), 1e-10)
    assert_close(result.s.recon, peer.inverse_transform(peer.transform(FULL)), 1e-12)
    assert_close(
        result.s.xexp, (FULL - result.mu) @ W @ np.linalg.inv(W.T @ W + v * np.eye(2)), 1e-10
    )


def test_em_stops_where_the_likelihood_is_stationary():
    result = mvgen.ppca(GAPPY, 2)
    best = np.r_[result.s.w.ravel(), result.mu, np.log(result.v)]

    def cost(x):
        return negative_log_likelihood(GAPPY, x[:12].reshape(6, 2), x[12:18], np.exp(x[18]))

    assert result.s.nloglk == pytest.approx(cost(best), abs=1e-8)
    assert minimize(cost, best, options={"maxiter": 1}).fun > result.s.nloglk - 1e-7
    G = result.s.w.T @ result.s.w
    recon = result.mu + result.s.xexp @ (G + result.v * np.eye(2)) @ np.linalg.solve(
        G, result.s.w.T
    )
    assert_close(result.s.recon, recon, 1e-12)
    assert result.s.rms_resid == pytest.approx(np.sqrt(np.nanmean((GAPPY - recon) ** 2)))


@pytest.mark.parametrize("seed", range(4))
def test_em_reaches_the_optimum_from_any_start(seed):
    w0 = np.random.default_rng(seed).standard_normal((6, 2))
    result = mvgen.ppca(GAPPY, 2, w0=w0, v0=10.0 ** (1 - seed))
    assert result.s.nloglk == pytest.approx(mvgen.ppca(GAPPY, 2).s.nloglk, abs=1e-6)


@pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e7)])
def test_units_and_offsets_do_not_matter(factor, offset):
    moved = GAPPY * factor + offset
    assert_close(mvgen.ppca(moved, 2).coeff, mvgen.ppca(GAPPY, 2).coeff, 1e-5)
    als = {"algorithm": "als", "num_components": 2}
    assert_close(mvgen.pca(moved, **als).coeff, mvgen.pca(GAPPY, **als).coeff, 1e-5)


def test_many_rows_in_float32():
    truth = graded(9_000, 4, 0.5) @ graded(4, 40, 0, seed=1)
    noisy = truth + 0.01 * np.random.default_rng(5).standard_normal(truth.shape)
    result = mvgen.ppca(with_gaps(noisy, 0.3).astype(np.float32), 4)
    assert result.v == pytest.approx(1e-4, rel=0.02)
    assert np.std(result.s.recon - truth) < 0.005
    assert result.score.dtype == result.s.recon.dtype == np.float32


@pytest.mark.filterwarnings("ignore:.*linearly dependent")
@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.parametrize(
    ("Y", "k"),
    [(FULL, 5), (FULL[:5], 4), (FULL[:6], 5), (np.outer(FULL[:, 0], np.arange(1, 7)), 2)],
    ids=["tall", "wide", "square", "rank 1"],
)
def test_degenerate_fits_are_finite(Y, k, share):
    result = mvgen.ppca(with_gaps(Y, share), k)
    outputs = (*result[:5], result.s.xexp, result.s.recon, result.s.nloglk)
    assert all(np.isfinite(output).all() for output in outputs)
    assert result.s.rms_resid < 0.1


def test_an_empty_row_gets_the_mean_and_an_empty_column_is_named():
    Y = np.vstack([GAPPY, np.full(6, np.nan)])
    result = mvgen.ppca(Y, 2)
    assert_close(result.s.recon[-1], result.mu, 1e-6)
    assert np.isfinite(filled(mvgen.pca(Y, algorithm="als", num_components=2))).all()
    with pytest.raises(InputError, match="Y has no value in column 6"):
        mvgen.ppca(np.c_[GAPPY, np.full(60, np.nan)], 2)


def test_one_dimension_is_left_for_the_noise():
    with pytest.warns(MvgenWarning, match="fits 5 components and not 6"):
        assert mvgen.ppca(GAPPY, 6, w0=np.eye(6)).coeff.shape == (6, 5)
    with pytest.raises(InputError, match="from 1 to 6"):
        mvgen.ppca(GAPPY, 7)


def test_running_out_of_iterations_warns_and_progress_is_shown(capsys):
    with pytest.warns(MvgenWarning, match="PPCA did not converge in max_iter=2"):
        state = mvgen.ppca(GAPPY, 2, max_iter=2, display="iter").s
    assert (state.num_iter, state.converged) == (2, False)
    assert len(capsys.readouterr().out.splitlines()) == 3
    with pytest.warns(MvgenWarning, match="ALS did not converge"):
        mvgen.pca(GAPPY, algorithm="als", num_components=2, max_iter=1, display="final")
    assert capsys.readouterr().out == "ALS stopped after 1 iterations\n"


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize("name", ["kamyr", "imports85"])
def test_both_converge_on_natural_gaps(name, standardise):
    X = dataset(name).to_numpy()
    X = X / np.nanstd(X, axis=0) if standardise else X
    for k in (1, 2, 3, 4):
        state = mvgen.ppca(X, k).s
        assert state.converged and state.num_iter < 50
        als = filled(mvgen.pca(X, algorithm="als", num_components=k))
        assert np.sqrt(np.nanmean((als - X) ** 2)) <= state.rms_resid


def test_als_warns_when_it_fills_a_gap_wildly():
    X = dataset("imports85").to_numpy()
    with pytest.warns(MvgenWarning, match="hardly determine"):
        mvgen.pca(X, algorithm="als", num_components=5, variable_weights="variance")


@pytest.mark.parametrize("centered", [True, False])
def test_als_satisfies_the_weighted_normal_equations(centered):
    random = np.random.default_rng(0)
    w, v = random.uniform(0.5, 2, 60), random.uniform(0.5, 2, 6)
    options = {"weights": w, "variable_weights": v, "centered": centered}
    result = mvgen.pca(GAPPY, algorithm="als", num_components=2, **options)
    residuals = np.nan_to_num(GAPPY - filled(result))
    assert np.abs(residuals * v @ result.coeff).max() < 1e-8
    assert np.abs(result.score.T * w @ residuals).max() < 1e-6 * np.linalg.norm(result.score) ** 2
    assert np.abs(w @ residuals).max() < 1e-4 if centered else not result.mu.any()
    assert_close(result.score.T * w @ result.score / (60 - centered), np.diag(result.latent), 1e-10)


@pytest.mark.parametrize("start", ["coeff0", "score0", None])
def test_als_recovers_an_exact_low_rank_matrix(start):
    truth = graded(50, 2) @ graded(2, 9, seed=1) + 4
    near = mvgen.pca(truth + 0.003 * graded(50, 9, 0), num_components=2)
    options = {start: getattr(near, start[:-1])} if start else {"num_components": 2}
    assert_close(filled(mvgen.pca(with_gaps(truth, 0.2), algorithm="als", **options)), truth, 1e-7)
