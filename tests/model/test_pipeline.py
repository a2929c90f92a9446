import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mvgen
from mvgen import (
    LDA,
    MSC,
    PCA,
    PLS,
    PLSDA,
    SNV,
    InputError,
    Linear,
    NotFittedError,
    Pipeline,
    SavGol,
    Select,
    Standardize,
    Tree,
)
from mvgen.model.pipeline import as_pipeline
from tests.model.samples import correlated, tecator, wine


@pytest.fixture(scope="module")
def fat():
    X, y = tecator()
    return Pipeline(SNV(), SavGol(15, 2, deriv=1), PLS(10)).fit(X[:172], y[:172])


def test_tecator_fat(fat):
    X, y = tecator()
    assert np.sqrt(np.mean((fat.predict(X[172:]) - y[172:]) ** 2)) == pytest.approx(2.066, abs=5e-4)
    assert fat.describe() == "SNV, SavGol(15, 2, deriv=1), PLS(10)"
    assert repr(fat) == "Pipeline(SNV(), SavGol(15, 2, deriv=1), PLS(10))"
    assert fat.functions == ("predict", "transform", "diagnose", "contributions")
    assert fat.response_names_ == ("fat",)


def test_columns_are_matched_by_name(fat):
    X = tecator()[0]
    shuffled = X.iloc[:, ::-1].assign(note="text")
    assert_array_equal(fat.predict(shuffled), fat.predict(X.to_numpy()))
    assert fat.predict(shuffled.iloc[3]) == fat.predict(X.to_numpy()[3])
    with pytest.raises(InputError, match=r"lacks columns.*'ch7'"):
        fat.predict(X.drop(columns="ch7"))
    with pytest.raises(InputError, match="more than one column named 'ch1'"):
        fat.predict(pd.concat([X, X["ch1"]], axis=1))


def test_shapes():
    X = correlated(30, 4)
    vector, matrix = PLS(2).fit(X, X[:, 0]), PLS(2).fit(X, X[:, :1])
    assert (vector.predict(X).shape, vector.predict(X[0]).shape) == ((30,), ())
    assert (matrix.predict(X).shape, matrix.predict(X[0]).shape) == ((30, 1), (1,))
    assert (vector.transform(X[0]).shape, vector.contributions(X[0]).q.shape) == ((2,), (4,))
    assert vector.diagnose(X[0]).outlier.shape == ()
    assert vector.predict(X[:0]).shape == vector.diagnose(X[:0]).q.shape == (0,)
    assert Linear().fit(X[:, 0], X[:, 1]).predict(X[:5, 0]).shape == (5,)


def test_answers_do_not_depend_on_layout_or_on_other_rows(fat):
    X = np.tile(tecator()[0].to_numpy(np.float32), (5, 1))
    X.flags.writeable = False
    expected = [fat.predict(row.astype(float)) for row in X[:215]] * 5
    for rows in (X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.tolist()):
        assert_allclose(fat.predict(rows), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [3, "n/a"]}), [1, 2], "row 1, column 'b' is 'n/a'"),
        ([[1, 2], [3]], [1, 2], "differ in length"),
        ([[1j], [2]], [1, 2], "real numbers"),
        (np.empty((0, 3)), [], "shape"),
        (np.ones((2, 2, 2)), [1, 2], "shape"),
        (None, [1, 2], "shape"),
        (np.ones((2, 100_001)), [1, 2], "limit is 100,000"),
        ([[1], [np.nan]], [1, 2], "Linear: X holds NaN in row 1, column 0"),
        (np.ma.masked_equal([[1], [9]], 9), [1, 2], "NaN in row 1"),
        (pd.DataFrame({"a": pd.array([1, None]), "b": 1.0}), [1, 2], "NaN in row 1, column 'a'"),
        ([[1], [2]], [1, np.inf], "y holds infinity in row 1"),
        ([[1], [2]], ["a", "b"], "y must hold numbers"),
        ([[1], [2]], [1, 2, 3], "2 rows"),
        ([[1], [2]], None, "needs y"),
    ],
)
def test_bad_training_data(X, y, cause):
    with pytest.raises(InputError, match=cause):
        Linear().fit(X, y)


