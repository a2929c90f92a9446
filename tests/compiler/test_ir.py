"""What operations state of themselves, and that nothing unstated gets through."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import savgol_coeffs, savgol_filter

from mvgen.compiler.ir.linear import Banded, Dense, Linear
from mvgen.compiler.ir.node import Cost, Node
from mvgen.compiler.ir.pointwise import Add, Constant, Log10, Multiply
from mvgen.compiler.ir.validation import validate
from mvgen.compiler.options import Options
from mvgen.compiler.plan import plan
from mvgen.errors import CompilerError
from tests.compiler.programs import LABEL, program_of, row_of
from tests.models import INTEGER_KINDS, fitted

RULES = {
    "largest": lambda self, *bounds: bounds[0],
    "carries": lambda self, elements, through_zeros: [(self.source, elements)],
    "cost": Cost(1),
    "workspace": 0,
    "op": "negative",
}


def negative(row, without=None):
    rules = {name: rule for name, rule in RULES.items() if name != without}
    return type("Negative", (Node,), rules | {"evaluate": lambda self, rows: -rows})((row,), LABEL)


@pytest.mark.parametrize("rule", RULES)
def test_an_operation_must_state_each_rule(rule):
    row = row_of(4)
    validate(program_of(row, negative(row)))
    with pytest.raises(CompilerError, match=f"Negative.*{rule}"):
        validate(program_of(row, negative(row, without=rule)))


def test_an_operation_with_no_stated_bound_fails_the_overflow_proof():
    row = row_of(4, np.int16)
    unbounded = negative(row, without="largest")
    with pytest.raises(CompilerError, match="Negative"):
        validate(program_of(row, unbounded))
    with pytest.raises(CompilerError, match="states no bound"):
        _ = Add((unbounded, row), LABEL).bound


def test_the_cube_of_a_count_overflows():
    row = row_of(4, np.int16)
    wide = Multiply((row, Constant((), LABEL, np.ones(1, np.int32))), LABEL)
    square = Multiply((wide, row), LABEL)
    assert validate(program_of(row, square)).results[0].node.bound.tolist() == [2**30] * 4
    for node in Multiply((square, row), LABEL), Multiply((row, row), LABEL):  # in 32 and 16 bits
        with pytest.raises(OverflowError):
            validate(program_of(row, node))


def test_a_value_in_another_type_is_refused():
    counts, singles = row_of(4, np.int16), row_of(4, np.float32)
    with pytest.raises(CompilerError, match="not an integer"):
        validate(program_of(counts, Log10((counts,), LABEL)))
    with pytest.raises(CompilerError, match="float64"):
        validate(program_of(singles, Linear((singles,), LABEL, Dense(np.ones((2, 4))))))


def test_a_second_input_is_refused():
    row = row_of(4)
    with pytest.raises(CompilerError, match="second input"):
        validate(program_of(row, Add((row, row_of(4)), LABEL)))


@pytest.mark.parametrize("kind", INTEGER_KINDS)
def test_no_integer_passes_its_bound(kind):
    program = plan(fitted(kind)[0], Options.named("fixed")).program
    rails = np.random.default_rng(0).choice([-32768, 32767], (500, program.input.size))
    rails[:, :2] = -32768, 32767  # so that no row is flat
    extreme = program.replacing({program.input: replace(program.input, rows=rails.astype("i2"))})
    for node in extreme.nodes:
        assert (np.abs(node.probes.astype(float)) <= node.bound).all(), node.label


def test_a_sliding_band_is_scipys_filter():
    taps = np.array([savgol_coeffs(5, 2, deriv=1, pos=i, use="dot") for i in range(5)])
    rows = row_of(20).probes
    runs = [savgol_filter(run, 5, 2, deriv=1) for run in np.hsplit(rows, [8])]
    assert np.allclose(Banded.sliding(taps, 20, [8]).apply(rows), np.hstack(runs))


@pytest.mark.parametrize("seed", range(5))
def test_a_rectangular_band_is_its_dense_matrix(seed):
    random = np.random.default_rng(seed)
    inputs, outputs, width = random.integers(8, 30), random.integers(1, 40), random.integers(1, 8)
    taps, pattern = random.standard_normal((3, width)), random.integers(3, size=outputs)
    band = Banded(taps, random.integers(inputs - width + 1, size=outputs), pattern, inputs)
    dense = np.zeros((outputs, inputs))
    for line, first, way in zip(dense, band.first, pattern, strict=True):
        line[first : first + width] = taps[way]
    rows, outer = row_of(inputs).probes, random.standard_normal((2, outputs))
    assert np.allclose(band.apply(rows), rows @ dense.T)
    assert np.allclose(band.absorbed_by(outer), outer @ dense)
