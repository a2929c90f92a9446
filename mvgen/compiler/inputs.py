"""What the 16-bit inputs of integer code stand for."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.operations import Gather, Input, RowScale
from mvgen.compiler.options import INPUT_ROUNDING_ALLOWANCE, Options
from mvgen.compiler.program import Program, Scaling
from mvgen.errors import InputError
from mvgen.model.pipeline import Pipeline
from mvgen.model.tree import TreeModel

# Inputs may span this many training ranges. Plant faults go far beyond normal operation.
_HEADROOM, _MONITORING_HEADROOM = 1.5, 16


def choose_input_scaling(program: Program, model: Pipeline, options: Options) -> Scaling:
    size = model.n_features_in_
    if options.input_scale is not None:
        return _given_scaling(options, size)
    if options.input_offset is not None:
        raise InputError("input_offset needs input_scale")
    if options.input_range is not None:
        return _spanning(*_given_range(options.input_range, size), 1)

    is_bare_tree = isinstance(model.steps[0], TreeModel)
    if model.profile_.invented and not (is_bare_tree or "diagnose" in program.functions):
        raise InputError(
            "integer code must know the range of the readings, and this model came without data: "
            "give input_range or input_scale, or typical rows as sample="
        )

    low, high = model.profile_.low, model.profile_.high
    shared = _columns_scaled_together(program)
    own = _spanning(low, high, _HEADROOM)
    allowed = options.format.value_tolerance * INPUT_ROUNDING_ALLOWANCE
    if not len(shared):
        if "diagnose" not in program.functions or isinstance(model.steps[-1], TreeModel):
            return own  # a tree's cuts need every step that there is
        # As much room for faults as accuracy can pay for; less where there is a prediction.
        budget = allowed / (10 if "predict" in program.functions else 2)
        affordable = _HEADROOM * budget / max(_rounding_error(program, model, own), 1e-12)
        return _spanning(low, high, np.clip(affordable, _HEADROOM, _MONITORING_HEADROOM))

    # One format lets SNV or MSC work on the counts as they are, at a fraction of the cost.
    low, high = low.copy(), high.copy()
    low[shared], high[shared] = low[shared].min(), high[shared].max()
    common = _spanning(low, high, _HEADROOM)
    # Offsets that differ by whole counts give finer steps, and can still be undone exactly.
    scale, offset = own.scale.copy(), own.offset.copy()
    scale[shared] = step = scale[shared].max()
    offset[shared] = np.rint(offset[shared] / step) * step
    finer = Scaling(scale, offset)

    error = _rounding_error(program, model, common)
    needs_finer = error > max(0.7 * allowed, 2 * _rounding_error(program, model, finer))
    return finer if needs_finer else common


def _spanning(low: NDArray, high: NDArray, headroom: float) -> Scaling:
    # A column that never varied in training is given room to vary by its own size.
    width = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    # The range ends just short of the rails, which then mean that a reading was clipped.
    return Scaling(width * headroom / 65532, (low + high) / 2)


def _rounding_error(program: Program, model: Pipeline, scaling: Scaling) -> float:
    """What rounding the probes to counts does to the prediction or else the scores, in spreads."""
    name = "transform" if model.classes_ is not None else model.functions[0]
    if name not in program.functions:
        return 0.0
    spread = program.functions[name].outputs[0].yardstick
    probes = model.profile_.probes
    exact, rounded = (
        np.reshape(getattr(model, name)(rows), (len(probes), -1))
        for rows in (probes, scaling.to_real(np.rint(scaling.to_counts(probes))))
    )
    return float(np.nan_to_num(np.abs(rounded - exact) / spread, nan=np.inf).max())


def _columns_scaled_together(program: Program) -> NDArray:
    """The inputs that reach SNV or MSC as they are. One format lets it work on raw counts."""
    for node in program.nodes:
        if isinstance(node, RowScale):
            if isinstance(node.source, Input):
                return np.arange(node.source.size)
            if isinstance(node.source, Gather) and isinstance(node.source.source, Input):
                return node.source.columns
    return np.empty(0, int)


def _given_scaling(options: Options, size: int) -> Scaling:
    if options.input_range is not None:
        raise InputError("give input_range or input_scale, not both")
    scale = _per_input(options.input_scale, size, "input_scale")
    if not (scale > 0).all():
        raise InputError("input_scale must be positive")
    offset = 0.0 if options.input_offset is None else options.input_offset
    return Scaling(scale, _per_input(offset, size, "input_offset"))


def _given_range(ends: tuple[ArrayLike, ArrayLike], size: int) -> tuple[NDArray, NDArray]:
    if np.iterable(ends) and len(ends) == 2:
        low, high = (_per_input(end, size, "input_range") for end in ends)
        if (low < high).all():
            return low, high
    raise InputError("input_range must be (low, high), with low below high")


def _per_input(values: ArrayLike | None, size: int, option: str) -> NDArray:
    try:
        numbers = np.broadcast_to(np.asarray(values, float), size).copy()
    except (TypeError, ValueError):
        raise InputError(f"{option} takes one number, or one for each of {size} inputs") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{option} must be finite")
    return numbers
