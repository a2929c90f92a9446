"""A useful model passes and a ruined one fails, with the rounding of its readings included."""

import re

import numpy as np
import pandas as pd
import pytest

import mvgen
from mvgen import MSC, PCA, PLS, PLSDA, SNV, Pipeline, SavGol, Standardize, Tree
from mvgen.codegen.wrapper import FLAT, SATURATED, to_inputs
from tests.models import INTEGER_KINDS, fitted, run_program, run_raw
from tests.support import spectra, tecator


def failed(report):
    return {check.subject for check in report.checks if not check.ok}


def far_from_zero(levels=1e7):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (1000, 8))
    return X + levels, X @ random.standard_normal(8) + 0.1 * random.standard_normal(1000)


@pytest.mark.parametrize("last", [PLS(3), PCA(3), PLSDA(3), Tree()], ids=str)
def test_readings_beyond_float32_fail_and_the_advice_mends_them(generate, last):
    X, y = far_from_zero()
    model = Pipeline(Standardize(), last).fit(X, y > 0 if last.classifies else y)
    report = mvgen.verify(generate(model), X)
    assert not report.ok and not mvgen.verify(generate(model)).ok
    assert re.search(r'row at index \d+.*input_offset="mean"', str(report), re.DOTALL)
    for offset in ("mean", 1e7):
        report = mvgen.verify(generate(model, input_offset=offset), X)
        assert report.ok, report


@pytest.mark.parametrize("options", [{}, {"target": "native"}, {"updatable": True}])
@pytest.mark.parametrize(
    "before", [[], [SNV()], [mvgen.Select([5, 1, 2, 7, 0, 4]), MSC()]], ids=str
)
def test_an_offset_keeps_the_digits_of_floats(generate, before, options):
    X, y = far_from_zero(1e7 + 5 * np.arange(8))
    model = Pipeline(*before, PLS(2)).fit(X, y)
    code = generate(model, input_offset="mean", **options)
    assert mvgen.verify(code, X).ok
    assert code.compile().predict(X) == pytest.approx(model.predict(X), abs=1e-3)
    assert code.compile().predict(X[0]) == pytest.approx(model.predict(X[0]), abs=1e-3)


def test_firmware_subtracts_the_headers_offsets(generate):
    X, y = far_from_zero(1e7 * np.arange(1, 9))
    model = Pipeline(Standardize(), PLS(3)).fit(X, y)
    main = f"""int main(void) {{
        const double offsets[] = M_INPUT_OFFSETS, readings[] = {{{str(X[0].tolist())[1:-1]}}};
        float x[8], y;
        for (int j = 0; j < 8; ++j) x[j] = (float)(readings[j] - offsets[j]);
        return m_predict(x, &y) || !printf("%.9g", y);
    }}"""
    printed = run_program(main, generate(model, input_offset="mean"))
    assert float(printed) == pytest.approx(model.predict(X[0]), abs=1e-4)


def test_rounding_is_judged_against_the_models_own_error(generate):
    X, y = tecator()
    model = PLS(14).fit(X, y)
    code = generate(model, dtype="fixed")
    errors = code.compile().predict(X) - model.predict(X)
    assert np.abs(errors).max() > 1e-2 * y.std() and errors.std() < model.error_[0] / 5
    assert mvgen.verify(code, X).ok
    exact = model.with_validation(model.evaluate(X, model.predict(X) + 1e-3))
    assert failed(mvgen.verify(generate(exact, dtype="fixed"), X)) == {
        "predict, RMS over the model's own, input rounding included"
    }


@pytest.mark.parametrize("before", [[], [Standardize()], [mvgen.Select([1])]], ids=str)
def test_a_trees_cuts_decide_its_input_format(generate, before):
    X = np.random.default_rng(0).lognormal(0, 2.5, (8000, 3))
    labels = np.digitize(X[:, 1], [0.02, 0.05, 0.1, 1])
    model = Pipeline(*before, Tree()).fit(X[:4000], labels[:4000])
    code = generate(model, dtype="fixed")
    assert mvgen.verify(code, X).ok
    status, (found,) = code.compile().run("predict", X)
    assert not status.any() and (found[:, 0] == model.predict(X)).mean() > 0.997

    coarse = generate(model, dtype="fixed", input_range=(0, 20_000))
    assert "predict: rows of classes that vanish" in failed(mvgen.verify(coarse, X))
    assert "predict: rows rounded across a cut, estimated" in failed(mvgen.verify(coarse))


