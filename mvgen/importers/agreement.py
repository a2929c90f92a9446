"""The check that a converted model answers as the object that it came from does."""

from importlib import import_module
from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.base import Model
from mvgen.model.foreign import can_be_asked, identity, is_ours, original_answers, stages
from mvgen.model.functions import CLASSIFY, REGRESS, TRANSFORM, Function
from mvgen.model.profile import invented_rows

_ROWS_COMPARED = 64
_OF_SPREAD, _OF_SIZE = 1e-4, 1e-6  # what an original that was fitted in float32 may differ by


def require_same_answers(model: Model, sample: Array | None) -> None:
    """Another version of a library may keep something else under the same names."""
    rows = invented_rows(model.chain) if sample is None else sample
    rows = rows[:: max(1, len(rows) // _ROWS_COMPARED)]
    # A difference in the scores is the cause of any in the predictions, so it is named first.
    for function in sorted(model.heads.functions.values(), key=lambda f: f is not TRANSFORM):
        if can_be_asked(function) and (difference := _difference(model, function, rows)):
            foreign = [stage for stage in stages(model.original) if not is_ours(stage)]
            packages = dict.fromkeys(identity(stage)[0] for stage in foreign)
            versions = ", ".join(f"{name} {import_module(name).__version__}" for name in packages)
            raise InputError(
                f"cannot convert {', '.join(type(stage).__name__ for stage in foreign)}: its "
                f"{function.name} {difference}. The object was changed after its fit, or has an "
                f"option or a version ({versions}) that mvgen does not know"
            )


def _difference(model: Model, function: Function, rows: Array) -> str | None:
    try:
        theirs = original_answers(model.original, model.chain, function, rows)
    except (AttributeError, TypeError, ValueError) as error:
        return f"fails with {error!r:.200}"
    ours = function.formula(model.chain, rows)
    if function is CLASSIFY:  # at a tie, either class will do
        values = model.chain.values(rows)
        margin = values.max(axis=1) - values[np.arange(len(rows)), theirs]
        wrong, form = (theirs >= 0) & (margin > _allowance(values, True)), "{!r}"
        ours, theirs = model.classes_[ours], model.classes_[theirs]
    else:
        wrong, form = np.abs(ours - theirs) > _allowance(ours, function is not REGRESS), "{:.7g}"
    if not wrong.any():
        return None
    their_answer, our_answer = (form.format(each[wrong].item(0)) for each in (theirs, ours))
    return f"gives {their_answer} where the converted model gives {our_answer}"


def _allowance(values: Array, one_unit: bool) -> Any:
    """Columns in one unit share it, because a late component may hold only rounding noise."""
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        return np.inf
    each = _OF_SPREAD * np.ptp(values, axis=0) + _OF_SIZE * np.abs(values).max(axis=0)
    return each.max() if one_unit else each
