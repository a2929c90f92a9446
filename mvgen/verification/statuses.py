"""The statuses that each row may get, from Python's answers and the documented rules alone."""

import numpy as np
from numpy.typing import NDArray

from mvgen.codegen.wrapper import FLAT, IMPUTED, NOT_FINITE, OK, SATURATED, TOO_FEW
from mvgen.compiler.inputs import trees_of
from mvgen.model.functions import Function, Kind
from mvgen.steps.scatter import FLAT as FLATNESS
from mvgen.verification.reference import row_sizes
from mvgen.verification.trial import Trial

_NEAR_FLOOR = 1.1  # within this factor of the floor, rounding decides whether a row is flat


def allowed_statuses(
    trial: Trial, function: Function, has_answer: NDArray, at_top: NDArray
) -> dict[int, NDArray]:
    """For each status, a mask of the rows. `at_top` marks those with an integer result clamped."""
    model, X = trial.model, trial.X[:, trial.used]
    gaps = np.isnan(X).sum(axis=1)
    too_few = np.zeros(len(X), bool)
    if model.missing == "project":
        too_few = 2 * gaps > X.shape[1]
    elif trees_of(model) and model.chain.before_predictor == model.chain.leading:
        too_few = gaps == X.shape[1]
    is_flat, may_be_flat = _flat(trial, function)

    answered = has_answer & ~is_flat
    saturated = trial.is_clipped | at_top
    return {
        OK: answered & ~saturated & (gaps == 0),
        IMPUTED: answered & (gaps > 0),
        SATURATED: answered & saturated,
        NOT_FINITE: trial.is_huge
        | (~has_answer & ~may_be_flat & ~too_few)
        | np.isinf(X).any(axis=1),
        FLAT: may_be_flat | (trial.is_huge & bool(trial.interface["flat_below"])),
        TOO_FEW: too_few,
    }


def _flat(trial: Trial, function: Function) -> tuple[NDArray, NDArray]:
    """The rows that are surely too flat for this code, and those that may be."""
    model, (surely, maybe) = trial.model, np.zeros((2, len(trial.X)), bool)
    passed = model.chain.before_latent if function.has(Kind.STATISTIC) else model.heads.steps
    level = np.nan_to_num(np.abs(trial.X[:, trial.used]), posinf=0).max(axis=1)
    floors = trial.interface["flat_below"]
    for (step, sizes), floor in zip(row_sizes(model, trial.X), floors, strict=True):
        if step in passed:
            surely |= sizes < floor / _NEAR_FLOOR
            maybe |= sizes <= _NEAR_FLOOR * (floor + FLATNESS * level * (step.floor_ == 0))
    return surely, maybe
