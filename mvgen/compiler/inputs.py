"""What the code's inputs stand for: 16-bit counts, or floats less an offset."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.compiler.ir.decisions import Guard, Trees
from mvgen.compiler.ir.linear import Banded, Linear
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.pointwise import Gather
from mvgen.compiler.ir.program import Program, Scaling
from mvgen.compiler.ir.reductions import Normalised, RowScale
from mvgen.compiler.options import Options
from mvgen.data.inputs import per_channel
from mvgen.errors import InputError, option
from mvgen.model.base import Model
from mvgen.model.functions import DIAGNOSE
from mvgen.model.probes import deviations_of
from mvgen.steps.channelwise import Select, Standardize
from mvgen.steps.trees import NEAR_CUT, TreeModel

# The range ends just short of the rails, which then mean that a reading was clipped.
_COUNTS = 65532
# A range of so many of the profile's, if rounding then takes no more than this share of what
# verification allows. New samples lie beyond the training rows, and plant faults far beyond.
_HEADROOMS = ((16, 0.25), (8, 0.25), (4, 0.25), (3, 0.5), (2, 0.5), (1.5, 0.7))
_LEAST_HEADROOM = 1.25
_TREE_HEADROOM = 4
_STEPS_IN_MARGIN = 8  # then under one row in a thousand is rounded across a column's cuts


def float_offsets(model: Model, options: Options, shared: NDArray) -> NDArray:
    """What the caller takes from each reading before it becomes a float."""
    offset, profile = options.input_offset, model.profile_
    if not (isinstance(offset, str) and offset == "mean"):
        return _per_input(offset, model, "input_offset")
    mean, width = profile.mean.copy(), _widths(profile.low, profile.high)
    if len(shared):
        mean[shared], width[shared] = mean[shared].mean(), width[shared].max()
    decimals = -np.floor(np.log10(width)).astype(int)  # no more digits than the range calls for
    return np.array(list(map(round, mean.tolist(), decimals.tolist())))


def choose_input_scaling(program: Program, model: Model, options: Options) -> Scaling:
    profile = model.profile_
    if options.input_scale is not None:
        return _given_scaling(options, model)
    if options.input_offset is not None:
        raise InputError(f"for integers, {option('input_offset')} needs {option('input_scale')}")
    if options.input_range is not None:
        return _spanning(*_given_range(options.input_range, model), 1)
    if is_chosen_by_cuts(model, options):
        return _from_cuts(next(n for n in program.nodes if isinstance(n, Trees)), model)
    if profile.invented and not model.heads.has(DIAGNOSE):
        raise InputError(
            "integer code must know the range of the readings, and this model came without data: "
            f"give {option('input_range')} or {option('input_scale')}, or typical rows as "
            + option("sample")
        )
    loss, shared = _rounding_loss(model, options), _summed_columns(program)
    for headroom, affordable in _HEADROOMS:
        if loss(scaling := _formats(profile.low, profile.high, headroom, shared)[0]) <= affordable:
            return scaling
    common, finer = _formats(profile.low, profile.high, _LEAST_HEADROOM, shared)
    return finer if loss(common) > max(0.7, 2 * loss(finer)) else common


def _formats(low: NDArray, high: NDArray, headroom: float, shared: NDArray) -> list[Scaling]:
    """The fastest for these ranges, and the finest."""
    own = _spanning(low, high, headroom)
    if not len(shared):
        return [own, own]
    # One format lets SNV, MSC or a bin work on the counts as they are, at a fraction of the cost.
    low, high = low.copy(), high.copy()
    low[shared], high[shared] = low[shared].min(), high[shared].max()
    # Offsets that differ by whole counts give finer steps, and can still be undone exactly.
    own.scale[shared] = step = own.scale[shared].max()
    own.offset[shared] = np.rint(own.offset[shared] / step) * step
    return [_spanning(low, high, headroom), own]


def _spanning(low: NDArray, high: NDArray, headroom: float) -> Scaling:
    return Scaling(_widths(low, high) * headroom / _COUNTS, (low + high) / 2)


def _widths(low: NDArray, high: NDArray) -> NDArray:
    """A column that never varied in training is given room to vary by its own size."""
    return np.where(high > low, high - low, np.maximum(np.abs(high), 1))


def trees_of(model: Model) -> TreeModel | None:
    """Only a model with one head can end in trees."""
    predictors = (chain.predictor for chain in model.heads.chains.values())
    return next((step for step in predictors if isinstance(step, TreeModel)), None)


def has_exact_cuts(model: Model) -> bool:
    """Whether its trees compare the readings themselves, or as good as."""
    if trees_of(model) is None:
        return False
    return all(isinstance(step, Select | Standardize) for step in model.chain.before_predictor)


def is_chosen_by_cuts(model: Model, options: Options) -> bool:
    """The range then holds every cut, so all readings beyond it go one way."""
    is_free = options.input_scale is None and options.input_range is None
    return options.format.is_fixed and is_free and has_exact_cuts(model)


def _from_cuts(node: Trees, model: Model) -> Scaling:
    """The cuts get the steps that they need, and a long tail none."""
    trees, columns = trees_of(model), _columns_of(node.source)
    assert trees is not None
    scaling = _spanning(model.profile_.low, model.profile_.high, _TREE_HEADROOM)
    mean, unit = np.full((2, len(columns)), [[0.0], [1.0]])
    for shift, scale in node.forest.standardizers:
        mean, unit = mean + unit * shift, unit * scale
    nodes, margins = trees.nodes_, cut_margins(model) * unit
    is_cut = (nodes.feature >= 0) & (np.abs(nodes.cut) < 1e38)
    first, last = np.full((2, len(columns)), [[np.inf], [-np.inf]])
    np.minimum.at(first, nodes.feature[is_cut], nodes.cut[is_cut])
    np.maximum.at(last, nodes.feature[is_cut], nodes.cut[is_cut])
    cut = np.flatnonzero(first <= last)
    first, last = (mean[cut] + unit[cut] * each[cut] for each in (first, last))
    wide, finest = scaling.scale[columns[cut]], (last - first) / (0.8 * _COUNTS)
    step = np.maximum(np.clip(margins[cut] / _STEPS_IN_MARGIN, wide / 2**40, wide), finest)
    scaling.scale[columns[cut]] = step
    reach = 0.4 * _COUNTS * step
    scaling.offset[columns[cut]] = np.clip(
        scaling.offset[columns[cut]], last - reach, first + reach
    )
    return scaling


def cut_margins(model: Model) -> NDArray:
    """Those of the training rows; if they are not known, of rows made up around the cuts."""
    trees = trees_of(model)
    assert trees is not None
    if model.profile_.margins:
        return np.asarray(model.profile_.margins[-1])
    return trees.margins(trees.typical_rows(np.random.default_rng(0), 1024))


def share_rounded_across_cuts(model: Model, rounded_probes: NDArray) -> float:
    """Of rows like the training rows: about how many take another way through the trees."""
    exact, rounded = (
        list(model.chain.inputs_of_steps(rows))[-1][1]
        for rows in (model.profile_.probes, rounded_probes)
    )
    moved = np.nan_to_num(np.abs(rounded - exact), nan=np.inf).mean(axis=0)
    with np.errstate(all="ignore"):
        return float(NEAR_CUT / 2 * np.fmin(moved / cut_margins(model), 1e3)[moved > 0].sum())


def _rounding_loss(model: Model, options: Options) -> Callable[[Scaling], float]:
    """What rounding the probes to counts does, as a share of what verification allows."""
    formulas = (function.profiled for function in model.heads.functions.values())
    main = partial(model.heads.run, next(filter(None, formulas)))
    probes, limits = model.profile_.probes, options.format
    exact = main(probes)
    spread = deviations_of(exact)
    spread = np.where(spread > 1e-9 * np.abs(exact).max(axis=0), spread, np.inf)
    statistics = model.chain.monitor(probes) if model.heads.has(DIAGNOSE) else None

    def loss(scaling: Scaling) -> float:
        rounded = scaling.to_real(np.rint(scaling.to_counts(probes)))
        if trees_of(model):
            losses = [share_rounded_across_cuts(model, rounded) / limits.changed_share]
        else:
            losses = [(np.abs(main(rounded) - exact) / spread).max() / limits.end_to_end_tolerance]
        if statistics is not None:  # a tenth of a limit moves about one alarm in a hundred
            moved = np.abs(model.chain.monitor(rounded) - statistics) / model.limits_
            losses.append(moved.max() / 0.1)
        return float(np.nan_to_num(np.max(losses), nan=np.inf))

    return loss


def levelled_columns(program: Program) -> NDArray:
    """The inputs, if all that reads them first takes away their mean."""
    readers = [node for node in program.readers(program.selection) if not isinstance(node, Guard)]
    scales = [node.scale if isinstance(node, Normalised) else node for node in readers]
    is_levelled = all(isinstance(node, RowScale) and node.centres for node in scales)
    return _columns_of(program.selection)[: None if readers and is_levelled else 0]


def _summed_columns(program: Program) -> NDArray:
    """The inputs, if they are added up as they are."""
    for node in program.readers(program.selection):
        if isinstance(node, Linear) and isinstance(node.matrix, Banded) and node.matrix.shortens:
            return _columns_of(program.selection)
    return levelled_columns(program)


def _columns_of(selection: Node) -> NDArray:
    return selection.columns if isinstance(selection, Gather) else np.arange(selection.size)


def _given_scaling(options: Options, model: Model) -> Scaling:
    if options.input_range is not None:
        raise InputError(f"give {option('input_range')} or {option('input_scale')}, not both")
    scale = _per_input(options.input_scale, model, "input_scale")
    if not (scale > 0).all():
        raise InputError(f"{option('input_scale')} must be positive")
    offset = 0.0 if options.input_offset is None else options.input_offset
    return Scaling(scale, _per_input(offset, model, "input_offset"))


def _given_range(ends: tuple[ArrayLike, ArrayLike], model: Model) -> tuple[NDArray, NDArray]:
    if np.iterable(ends) and len(ends) == 2:
        low, high = (_per_input(end, model, "input_range") for end in ends)
        if (low < high).all():
            return low, high
    raise InputError(f"{option('input_range')} must be (low, high), with low below high")


def _per_input(values: ArrayLike | None, model: Model, name: str) -> NDArray:
    return per_channel(values, model.n_features_in_, model.feature_names_in_, option(name))
