"""The passes over large matrices: their sums, their memory, and their threads."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mvgen
from mvgen.linalg import threads
from mvgen.linalg.moments import merge
from mvgen.linalg.passes import Rows
from tests.matlab.references import assert_close, centred, graded, responses, with_gaps
from tests.support import peak_bytes


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("n", "p", "m"),
    [(300_001, 1, 0), (20_003, 16, 1), (531, 512, 3), (259, 1_100, 0), (600, 500, 530)],
)
def test_moments_of_awkward_shapes(n, p, m, order):
    cells = np.random.default_rng(0).standard_normal((n, p + m)) + 1e3
    moments = Rows(np.array(cells[:, :p], order=order), cells[:, p:] if m else None).moments()
    assert_close(moments.scatter, centred(cells).T @ centred(cells), 1e-13)
    assert_close(moments.mean, cells.mean(axis=0), 1e-13)
    assert_close(moments.bounds, [cells.min(axis=0), cells.max(axis=0)], 1e-15)


@pytest.mark.parametrize(
    ("n", "p", "k"), [(300_001, 1, 1), (9_001, 33, 17), (37, 8_001, 3), (999, 300, 140)]
)
def test_projections_of_awkward_shapes(n, p, k):
    random = np.random.default_rng(0)
    X, mean, W, P = (random.standard_normal(shape) for shape in [(n, p), p, (p, k), (k, p)])
    scores, distances, residuals = Rows(X).project(mean, W, P, residuals=True)
    assert_close(scores, (X - mean) @ W, 1e-13)
    assert_close(residuals, X - mean - scores @ P, 1e-13)
    assert_close(distances, np.sum(residuals**2, axis=1), 1e-13)
    given = Rows(X).project(mean, W, P, residuals=True, known=2 * scores)
    assert_close(given.residuals, X - mean - 2 * scores @ P, 1e-13)


def test_merging_loses_nothing_to_an_offset():
    X = np.sort(graded(5_000, 3), axis=0) * 1e-3 + 1e8
    merged = merge(Rows(part).moments() for part in np.split(X, [1, 3, 900, 4_000]))
    assert_close(merged.scatter, centred(X).T @ centred(X), 1e-13)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(60_000, 5), (41, 9_000)], ids=str)
def test_one_bad_cell_in_a_large_matrix_is_found(shape, bad):
    X = np.random.default_rng(0).standard_normal(shape)
    X[-2, 3] = bad
    for step in mvgen.PCA(2, rows="all"), mvgen.PLS(2):
        with pytest.raises(mvgen.InputError, match=f"row {len(X) - 2}, column 3"):
            step.fit(X, X[:, 0])


@pytest.mark.parametrize("form", ["C", "F", "float32"])
@pytest.mark.parametrize("step", [mvgen.PCA(3), mvgen.PLS(3), mvgen.PLS("cv")], ids=str)
def test_a_tall_fit_does_not_copy_its_rows(step, form, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    X = np.random.default_rng(0).random((200_000, 100), np.float32 if form == "float32" else float)
    X, y = np.asfortranarray(X) if form == "F" else X, X[:, 0] + X[:, 1] ** 2
    step.fit(X[:30_000].copy("K"), y[:30_000])
    assert peak_bytes(step.fit, X, y) < X.nbytes / 3


def every_fit(_=None):
    X = graded(20_000, 20)
    y = responses(X, 1)
    fits = (
        mvgen.pca(X).score,
        mvgen.plsregress(X, y, 4, cv=4).mse,
        mvgen.ppca(with_gaps(X[:500], 0.1), 2).coeff,
    )
    return np.concatenate([fit.ravel() for fit in fits])


def test_fits_from_several_threads_at_once():
    alone = every_fit()
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, alone) for result in pool.map(every_fit, range(4)))


def test_the_number_of_threads_does_not_change_a_bit(monkeypatch):
    alone = every_fit()
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    assert np.array_equal(every_fit(), alone)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_in_a_forked_child():
    alone = every_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(every_fit).get(60), alone)
