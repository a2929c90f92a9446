"""Rows that real data seldom holds, and that code most often gets wrong."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.forest import ABOVE, BELOW, Forest
from mvgen.compiler.operations import Gather, Input, Trees
from mvgen.compiler.program import Program
from mvgen.emit.wrapper import to_inputs
from mvgen.model.pipeline import Pipeline

HUGE = 1e15  # from here on, the narrower type may overflow where Python does not
_MOST_CELLS = 2**21
_BISECTIONS = 12


def edge_rows(model: Pipeline, program: Program, interface: dict[str, Any], count: int) -> NDArray:
    """In the code's input type, with up to about `count` rows of each kind."""
    profile, width = model.profile_, model.n_features_in_
    count = max(2, min(count, _MOST_CELLS // width))
    typical = to_inputs(interface, profile.probes)[0]
    real = [profile.low, profile.high, np.zeros(width), np.full(width, 0.1)]
    if model.classes_ is not None:
        real += list(_astride_boundaries(model, count))
    parts = [to_inputs(interface, np.array(real))[0]]
    parts.append((_rails if typical.dtype.kind == "i" else _non_numbers)(typical[0], count))
    for node in program.nodes:
        if isinstance(node, Trees) and (columns := _input_columns(node)) is not None:
            forest = _with_cuts(node.forest, columns, interface)
            parts.append(_at_cuts(forest, columns, typical, count))
    return np.vstack(parts)


def _non_numbers(row: NDArray, count: int) -> NDArray:
    extremes = [1e20, -3e38] if row.itemsize == 4 else [1e100, -1e200]
    columns = np.unique(np.linspace(0, len(row) - 1, count).astype(int))
    changes = [(column, np.nan) for column in columns]
    changes += [(column, [np.inf, -np.inf][i % 2]) for i, column in enumerate(columns)]
    changes += [(column, value) for column in columns[[0, -1]] for value in extremes]
    changes += [(slice(None), np.nan), (slice(None), np.inf), (slice(None, None, 3), np.nan)]
    rows = np.tile(row, (len(changes), 1))
    for changed, (where, value) in zip(rows, changes, strict=True):
        changed[where] = value
    return rows


def _rails(row: NDArray, count: int) -> NDArray:
    signs = np.random.default_rng(0).integers(2, size=(min(count, 8), len(row)))
    signs[:2] = [[0], [1]]
    return np.where(signs, 32767, -32768).astype(np.int16)


def _astride_boundaries(model: Pipeline, count: int) -> NDArray:
    """Close pairs of rows with different labels."""
    probes = model.profile_.probes
    labels = model.class_indices(probes)
    pairs = np.flatnonzero(labels[1:] != labels[:-1])[: count // 2]
    left, right = probes[pairs], probes[pairs + 1]
    for _ in range(_BISECTIONS if len(pairs) else 0):
        middle = (left + right) / 2
        is_left = (model.class_indices(middle) == labels[pairs])[:, None]
        left, right = np.where(is_left, middle, left), np.where(is_left, right, middle)
    return np.vstack([left, right])


def _input_columns(trees: Trees) -> NDArray | None:
    """The inputs that the trees compare, unless what they compare is computed."""
    source = trees.source
    if isinstance(source, Gather) and isinstance(source.source, Input):
        return source.columns
    return np.arange(source.size) if isinstance(source, Input) else None


def _with_cuts(forest: Forest, columns: NDArray, interface: dict[str, Any]) -> Forest:
    dtype = np.dtype(interface["input_type"])
    if dtype.kind == "f":
        return forest.with_float_cuts(dtype)
    scale, offset = (np.array(interface[key])[columns] for key in ("input_scale", "input_offset"))
    return forest.with_integer_cuts(scale, offset, dtype)


def _at_cuts(forest: Forest, columns: NDArray, typical: NDArray, count: int) -> NDArray:
    """Rows that reach a split: on its cut, on the last value before it, and with NaN."""
    at = forest.cut
    if at.dtype.kind == "f":
        with np.errstate(over="ignore"):
            before = np.nextafter(at, -np.inf, dtype=at.dtype)
    else:
        before = np.maximum(at, -32767) - 1
    parent, side = np.full((2, forest.n_splits + forest.n_leaves), -1)
    for branch in (BELOW, ABOVE):
        parent[forest.next[:, branch]] = np.arange(forest.n_splits)
        side[forest.next[:, branch]] = branch

    rows = []
    for split in np.unique(np.linspace(0, len(at) - 1, min(count, len(at))).astype(int)):
        row, place = typical[split % len(typical)].copy(), split
        while parent[place] >= 0:
            limit = (min, before) if side[place] == BELOW else (max, at)
            place = parent[place]
            column = columns[forest.feature[place]]
            row[column] = limit[0](row[column], limit[1][place])
        for value in (before[split], at[split], np.nan)[: 2 + (at.dtype.kind == "f")]:
            row[columns[forest.feature[split]]] = value
            rows.append(row.copy())
    return np.array(rows, typical.dtype).reshape(-1, typical.shape[1])
