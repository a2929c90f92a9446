"""Real models verify at the default tolerances."""

import numpy as np
import pytest

import mvgen
from mvgen import MSC, PCA, PLS, SNV, Pipeline, SavGol, Standardize, Tree
from tests.models import INTEGER_KINDS, KINDS, fitted, plant_monitor
from tests.pipelines import random_calibration, random_case
from tests.support import credit, dataset, peak_bytes, plant_runs, spectra, tecator


@pytest.mark.parametrize("target", ["portable", "native"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model(generate, kind, dtype, target):
    model, X = fitted(kind)
    report = mvgen.verify(generate(model, dtype=dtype, target=target), X)
    assert report.ok, report


@pytest.mark.parametrize("kind", INTEGER_KINDS)
def test_every_kind_of_model_in_integers(generate, kind):
    model, X = fitted(kind)
    report = mvgen.verify(generate(model, dtype="fixed"), X)
    assert report.ok, report


@pytest.mark.parametrize("dtype", ["float32", "fixed"])
@pytest.mark.parametrize("scatter, deriv", [(None, 0), (SNV, 1), (SNV, 2), (MSC, 1), (MSC, 2)])
@pytest.mark.parametrize("name", ["tecator", "gasoline", "corn_m5"])
def test_calibrations(generate, name, scatter, deriv, dtype):
    X, y, components = spectra(name)
    steps = [scatter(), SavGol(15, 2, deriv=deriv)] if scatter else []
    model = Pipeline(*steps, PLS(components)).fit(X, y)
    code = generate(model, dtype=dtype)
    report = mvgen.verify(code, X)
    assert report.ok, report
    # The same again, without relying on verify.
    allowed = {"float32": 1e-4, "fixed": 1e-2}[dtype]
    assert np.abs(code.compile().predict(X) - model.predict(X)).max() < allowed * y.std()


@pytest.mark.parametrize(
    "steps",
    [
        [PLS(20)],
        [SavGol(15, 2), SNV(), PLS(10)],
        [SNV(), mvgen.Detrend(2), PLS(15)],
        [PCA(20)],
        [mvgen.Absorbance(), SNV(), PLS(10)],
        [mvgen.Absorbance(7, np.linspace(0, 1, 100)), PLS(12)],
        [SavGol(15, 2, deriv=1), SNV(), PLS(10)],
        [SavGol(15, 2, deriv=2), MSC(), PLS(10)],
    ],
    ids=str,
)
def test_late_components_of_smooth_spectra(generate, steps):
    X, y = tecator()
    report = mvgen.verify(generate(Pipeline(*steps).fit(X, y)), X)
    assert report.ok, report


@pytest.mark.parametrize("target", ["portable", "native"])
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("tecator", [mvgen.Normalize()]),
        ("corn_m5", [mvgen.Normalize()]),
        ("corn_m5", [SNV()]),
        ("corn_m5", [mvgen.Detrend(2), SNV()]),
        ("corn_m5", [SavGol(15, 2, deriv=1), SNV(ddof=0), Standardize()]),
    ],
    ids=str,
)
def test_late_components_do_not_magnify_the_rounding_of_the_gain(generate, name, steps, target):
    X, y, _ = spectra(name)
    report = mvgen.verify(generate(Pipeline(*steps, PLS(15)).fit(X, y), target=target), X)
    assert report.ok, report


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matlabs_code_generation_example(generate, dtype):
    X, ratings = credit()
    assert mvgen.pca(X[100:]).explained[:2] == pytest.approx([58.2614, 41.2606], abs=5e-5)
    model = Pipeline(PCA(explained=95), Tree()).fit(X[100:], ratings[100:])
    assert model.steps[0].n_components_ == 2
    code = generate(model, dtype=dtype)
    assert list(code.compile().predict(X[:100])) == list(model.predict(X[:100]))
    assert mvgen.verify(code, X).ok


def test_the_credit_tree_in_integers(generate):
    X, ratings = credit()
    model = Pipeline(PCA(explained=95), Tree()).fit(X[100:], ratings[100:])
    report = mvgen.verify(generate(model, dtype="fixed"), X)
    assert report.ok, report


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_plant_alarm_counts(generate, dtype):
    library = generate(plant_monitor(limits="classical"), dtype=dtype).compile()
    expected = {0: (20, 50, 69), 1: (794, 798, 798), 4: (79, 796, 796), 5: (210, 264, 296)}
    for fault, counts in expected.items():
        found = library.diagnose(dataset(f"tep_d0{fault}_test")[160 if fault else 0 :])
        alarms = found.t2 > found.t2_limit, found.q > found.q_limit, found.outlier
        assert tuple(alarm.sum() for alarm in alarms) == counts
    assert (found.t2_limit, found.q_limit) == pytest.approx((22.394775, 46.306668), abs=1e-6)


def test_plant_faults_in_integers(generate):
    code = generate(plant_monitor(), dtype="fixed")
    report = mvgen.verify(code, plant_runs())
    assert report.ok, report
    assert (code.compile().run("diagnose", plant_runs())[0] == 0).all()


