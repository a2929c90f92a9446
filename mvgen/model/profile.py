"""What a model remembers of its training rows, without keeping any of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvgen.data.subsample import Subsample, for_profile
from mvgen.data.summary import Summary, summarise
from mvgen.data.training import SMALL_CELLS, Training
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.model.functions import REGRESS
from mvgen.model.heads import Heads
from mvgen.model.metrics import Metrics
from mvgen.model.probes import (
    N_PROBES,
    answerable,
    coarse_margins,
    coarse_range,
    deviations_of,
    draw_probes,
    profiled,
)


@dataclass(frozen=True)
class Profile:
    probes: Array
    """Rows that the model can answer: drawn from the training rows' mean and covariance."""
    mean: Array
    low: Array
    high: Array
    """These two hold every training row, with room to spare."""
    spreads: dict[str, Array]
    """The deviation of each output of the functions that are `profiled`, by name."""
    training_rmse: Array | None = None
    invented: bool = False
    """The model came without data, so all this was made up from its arrays."""
    margins: tuple[Array | None, ...] = ()
    """For each of `Heads.steps`: see `Step.margins`."""


@dataclass(frozen=True)
class Sample:
    """A private copy of some training rows, from which the profile is made when first needed.

    Most fits are never turned into C, and a small one takes less time than its profile does.
    """

    summary: Summary | None
    """Of all the rows, unless the subsample holds them all."""
    subsample: Subsample

    @classmethod
    def of(cls, data: Training) -> "Sample":
        summary = data.summarised() if data.X.size > SMALL_CELLS else None
        return cls(summary, Subsample.of(data.X, data.truth, for_profile))

    def profile(self, heads: Heads) -> Profile:
        _, rows, Y = self.subsample.rows()
        rows = np.ascontiguousarray(rows, np.float64)
        mean, low, high = (self.summary or summarise(rows)).extent
        filled = np.where(np.isfinite(rows), rows, mean)
        if heads.classifies:  # each class gets a column of outputs
            filled = filled[:: 1 + len(filled) * heads.n_values_ // 2**22]
        spreads = {name: deviations_of(each) for name, each in profiled(heads, filled).items()}
        rmse = None
        if Y is not None and heads.has(REGRESS):
            errors = heads.run(REGRESS.formula, rows) - Y
            errors = errors[~np.isnan(errors[:, 0])]
            if len(errors):
                rmse = np.hypot.reduce(errors, axis=0, initial=0.0) / np.sqrt(len(errors))
        low, high = coarse_range(mean, low, high, deviations_of(filled))
        answered = filled[answerable(heads, filled)]
        probes = draw_probes(heads, answered, low, high, np.nan_to_num(rows))
        margins = coarse_margins(heads, answered)
        return Profile(probes, mean, low, high, spreads, rmse, margins=margins)


@dataclass(frozen=True)
class Record:
    """All that a model knows besides its steps."""

    feature_names: tuple[str, ...] | None = None
    response_names: tuple[str, ...] | None = None
    y_is_vector: bool | None = None
    profile: Profile | Sample | None = None
    limits: tuple[float | None, float | None] = (None, None)
    """The user's own limits of T² and Q."""
    validation: tuple[Metrics, ...] = ()
    original: Any = None

    @classmethod
    def of(cls, data: Training, profile: Sample | None = None) -> "Record":
        y: Any = data.target
        return cls(data.names, y and y.names, getattr(y, "is_vector", None), profile)

    def answers_are_vectors(self, heads: Heads) -> bool:
        """Whether `predict` gives one value for each row, with no axis of responses."""
        if heads.are_several or (predictor := heads.chain.predictor) is None:
            return False
        known = self.y_is_vector, predictor.y_is_vector, predictor.n_values_ == 1
        return predictor.classifies or next(answer for answer in known if answer is not None)


def invented_rows(chain: Chain) -> Array:
    """For a model that came without data: rows that suit the first step with an opinion."""
    random, n_rows = np.random.default_rng(0), 4 * N_PROBES

    def rows_for(position: int) -> Array:
        step = chain.steps[position]
        noise = random.standard_normal((n_rows, step.n_features_in_))
        if (rows := step.typical_rows(random, n_rows)) is not None:
            return rows
        if position + 1 == len(chain.steps):
            return noise if not step.channelwise else _preimage(step, noise, noise)
        return _preimage(step, rows_for(position + 1), noise)

    with np.errstate(all="ignore"):
        return rows_for(0)


def _preimage(step: Any, outputs: Array, noise: Array) -> Array:
    """Inputs that give these outputs, or failing that, inputs of the right width."""
    try:
        rows = step.invert(outputs[:, : step.n_features_out_])
    except InputError:
        rows = outputs if outputs.shape == noise.shape else noise
    return np.where(np.isfinite(rows), rows, noise)
