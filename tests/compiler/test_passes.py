"""Each pass on its own: what it does, and that it keeps the program's values."""

from dataclasses import replace

import numpy as np
import pytest

import mvgen
from mvgen import PCA, PLS, SNV, Bin, Pipeline, SavGol, Standardize
from mvgen.compiler.ir.linear import Banded, Dense, Diagonal, Linear, is_product
from mvgen.compiler.ir.node import Label
from mvgen.compiler.ir.pointwise import Add, Constant, Gather, Log10, Multiply, Subtract
from mvgen.compiler.ir.reductions import SumSquares
from mvgen.compiler.ir.validation import validate
from mvgen.compiler.lowering.model import lower
from mvgen.compiler.lowering.steps import lower_step
from mvgen.compiler.options import Options
from mvgen.compiler.passes.accuracy import Forms
from mvgen.compiler.passes.differences import difference_smooth_rows
from mvgen.compiler.passes.floats import to_floats
from mvgen.compiler.passes.fold import fold, fold_bins
from mvgen.compiler.passes.gain_error import steady_gains
from mvgen.compiler.passes.guards import drop_implied_guards
from mvgen.compiler.passes.sharing import share_matrices
from mvgen.compiler.passes.shuffles import shuffle_long_sums
from mvgen.compiler.plan import passes, plan
from mvgen.steps.base import Step
from tests.compiler.programs import (
    FLOAT32,
    LABEL,
    folded,
    main_node,
    of_type,
    procedure,
    program_of,
    row_of,
)
from tests.models import INTEGER_KINDS, KINDS, fitted, plant_monitor
from tests.pipelines import random_calibration, random_case
from tests.support import spectra, tecator


class EveryForm(Forms):
    """Takes each dearer form, needed or not. A table is shared only if it can be."""

    def takes(self, form, node, is_needed):
        return super().takes(form, node, is_needed if form == "shared table" else lambda: True)


MODELS = {kind: lambda kind=kind: fitted(kind)[0] for kind in KINDS}
MODELS |= {f"random {seed}": lambda seed=seed: random_case(seed)[0] for seed in range(20)}
MODELS |= {f"spectra {seed}": lambda seed=seed: random_calibration(seed)[0] for seed in range(8)}
MODELS["bins"] = lambda: Pipeline(Bin(3), PLS(6)).fit(*tecator())


def assert_answers(program, model, X, tolerance):
    for each in program.procedures:
        for result, expected in zip(each.results, model.answers(each.function, X), strict=True):
            found = result.node.probes * (1 if result.scaling is None else result.scaling.scale)
            if result.output.is_measured:
                scale = np.maximum(
                    result.error_scale, np.abs(expected) * (result.output.size is None)
                )
                assert (np.abs(found - expected) <= tolerance * scale).all(), result.output
            else:
                assert (found == expected).mean() > 1 - 10 * tolerance, result.output


@pytest.mark.parametrize("forms", [Forms, EveryForm])
@pytest.mark.parametrize("name", MODELS)
def test_each_pass_keeps_the_values_on_the_probes(name, forms):
    model = MODELS[name]()
    program, probes = lower(model, FLOAT32), model.profile_.probes
    *exact, rounding = passes(model, FLOAT32, forms(None))
    for each in [validate, *exact]:
        program = validate(each(program))
        assert_answers(program, model, probes, 1e-7)
    program = validate(rounding(program))
    assert_answers(program, model, program.input.probes.astype(float), 2e-3)


@pytest.mark.parametrize("kind", INTEGER_KINDS)
def test_the_integer_pass_keeps_the_values_on_the_probes(kind):
    model = fitted(kind)[0]
    program = plan(model, Options.named("fixed")).program
    assert_answers(program, model, program.input_scaling.to_real(program.input.probes), 1e-2)


class PlusLog(Step):
    learns_from_rows = False

    def apply(self, Z):
        return Z + np.log10(Z)


@lower_step.register
def _plus_log(step: PlusLog, row):
    return Add((row, Log10((row,), Label("log", "the logarithm", ("PlusLog",)))), LABEL)


@pytest.mark.parametrize("before", [[], [mvgen.Select(slice(5, 60))], [SavGol(5, 2)]], ids=repr)
def test_a_row_plus_its_logarithm_compiles_correctly(before):
    X, y = tecator()
    model = Pipeline(*before, PlusLog(), PLS(4)).fit(X, y)
    for dtype, tolerance in ("float64", 1e-9), ("float32", 1e-4):
        library = mvgen.compile(model, dtype=dtype)
        assert np.abs(library.predict(X) - model.predict(X)).max() < tolerance * y.std()
        assert np.allclose(library.diagnose(X).q, model.diagnose(X).q, rtol=100 * tolerance)
    with pytest.raises(mvgen.InputError, match="PlusLog has no integer form"):
        plan(model, Options.named("fixed"))


def test_a_step_without_a_lowering_is_refused():
    unknown = type("Unknown", (Step,), {"learns_from_rows": False, "apply": lambda self, Z: Z})
    with pytest.raises(mvgen.InputError, match="Unknown has no form in C"):
        mvgen.compile(Pipeline(unknown(), PLS(2)).fit(*tecator()))


@pytest.mark.parametrize("combine", [Add, Subtract])
def test_fold_takes_only_sums_of_linear_maps_of_one_row(combine):
    row, weights = row_of(6), np.arange(12.0).reshape(2, 6)
    scaled = Linear((row,), LABEL, Diagonal(np.arange(6.0)), row.typical)
    for other, folds in (scaled, True), (Log10((scaled.reading(row),), LABEL), False):
        other = other if folds else Log10((row,), LABEL)
        product = Linear((combine((row, other), LABEL),), LABEL, Dense(weights))
        after = fold(program_of(row, product)).results[0].node
        assert (after.source is row) == folds and np.allclose(after.probes, product.probes)


