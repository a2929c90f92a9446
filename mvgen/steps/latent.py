"""What PCA, PPCA and PLS share: scores, distances, their limits, and the filling of gaps."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mvgen.errors import InputError
from mvgen.limits import MAX_CHANNELS
from mvgen.linalg.floats import Array
from mvgen.steps import alarms
from mvgen.steps.base import Imported, LinearPredictor, Step

LEAST_NOISE = 1e-8  # of the largest variance, in the model that fills gaps
LEAST_CHANNEL_NOISE = 3e-3  # of the channel's own variance, where that is needed


class GapModel(NamedTuple):
    """A row is `mean + loadings @ u + noise / weights`, for standard normal u and noise."""

    loadings: Array
    weights: Array
    min_observed: int


class DeferredLimits:
    """The work may hold training rows. They go once it is done, and never reach a pickle."""

    def __init__(self, work: Callable[[], Array | None] | None, table: Array | None = None) -> None:
        self._work, self._table = work, table

    @property
    def table(self) -> Array | None:
        if (work := self._work) is not None:
            self._table, self._work = work(), None
        return self._table

    def __reduce__(self) -> tuple[Any, ...]:
        return DeferredLimits, (None, self.table)


class Latent(Step):
    """A latent model: `apply` gives the scores, and `invert` rebuilds rows from them."""

    projects = True
    screens_input = True
    saved: ClassVar = {
        "mean_": "p",
        "projection_": "p k",
        "reconstruction_": "k p",
        "score_variance_": "k?",
        "residual_scale_": "p?",
        "n_samples_": int | None,
        "q_shape_": "s?",
        "limit_table_": "d z?",
    }

    explained_: Array | None = None
    """The percentage of the inputs' variance in each component, if that is known."""
    n_components: Any = None
    weights: Any = None
    """These two are options, where the step has them. The weights are the rows'."""

    mean_: Array
    projection_: Array
    reconstruction_: Array
    score_variance_: Array | None
    residual_scale_: Array | None = None
    n_samples_: int | None = None
    q_shape_: Array | None = None
    """How Q is distributed over normal rows (see `alarms`); None if that is not known."""
    mean_weight_: float = 1.0
    """The rows' mean weight, by which `score_variance_` exceeds the variance of the scores."""
    deferred_limits = DeferredLimits(None)

    @property
    def limit_table_(self) -> Array | None:
        """The validated limits of T² and Q, a column for each of `alarms.DEVIATES`; or None."""
        return self.deferred_limits.table

    @limit_table_.setter
    def limit_table_(self, table: Array | None) -> None:
        self.deferred_limits = DeferredLimits(None, table)

    @property
    def most_components(self) -> int:
        """As far as the options tell before the fit."""
        return int(self.n_components or MAX_CHANNELS)

    @property
    def n_components_(self) -> int:
        return self.projection_.shape[1]

    n_features_out_ = n_components_

    @property
    def has_residual_(self) -> bool:
        return self.n_components_ < len(self.mean_)

    def apply(self, Z: Array) -> Array:
        return (Z - self.mean_) @ self.projection_

    def invert(self, Z: Array) -> Array:
        return self.mean_ + Z @ self.reconstruction_

    def statistics(self, Z: Array) -> tuple[Array, Array]:
        """T² and Q of each row."""
        _, scores, residuals = self.decomposed(Z)
        return np.vecdot(scores, scores / self._variances), np.vecdot(residuals, residuals)

    def channel_contributions(self, Z: Array) -> tuple[Array, Array]:
        """Each channel's part of T² and of Q: two arrays shaped like Z."""
        centred, scores, residuals = self.decomposed(Z)
        return centred * ((scores / self._variances) @ self.projection_.T), residuals**2

    def decomposed(self, Z: Array) -> tuple[Array, Array, Array]:
        """The centred rows, their scores, and their residuals in the units of Q."""
        centred = Z - self.mean_
        scores = centred @ self.projection_
        if not self.has_residual_:
            return centred, scores, np.zeros_like(centred)
        residuals, scale = centred - scores @ self.reconstruction_, self.residual_scale_
        return centred, scores, residuals if scale is None else residuals * scale

    @property
    def _variances(self) -> Array:
        if self.score_variance_ is None:
            raise InputError(f"{self.describe()} does not know its variances: pass latent=")
        return self.score_variance_

    def alarm_limits(self, confidence: float, validated: bool) -> tuple[float, float]:
        """The limits of T² and Q; inf where unknown."""
        if validated and self.limit_table_ is not None:
            t2, q = alarms.tabulated_limits(self.limit_table_, confidence)
            return t2, q if self.has_residual_ else np.inf
        k = int(np.isfinite(self._variances).sum())
        t2 = alarms.t2_limit(k, self.n_samples_, confidence) / self.mean_weight_
        return t2, alarms.q_limit(self.q_shape_ if self.has_residual_ else None, confidence)

    def for_fold(self, n_rows: int, weights: Array | None) -> Self:
        return self.unfitted().set_params(n_components=min(self.n_components_, n_rows - 1))

    def _signal(self) -> Array:
        """p x k: its product with its transpose is the covariance of the rebuilt rows."""
        variances = np.where(np.isfinite(self._variances), self._variances, 0.0)
        return self.reconstruction_.T * np.sqrt(variances / self.mean_weight_)

    def _gaussian(self) -> tuple[Array, Array, float]:
        """In the units of Q: orthonormal axes, the signal's variance on each, and the noise's."""
        p, k = self.projection_.shape
        signal = self._signal() * self._scale[:, None]
        axes, deviations, _ = np.linalg.svd(signal, full_matrices=False)
        noise = 0.0
        if self.has_residual_:
            known = self.q_shape_
            noise = 0.01 * deviations[-1] ** 2 if known is None else known[0] / (p - k)
        return axes, np.maximum(deviations**2 - noise, 0), noise

    @property
    def _scale(self) -> Array:
        return np.ones(len(self.mean_)) if self.residual_scale_ is None else self.residual_scale_

    def gap_model(self) -> GapModel:
        """The PPCA that matches this model. A row needs half its channels to be filled."""
        (p, k), scale = self.projection_.shape, self._scale
        axes, variances, noise = self._gaussian()
        loadings, min_observed = axes * np.sqrt(variances), (p + 1) // 2
        noises = np.full(p, max(noise, LEAST_NOISE * variances[0]) or 1.0)
        if 2 * k > min_observed or np.vecdot(axes, axes).max() > 0.9:
            # Gaps can hide an axis altogether, and then only the noise keeps the system solvable.
            noises = np.maximum(noises, LEAST_CHANNEL_NOISE * np.vecdot(loadings, loadings))
        weights = scale / np.sqrt(noises)
        axes, lengths, _ = np.linalg.svd(loadings / np.sqrt(noises)[:, None], full_matrices=False)
        return GapModel(axes * lengths / weights[:, None], weights, min_observed)

    def fill(self, Z: Array) -> Array:
        """A copy of rows that have gaps and no infinity. Too few channels leave a row its NaN."""
        loadings, weights, min_observed = self._cached_gap_model()
        whitened, seen = loadings * weights[:, None], ~np.isnan(Z)
        evidence = np.where(seen, (Z - self.mean_) * weights, 0.0) @ whitened
        precision = (whitened.T * seen[:, None, :]) @ whitened + np.eye(self.n_components_)
        expected = np.linalg.solve(precision, evidence[:, :, None])[:, :, 0] @ loadings.T
        expected[seen.sum(axis=1) < min_observed] = np.nan
        return np.where(seen, Z, self.mean_ + expected)

    def _cached_gap_model(self) -> GapModel:
        """`fill` is called for every block. The cache lasts as long as the fit's own arrays."""
        key, model = vars(self).get("_gaps", (None, None))
        if key is not self.reconstruction_:
            model = self.gap_model()
            self._gaps = self.reconstruction_, model
        return model

    def typical_rows(self, random: np.random.Generator, n_rows: int) -> Array | None:
        p, k = self.projection_.shape
        known = self.score_variance_ is not None
        signal = self._signal() if known else self.reconstruction_.T
        scale = self._scale
        weakest = np.sum((signal.T * scale) ** 2, axis=1).min()
        noise = weakest if self.q_shape_ is None else self.q_shape_[0]
        deviation = np.sqrt(noise / max(p - k, 1)) / scale
        rows = self.mean_ + random.standard_normal((n_rows, k)) @ signal.T
        return rows + self._random_residuals(random, n_rows, deviation)

    def _random_residuals(
        self, random: np.random.Generator, n_rows: int, deviation: Array | float
    ) -> Array:
        noise = random.standard_normal((n_rows, len(self.mean_))) * deviation
        return noise - noise @ self.projection_ @ self.reconstruction_

    def check_arrays(self) -> None:
        super().check_arrays()
        finite = [self.mean_, self.projection_, self.reconstruction_]
        if not all(np.isfinite(array).all() for array in finite):
            raise InputError("its loadings or mean hold NaN or infinity")
        scale, shape, table = self.residual_scale_, self.q_shape_, self.limit_table_
        sound = [
            self.n_components_ <= self.n_features_in_,
            self.score_variance_ is None or (self.score_variance_ > 0).all(),
            scale is None or ((scale > 0) & (scale < np.inf)).all(),
            self.n_samples_ is None or 0 < self.n_samples_ < 2**62,
            shape is None or (len(shape) == 3 and 0 < shape[0] < np.inf and 0 <= shape[1] < 1e30),
            table is None or table.shape == (2, len(alarms.DEVIATES)),
            table is None or ((table >= 0) & (table < np.inf)).all(),
            0 < self.mean_weight_ < np.inf,
        ]
        if not all(sound):
            raise InputError("its variances and sizes cannot come from a fit")


class Projection(Imported, Latent):
    """Scores on axes that another library fitted: a truncated SVD, or discriminant axes."""


class LatentRegression(Imported, Latent, LinearPredictor):
    """Scores and predictions, as from PLS by another algorithm and with its own scaling."""
