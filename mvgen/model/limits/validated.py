"""Limits of T² and Q from rows that the fit did not see."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import cast

import numpy as np

from mvgen.data.inputs import Target
from mvgen.linalg.floats import Array
from mvgen.linalg.passes import Rows
from mvgen.linalg.threads import serial_blas
from mvgen.model.chain import Chain
from mvgen.model.fitting.memory import InMemory
from mvgen.model.functions import DIAGNOSE
from mvgen.model.limits.left_out import FOLDS, LeftOut, fitted_chain, latent_input
from mvgen.model.limits.quantiles import FEWEST_VALUES, quantiles
from mvgen.steps import alarms
from mvgen.steps.base import LinearPredictor, Step
from mvgen.steps.channelwise import Standardize
from mvgen.steps.latent import DeferredLimits, Latent
from mvgen.steps.pca import PCA
from mvgen.steps.pls import PLS

FEWEST_SAMPLE_ROWS = 10
ROOTS = 4, 12
"""In which the tails of T² and Q are taken as normal. The cube root suits a chi-square (Wilson and
Hilferty), but real rows have heavier tails, and the Q of spectra is nearly log-normal."""


def validate_limits(
    chain: Chain, data: InMemory, weights: Array | None = None, share: float = 1.0
) -> None:
    """Give the latent step its limits, from a private copy of this share of its training rows."""

    def table(own: Chain, latent: Latent) -> Array | None:
        left_out = LeftOut(own, latent, data, weights, share)
        curves = _statistic_quantiles(left_out.past_fixed_steps(), latent)
        return None if curves is None else _limit_table(latent, *curves, row_share=1 - 1 / FOLDS)

    _defer_limits(chain, table)


def validate_on_sample(chain: Chain, data: InMemory) -> None:
    """For a latent step that was fitted elsewhere, from a private copy of some good rows.

    They are often the step's own training set, whose Q is far too small, and the step cannot be
    fitted again. So a PCA or PLS of the same size stands in for it on the sample's folds.
    """
    if DIAGNOSE.suits(chain):
        _defer_limits(chain, partial(_from_sample, data))


def _defer_limits(chain: Chain, work: Callable[[Chain, Latent], Array | None]) -> None:
    """`work` finds the table of limits on first need, given the steps as they are now."""
    latent = cast("Latent", chain.latent)
    steps, last = tuple(map(copy, chain.before_latent)), copy(latent)
    fills = latent.fits_gaps and all(step.channelwise for step in chain.before_latent)
    own = Chain((*steps, last), "project" if fills else chain.missing)

    def table() -> Array | None:
        with np.errstate(all="ignore"):
            return work(own, last)

    latent.deferred_limits = DeferredLimits(table)


def _from_sample(data: InMemory, chain: Chain, latent: Latent) -> Array | None:
    Z = latent_input(chain, data.X)
    statistics, complete = chain.monitor(data.X), np.isfinite(Z).all(axis=1)
    if (n_rows := int(complete.sum())) < FEWEST_SAMPLE_ROWS:
        return None
    groups = None if data.groups is None else data.groups[complete]
    stand_in = _stand_in(chain, latent, Z[complete], groups)
    if stand_in is None or (curves := _statistic_quantiles(stand_in, latent)) is None:
        return None
    direct = _quantile_curves(statistics[~np.isnan(statistics[:, 0])])
    row_share = min(1, n_rows / (latent.n_samples_ or n_rows)) * (1 - 1 / FOLDS)
    return _limit_table(latent, curves[0], direct, row_share)


def _stand_in(chain: Chain, latent: Latent, Z: Array, groups: Array | None) -> LeftOut | None:
    """Fitted to the latent step's input, in the units of its Q."""
    n, p = Z.shape
    k, target = min(latent.n_components_, n - 1), None
    last: Latent = PCA(k, centered=getattr(latent, "centered", True))
    if isinstance(latent, LinearPredictor):  # its own predictions lead PLS to much the same axes
        last = PLS(k, intercept=getattr(latent, "intercept", True))
        target = Target(None, latent.values(Z))
    if latent.residual_scale_ is not None:
        Z = Z * latent.residual_scale_
    data = InMemory(Z, None, target, False, groups)
    steps: list[Step] = [last]
    scaled = any(isinstance(step, Standardize) and step.scale for step in chain.steps)
    if scaled or latent.residual_scale_ is not None:  # the scales came from the rows too
        if not fitted_chain((scaler := Standardize(),), "reject", data):
            return None
        restore = Standardize().with_arrays(p, mean_=np.zeros(p), scale_=1 / scaler.scale_)
        steps = [Standardize(center=False), restore, last]
    stand_in = fitted_chain(tuple(steps), "reject", data)
    return None if stand_in is None else LeftOut(stand_in, last, data)