def test_a_bad_cell_is_found_in_a_large_table():
    X = correlated(100_000, 4)
    X[77_777, 2] = -np.inf
    with pytest.raises(InputError, match="infinity in row 77777, column 2"):
        SNV().fit(X)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", None] * 20, "no usable label in row 1"),
        (pd.Series(["a", None] * 20, dtype="string"), "no usable label in row 1"),
        ([1, np.nan] * 20, "no label in row 1"),
        (np.array([1, "a"] * 20, dtype=object), "one kind"),
        (np.linspace(0, 1, 40), "measured values"),
        (np.ones((40, 2)), "a label for each"),
    ],
)
def test_bad_labels(labels, cause):
    with pytest.raises(InputError, match=cause):
        LDA().fit(correlated(40, 2), labels)


@pytest.mark.parametrize(
    ("steps", "options", "cause"),
    [
        ([], {}, "1 to 100 steps"),
        ([SNV, PLS(2)], {}, "step 1 is"),
        ([StandardScaler()], {}, "mvgen.convert"),
        ([SavGol(4)], {}, r"SavGol\(4, 2\): window must be odd"),
        ([Tree(), PCA(2)], {}, r"PCA\(2\) cannot follow Tree"),
        ([Linear(), Linear()], {}, "cannot follow Linear"),
        ([PLSDA(2), SNV()], {}, "SNV cannot follow PLSDA"),
        ([SNV(), PCA(2)], {"missing": "project"}, "cannot work after SNV"),
        ([Tree()], {"missing": "project"}, "needs a PCA"),
        ([PCA(2)], {"missing": "zero"}, "missing must be"),
        ([PCA(2)], {"confidence": 99}, "confidence must be"),
    ],
)
def test_senseless_chains_are_refused_at_once(steps, options, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline(*steps, **options)


def test_functions_without_a_meaning(fat):
    with pytest.raises(NotFittedError, match=r"PLS\(2\) is not fitted"):
        Pipeline(PLS(2)).predict([[1, 2]])
    with pytest.raises(InputError, match="has no predict_proba"):
        fat.predict_proba(tecator()[0])
    with pytest.raises(InputError, match="takes 100"):
        fat.predict(np.ones((2, 99)))
    with pytest.raises(InputError, match=r"SavGol.*cannot be inverted"):
        fat.inverse_transform(np.zeros(10))
    assert Pipeline(Standardize(), Tree()).fit(*wine()).functions == ("predict", "predict_proba")


def test_unanswered_rows():
    X, y = wine()
    model = Pipeline(Select(slice(1, None)), Standardize(), PCA(3), Tree()).fit(X, y)
    rows = X.to_numpy()[:4].copy()
    rows[0, 0], rows[1, 1], rows[2, 2] = np.inf, np.nan, -np.inf
    assert model.predict(rows).tolist() == [y[0], None, None, y[3]]
    assert model.class_indices(rows).tolist() == [0, -1, -1, 0]
    lost = [False, True, True, False]
    for answers in (model.transform(rows), model.predict_proba(rows), *model.contributions(rows)):
        assert np.isnan(answers).all(axis=1).tolist() == lost
    assert model.diagnose(rows).outlier[lost].all()


def test_overflow_never_becomes_a_label():
    model = Pipeline(Standardize(), LDA()).fit(*wine())
    assert model.predict(np.full(13, 1e308)) is None
    assert np.isnan(model.predict_proba(np.full(13, 1e308))).all()


def test_pls_before_a_classifier_fits_one_column_for_each_class():
    X, y = wine()
    model = Pipeline(Standardize(), PLS(3), LDA()).fit(X, y)
    scores = Pipeline(Standardize(), PLS(3)).fit(X, pd.get_dummies(y)).transform(X)
    assert_allclose(model.transform(X), scores, atol=1e-12)
    assert model.score(X, y) > 0.97


def test_fits_share_nothing_with_their_arguments():
    X, step = correlated(40, 5), PCA(2)
    model, untouched = Pipeline(step).fit(X), Pipeline(PCA(2)).fit(X.copy())
    Pipeline(step).fit(-X)
    X[:] = 0
    assert model.to_bytes() == untouched.to_bytes()


@pytest.mark.parametrize("model", [PLS(3), Pipeline(MSC(), PLS(3))])
def test_a_failed_fit_leaves_the_earlier_one(model):
    X, y = tecator()
    before = model.fit(X, y).to_bytes()
    with pytest.raises(InputError):
        model.fit(X.iloc[:, :2], y)
    assert model.to_bytes() == before


def test_steps_from_arrays_are_kept_by_a_fit():
    X, y = wine()
    given = PCA.from_arrays(np.eye(13)[:, [6, 9]], np.zeros(13))
    model = Pipeline(given, LDA()).fit(X, y)
    assert_array_equal(model.transform(X), X.iloc[:, [6, 9]])
    assert_array_equal(clone(model).fit(X, y).transform(X), X.iloc[:, [6, 9]])
    with pytest.raises(InputError, match="takes 13 columns, but is given 5"):
        model.fit(X.iloc[:, :5], y)


@pytest.mark.parametrize("shape", [(8, 3), (200_000, 3), (100, 4_000)])
def test_the_profile_describes_the_rows_and_holds_none(shape):
    X = correlated(*shape).round()
    y = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    model = PLS(2).fit(X, y)
    profile = model.profile_
    assert_allclose(profile.mean, X.mean(axis=0), atol=1e-12)
    assert (profile.low <= X.min(axis=0)).all() and (profile.high >= X.max(axis=0)).all()
    assert (profile.high - profile.low <= 4 * np.ptp(X, axis=0)).all()
    assert (profile.probes > profile.low - 1e-9).all() and (
        profile.probes < profile.high + 1e-9
    ).all()
    assert not {row.tobytes() for row in profile.probes} & {row.tobytes() for row in X}
    closeness = 1e-12 if len(X) == 8 else 0.15
    assert_allclose(
        model.profile_.spreads["transform"], model.transform(X).std(0, ddof=1), rtol=closeness
    )
    assert_allclose(model.profile_.spreads["predict"], model.predict(X).std(ddof=1), rtol=closeness)
    assert_allclose(model.error_, np.std(model.predict(X) - y), rtol=closeness)


def test_a_sample_replaces_the_profile_of_a_copy():
    step, sample = Linear.from_arrays([1, 2, 3]), pd.DataFrame({"a": [1.0, 3], "b": [5.0, 5]})
    model = as_pipeline(step, sample)
    assert model.profile_.mean.tolist() == [2, 5]
    assert model.feature_names_in_ == ("a", "b")
    assert step.feature_names_in_ is None and np.isfinite(step.profile_.probes).all()


def test_pickles_hold_no_training_row():
    X, y = correlated(20, 6), np.arange(20)
    model = Pipeline(Standardize(), PLS(2)).fit(X, y)
    content = pickle.dumps(model)
    assert not any(row.tobytes() in content for row in X)
    assert pickle.loads(content).to_bytes() == model.to_bytes()


def test_grid_search_over_a_pipeline():
    X, y = tecator()
    grid = {"pls__n_components": [2, 8], "snv": [SNV(), MSC()]}
    search = GridSearchCV(Pipeline(SNV(), PLS(1)), grid, cv=KFold(3), error_score="raise").fit(X, y)
    assert search.best_estimator_[-1].n_components_ == 8
    scores = mvgen.cross_validate(search.best_estimator_, X, y, cv=KFold(3))
    assert scores.r2 == pytest.approx(search.best_score_, abs=0.02)


def test_steps_inside_scikit_learns_pipeline():
    X, y = wine()
    outer = make_pipeline(Standardize(), PCA(2), LDA())
    search = GridSearchCV(outer, {"pca__n_components": [1, 4]}, scoring="neg_log_loss").fit(X, y)
    ours = Pipeline(Standardize(), PCA(4), LDA()).fit(X, y)
    assert_allclose(search.predict_proba(X), ours.predict_proba(X), atol=1e-12)
    assert is_classifier(outer) and is_classifier(ours) and is_regressor(PLS(2))


def test_changing_a_step_unfits_the_pipeline():
    model = Pipeline(Standardize(), PCA(2)).fit(wine()[0])
    limits = model.limits_
    assert model.set_params(confidence=0.9).limits_[0] < limits[0]
    with pytest.raises(InputError, match="no option 'k'"):
        model.set_params(pca__k=3)
    with pytest.raises(NotFittedError):
        model.set_params(pca__n_components=3).transform(wine()[0])


def test_names_stay_text_in_a_notebook():
    X = pd.DataFrame({"<script>": np.arange(20.0), "b": np.arange(20.0) % 3})
    y = ["<b>"] * 10 + ["\x1b[2J"] * 10
    model = Pipeline(Select("<script>"), Tree())
    assert "&lt;script&gt;" in model._repr_html_()
    scores = model.fit(X, y).evaluate(X, y)
    page = model.with_validation(scores)._repr_html_()
    assert "&lt;b&gt;" in page and "<script>" not in page and "<b>" not in page
    assert "\x1b" not in repr(scores)
