"""The default alarm is raised on about 1 - confidence of good rows that the fit did not see."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from sklearn import decomposition
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mvgen
from mvgen import MSC, PCA, PLS, PLSDA, PPCA, SNV, InputError, Pipeline, SavGol, Standardize
from mvgen.model.file.read import from_bytes
from mvgen.model.limits.left_out import LeftOut
from mvgen.model.limits.quantiles import quantiles
from tests.model.fitting.conftest import small_blocks  # noqa: F401
from tests.model.fitting.streams import FORMS, pieces, table
from tests.model.samples import correlated
from tests.support import dataset, spectra

NEW = 600  # rows


def alarms(model, rows):
    return model.diagnose(rows).outlier.mean()


def mean_of(trial, repeats=30):
    return np.mean([trial(np.random.default_rng(seed)) for seed in range(repeats)], axis=0)


def normal_rows(random, n, p, rank=3):
    """Training rows, a response for them, and new rows."""
    X = correlated(n + NEW, p, rank, noise=0.3, seed=random)
    return X[:n], X[:n, :3].sum(axis=1) + random.normal(size=n), X[n:]


@pytest.mark.parametrize("step", [PCA(3), PLS(3), PPCA(3)], ids=str)
@pytest.mark.parametrize("rank", [0, 3])
@pytest.mark.parametrize(("n", "p"), [(25, 10), (60, 400), (500, 50)])
def test_normal_rows(n, p, rank, step):
    def trial(random):
        X, y, new = normal_rows(random, n, p, rank)
        return alarms(step.fit(X, y), new), alarms(step, X)

    new, own = mean_of(trial)
    assert 0.003 < new < 0.02 and own < 0.02


@pytest.mark.parametrize("name", ["tecator", "gasoline", "corn_m5", "corn_mp5"])
def test_real_spectra(name):
    X, y, k = spectra(name)

    def trial(random):
        held = random.random(len(X)) < 0.25
        model = Pipeline(SNV(), SavGol(15, 2, deriv=1), PLS(k)).fit(X[~held], y[~held])
        return alarms(model, X[held]), alarms(model, X[held] + 0.3 * (X.columns == X.columns[40]))

    good, spiked = mean_of(trial)
    assert good < 0.035 and spiked > 0.95


def test_tennessee_eastman():
    model = Pipeline(Standardize(), PCA(9)).fit(dataset("tep_d00_train"))
    assert alarms(model, dataset("tep_d00_test")) < 0.025
    assert alarms(model, dataset("tep_d01_test")[160:]) > 0.99
    assert alarms(model, dataset("tep_d04_test")[160:]) > 0.85


@pytest.mark.parametrize("dof", [2, 10, 300])
def test_quantiles_of_a_chi_square(dof):
    levels = np.array([0.5, 0.9, 0.99, 0.999])
    values = np.random.default_rng(0).chisquare(dof, 8000)
    found = quantiles(values, stats.norm.ppf(levels), root=3)
    assert_allclose(found, stats.chi2.ppf(levels, dof), rtol=0.08)


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.99, 0.995])
@pytest.mark.parametrize("k", [3, 8])
def test_confidence_can_change_after_the_fit_even_on_many_rows_with_heavy_tails(confidence, k):
    X = np.random.default_rng(0).laplace(size=(600_000, 8)) * np.geomspace(9, 1, 8)
    model = from_bytes(PCA(k).fit(X[:550_000]).to_bytes()).set_params(confidence=confidence)
    assert alarms(model, X[550_000:]) == pytest.approx(1 - confidence, rel=0.35)


@pytest.mark.parametrize(("n", "memory"), [(500, 0.9), (100_000, 0.999)])
def test_rows_in_time_order(n, memory):
    def trial(random):
        mixing = random.normal(size=(20, 20)) * np.geomspace(3, 0.3, 20)[:, None]
        shocks = random.normal(size=(n + n // 10, 20)) * np.sqrt(1 - memory**2)
        X = signal.lfilter([1], [1, -memory], shocks, axis=0)[-n:] @ mixing
        model = Pipeline(Standardize(), PCA(5)).fit(X)
        return alarms(model, random.normal(size=(NEW, 20)) @ mixing)

    assert 0.003 < mean_of(trial, 10) < 0.025


@pytest.mark.parametrize(
    ("step", "classes", "size"), [(PCA(2), 3, 30), (PCA(9), 10, 20), (PLSDA(19), 20, 5)], ids=str
)
def test_sorting_by_class_does_not_widen_the_limits(step, classes, size):
    def trial(random):
        labels, order = np.arange(classes).repeat(size), random.permutation(classes * size)
        X = random.normal(0, 3, (classes, 30))[labels] + random.normal(size=(len(labels), 30))
        return np.divide(step.fit(X, labels).limits_, step.fit(X[order], labels[order]).limits_)

    assert mean_of(trial, 10).max() < 1.2


def test_rows_sorted_by_their_response():
    def trial(random):
        X, y, new = normal_rows(random, 60, 100)
        return alarms(PLS(3).fit(X[y.argsort()], np.sort(y)), new)

    assert 0.003 < mean_of(trial) < 0.02


@pytest.mark.parametrize("copies", [3, 10])
@pytest.mark.parametrize("grouped", [True, False], ids=["shuffled, with groups", "side by side"])
def test_replicates(grouped, copies):
    def trial(random):
        (X, _, new), sample = normal_rows(random, 25, 100), np.arange(25).repeat(copies)
        sample = random.permutation(sample) if grouped else sample
        X = X[sample] + random.normal(0, 0.01, (len(sample), 100))
        return alarms(PCA(6).fit(X, groups=sample if grouped else None), new)

    assert 0.003 < mean_of(trial) < 0.02


@pytest.mark.parametrize(
    ("step", "missing"),
    [(PPCA(3), "reject"), (PCA(3, algorithm="als"), "project"), (PCA(3), "project")],
    ids=str,
)
def test_rows_with_gaps(step, missing):
    def trial(random):
        X, _, new = normal_rows(random, 100, 12)
        X[random.random(X.shape) < 0.08] = np.nan
        return alarms(Pipeline(Standardize(), step, missing=missing).fit(X), new)

    assert 0.003 < mean_of(trial, 15) < 0.02


def test_rows_count_by_their_weights():
    def trial(random):
        (X, _, new), weights = normal_rows(random, 100, 20), random.uniform(1, 9, 100)
        X[:20], weights[:20] = X[:20] + random.normal(size=(20, 20)), 1e-6
        return alarms(PCA(3, weights=weights).fit(X), new)

    assert 0.003 < mean_of(trial) < 0.02


@pytest.mark.parametrize(("n", "p", "k"), [(25, 200, 24), (25, 200, 22), (30, 20, 20)])
def test_folds_with_too_few_rows_for_the_components(n, p, k):
    def trial(random):
        X, _, new = normal_rows(random, n, p)
        return alarms(PCA(k).fit(X), new)

    assert 0.001 < mean_of(trial) < 0.03


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["gasoline", "corn_m5"])
@pytest.mark.parametrize(
    "steps",
    [
        [PCA(5)],
        [PCA(5, centered=False)],
        [PCA(5, variable_weights="variance")],
        [PLS(5, intercept=False)],
        [SNV(), SavGol(15, 2, deriv=1), PLS(10)],
        [Standardize(), PLS(5)],
        [PPCA(3)],
    ],
    ids=str,
)
def test_wide_rows_have_the_limits_that_folds_on_every_channel_give(
    steps, name, dtype, monkeypatch
):
    X, y, _ = spectra(name)

    def limits():
        return Pipeline(*steps).fit(np.asarray(X, dtype), y).limits_

    shortened = limits()
    monkeypatch.setattr("mvgen.model.limits.left_out.WIDE", np.inf)
    assert_allclose(shortened, limits(), rtol=1e-6)


def test_a_large_table_with_many_components():
    X = np.random.default_rng(0).normal(size=(7000, 600))
    assert 0.002 < alarms(PCA().fit(X[:4000]), X[4000:]) < 0.025


def test_one_gross_outlier_does_not_blind_the_alarm():
    def trial(random):
        X, _, _ = normal_rows(random, 50, 40)
        clean = PCA(4).fit(X).limits_[1]
        X[7] += random.normal(0, 100, 40)  # it takes the spare component for itself
        return PCA(4).fit(X).limits_[1] / clean

    assert mean_of(trial) < 1.2


def test_rows_that_lie_in_the_model_pass_in_float32():
    X = correlated(200, 10, noise=0)
    model = PCA(3).fit(X[:100])
    assert model.diagnose(X[100:].astype(np.float32)).q.max() < model.limits_[1] < 1e-6


@pytest.mark.parametrize("form", [*FORMS, "iterator"])
def test_a_stream_too_long_to_keep_has_the_limits_of_the_fit_in_memory(form, tmp_path):
    (X, _, _), groups = table(12_000), np.arange(12_000) // 7 % 300
    source = iter(pieces(X)) if form == "iterator" else FORMS[form](X, None, tmp_path)[0]
    model = Pipeline(Standardize(), PCA(4))
    found = model.unfitted().fit(source, groups=groups)
    assert found.limit_kinds_ == ("validated", "validated")
    assert_allclose(found.limits_, model.fit(X, groups=groups).limits_, rtol=1e-9)


FOREIGN = {
    "pca": lambda: decomposition.PCA(3),
    "scaled pca": lambda: make_pipeline(StandardScaler(), decomposition.PCA(3)),
    "pls": lambda: PLSRegression(3),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_an_imported_model_with_its_own_rows_some_of_them_others_or_none_as_its_sample(kind):
    def trial(random):
        X, y, new = normal_rows(random, 40, 150)
        original = FOREIGN[kind]().fit(X, y)
        models = [mvgen.convert(original, rows) for rows in (X, X[:25], new[:100], None)]
        assert all(alarms(model, new[0] + random.normal(0, 9, 150)) for model in models)
        return [alarms(model, new[100:]) for model in models]

    assert_allclose(mean_of(trial, 15), 0.01, atol=0.009)


def test_results_and_bare_arrays_get_the_limits_of_a_fitted_step():
    X, y, _ = normal_rows(np.random.default_rng(0), 50, 12)
    result = mvgen.pca(X, num_components=3)
    arrays = PCA.from_arrays(result.coeff, result.mu, result.latent[:3], len(X))
    assert arrays.limit_kinds_ == ("classical", "none")
    for model, step in [
        (mvgen.convert(result), PCA(3)),
        (mvgen.convert(mvgen.ppca(X, 3)), PPCA(3)),
        (mvgen.convert(mvgen.plsregress(X, y, 3)), PLS(3)),
        (mvgen.convert(arrays, sample=X), PCA(3)),
        (Pipeline(arrays, mvgen.Linear()).fit(X, y), PCA(3)),
    ]:
        assert model.limits_ == pytest.approx(step.fit(X, y).limits_)
    assert arrays.limit_kinds_ == ("classical", "none")
    assert mvgen.convert(step, sample=3 * X).limits_ == step.limits_


def test_limits_that_wait_for_first_need_depend_on_nothing_of_the_users():
    X, y, _ = normal_rows(np.random.default_rng(0), 40, 12)
    model = Pipeline(MSC(reference=X[0]), Standardize(), PLS(3))
    wanted, waiting = model.fit(X, y).limits_, [model.unfitted().fit(X, y) for _ in range(3)]
    lone = PCA(3).fit(X)
    kept, lone_wanted = mvgen.convert(lone), PCA(3).fit(X).limits_
    for content in pickle.dumps(waiting[0]), waiting[1].to_bytes():
        assert not any(row.tobytes() in content for row in X[1:])
    X *= np.arange(1, 13)
    y[:] = y[::-1].copy()
    lone.fit(X)
    assert [deepcopy(each).limits_ for each in waiting] == [wanted] * 3
    assert kept.limits_ == lone_wanted


def test_only_a_need_for_limits_pays_for_them(monkeypatch):
    X, y, _ = normal_rows(np.random.default_rng(0), 40, 12)
    calls, answers = [], LeftOut.answers
    monkeypatch.setattr(LeftOut, "answers", lambda *given: calls.append(1) or answers(*given))
    model = Pipeline(Standardize(), PLS("cv")).fit(X, y)
    mvgen.cross_validate(model, X, y)
    model.predict(X)
    assert not calls
    model.diagnose(X)
    model.set_params(confidence=0.9).to_bytes()
    assert len(calls) == 1


def test_the_kind_of_limit_is_an_option_like_any_other():
    X = correlated(40, 6)
    model = Pipeline(PCA(2), limits="classical").fit(X)
    assert repr(model) == "Pipeline(PCA(2), limits='classical')"
    for twin in clone(model), model.unfitted(), mvgen.convert(model), from_bytes(model.to_bytes()):
        assert twin.get_params()["limits"] == "classical"
    assert model.limits_[0] == pytest.approx(2 * 1599 / (40 * 38) * stats.f.ppf(0.99, 2, 38))
    validated = Pipeline(PCA(2)).fit(X)
    assert "validated, 99% confidence" in validated._repr_html_()
    assert validated.with_limits(q=3).limit_kinds_ == ("validated", "own")
    assert validated.set_params(limits="classical").limits_ == model.limits_
    assert PCA(1).fit(X[:4]).limit_kinds_ == ("classical", "classical")
    with pytest.raises(InputError, match="limits must be"):
        Pipeline(PCA(2), limits="honest")