def _statistic_quantiles(left_out: LeftOut, latent: Latent) -> tuple[Array, Array] | None:
    """Those of T² and Q in the units of `latent`: of the rows when left out, and as fitted."""
    data, (p, k) = left_out.data, latent.projection_.shape
    with serial_blas(Rows(data.X).large):
        unseen, fitted = left_out.answers(partial(_comparable, latent)), left_out.fitted
    answered = np.isfinite(unseen).all(axis=1)
    if answered.sum() < FEWEST_VALUES:
        return None
    if k < p and left_out.chain.missing == "project":
        # A row with gaps has fewer of its channels left to differ in than a complete one.
        observed = left_out.observed_channels
        scale = np.ones_like(fitted)
        scale[:, 1] = (1 - k / p) * observed / (observed - k).clip(1)
        unseen, fitted = unseen * scale, fitted * scale
    weights, groups = (None if a is None else a[answered] for a in (left_out.weights, data.groups))
    curves = partial(_quantile_curves, weights=weights, groups=groups)
    return curves(unseen[answered]), curves(fitted[answered])


def _quantile_curves(
    statistics: Array, weights: Array | None = None, groups: Array | None = None
) -> Array:
    columns = zip(statistics.T, ROOTS, strict=True)
    return np.array([quantiles(x, alarms.DEVIATES, root, weights, groups) for x, root in columns])


def _comparable(latent: Latent, refit: Chain, X: Array) -> Array:
    """T² and Q under a fold's model, with T² on the scale that it has under the whole one."""
    fold = cast("Latent", refit.latent)
    k, fold_k = latent.n_components_, fold.n_components_
    scale = k / fold_k
    if not fold.has_residual_:  # T² is then Hotelling's own, whose growth on fewer rows is known
        whole, part = (alarms.t2_limit(k, step.n_samples_, 0.9) for step in (latent, fold))
        scale = whole / part
    return refit.monitor(X) * [scale * fold.mean_weight_ / latent.mean_weight_, 1]


def _limit_table(latent: Latent, unseen: Array, fitted: Array, row_share: float) -> Array | None:
    """The limits of T² and Q at each of `alarms.DEVIATES`, which together have that confidence.

    `unseen` is from models that had `row_share` as many rows to learn from as `latent` had.

    Each limit takes half the false alarms. But the training rows must pass too, and among many
    noisy channels their T² is far above a new row's. Q then takes what T² leaves unused.
    """
    from scipy.special import log_ndtr, ndtri_exp

    # Fitted rows look too good, and new ones too bad, each by a term in 1 / rows.
    unseen = fitted + (unseen - fitted) * 2 * row_share / (1 + row_share)
    grid = alarms.DEVIATES
    table = np.maximum(unseen, fitted) * (1 + alarms.MARGIN)
    if latent.has_residual_:
        log_confidence = log_ndtr(grid)
        half = ndtri_exp(log_confidence / 2)
        table[0] = np.interp(half, grid, table[0])
        log_within_t2 = log_ndtr(np.maximum(half, np.interp(table[0], unseen[0], grid)))
        table[1] = np.interp(ndtri_exp(log_confidence - log_within_t2), grid, table[1])
        table[1] = np.maximum(table[1], alarms.rounding_limit(latent.q_shape_))
    sound = np.isfinite(table).all() and (table[: 1 + latent.has_residual_, -1] > 0).all()
    return np.maximum.accumulate(table, axis=1) if sound else None
