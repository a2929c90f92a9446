"""Rows that reach a tree's splits, on both sides of each cut."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.codegen.wrapper import to_inputs
from mvgen.compiler.ir.decisions import Trees
from mvgen.compiler.ir.forest import ABOVE, BELOW, Forest
from mvgen.compiler.ir.pointwise import Gather, Input
from mvgen.model.base import Model
from mvgen.verification.rows.boundaries import Named

_TRIES = 16  # for each row with a close vote
_CLEARANCE = 0.02  # spreads from a computed value's cut, so that rounding leaves it on its side


def astride_cuts(trees: Trees, model: Model, interface: dict[str, Any], count: int) -> Named:
    """In the code's input type."""
    probes, source = model.profile_.probes, trees.source
    if len(trees.forest.roots) > 1 and trees.size > 1 and model.classes_ is not None:
        yield from _near_ties(model, interface, count)
    if isinstance(source.source if isinstance(source, Gather) else source, Input):
        yield from _on_inputs(trees, to_inputs(interface, probes)[0], interface, count)
        return
    # What the trees compare is computed, so go back to the inputs along the probes' own slopes.
    values, cuts = source.probes, trees.forest.cut
    clearance = _CLEARANCE * values.std(axis=0)[trees.forest.feature]
    sides = cuts - clearance, cuts + clearance
    back = np.linalg.pinv(values - values.mean(axis=0), 1e-9)
    for name, row in _at_splits(trees.forest, sides, values, count):
        reading = probes.mean(axis=0) + (row - values.mean(axis=0)) @ back @ (
            probes - probes.mean(axis=0)
        )
        yield name, to_inputs(interface, reading[None])[0][0]


def _near_ties(model: Model, interface: dict[str, Any], count: int) -> Named:
    """Of many rows with each input from another probe, those where the vote is closest."""
    probes = model.profile_.probes
    mixed = np.resize(probes, (_TRIES * count, probes.shape[1]))
    mixed = np.random.default_rng(0).permuted(mixed, axis=0)
    second, first = np.sort(model.chain.values(mixed), axis=1)[:, -2:].T
    closest = mixed[np.argsort(first - second, kind="stable")[:count]]
    return (("with a close vote", row) for row in to_inputs(interface, closest)[0])


def _on_inputs(trees: Trees, typical: NDArray, interface: dict[str, Any], count: int) -> Named:
    """On each cut, on the last value before it, and with NaN."""
    columns = trees.source.columns if isinstance(trees.source, Gather) else slice(None)
    if typical.dtype.kind == "f":
        forest = trees.forest.with_float_cuts(typical.dtype)
        before = np.nextafter(forest.cut, -np.inf, dtype=typical.dtype)
        sides: tuple[NDArray, ...] = before, forest.cut, np.full(len(before), np.nan)
    else:
        scale, offset = (np.array(interface[k])[columns] for k in ("input_scale", "input_offset"))
        forest = trees.forest.with_integer_cuts(scale, offset, typical.dtype)
        sides = np.maximum(forest.cut, -32767) - 1, forest.cut
    for name, values in _at_splits(forest, sides, typical[:, columns], count):
        row = typical[0].copy()
        row[columns] = values
        yield name, row


def _at_splits(forest: Forest, sides: tuple[NDArray, ...], typical: NDArray, count: int) -> Named:
    """`sides` has, for each branch, a value at each split that takes it."""
    parent, branch = np.full((2, forest.n_splits + forest.n_leaves), -1)
    for side in (BELOW, ABOVE):
        parent[forest.next[:, side]] = np.arange(forest.n_splits)
        branch[forest.next[:, side]] = side
    chosen = np.linspace(0, forest.n_splits - 1, min(count, forest.n_splits)).astype(int)
    for split in np.unique(chosen):
        row, place = typical[split % len(typical)].copy(), split
        while parent[place] >= 0:
            side, place = branch[place], parent[place]
            column = forest.feature[place]
            row[column] = (min, max)[side](row[column], sides[side][place])
        for title, values in zip(("below", "at", "with nan at"), sides, strict=False):
            row[forest.feature[split]] = values[split]
            yield f"{title} the cut of split {split}", row.copy()