def test_five_dead_channels_raise_few_false_alarms(generate):
    code = generate(plant_monitor(missing="project"))
    library, random, rates = code.compile(), np.random.default_rng(0), []
    for _ in range(20):
        X = dataset("tep_d00_test").to_numpy(copy=True)
        X[:, random.choice(52, 5, replace=False)] = np.nan
        status, (t2, _, _) = library.run("diagnose", X)
        assert (status == 1).all()
        rates.append((t2 > library.limits_[0]).mean())
    assert np.mean(rates) < 0.03
    assert mvgen.verify(code, X).ok
    X[:, :30] = np.nan
    assert (library.run("diagnose", X)[0] == -3).all()


def test_readings_far_from_zero(generate):
    X = 1000 + 0.01 * np.random.default_rng(0).standard_normal((300, 20))
    model = Pipeline(Standardize(), PCA(4)).fit(X)
    rows = X.astype(np.float32)
    error = generate(model).compile().transform(rows) - model.transform(rows)
    assert (np.abs(error) < 1e-5 * model.profile_.spreads["transform"]).all()


def test_q_of_a_nearly_complete_model(generate):
    rows = tecator()[0].to_numpy(np.float32)
    model = PCA(10).fit(rows.astype(float))
    expected, q = model.diagnose(rows), generate(model).compile().diagnose(rows).q
    assert (np.abs(q - expected.q) < 1e-3 * np.maximum(expected.q, expected.q_limit)).all()


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: mvgen.pca(X, num_components=3, variable_weights="variance"),
        lambda X, y: mvgen.pca(
            X[:, ::9], num_components=3, centered=False, weights=np.arange(1, 216)
        ),
        lambda X, y: mvgen.pca(X[:, :8], num_components=2, algorithm="als"),
        lambda X, y: mvgen.ppca(X, 3),
        lambda X, y: mvgen.plsregress(X, y, 5),
        lambda X, y: mvgen.plsregress(X, np.column_stack([y, y**2]), 5, intercept=False),
        lambda X, y: PLS("cv").fit(X, y),
        lambda X, y: PLS(1).fit(X, np.arange(215) * 1e-9),
        lambda X, y: PCA.from_arrays(mvgen.pca(X).coeff[:, :3], X.mean(axis=0)),
        lambda X, y: mvgen.Linear.from_arrays(mvgen.plsregress(X, y, 5).beta),
    ],
)
def test_results_and_steps_go_straight_to_c(generate, fit):
    X, y = (part.to_numpy() for part in tecator())
    report = mvgen.verify(generate(fit(X, y)))
    assert report.ok, report


@pytest.mark.parametrize("seed", range(90))
def test_random_pipelines(generate, seed):
    dtype = ["float32", "float64", "fixed"][seed % 3]
    target = ["portable", "native", "cortex-m4", "native", "rv32imc"][seed % 5]
    model, X = random_case(seed, integers=dtype == "fixed")
    updatable = dtype != "fixed" and seed % 7 == 0
    report = mvgen.verify(generate(model, dtype=dtype, target=target, updatable=updatable), X)
    assert report.ok, f"{model}\n{report}"


def test_late_components_of_long_rows_with_sharp_bands(generate):
    table = dataset("napalm_train")
    X, y = table.iloc[:, 3:], table["benzene"]
    report = mvgen.verify(
        generate(Pipeline(MSC(), SavGol(11, 2, 2), PLS(12)).fit(X[:15], y[:15])), X
    )
    assert report.ok, report


@pytest.mark.parametrize("seed", range(24))
def test_random_pipelines_on_real_spectra(generate, seed):
    dtype, target = ["float32", "float32", "fixed"][seed % 3], ["portable", "native"][seed % 2]
    model, X = random_calibration(seed, integers=dtype == "fixed")
    report = mvgen.verify(generate(model, dtype=dtype, target=target, updatable=seed % 6 == 0), X)
    assert report.ok, f"{model}\n{report}"


def test_a_wide_filter_takes_memory_in_proportion(generate):
    X = np.random.default_rng(0).standard_normal((30, 4000)).cumsum(axis=1)
    assert peak_bytes(generate, Pipeline(SavGol(501, 3), PCA(3)).fit(X)) < 200e6


def test_a_dearer_form_that_overflows_gives_a_status():
    """Its steps run along the whole row, which the norm of the chosen channels does not bound."""
    X = np.asarray(spectra("tecator")[0])[:, :70]
    steps = mvgen.SavGol(7, 2), mvgen.Select(list(range(46))), mvgen.Normalize(), mvgen.PCA(19)
    model, row = mvgen.Pipeline(*steps).fit(X), X[:1].copy()
    row[0, -2:] = 3e38, -3e38
    status, (scores,) = mvgen.compile(model, dtype="float32").run("transform", row)
    assert status[0] < 0 or np.isfinite(scores).all()