@pytest.mark.parametrize("kind", INTEGER_KINDS)
def test_every_function_reports_an_input_at_a_rail(generate, kind):
    model, X = fitted(kind)
    library = generate(model, dtype="fixed", target="cortex-m4").compile()
    used = library.interface["inputs_used"] or list(range(X.shape[1]))
    rows = np.tile(to_inputs(library.interface, model.profile_.mean[None])[0], (2 * len(used), 1))
    rows[np.arange(len(rows)), used * 2] = np.repeat([32767, -32768], len(used))
    for function in library.functions:
        assert (run_raw(library, function, rows)[0] == SATURATED).all()


@pytest.mark.parametrize("kind", ["pls", "lda"])
def test_python_gives_no_bare_answer_for_a_clipped_row(generate, kind):
    model, X = fitted(kind)
    with pytest.warns(UserWarning, match="saturated"):
        answers = generate(model, dtype="fixed").compile().predict([X[0], 100 * X[0]])
    assert pd.isna(answers).tolist() == [False, True]


@pytest.mark.parametrize("last", [PLS(6), PLSDA(4), PCA(4)], ids=str)
@pytest.mark.parametrize("before", [[], [Standardize()], [SNV(), SavGol(15, 2, 1)]], ids=str)
def test_default_ranges_hold_later_samples(generate, before, last):
    X, y, _ = spectra("gasoline")
    model = Pipeline(*before, last).fit(X[:50], (y > 87 if last.classifies else y)[:50])
    code = generate(model, dtype="fixed")
    assert not code.compile().run(model.functions[0], X[50:])[0].any()
    assert mvgen.verify(code, X[50:]).ok


@pytest.mark.parametrize("scatter", [SNV(), MSC()], ids=str)
def test_integers_refuse_a_row_whose_contrast_they_cannot_resolve(generate, scatter):
    X, y = (part.to_numpy() for part in tecator())
    library = generate(
        Pipeline(scatter, SavGol(15, 2, 1), PLS(10)).fit(X, y), dtype="fixed"
    ).compile()
    level = X.mean(axis=1, keepdims=True)
    for function in library.functions:
        assert (library.run(function, level + 0.05 * (X - level))[0] == FLAT).all()
        assert not library.run(function, level + 0.5 * (X - level))[0].any()


@pytest.mark.parametrize("constant", [0, 5])
@pytest.mark.parametrize("before", [[], [SNV()]], ids=str)
def test_a_constant_response_costs_the_others_nothing(generate, before, constant):
    X, y = tecator()
    model = Pipeline(*before, PLS(8)).fit(X, np.column_stack([y, 0 * y + constant]))
    report = mvgen.verify(generate(model, dtype="fixed"), X)
    assert report.ok, report


def test_no_check_is_emitted_that_cannot_fire(generate):
    model, X = fitted("lda")
    for width, is_clamped in ((1, False), (1000, True)):
        ends = X.mean(axis=0) + width * np.outer([-4, 4], X.std(axis=0))
        source = generate(model, dtype="fixed", input_range=ends).source.read_text()
        assert ("clamped(" in source) == is_clamped
    assert "response_ok" not in generate(fitted("snv")[0]).source.read_text()
    code = generate(fitted("lda")[0].with_limits(t2=np.inf))
    assert "limits[0]" not in code.source.read_text() and mvgen.verify(code).ok


@pytest.mark.parametrize("last", [PLS(3), Tree()], ids=str)
def test_compile_takes_the_type_that_the_model_needs(last):
    for level, dtype in ((0, "float32"), (1e7, "float64")):
        X, y = far_from_zero(level)
        model = Pipeline(Standardize(), last).fit(X, 1 * (y > 0) if last.classifies else y)
        fast = mvgen.compile(model)
        assert fast.interface["dtype"] == dtype
        assert fast.predict(X) == pytest.approx(model.predict(X), abs=1e-4)


@pytest.mark.parametrize("width", [17, 23, 40])
def test_options_for_each_input_go_by_label(generate, width):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, width))).add_prefix("c")
    offsets = pd.Series(np.arange(width) + 10.0, X.columns)
    code = generate(PCA(2).fit(X + offsets), input_offset=offsets[::-1])
    assert code.interface["input_offset"] == offsets.tolist() and mvgen.verify(code).ok


def test_probes_fail_no_sound_format(generate):
    random = np.random.default_rng(0)
    X = random.poisson(3, (200, 8)) * 1.0
    model = PLS(2).fit(X, X @ np.arange(8) + random.normal(size=200))
    assert mvgen.verify(generate(model, dtype="fixed", input_range=(0, 255))).ok
    assert not mvgen.verify(generate(model, dtype="fixed", input_range=(2, 4))).ok
    X = random.lognormal(0, 1.5, (3000, 1))
    model = Tree().fit(X, np.digitize(X[:, 0], [0.02, 0.05, 0.1, 1]))
    assert mvgen.verify(generate(model, dtype="fixed")).ok
