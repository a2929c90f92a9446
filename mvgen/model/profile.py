"""What a model remembers of its training rows, without keeping any of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvgen.data.inputs import Responses
from mvgen.data.subsample import GOLDEN
from mvgen.data.training import SMALL_CELLS, ColumnSummary, Training, summarise
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.model.metrics import Metrics
from mvgen.model.probes import (
    N_PROBES,
    answerable,
    coarse_margins,
    coarse_range,
    deviations_of,
    draw_probes,
)

FEWEST_SAMPLE_ROWS = 64
MOST_SAMPLE_ROWS = 8192


@dataclass(frozen=True)
class Profile:
    probes: Array
    """Rows that the model can answer: drawn from the training rows' mean and covariance."""
    mean: Array
    low: Array
    high: Array
    """These two hold every training row, with room to spare."""
    spreads: dict[str, Array]
    """The deviation of each output of "predict" and "transform"."""
    training_rmse: Array | None = None
    invented: bool = False
    """The model came without data, so all this was made up from its arrays."""
    margins: tuple[Array | None, ...] = ()
    """Each step's: see `Step.margins`."""


class Sample:
    """A private copy of some training rows, from which the profile is made when first needed.

    Most fits are never turned into C, and a small one takes less time than its profile does.
    """

    def __init__(self, data: Training) -> None:
        self.summary: ColumnSummary | None = None
        if data.X.size <= SMALL_CELLS:
            Y = _responses(data)
            self.rows, self.Y = data.X.copy(), None if Y is None else Y.copy()
        else:
            excerpt = Excerpt.of(data, 0)
            self.rows, self.Y, self.summary = excerpt.rows, excerpt.Y, data.summarised()

    def profile(self, chain: Chain) -> Profile:
        rows = np.ascontiguousarray(self.rows, np.float64)
        mean, low, high, _ = self.summary or summarise(rows)
        filled = np.where(np.isfinite(rows), rows, mean)
        classes = chain.steps[-1].classes_  # each gets a column of outputs
        filled = filled[:: 1 if classes is None else 1 + len(filled) * len(classes) // 2**22]
        outputs = _outputs(chain, filled)
        spreads = {name: deviations_of(output) for name, output in outputs.items()}
        rmse = None
        if self.Y is not None and "predict" in outputs:
            errors = chain.values(rows) - self.Y
            errors = errors[~np.isnan(errors[:, 0])]
            rmse = _root_mean_square(errors) if len(errors) else None
        low, high = coarse_range(mean, low, high, deviations_of(filled))
        answered = filled[answerable(chain, filled)]
        probes = draw_probes(chain, answered, low, high, np.nan_to_num(rows))
        margins = coarse_margins(chain, answered)
        return Profile(probes, mean, low, high, spreads, rmse, margins=margins)


@dataclass(frozen=True)
class Excerpt:
    """The rows of a `Sample`, chosen by their numbers alone: the same however they were chunked.

    Each row has a key, and those with the lowest keys are kept. Multiples of the golden ratio
    spread them evenly over the table, in step with no period of it, such as an image's width.
    """

    keys: Array
    rows: Array
    Y: Array | None
    end: int
    """The table has at least this many rows."""

    @classmethod
    def of(cls, data: Training, first_row: int) -> Excerpt:
        keys = np.arange(len(data.X), dtype=np.uint32)
        keys += np.uint32(first_row % 2**32)
        keys *= GOLDEN
        return cls(keys, data.X, _responses(data), first_row + len(keys))._thinned()

    def __add__(self, later: Excerpt) -> Excerpt:
        keys, rows = np.append(self.keys, later.keys), np.vstack([self.rows, later.rows])
        Y = None if self.Y is None or later.Y is None else np.vstack([self.Y, later.Y])
        return Excerpt(keys, rows, Y, later.end)._thinned()

    def _thinned(self) -> Excerpt:
        size, p = self.end, self.rows.shape[1]
        if size * p > SMALL_CELLS:
            size = min(size, MOST_SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SMALL_CELLS // p))
        kept = np.flatnonzero(self.keys <= (2**32 - 1) * size // self.end)
        Y = None if self.Y is None else self.Y[kept]
        return Excerpt(self.keys[kept], self.rows[kept], Y, self.end)

    def sample(self, summary: ColumnSummary) -> Sample:
        sample = Sample(Training(self.rows[:0]))
        sample.rows, sample.Y, sample.summary = self.rows, self.Y, summary
        return sample


def _responses(data: Training) -> Array | None:
    return data.Y if isinstance(data.target, Responses) else None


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


def _outputs(chain: Chain, rows: Array) -> dict[str, Array]:
    formulas = {"predict": chain.values, "transform": chain.transform}
    return {name: formula(rows) for name, formula in formulas.items() if name in chain.functions}


def _root_mean_square(columns: Array) -> Array:
    return np.hypot.reduce(columns, axis=0, initial=0.0) / np.sqrt(len(columns))


def invented_sample(chain: Chain) -> Sample:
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
        return Sample(Training(rows_for(0)))


def _preimage(step: Any, outputs: Array, noise: Array) -> Array:
    """Inputs that give these outputs, or failing that, inputs of the right width."""
    try:
        rows = step.invert(outputs[:, : step.n_features_out_])
    except InputError:
        rows = outputs if outputs.shape == noise.shape else noise
    return np.where(np.isfinite(rows), rows, noise)
