import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mvgen import (
    LDA,
    PCA,
    PLS,
    PLSDA,
    InputError,
    Linear,
    MvgenWarning,
    Pipeline,
    Select,
    Standardize,
    Tree,
    cross_validate,
    holdout,
    plsregress,
)
from tests.model.samples import correlated, tecator, wine
from tests.support import dataset


def folds_of(*arguments, **options):
    seen = []
    cross_validate(*arguments, **options, progress=lambda folds: seen.extend(folds) or folds)
    return [fold.test for fold in seen]


@pytest.mark.parametrize("cv", [KFold(5, shuffle=True, random_state=1), 40])
def test_every_step_is_refitted_in_each_fold(cv):
    X, y = (part[:40] for part in tecator())
    peer = make_pipeline(StandardScaler(), PLSRegression(4, scale=False))
    expected = cross_val_predict(peer, X.iloc[:, 9:], y, cv=LeaveOneOut() if cv == 40 else cv)
    scores = cross_validate(Pipeline(Select("ch10..ch100"), Standardize(), PLS(4)), X, y, cv=cv)
    assert_allclose(scores.predictions, expected, rtol=1e-8)
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(y, expected))
    assert scores.r2 == pytest.approx(metrics.r2_score(y, expected))
    assert scores.bias == pytest.approx(np.mean(expected - y))
    assert "RMSECV" in str(scores) and "fat" in str(scores)


@pytest.mark.parametrize("cv", [5, GroupKFold(5), holdout(0.5)])
def test_replicates_stay_together(cv):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 4)).repeat(5, axis=0), random.integers(2, size=60).repeat(5)
    tree, groups = Tree(min_parent_size=2), np.char.add("sample", np.arange(60).astype(str))
    assert cross_validate(tree, X, y).accuracy > 0.95
    assert cross_validate(tree, X, y, cv, groups.repeat(5)).accuracy < 0.7


def test_folds_are_stratified_and_follow_the_seed():
    X, y = wine()
    folds = folds_of(LDA(), X, y)
    counts = np.array([np.unique(y[fold], return_counts=True)[1] for fold in folds])
    assert np.ptp(counts, axis=0).max() <= 1
    assert sorted(np.concatenate(folds)) == list(range(len(X)))
    assert_array_equal(folds[0], folds_of(LDA(), X, y)[0])
    assert folds[0].tolist() != folds_of(LDA(), X, y, seed=1)[0].tolist()
    assert len(folds_of(LDA(), X, y, cv=holdout(0.25))[0]) == 44


def test_confusion_with_a_class_that_a_fold_never_sees():
    X, y = wine()
    labels = np.where(np.arange(len(y)) == 0, "0 rare", y.astype(str))
    scores = cross_validate(LDA(), X, labels)
    assert_array_equal(scores.confusion, metrics.confusion_matrix(labels, scores.predictions))
    assert scores.accuracy == metrics.accuracy_score(labels, scores.predictions) > 0.95


def test_a_test_set_with_new_classes_and_unanswered_rows():
    tree = Tree(min_parent_size=2).fit([0, 1], ["b", "c"])
    scores = tree.evaluate([0, 1, 1, np.inf], ["b", "a", "c", "c"])
    assert (scores.accuracy, scores.n_unanswered) == (0.5, 1)
    assert str(scores).splitlines() == [
        "Test set, 4 rows (1 unanswered): accuracy 50.00%",
        "true \\ predicted  b  c  a",
        "b                 1  0  0",
        "c                 0  1  0",
        "a                 0  1  0",
    ]
    with pytest.raises(InputError, match="labels are like 'b'"):
        tree.evaluate([0], [1])


def test_responses_are_matched_by_name():
    X = tecator()[0]
    Y = X[["ch1", "ch50"]]
    model = PLS(2).fit(X, Y)
    expected = metrics.root_mean_squared_error(Y, model.predict(X), multioutput="raw_values")
    assert_allclose(model.evaluate(X, Y.iloc[:, ::-1]).rmse, expected)
    with pytest.raises(InputError, match="predicts 2"):
        model.evaluate(X, Y["ch1"])


