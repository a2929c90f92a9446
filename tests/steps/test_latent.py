"""The steps PCA, PPCA, PLS and PLSDA, against the functions and against other libraries."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold

import mvgen
from mvgen import PCA, PLS, PLSDA, PPCA, InputError, MvgenWarning, Pipeline
from mvgen.data import blocks
from tests.matlab.references import assert_close, graded, responses, with_gaps
from tests.support import dataset

X = graded(80, 8) + 5
Y = responses(X, 2)
GAPPY = with_gaps(X, 0.05)
OPTIONS = [
    {},
    {"centered": False},
    {"variable_weights": "variance"},
    {"variable_weights": np.arange(1.0, 9), "weights": np.arange(1.0, 81)},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: " ".join(options))
def test_pca_gives_the_functions_scores_and_reduced_t2(options):
    result = mvgen.pca(X, num_components=3, **options)
    weights = (
        1 / X.var(axis=0, ddof=1) if options == OPTIONS[2] else options.get("variable_weights")
    )
    given = PCA.from_arrays(result.coeff, result.mu, result.latent, len(X), weights)
    fitted = PCA(3, **options).fit(X)
    for step in fitted, PCA.from_result(result), given:
        assert_close(step.transform(X), result.score, 1e-10)
        assert_close(step.diagnose(X).t2, result.tsquared_reduced, 1e-10)
        assert_close(
            step.inverse_transform(result.score), result.score @ result.coeff.T + result.mu, 1e-12
        )
        assert_close(step.explained_, result.explained, 1e-10)
        if "weights" not in options:
            assert step.alarm_limits(0.99, False) == pytest.approx(fitted.alarm_limits(0.99, False))
    assert PCA.from_result(result).limits_ == pytest.approx(fitted.limits_)
    assert_close(PCA(3, **options).fit_transform(X), result.score, 1e-10)


def test_explained_takes_the_fewest_components_that_reach_it():
    reached = np.cumsum(mvgen.pca(X).explained)
    for target, k in [(reached[1] - 0.01, 2), (reached[1], 2), (reached[1] + 0.01, 3), (100, 8)]:
        assert PCA(explained=target).fit(X).n_components_ == k


def test_pls_gives_the_functions_scores_and_predictions():
    result = mvgen.plsregress(X, Y, 3, cv=5)
    for step in PLS(3, cv=5).fit(X, Y), PLS.from_result(result):
        assert_close(step.transform(X), result.xs, 1e-12)
        assert_close(step.predict(X), Y - result.stats.yresiduals, 1e-12)
        assert_close(step.diagnose(X).t2, result.stats.t2, 1e-12)
        assert_close(step.diagnose(X).q, np.sum(result.stats.xresiduals**2, axis=1), 1e-10)
        for ours, name in [(step.beta_, "beta"), (step.vip_, "vip"), (step.cv_mse_, "mse")]:
            assert_close(ours, getattr(result, name), 1e-12)


def test_pls_cv_finds_the_number_of_factors():
    random = np.random.default_rng(0)
    factors = random.standard_normal((90, 3)) * [9, 3, 1]
    X = factors @ random.standard_normal((3, 40)) + 0.05 * random.standard_normal((90, 40))
    y = factors @ [0.1, 0.3, 1] + 0.1 * random.standard_normal(90)
    step = PLS("cv").fit(X, y)
    assert (step.n_components_, step.cv_mse_.shape) == (3, (2, 21))
    assert_close(step.predict(X), PLS(3).fit(X, y).predict(X), 1e-12)
    assert PLS("cv").fit(X[:5], y[:5]).n_components_ <= 3


def test_plsda_of_two_classes_agrees_with_scikit_learn():
    wine = dataset("wine")
    X, labels = (
        wine.drop(columns="cultivar"),
        np.where(wine.cultivar == wine.cultivar[70], "b", "a"),
    )
    values = PLSRegression(3, scale=False).fit(X, labels == "b").predict(X)
    assert np.array_equal(PLSDA(3).fit(X, labels).predict(X), np.where(values > 0.5, "b", "a"))


def test_ppca_projects_rows_with_gaps_as_its_fit_did():
    result = mvgen.ppca(GAPPY, 3)
    model = Pipeline(PPCA(3), missing="project").fit(GAPPY)
    assert_close(model.transform(GAPPY), result.score, 1e-5)
    assert PPCA.from_result(result).limits_ == pytest.approx(model.limits_)
    assert_close(PPCA.from_result(result).transform(X), model.transform(X), 1e-12)


STEPS = {
    "pca": lambda: PCA(3, **OPTIONS[3]).fit(X),
    "pca with gaps": lambda: PCA(3).fit(GAPPY),
    "als": lambda: PCA(3, algorithm="als", coeff0=mvgen.pca(X).coeff[:, :3]).fit(GAPPY),
    "ppca": lambda: PPCA(3).fit(GAPPY),
    "pls": lambda: PLS("cv", cv=KFold(4, shuffle=True), mcreps=2).fit(X, Y),
    "plsda": lambda: PLSDA(2).fit(X, Y[:, 0] > 3),
    "arrays": lambda: PCA.from_arrays(mvgen.pca(X).coeff[:, :2], X.mean(axis=0)),
    "pca result": lambda: PCA.from_result(mvgen.pca(GAPPY, num_components=2, **OPTIONS[2])),
    "ppca result": lambda: PPCA.from_result(mvgen.ppca(GAPPY.astype(np.float32), 2)),
    "pls result": lambda: PLS.from_result(mvgen.plsregress(X, Y[:, 0], 2, intercept=False)),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_survives_its_file_and_keeps_nothing_of_each_row(name, tmp_path):
    step = STEPS[name]()
    step.save(tmp_path / "step.mvgen")
    loaded = mvgen.load(tmp_path / "step.mvgen")
    assert np.array_equal(loaded.transform(X), step.transform(X))
    assert loaded.limits_ == step.limits_
    arrays = [value for value in vars(loaded.steps[0]).values() if isinstance(value, np.ndarray)]
    assert all(len(X) not in array.shape for array in arrays)


@pytest.mark.parametrize("shape", [(300, 8), (30, 200)], ids=str)
def test_a_result_gives_probes_like_its_rows(shape):
    X = graded(*shape, 1) + 5
    fitted, converted = PCA(2).fit(X), PCA.from_result(mvgen.pca(X, num_components=2))
    assert_close(
        converted.profile_.spreads["transform"], fitted.profile_.spreads["transform"], 1e-9
    )
    q, expected = (step.diagnose(step.profile_.probes).q.mean() for step in (converted, fitted))
    assert q == pytest.approx(expected, rel=0.4)


@pytest.mark.parametrize("decades", [1, 6])
@pytest.mark.parametrize("step", [PCA(7), PCA(3, variable_weights="variance"), PLS(7)], ids=str)
def test_a_fit_from_merged_summaries_equals_the_fit_in_memory(step, decades, monkeypatch):
    X = graded(900, 8, decades) + 100
    Y = responses(X, 2) if step.supervised else None
    monkeypatch.setattr(blocks, "CELLS", 250 * 8)
    whole, pieces = step.unfitted().fit(X, Y), step.unfitted().fit([X], Y)
    assert_close(pieces.transform(X), whole.transform(X), 1e-8)
    classical = whole.alarm_limits(0.99, False)
    assert pieces.alarm_limits(0.99, False) == pytest.approx(classical, rel=1e-7, abs=0)


def test_components_without_variance_are_left_out_of_t2():
    dependent = X[:, [0, 1, 0, 1]]
    for step in PCA(3), PLS(3), PPCA(3):
        with pytest.warns(MvgenWarning, match=r"dependent|rank 2"):
            diagnosis = step.fit(dependent, Y).diagnose(dependent)
        assert_close(diagnosis.t2, mvgen.mahal(X[:, :2], X[:, :2]), 1e-9)
        assert (diagnosis.q < diagnosis.q_limit).all()
        assert step.diagnose(dependent[0] + [0.01, 0, 0, 0]).outlier


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PCA(9).fit(X), r"PCA\(9\): 9 components are too many"),
        (lambda: PCA(0.95).fit(X), "n_components must be a whole number"),
        (lambda: PCA(explained=0.95).fit(X), "percentage from 1 to 100"),
        (lambda: PCA(2, explained=95).fit(X), "cannot go with n_components"),
        (lambda: PLS("auto").fit(X, Y), "'cv'"),
        (lambda: PLS(2).fit(GAPPY, Y), "X holds NaN"),
        (lambda: PLSDA(2).fit(X, np.ones(80)), "at least 2 classes"),
        (lambda: PCA.from_arrays(np.eye(3), [0, 0]), "mu must be a vector of 3"),
        (lambda: PCA.from_arrays(np.eye(3)[:2], [0, 0]), "a row for each input"),
        (lambda: PCA.from_arrays(np.eye(3), [0, 0, 0], [2, 1]), "latent must hold"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_weighted_loadings_without_their_weights_are_recovered_or_refused():
    result = mvgen.pca(X, variable_weights="variance")
    step = PCA.from_arrays(result.coeff, result.mu, result.latent)
    assert_close(step.transform(X), result.score, 1e-10)
    assert_close(step.diagnose(X).t2, result.tsquared, 1e-10)
    with pytest.raises(InputError, match="pass them as variable_weights"):
        PCA.from_arrays(result.coeff[:, :3], result.mu, result.latent)
