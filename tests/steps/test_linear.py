import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from mvgen import LDA, PCA, SNV, InputError, Linear, MvgenWarning, Pipeline
from mvgen.linalg.tsqr import Triangle
from tests.model.samples import correlated, tecator, wine
from tests.support import peak_bytes


@pytest.mark.parametrize("n", [12, 200, 30_000])
@pytest.mark.parametrize("noise", [1, 1e-2, 1e-4, 1e-5])
def test_least_squares_matches_lapack(n, noise):
    X = correlated(n, 8, noise=noise)
    Y = X[:, :2] * 3 + np.random.default_rng(1).normal(size=(n, 2))
    centred = X - X.mean(axis=0)
    expected = np.linalg.lstsq(centred, Y - Y.mean(axis=0))[0]
    assert_allclose(Linear().fit(X, Y).weights_, expected, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("condition", [1e2, 1e4, 3e5, 1e8])
def test_the_triangle_keeps_the_smallest_singular_value(condition):
    random, sizes = np.random.default_rng(0), np.geomspace(1, 1 / condition, 30)
    left, right = (np.linalg.qr(random.normal(size=(n, 30)))[0] for n in (40_000, 30))
    X = (left * sizes) @ right
    triangle = Triangle.of(lambda rows: (X[rows], X[rows, :0]), len(X)).matrix
    assert_array_equal(triangle, np.triu(triangle))
    assert_allclose(np.linalg.svdvals(triangle), sizes, rtol=max(1e-11, 1e-15 * condition))


@pytest.mark.parametrize(("n", "noise"), [(15, 1), (50, 1), (50, 1e-4), (50, 1e-7)])
def test_many_responses_cost_no_more_than_their_size(n, noise):
    X, Y = correlated(n, 8, noise=noise), np.random.default_rng(1).normal(size=(n, 5_000))
    model, centred = Linear().fit(X, Y), X - X.mean(axis=0)
    expected = np.linalg.lstsq(centred, Y - Y.mean(axis=0))[0]
    assert_allclose(model.weights_, expected, atol=1e-12 / noise * np.abs(expected).max())
    assert peak_bytes(model.fit, X, Y) < 5 * Y.nbytes


def test_least_squares_does_not_depend_on_units():
    X, y = correlated(50, 3, noise=1), np.arange(50.0)
    scaled = X * [1e-170, 1, 1e170]
    assert_allclose(Linear().fit(scaled, y).predict(scaled), Linear().fit(X, y).predict(X))


def test_dependent_columns_are_reported():
    X, y = np.array([[1, 1, 5], [2, 2, 5], [3, 3, 5], [4, 4, 5]]), [1, 3, 2, 5]
    with pytest.warns(MvgenWarning, match="only 1 of its 3"):
        assert_allclose(Linear().fit(X, y).predict(X), [1.1, 2.2, 3.3, 4.4])


def test_principal_component_regression():
    X, y = tecator()
    peer = make_pipeline(decomposition.PCA(8, svd_solver="full"), LinearRegression()).fit(X, y)
    assert_allclose(Pipeline(PCA(8), Linear()).fit(X, y).predict(X), peer.predict(X), atol=1e-8)


def test_from_arrays():
    assert Linear.from_arrays([1, 2, 3]).predict([[1, 1], [0, 2]]).tolist() == [6, 7]
    assert Linear.from_arrays([[2], [3]], intercept=False).predict([[1, 1]]).tolist() == [[5]]
    assert Pipeline(SNV(), Linear.from_arrays([10, 1, 0, 3])).predict([4, 5, 6]) == 12
    for beta in ([1], [], [1, np.nan], np.ones((2, 2, 2))):
        with pytest.raises(InputError, match="beta"):
            Linear.from_arrays(beta)


def test_lda_is_bayes_rule_with_the_pooled_covariance():
    X, y = wine()
    groups = [rows.to_numpy() for _, rows in X.groupby(y)]
    pooled = sum((len(rows) - 1) * np.cov(rows.T) for rows in groups) / (len(X) - 3)
    scores = [
        stats.multivariate_normal(rows.mean(axis=0), pooled).logpdf(X) + np.log(len(rows))
        for rows in groups
    ]
    model = LDA().fit(X, y)
    assert_allclose(model.predict_proba(X), special.softmax(np.transpose(scores), 1), atol=1e-9)
    assert_array_equal(model.predict(X), LinearDiscriminantAnalysis().fit(X, y).predict(X))


def test_lda_needs_two_classes():
    with pytest.raises(InputError, match="LDA: it needs at least 2 classes"):
        LDA().fit([[1], [2], [3]], ["a"] * 3)
