"""Rows and answers for the generated self-test."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.program import Result
from mvgen.compiler.plan import Plan

_MOST_ROWS = 4
_MOST_BYTES = 2048  # of rows, so that the test fits where the model does
_MARGIN = 10  # over the rounding error seen here, since compilers order sums as they like


class Expectation(NamedTuple):
    result: Result
    values: NDArray  # a row for each test row
    allowance: NDArray  # for each element


def self_test(plan: Plan) -> tuple[NDArray, dict[str, list[Expectation]]]:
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
            allowance = np.zeros(result.node.size)
            if tolerance := number_format.tolerance(result.output.kind):
                usual = np.nanquantile(error, 0.9, axis=0)
                allowance = np.maximum(tolerance * result.error_scale / step, _MARGIN * usual)
                # Python's last digits vary with the processor, so the C gets none of them.
                digit = 10.0 ** np.floor(np.log10(allowance) - 1.5)
                allowance = np.ceil(allowance / digit + 0.25) * digit + number_format.is_fixed
                values = np.rint(values / digit) * digit
            # A row that lies on a boundary between classes would be an unfair test.
            is_clear &= (error <= allowance / 2).all(axis=1)
            dtype = result.node.dtype
            found[name].append(Expectation(result, _cast(values, dtype), _cast(allowance, dtype)))

    count = int(np.clip(_MOST_BYTES // rows[0].nbytes, 1, _MOST_ROWS))
    chosen = np.argsort(~is_clear, kind="stable")[: max(1, min(count, is_clear.sum()))]
    return rows[chosen], {
        name: [each._replace(values=each.values[chosen]) for each in expectations]
        for name, expectations in found.items()
    }


def _cast(values: NDArray, dtype: np.dtype) -> NDArray:
    if dtype.kind == "i":
        values = np.clip(np.rint(np.nan_to_num(values)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
