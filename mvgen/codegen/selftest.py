"""Rows and answers for the generated self-test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.program import Result
from mvgen.compiler.plan import Plan

_MOST_ROWS = 4
_MOST_BYTES = 2048  # of rows, so that the test fits where the model does
_MARGIN = 10  # over the rounding error seen here, since compilers order sums as they like


@dataclass(frozen=True)
class Expectation:
    result: Result
    values: NDArray  # a row for each test row
    allowance: NDArray | None  # for each element; None if it must be equal


@dataclass(frozen=True)
class SelfTest:
    rows: NDArray
    expectations: dict[str, list[Expectation]]

    @property
    def has_values(self) -> bool:
        return any(e.allowance is not None for each in self.expectations.values() for e in each)


def self_test(plan: Plan) -> SelfTest:
    """The answers are the reference's, on probe rows, which disclose no training row."""
    program, number_format = plan.program, plan.options.format
    rows = program.input.probes
    X = rows.astype(float) if program.input_scaling is None else program.input_scaling.to_real(rows)

    found: dict[str, list[Expectation]] = {}
    is_clear = np.ones(len(rows), bool)
    for procedure in program.procedures:
        if (function := procedure.function).is_breakdown:
            continue  # its answers would outweigh the model
        name, answers = function.name, plan.model.answers(function, X)
        found[name] = []
        for result, expected in zip(procedure.results, answers, strict=True):
            step = 1 if result.scaling is None else result.scaling.scale
            values = expected / step
            error = np.abs(result.node.probes - values)
            allowance = None
            if tolerance := number_format.tolerance(result.output.kind):
                usual = np.nanquantile(error, 0.9, axis=0)
                allowance = np.maximum(tolerance * result.error_scale / step, _MARGIN * usual)
                # Python's last digits vary with the processor, so the C gets none of them.
                digit = 10.0 ** np.floor(np.log10(allowance) - 1.5)
                allowance = np.ceil(allowance / digit + 0.25) * digit + number_format.is_fixed
                values = np.rint(values / digit) * digit
            # A row that lies on a boundary between classes would be an unfair test.
            is_clear &= (error <= (0 if allowance is None else allowance / 2)).all(axis=1)
            found[name].append(Expectation(result, values, allowance))

    count = int(np.clip(_MOST_BYTES // rows[0].nbytes, 1, _MOST_ROWS))
    chosen = np.argsort(~is_clear, kind="stable")[: max(1, min(count, is_clear.sum()))]
    expectations = {name: [_on_rows(e, chosen) for e in each] for name, each in found.items()}
    return SelfTest(rows[chosen], expectations)


def _on_rows(expectation: Expectation, chosen: NDArray) -> Expectation:
    dtype = expectation.result.node.dtype

    def cast(values: NDArray) -> NDArray:
        if dtype.kind == "f":
            return values.astype(dtype)
        return np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    allowance = None if expectation.allowance is None else cast(expectation.allowance)
    return Expectation(expectation.result, cast(expectation.values[chosen]), allowance)
