"""Validated limits for a latent step that was fitted elsewhere, from a sample of good rows.

The sample is often the step's own training set, whose Q is far too small, and the step cannot be
fitted again. So a PCA or PLS of the same size stands in for it on the sample's folds.
"""

from functools import partial
from typing import cast

import numpy as np

from mvgen.data.inputs import Target
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.model.fitting.memory import InMemory
from mvgen.model.functions import DIAGNOSE
from mvgen.model.limits.left_out import FOLDS, LeftOut, fitted_chain, latent_input
from mvgen.model.limits.validated import (
    defer_limits,
    limit_table,
    quantile_curves,
    statistic_quantiles,
)
from mvgen.steps.base import LinearPredictor, Step
from mvgen.steps.channelwise import Standardize
from mvgen.steps.latent import Latent
from mvgen.steps.pca import PCA
from mvgen.steps.pls import PLS

FEWEST_SAMPLE_ROWS = 10


def validate_on_sample(chain: Chain, data: InMemory) -> None:
    """`data` is a private copy of the sample, or of its subsample."""
    if DIAGNOSE.suits(chain):
        defer_limits(chain, partial(_from_sample, data))


def _from_sample(data: InMemory, chain: Chain) -> Array | None:
    latent, Z = cast("Latent", chain.latent), latent_input(chain, data.X)
    statistics, complete = chain.monitor(data.X), np.isfinite(Z).all(axis=1)
    if (n_rows := int(complete.sum())) < FEWEST_SAMPLE_ROWS:
        return None
    stand_in = _stand_in(chain, Z[complete], None if data.groups is None else data.groups[complete])
    if stand_in is None or (curves := statistic_quantiles(stand_in, latent)) is None:
        return None
    direct = quantile_curves(statistics[~np.isnan(statistics[:, 0])])
    row_share = min(1, n_rows / (latent.n_samples_ or n_rows)) * (1 - 1 / FOLDS)
    return limit_table(latent, curves[0], direct, row_share)


def _stand_in(chain: Chain, Z: Array, groups: Array | None) -> LeftOut | None:
    """Fitted to the latent step's input, in the units of its Q."""
    latent, (n, p) = cast("Latent", chain.latent), Z.shape
    k, target = min(latent.n_components_, n - 1), None
    last: Step = PCA(k, centered=getattr(latent, "centered", True))
    if isinstance(latent, LinearPredictor):  # its own predictions lead PLS to much the same axes
        last = PLS(k, intercept=getattr(latent, "intercept", True))
        target = Target(None, latent.values(Z))
    if latent.residual_scale_ is not None:
        Z = Z * latent.residual_scale_
    data, steps = InMemory(Z, None, target, False, groups), [last]
    scaled = any(isinstance(step, Standardize) and step.scale for step in chain.steps)
    if scaled or latent.residual_scale_ is not None:  # the scales came from the rows too
        if not fitted_chain((scaler := Standardize(),), "reject", data):
            return None
        restore = Standardize().with_arrays(p, mean_=np.zeros(p), scale_=1 / scaler.scale_)
        steps = [Standardize(center=False), restore, last]
    stand_in = fitted_chain(tuple(steps), "reject", data)
    return None if stand_in is None else LeftOut(stand_in, data)
