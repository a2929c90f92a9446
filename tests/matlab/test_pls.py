import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

import mvgen
from mvgen import InputError, MvgenWarning
from tests.matlab.references import (
    FORMS,
    assert_close,
    centred,
    graded,
    refitted_mse,
    responses,
    simpls,
)
from tests.support import dataset

X = graded(24, 6)
Y = responses(X, 2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("m", [1, 3])
@pytest.mark.parametrize(
    "shape", [(40, 7), (12, 50), (15_001, 19), (803, 601), (31, 9_001)], ids=str
)
def test_every_route_gives_the_textbook_result(shape, m, form):
    X = FORMS[form](graded(*shape))
    Y, k, before = responses(X, m), 6, X.copy()
    result, X0, Y0 = mvgen.plsregress(X, Y, k), centred(X), centred(Y)
    W, P, Q = simpls(X0, Y0, k)
    T, U = X0 @ W, Y0 @ Q
    U -= T @ np.triu(T.T @ U, 1)
    tolerance = {"float32": 3e-7, "offset": 1e-7}.get(form, 1e-9)
    actual = (*result[:4], result.beta[1:], result.stats.w, result.stats.xresiduals)
    for ours, known in zip(actual, (P, Q, T, U, W @ Q.T, W, X0 - T @ P.T), strict=True):
        assert_close(ours, known, tolerance)
        assert ours.dtype == X.dtype
    assert_close(result.stats.t2, np.sum(T**2 / T.var(axis=0, ddof=1), axis=1), tolerance)
    rows = np.arange(len(X))
    assert_close(result.mse, refitted_mse(X, Y, k, [(rows, rows)]), tolerance)
    assert np.array_equal(X, before)


@pytest.mark.parametrize("shape", [(30, 5), (60_000, 5), (31, 9_001)], ids=str)
def test_without_an_intercept_nothing_is_centred(shape):
    X = graded(*shape, 1) + 0.5
    Y = responses(X, 2)
    W, _, Q = simpls(X, Y, 4)
    assert_close(mvgen.plsregress(X, Y, 4, intercept=False).beta, W @ Q.T, 1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n", [200, 30_000])
def test_all_components_of_ill_conditioned_data_give_least_squares(n, seed):
    """Over seven decades SIMPLS leaves the slopes only six digits, so the fit is compared there."""
    for decades in 5, 7:
        X = graded(n, 10, decades, seed)
        y = responses(X, 1)
        slopes, expected = (
            mvgen.plsregress(X, y).beta[1:],
            np.linalg.lstsq(centred(X), centred(y))[0],
        )
        assert_close(centred(X) @ slopes, centred(X) @ expected, 1e-7)
        if decades == 5:
            assert_close(slopes, expected, 1e-7)


@pytest.mark.parametrize(("intercept", "offset"), [(True, 1e4), (False, 1)])
@pytest.mark.parametrize(("n", "m"), [(24, 15), (2_001, 403), (15_001, 41)])
def test_more_responses_than_columns(n, m, intercept, offset):
    X = graded(n, 6)
    Y = responses(X, m) + offset
    X0, Y0 = (centred(X), centred(Y)) if intercept else (X, Y)
    (W, P, Q), result = simpls(X0, Y0, 4), mvgen.plsregress(X, Y, 4, intercept=intercept)
    for ours, known in (result.stats.w, W), (result.xl, P), (result.yl, Q):
        assert_close(ours, known, 1e-10)
    assert_close(result.pctvar[1], np.sum(Q**2, axis=0) / np.sum(Y0**2), 1e-10)


@pytest.mark.filterwarnings("ignore:PLS stops at rank")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("n", "p", "rank", "k"),
    [(4_001, 301, 301, 3), (37, 30_001, 37, 3), (99, 6_001, 99, 60), (99, 6_001, 4, 6)],
)
def test_scores_and_q_gathered_during_the_fit_are_those_of_the_model(n, p, rank, k, order):
    random = np.random.default_rng(0)
    X = np.asarray(random.standard_normal((n, rank)) @ random.random((rank, p)) + 9, order=order)
    step = mvgen.PLS(k)
    scores = step.fit_transform(X, X[:, 0] + X[:, 1] ** 2)
    assert_close(scores, centred(X) @ step.projection_, 1e-11)
    assert_close(scores.T @ scores, np.diag(np.arange(k) < rank), 1e-10)
    if k < rank:
        q = step.diagnose(X).q
        assert step.q_shape_[:2] == pytest.approx([q.mean(), q.var(ddof=1) / 2 / q.mean() ** 2])


def test_one_response_agrees_with_scikit_learn_and_the_definition_of_vip():
    table = dataset("tecator")
    X, y = table.loc[:, "ch1":], table.fat
    result = mvgen.plsregress(X, y, 12)
    assert_close(result.beta[1:].T, PLSRegression(12, scale=False).fit(X, y).coef_, 1e-8)
    s = np.sum(result.xs**2, axis=0) * np.sum(result.yl**2, axis=0)
    u = result.stats.w / np.linalg.norm(result.stats.w, axis=0)
    assert_close(result.vip, np.sqrt(100 * u**2 @ s / s.sum()), 1e-12)


@pytest.mark.parametrize("copies", [1, 40_000])
@pytest.mark.parametrize("second", [[5, 5, 5, 5], [1, 2, 3, 4]])
def test_it_stops_at_the_rank(second, copies):
    X, y = np.tile(np.c_[[1, 2, 3, 4], second], (copies, 1)), np.tile([1, 3, 2, 5], copies)
    with pytest.warns(MvgenWarning, match="rank 1"):
        beta = mvgen.plsregress(X, y, 2).beta[:, 0]
    assert beta[0] + X[:4] @ beta[1:] == pytest.approx([1.1, 2.2, 3.3, 4.4])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(50, 20), (20, 300), (20_000, 20), (40, 9_000)], ids=str)
