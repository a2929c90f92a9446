"""A model of the same shape with other numbers, to show that the _with functions read theirs."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mvgen.data.training import Training
from mvgen.model.base import Model
from mvgen.model.functions import DIAGNOSE
from mvgen.model.pipeline import as_pipeline
from mvgen.model.profile import Sample
from mvgen.steps.base import Step
from mvgen.steps.trees import TreeModel

_FACTORS = {
    "scale_": 1.25,
    "floor_": 2.0,
    "projection_": -1.0,  # with the loadings, since the two may share a table
    "reconstruction_": -1.0,
    "residual_scale_": 1.25,
    "score_variance_": 2.0,
    "signal_variance_": 2.0,
    "weights_": 0.8,
}


def second_model(model: Model) -> Model:
    probes, second = model.profile_.probes[::2], as_pipeline(model)
    with np.errstate(all="ignore"):
        for step, rows in second.heads.inputs_of_steps(probes):
            _change(step, rows)
    profile = Sample.of(Training(probes)).profile(second.heads)
    second.record = replace(model.record, profile=profile, original=None)
    if not model.heads.has(DIAGNOSE):
        return second
    seen = second.chain.monitor(probes).max(axis=0)
    limits = np.maximum(seen, 0.7 * np.nan_to_num(model.limits_, posinf=0))
    return second.with_limits(*(limit or None for limit in limits.tolist()))


def _change(step: Step, rows: NDArray) -> None:
    """`rows` are those that now reach it."""
    fitted, mean = vars(step), rows.mean(axis=0)
    away = (rows[0] - mean) / 2
    for name, factor in _FACTORS.items():
        if fitted.get(name) is not None:
            fitted[name] = fitted[name] * factor
    if "mean_" in fitted:
        fitted["mean_"] = mean + away
    if "bias_" in fitted:
        fitted["bias_"] = fitted["bias_"] + (rows[-1] - mean) @ fitted["weights_"]
    if "dark_" in fitted:
        fitted["dark_"] = fitted["dark_"] - (mean - fitted["dark_"]) / 16
    elif "reference_" in fitted:
        fitted["reference_"] = fitted["reference_"] + away
    if isinstance(step, TreeModel):
        _change_trees(step, rows)


def _change_trees(trees: TreeModel, rows: NDArray) -> None:
    """Each cut moves to the next column, and its sides change places."""
    nodes, mean, deviation = trees.nodes_, rows.mean(axis=0), rows.std(axis=0)
    deviation[deviation == 0] = 1
    old, new = nodes.feature, (nodes.feature + 1) % len(mean)
    cut = mean[new] + deviation[new] * ((nodes.cut - mean[old]) / deviation[old] + 0.1)
    value = np.roll(nodes.value, 1, axis=1) if trees.classifies else 1.25 * nodes.value
    feature = np.where(old < 0, old, new).astype(old.dtype)
    trees.nodes_ = replace(
        nodes, feature=feature, cut=cut, left=nodes.right, right=nodes.left, value=value
    )
