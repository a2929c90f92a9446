import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mvgen import (
    PCA,
    PLS,
    PPCA,
    SNV,
    Absorbance,
    InputError,
    Linear,
    Pipeline,
    Select,
    Standardize,
    load,
)
from tests.model.samples import correlated
from tests.support import dataset


@pytest.fixture(scope="module")
def plant():
    model = Pipeline(Standardize(), PCA(9), missing="project", limits="classical")
    return model.fit(dataset("tep_d00_train"))


@pytest.mark.parametrize(
    ("run", "start", "alarms"),
    [
        ("d00", 0, (20, 50, 69)),
        ("d01", 160, (794, 798, 798)),
        ("d04", 160, (79, 796, 796)),
        ("d05", 160, (210, 264, 296)),
    ],
)
def test_tennessee_eastman(plant, run, start, alarms):
    t2, q, t2_limit, q_limit, outlier = plant.diagnose(dataset(f"tep_{run}_test")[start:])
    assert_allclose([t2_limit, q_limit], [22.394775, 46.306668], atol=1e-6)
    assert ((t2 > t2_limit).sum(), (q > q_limit).sum(), outlier.sum()) == alarms


def test_five_dead_channels_raise_few_false_alarms(plant):
    random, rates = np.random.default_rng(0), []
    for _ in range(10):
        X = dataset("tep_d00_test").to_numpy(copy=True)
        X[:, random.choice(52, 5, replace=False)] = np.nan
        diagnosis = plant.diagnose(X)
        assert np.isfinite(diagnosis.q).all()
        rates.append(np.mean(diagnosis.t2 > diagnosis.t2_limit))
    assert np.mean(rates) < 0.03


@pytest.mark.parametrize("latent", [PCA(3), PPCA(3), PLS(3)])
def test_projection_fills_gaps_and_scales_q(latent):
    X = correlated(200, 12)
    model = Pipeline(Standardize(), latent, missing="project").fit(X, X[:, :3])
    rows = X[:4].copy()
    rows[0, :2], rows[1, 1:], rows[2, :2] = np.nan, np.nan, (np.nan, np.inf)
    filled = model.impute(rows)
    assert_allclose(filled[0], X[0], atol=0.2)
    assert_array_equal(filled[1:], rows[1:])
    assert_array_equal(filled[0, 2:], X[0, 2:])
    assert_allclose(model.transform(rows), model.transform(filled), atol=1e-10)
    gappy, whole = model.diagnose(rows), model.diagnose(filled)
    assert_allclose(gappy.q, whole.q * [12 / 10, np.nan, np.nan, 1])
    parts = model.contributions(rows)
    assert_allclose([parts.t2.sum(axis=1), parts.q.sum(axis=1)], [gappy.t2, gappy.q])


def test_later_steps_learn_from_projected_rows():
    X = correlated(100, 8)
    y = X[:, 0].copy()
    X[::4, 0] = np.nan
    model = Pipeline(PCA(3), Linear(), missing="project").fit(X, y)
    assert_allclose(
        model.predict(X), Linear().fit(model.transform(X), y).predict(model.transform(X))
    )
    assert model.score(X, y) > 0.95


def test_gaps_are_refused_by_default_but_can_be_imputed():
    X = correlated(50, 6)
    model, row = Pipeline(PCA(3)).fit(X), np.append(np.nan, X[0, 1:])
    assert np.isnan(model.transform(row)).all()
    assert model.impute(row)[0] == pytest.approx(X[0, 0], abs=0.3)
    with pytest.raises(InputError, match="impute cannot work after SNV"):
        Pipeline(SNV(), PCA(2)).fit(X).impute(row)


def test_inverse_transform_undoes_the_whole_chain():
    X = np.exp(correlated(30, 5) / 10)
    model = Pipeline(Select([3, 0, 1]), Absorbance(50), Standardize(), PCA()).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X * [1, 1, np.nan, 1, np.nan])


def test_limits_of_ones_own():
    X = correlated(100, 6)
    model = PCA(2).fit(X)
    before, q = model.limits_, model.diagnose(X).q
    own = model.with_limits(q=np.median(q))
    assert own.limits_ == (before[0], np.median(q)) and model.limits_ == before
    assert own.with_limits(t2=np.inf).diagnose(X).outlier.sum() == 50
    assert str(own.with_limits(t2=1e9).diagnose(X)).startswith("Outliers: 50 of 100 rows")
    assert own.fit(X).limits_ == before
    for limit in (0, -1, np.nan, "3"):
        with pytest.raises(InputError, match="t2 must be"):
            model.with_limits(t2=limit)


@pytest.mark.parametrize("step", [PPCA(2), PCA(2, algorithm="als")])
def test_fit_transform_and_transform_agree_on_rows_with_gaps(step, tmp_path):
    X = dataset("iris_masked20").iloc[:, :4].to_numpy()
    gaps = np.isnan(X).sum(axis=1)
    for model, most in (
        (step, 2),
        (Pipeline(step, missing="project"), 2),
        (Pipeline(step), 0),
    ):
        scores = model.fit_transform(X)
        assert (np.isnan(scores[:, 0]) == (gaps > most)).all()
        model.save(tmp_path / "model.mvgen")
        np.testing.assert_allclose(load(tmp_path / "model.mvgen").transform(X), scores)