def test_fold_leaves_a_prediction_one_matrix_and_q_its_filter():
    program = folded(Pipeline(Standardize(), SavGol(9, 2), PLS(3)).fit(*tecator()))
    prediction = main_node(program, "predict")
    assert prediction.source is program.input
    assert prediction.label.steps == ("Standardize", "SavGol", "PLS")
    matrices = [node.matrix for node in of_type(Linear, procedure(program, "diagnose").nodes)]
    assert len(of_type(Banded, matrices)) == 1


def test_bins_stay_apart_unless_their_rounding_would_show():
    for components, inputs in (2, 50), (12, 100):
        program = folded(Pipeline(Bin(2), PLS(components)).fit(*tecator()))
        assert main_node(program, "transform").weights.shape[1] == 50
        program = fold_bins(program, FLOAT32, Forms(None))
        assert main_node(program, "transform").weights.shape[1] == inputs


def guarded(model, updatable=False):
    program = drop_implied_guards(folded(model), updatable)
    return [guard.source.label.name for guard in program.procedures[0].guards]


def test_one_guard_covers_all_that_flows_into_it():
    assert guarded(fitted("pls")[0]) == ["response"]
    assert guarded(fitted("snv")[0]) == []  # nothing after SNV can overflow
    assert guarded(fitted("snv")[0], updatable=True) == ["response"]
    assert guarded(mvgen.convert(mvgen.Linear.from_arrays([0, 2.0, 0]))) == ["x", "response"]


def test_a_rough_product_is_left_as_it_is():
    program = folded(plant_monitor())
    for choice in fold_bins, steady_gains, difference_smooth_rows, shuffle_long_sums:
        assert choice(program, FLOAT32, Forms(None)).nodes == program.nodes


def error_of(program, model):
    """Of the scores, summed one channel after another in float32."""
    rounded = to_floats(program, FLOAT32)
    expected = model.transform(rounded.input.probes.astype(float))
    return (np.abs(main_node(rounded, "transform").probes - expected) / expected.std(0)).max()


def test_late_components_read_the_steps_between_channels():
    model, forms = Pipeline(SNV(), PLS(14)).fit(*tecator()), Forms(None)
    before = folded(model)
    after = difference_smooth_rows(before, FLOAT32, forms)
    assert "steps for scores 1" in forms.taken
    assert error_of(after, model) < error_of(before, model) / 2


def test_a_product_that_magnifies_the_gain_takes_the_distance():
    model = Pipeline(mvgen.Normalize(), PLS(12)).fit(*tecator())
    program = steady_gains(folded(model), FLOAT32, Forms(None))
    across, along = main_node(program, "transform").sources
    assert isinstance(along.source, SumSquares)
    assert (
        np.abs(across.weights @ across.source.typical).max() < 1e-6 * np.abs(across.weights).max()
    )


def test_a_sum_that_swells_and_shrinks_is_shuffled():
    level = np.random.default_rng(0).normal(size=(32, 1))
    rows = level + 1e-5 * row_of(400).probes
    row = replace(row_of(400), rows=rows, mean=rows.mean(axis=0))
    product = Linear((row,), LABEL, Dense(np.repeat([[1.0, -1.0]], 200, axis=1)), row.typical)
    after = shuffle_long_sums(program_of(row, product), FLOAT32, Forms(None)).results[0].node
    assert isinstance(after.source, Gather) and np.abs(after.weights.cumsum()).max() < 10


@pytest.mark.parametrize(
    "steps, matrices",
    [
        ([Standardize(), PCA(4)], 1),
        ([PCA(4, variable_weights="variance")], 1),
        ([mvgen.PPCA(4)], 1),
        ([Standardize(), PLS(4)], 2),
        ([SavGol(9, 2, deriv=1), PLS(4)], 3),
    ],
    ids=repr,
)
def test_a_matrix_is_kept_once_whatever_its_scales(steps, matrices):
    X, y, _ = spectra("gasoline")
    program = share_matrices(folded(Pipeline(*steps).fit(X, y)), FLOAT32, Forms(None))
    maps = [node for node in of_type(Linear, program.nodes) if min(node.weights.shape) == 4]
    tables = {(node.weights.T if is_product(node) else node.weights).tobytes() for node in maps}
    assert len(maps) == 3 and len(tables) == matrices


def test_a_refit_is_given_the_first_fits_forms():
    forms = plan(fitted("snv")[0], Options.named(updatable=True)).options.forms
    easy = Pipeline(SNV(), SavGol(15, 2, deriv=1), PLS(10)).fit(*spectra("gasoline")[:2])
    own = plan(easy, Options.named(updatable=True)).options.forms
    assert own != forms == plan(easy, Options.named(updatable=True, forms=forms)).options.forms


def test_rounding_drops_a_bias_that_changes_nothing():
    row = row_of(3)
    for bias, constants in (1e-29, 1), (1e-3, 2):
        node = Linear((row,), LABEL, Diagonal(np.arange(2.0, 5)), bias=np.full(3, bias))
        program = validate(to_floats(program_of(row, node), FLOAT32))
        assert len(of_type(Constant, program.nodes)) == constants


def test_rounding_negates_without_a_table():
    program = plan(Pipeline(mvgen.Absorbance()).fit(tecator()[0]), FLOAT32).program
    result = main_node(program, "transform")
    assert isinstance(result, Subtract) and isinstance(result.sources[1], Log10)
    assert len(of_type(Multiply, program.nodes)) == 1