def test_the_model_keeps_its_best_estimate_of_error():
    X, y = tecator()
    model = PLS(5).fit(X[:172], y[:172])
    crossed, tested = cross_validate(model, X[:172], y[:172]), model.evaluate(X[172:], y[172:])
    assert_allclose(model.error_, model.evaluate(X[:172], y[:172]).rmse)
    assert model.with_validation(crossed).error_ == crossed.rmse
    kept = model.with_validation(tested).with_validation(crossed)
    assert kept.error_ == tested.rmse and kept.validation_["test"].measured is None
    with pytest.raises(InputError, match="not those of a model like"):
        LDA().fit(*wine()).with_validation(tested)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (PCA(2), {}, "predicts nothing"),
        (Linear.from_arrays(np.ones(5)), {}, "fitted elsewhere"),
        (PLSRegression(), {}, "takes an mvgen model"),
        (Linear(), {"cv": 21}, "with 20 rows"),
        (Linear(), {"groups": np.arange(20) % 3}, "with 3 groups"),
        (Linear(), {"groups": [1, 2]}, "groups has shape"),
        (Linear(), {"cv": "resubstitution"}, "holds no rows out"),
        (Linear(), {"cv": [(range(15), range(14, 20))]}, "same row on both sides"),
        (Linear(), {"cv": [(range(15), range(15, 20))], "groups": np.arange(20) % 3}, "same group"),
        (PLS(4), {"cv": [(range(3), range(3, 20))]}, "in fold 1 of 1, PLS"),
    ],
)
def test_refusals(model, options, cause):
    with pytest.raises(InputError, match=cause):
        cross_validate(model, correlated(20, 4), np.arange(20), **options)


def replicated_noise():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, 120)), random.normal(size=40)
    return np.tile(X, (3, 1)), np.tile(y, 3), np.tile(np.arange(40), 3)


@pytest.mark.parametrize("mapped", [False, True])
def test_groups_stay_whole_while_components_are_chosen(mapped, tmp_path):
    X, y, groups = replicated_noise()
    if mapped:
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", "r")
    model = Pipeline(Standardize(), PLS("cv"))
    assert model.fit(X, y).latent.cv_mse_[1].min() < 0.1 * y.var()
    assert model.fit(X, y, groups=groups).latent.cv_mse_[1].min() > 0.5 * y.var()
    with pytest.raises(InputError, match="at least 2 groups"):
        model.fit(X, y, groups=0 * groups)


def test_cross_validation_passes_its_groups_inwards():
    X, y, groups = replicated_noise()
    train, test = np.flatnonzero(groups >= 8), np.flatnonzero(groups < 8)
    scores = cross_validate(PLS("cv"), X, y, cv=[(train, test)], groups=groups)
    whole = PLS("cv").fit(X[train], y[train], groups=groups[train])
    with pytest.warns(MvgenWarning, match="max_components"):
        leaky = PLS("cv").fit(X[train], y[train])
    assert whole.n_components_ < leaky.n_components_
    np.testing.assert_allclose(scores.predictions, whole.predict(X[test]))


def test_training_scores_are_named_so_and_never_pass_for_a_test():
    X, y, _ = replicated_noise()
    model = PLS(2).fit(X, y)
    scores = model.evaluate(X, y, kind="training")
    assert "Training set" in repr(scores) and "RMSEC " in repr(scores)
    assert list(model.with_validation(scores).validation_) == ["training"]
    with pytest.raises(InputError, match="kind"):
        model.evaluate(X, y, kind="cross-validation")


@pytest.mark.parametrize("cv", [10, 215, holdout(0.3), KFold(4, shuffle=True)], ids=str)
@pytest.mark.parametrize("seed", [0, 5])
def test_one_seed_gives_the_same_folds_everywhere(cv, seed):
    X, y = tecator()
    mse = cross_validate(PLS(10), X, y, cv=cv, seed=seed).rmse ** 2
    assert PLS(10, cv=cv, seed=seed).fit(X, y).cv_mse_[1, -1] == pytest.approx(mse)
    assert plsregress(X, y, 10, cv=cv, seed=seed).mse[1, -1] == pytest.approx(mse)


def test_groups_and_classes_give_the_same_folds_everywhere():
    (X, labels), groups = wine(), np.arange(178) // 2
    tests = folds_of(PLSDA(3), X, labels, 5, groups)
    pairs = [(np.delete(np.arange(178), test), test) for test in tests]
    own = PLSDA(3, cv=5).fit(X, labels, groups=groups)
    assert_allclose(own.cv_mse_, PLSDA(3, cv=pairs).fit(X, labels).cv_mse_)


def test_choosing_components_says_once_when_it_stops_at_its_cap():
    corn = dataset("corn_m5")[:60]
    X, y = corn.loc[:, "nm1100":], corn["oil"]
    for work in lambda: PLS("cv").fit(X, y).limits_, lambda: cross_validate(PLS("cv"), X, y):
        with pytest.warns(MvgenWarning, match="max_components=20") as said:
            work()
        assert [warning.filename for warning in said] == [__file__]
    assert 20 < PLS("cv", max_components=45).fit(X, y).n_components_ < 45


def test_a_cap_that_the_columns_set_anyway_is_not_mentioned():
    X = np.random.default_rng(0).normal(size=(40, 3)) * [1, 3, 9]
    assert PLS("cv", max_components=3).fit(X, X @ [9, 3, 1]).n_components_ == 3