def test_rounding_of_the_readings_is_not_rank(shape, form):
    X = FORMS[form](graded(shape[0], 3, 1) @ graded(3, shape[1], 0, seed=1))
    with pytest.warns(MvgenWarning, match="rank 3"):
        mvgen.plsregress(X, responses(X, 1), 6)


@pytest.mark.parametrize("factor", [1e-9, 1e-100, 1e100])
def test_the_units_of_y_only_rescale(factor):
    assert_close(
        mvgen.plsregress(X, Y * factor, 4).beta, mvgen.plsregress(X, Y, 4).beta * factor, 1e-10
    )


@pytest.mark.parametrize("X", [X, X.T], ids=["tall", "wide"])
def test_a_constant_response(X):
    result = mvgen.plsregress(X, np.full(len(X), 0.1), 3, cv=3)
    assert result.beta[0] == 0.1 and not result.beta[1:].any() and not result.mse[1].any()
    assert_close(result.xs.T @ result.xs, np.eye(3), 1e-12)


def test_components_go_on_after_y_is_explained():
    X = np.random.default_rng(0).standard_normal((3_000, 40))
    result = mvgen.plsregress(X, X[:, 0])
    assert_close(result.xs.T @ result.xs, np.eye(40), 1e-12)
    assert_close(result.beta[1:, 0], np.eye(40)[0], 1e-12)


def test_one_column():
    assert mvgen.plsregress([10, 11, 12], [20, 22, 24]).beta[:, 0] == pytest.approx([0, 2])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("shape", "m", "splitter"),
    [
        ((41, 9), 1, LeaveOneOut()),
        ((25, 300), 3, LeaveOneOut()),
        ((103, 30), 2, KFold(7)),
        ((43, 7_000), 1, KFold(6)),
        ((20_003, 14), 2, KFold(5, shuffle=True, random_state=0)),
        ((20_003, 14), 1, KFold(2)),
        ((700, 600), 1, KFold(2)),
        ((60, 9), 2, TimeSeriesSplit(3)),
        ((60, 9), 2, ShuffleSplit(8, random_state=0)),
    ],
    ids=lambda value: str(value)[:14],
)
def test_cross_validation_equals_refitting(shape, m, splitter, intercept):
    X = graded(*shape, 3) + 0.5
    Y = responses(X, m)
    expected = refitted_mse(X, Y, 6, splitter.split(X), intercept)
    mse = mvgen.plsregress(X, Y, 6, cv=splitter, intercept=intercept).mse
    np.testing.assert_allclose(mse, expected, rtol=1e-8)


