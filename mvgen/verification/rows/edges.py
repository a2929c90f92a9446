"""Rows that real data seldom holds, and that code most often gets wrong. Each has a name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.codegen.wrapper import to_inputs
from mvgen.compiler.ir.decisions import Trees
from mvgen.compiler.ir.program import Program
from mvgen.model.base import Model
from mvgen.model.functions import DIAGNOSE
from mvgen.verification.rows.boundaries import (
    Named,
    astride_classes,
    astride_floors,
    astride_limits,
)
from mvgen.verification.rows.cuts import astride_cuts
from mvgen.verification.rows.extremes import towards_saturation

_MOST_CELLS = 2**21


def edge_rows(
    model: Model, program: Program, interface: dict[str, Any], count: int
) -> tuple[list[str], NDArray]:
    """Names, and rows in the code's input type: up to about `count` of each kind."""
    count = max(2, min(count, _MOST_CELLS // model.n_features_in_))
    used = np.arange(model.n_features_in_)[interface["inputs_used"] or slice(None)]
    typical = to_inputs(interface, model.profile_.probes)[0]
    with np.errstate(all="ignore"):
        names, readings = zip(*_readings(model, interface, count), strict=True)
        named = list(zip(names, to_inputs(interface, np.array(readings))[0], strict=True))
        named += (_extreme_counts if typical.dtype.kind == "i" else _non_numbers)(
            typical, used, count
        )
        if typical.dtype.kind == "i" and model.heads.has(DIAGNOSE):
            named += towards_saturation(model, interface, typical[0].clip(-32766, 32766))
        trees = [node for node in program.nodes if isinstance(node, Trees)]
        for node in trees:
            named += astride_cuts(node, model, interface, count // len(trees))
    return [name for name, _ in named], np.array([row for _, row in named], typical.dtype)


def _readings(model: Model, interface: dict[str, Any], count: int) -> Named:
    profile = model.profile_
    yield "at the low end of every input's range", profile.low
    yield "at the high end of every input's range", profile.high
    for level in (0, 0.1):
        yield f"with {level} in every input", np.full(model.n_features_in_, level)
    yield from astride_floors(
        model, interface["flat_below"], interface["inputs_used"] or slice(None)
    )
    if model.heads.has(DIAGNOSE):
        yield from astride_limits(model, interface)
    if model.classes_ is not None:
        yield from astride_classes(model, count)


def _with(row: NDArray, where: Any, value: Any) -> NDArray:
    changed = row.copy()
    changed[where] = value
    return changed


def _spread_over(columns: NDArray, count: int) -> NDArray:
    return columns[np.unique(np.linspace(0, len(columns) - 1, count).astype(int))]


def _non_numbers(typical: NDArray, used: NDArray, count: int) -> Named:
    row, extremes = typical[0], [1e20, -3e38] if typical.itemsize == 4 else [1e100, -1e200]
    # The columns that are not read too, since they may hold anything.
    for i, column in enumerate(_spread_over(np.arange(len(row)), count)):
        for value in (np.nan, [np.inf, -np.inf][i % 2]):
            yield f"with {value} in input {column}", _with(row, column, value)
    for column in used[[0, -1]]:
        for value in (*extremes, 0, -row[column], 2 * row[column], row[column] / 2):
            yield f"with {value:.3g} in input {column}", _with(row, column, value)
    yield "with inf in every input", _with(row, used, np.inf)
    yield "with nan and inf", _with(_with(row, used[0], np.nan), used[-1], np.inf)
    alternate = np.append(used[1::2], used[::2])
    for gaps in sorted(
        {len(used) // 3, len(used) // 2, len(used) // 2 + 1, len(used) - 1, len(used)}
    ):
        yield f"with nan in {gaps} of {len(used)} inputs", _with(row, alternate[:gaps], np.nan)


def _extreme_counts(typical: NDArray, used: NDArray, count: int) -> Named:
    row = typical[0].clip(-32767, 32766)
    for i, column in enumerate(_spread_over(np.arange(len(row)), count)):
        value = (32767, -32768)[i % 2]
        yield f"with {value} in input {column}", _with(row, column, value)
    for column in _spread_over(used, 4):
        for value in (32767, -32768, 32766, -32767):
            yield f"with {value} in input {column}", _with(row, column, value)
            yield f"with {value} in input {column} alone", _with(0 * row, column, value)

    deviations = typical - typical.mean(axis=0)
    for column in _spread_over(used, 4):  # the other inputs go with it, so that no limit is passed
        slopes = deviations[:, column] @ deviations / max(np.square(deviations[:, column]).sum(), 1)
        for rail in (32767, -32768):
            along = typical.mean(axis=0) + slopes * (rail - typical[:, column].mean())
            name = f"with {rail} in input {column}, and the others to match"
            yield name, _with(np.rint(along).clip(-32767, 32766), column, rail)

    # On the way to the corners, T² and Q pass the tops of their ranges.
    random = np.random.default_rng(0)
    signs = [np.ones(len(row)), -np.ones(len(row)), np.resize([1, -1], len(row))]
    for deviation in deviations[: count // 32 + 1]:
        signs += [np.where(deviation < 0, -1, 1), random.choice([-1, 1], len(row))]
    for number, sign in enumerate(signs):
        yield f"at the rails, in corner {number}", np.where(sign > 0, 32767, -32768)
        for halvings in range(0, min(count // 4, 12), 1 if count > 32 else 2):
            name = f"1/{2**halvings} of the way to corner {number}"
            yield name, np.rint(row + (32766 * sign - row) / 2**halvings)