@pytest.mark.parametrize("culprit", ["X", "Y"])
def test_a_gross_outlier_does_not_spoil_the_fold_that_leaves_it_out(culprit):
    data = {"X": X.copy(), "Y": Y.copy()}
    data[culprit][5, 1] = 1e7
    expected = refitted_mse(*data.values(), 3, LeaveOneOut().split(X))
    np.testing.assert_allclose(mvgen.plsregress(*data.values(), 3, cv=24).mse, expected, rtol=1e-6)


def test_cross_validation_of_spectra_to_many_components():
    table = dataset("tecator")
    X, Y = table.loc[:, "ch1":].to_numpy(), table[["fat"]].to_numpy()
    expected = refitted_mse(X, Y, 25, KFold(10).split(X))
    np.testing.assert_allclose(mvgen.plsregress(X, Y, 25, cv=KFold(10)).mse, expected, rtol=1e-7)


def test_cross_validation_of_data_without_variance():
    with pytest.warns(MvgenWarning, match="rank 0"):
        mse = mvgen.plsregress(np.zeros((24, 3)), Y, 2, cv=24, intercept=False).mse
    assert mse[1, 0] == pytest.approx(np.sum(Y**2) / 24) and np.isnan(mse[:, 1:]).all()


def test_a_fold_of_lower_rank_gives_nan():
    lone = np.c_[X[:, :2], np.arange(24) == 0]
    with pytest.warns(MvgenWarning, match="supports only 2"):
        mse = mvgen.plsregress(lone, Y, 3, cv=24).mse
    assert np.isnan(mse[:, 3]).all() and np.isfinite(mse[:, :3]).all()


@pytest.mark.parametrize(
    "cv", [4, mvgen.holdout(0.3), mvgen.holdout(5), KFold(3, shuffle=True)], ids=str
)
def test_random_partitions_follow_the_seed_and_not_the_threads(cv):
    def mse(**options):
        return mvgen.plsregress(X, Y, 3, cv=cv, **{"mcreps": 5} | options).mse

    assert np.array_equal(mse(), mse(n_jobs=1)) and np.array_equal(mse(), mse(n_jobs=-1))
    assert not np.allclose(mse(), mse(seed=1)) and not np.allclose(mse(), mse(mcreps=1))
    assert (mse()[1, 1:] > 0.7 * mvgen.plsregress(X, Y, 3).mse[1, 1:]).all()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, Y[1:]), {}, "X has 24 rows, but Y has 23"),
        ((X, Y, 7), {}, "7 components are too many"),
        ((X, Y, 1.5), {}, "ncomp must be a whole number"),
        ((X[:1], Y[:1]), {}, "at least 2 rows"),
        ((X * [1, 1, np.nan, 1, 1, 1], Y), {}, "X holds NaN in row 0, column 2"),
        ((X, Y * [1, np.inf]), {}, "Y holds infinity in row 0, column 1"),
        ((X * 1e200, Y), {}, "overflow"),
        ((X, Y), {"cv": 25}, "cv, with 24 rows, must be a whole number from 2 to 24"),
        ((X, Y), {"cv": "loo"}, 'cv must be "resubstitution"'),
        ((X, Y), {"cv": 0.3}, "holdout"),
        ((X, Y), {"cv": mvgen.holdout(0.01)}, "too few"),
        ((X, Y), {"cv": [([0, 1, 2], [24])]}, "from 0 to 23"),
        ((X, Y), {"cv": [([0], [1])]}, "fewer than 2 rows"),
        ((X, Y), {"mcreps": 2}, "mcreps must be 1"),
        ((X, Y), {"mcreps": 2, "cv": KFold(3)}, "mcreps must be 1"),
        ((X, Y), {"mcreps": 2, "cv": [([0, 1, 2], [3])]}, "mcreps must be 1"),
        ((X, Y), {"cv": 3, "n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(InputError, match=message):
        mvgen.plsregress(*arguments, **options)
