"""The steps PCA and PPCA."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from mvgen.data.checks import as_finite, as_vector, require_positive, require_whole
from mvgen.data.frames import Names
from mvgen.data.subsample import Subsample
from mvgen.data.summary import Summary
from mvgen.data.training import Training, TrainingRows, complete_rows
from mvgen.errors import InputError, warn
from mvgen.limits import MAX_CHANNELS
from mvgen.linalg.eigen import Keep, cut_spectrum
from mvgen.linalg.floats import Array
from mvgen.linalg.moments import moments_of
from mvgen.linalg.passes import Rows
from mvgen.matlab.pca import PCAResult
from mvgen.matlab.ppca import PPCAResult
from mvgen.solvers.iteration import Iteration
from mvgen.solvers.pca import Components, Method, fit_components, fit_moments
from mvgen.solvers.ppca import Probabilistic, fit_ppca, residual_sizes
from mvgen.steps import alarms
from mvgen.steps.base import Pass
from mvgen.steps.latent import Latent


class Principal(Latent):
    """Scores on orthogonal axes, in falling order of variance."""

    saved: ClassVar = {"latent_": "l?", "explained_": "l?", "mean_weight_": float}

    latent_: Array | None
    """The variance of every component; only of those kept, after ALS, PPCA or a very large fit."""

    @property
    def coeff_(self) -> Array:
        return self.reconstruction_.T

    def _adopt(self, fit: Components) -> None:
        k = fit.coeff.shape[1]
        self.mean_, self.residual_scale_ = fit.mean, fit.scale
        self.projection_, self.reconstruction_ = fit.projection, fit.coeff.T
        self.latent_, self.explained_ = fit.latent, fit.latent * (100 / (fit.total or 1.0))
        self.score_variance_ = fit.latent[:k].copy()
        self.score_variance_[fit.rank :] = np.inf
        self.n_samples_, self.mean_weight_ = fit.n_samples, float(fit.mean_weight)
        if k == len(fit.mean):
            self.q_shape_ = None
        elif min(k, fit.rank) < fit.dof:
            self.q_shape_ = alarms.q_shape_from_variances(fit.tail, fit.total / fit.mean_weight)
        else:
            self.q_shape_ = alarms.q_shape_left_out(fit.latent / fit.mean_weight)

    def _warn_of_empty_components(self) -> None:
        if self._variances[-1] == np.inf:
            empty = np.count_nonzero(self._variances == np.inf)
            warn(
                f"{self.describe()}: the columns of X are linearly dependent, so {empty} of "
                f"the {self.n_components_} components have no variance and are left out of T²"
            )

    def _stand_in_rows(
        self, score: Array, deviation: Array | float, names: Names | None
    ) -> Training:
        """Rows with these scores, and with residuals of the right size."""
        rows = self.invert(score[~np.isnan(score[:, 0]), : self.n_components_])
        if np.any(deviation):
            rows += self._random_residuals(np.random.default_rng(0), len(rows), deviation)
        return Training(rows, names)


@dataclass(eq=False, repr=False)
class PCA(Principal):
    """Principal components: `n_components` of them, enough for `explained` percent, or else all.

    The other options are those of `mvgen.pca`.
    """

    example = "pca(3)"
    row_options = ("weights", "score0")
    unsaved_options = ("weights", "coeff0", "score0")

    n_components: int | None = None
    _: KW_ONLY
    explained: float | None = None
    algorithm: str | None = None
    centered: bool = True
    rows: str = "complete"
    weights: Any = None
    variable_weights: Any = None
    coeff0: Any = None
    score0: Any = None
    max_iter: int = 1000
    tol_fun: float = 1e-6
    tol_x: float = 1e-6
    display: str = "off"

    @classmethod
    def from_arrays(
        cls,
        coeff: Any,
        mu: Any,
        latent: Any = None,
        n_samples: int | None = None,
        variable_weights: Any = None,
    ) -> Self:
        """From the outputs of `pca`, here or in MATLAB.

        `latent` makes `diagnose` possible; Q gets a limit if it holds the dropped variances too.
        `n_samples` widens the limit of T² to allow for the size of the training set.
        """
        coeff = as_finite(coeff, "coeff")
        p, k = coeff.shape
        if not k <= p <= MAX_CHANNELS:
            raise InputError(
                f"coeff needs a row for each input (at most {MAX_CHANNELS:,}) and a column for "
                f"each component, but has shape {coeff.shape}"
            )
        mean, scale = as_vector(mu, "mu", p), None
        if latent is not None and variable_weights is None and k == p:
            # A square `coeff` shows its variable weights: unweighted, each row would have length 1.
            squares = np.vecdot(coeff, coeff)
            variable_weights = None if _is_orthonormal(coeff) or not squares.all() else 1 / squares
        if variable_weights is not None:
            variable_weights = as_vector(variable_weights, "variable_weights", p, positive=True)
            scale = np.sqrt(variable_weights)
        if n_samples is not None:
            require_whole("n_samples", n_samples, 2)
        variances = np.ones(k) if latent is None else _checked_variances(latent, coeff, scale)
        spectrum = cut_spectrum(variances, coeff, Keep(k))
        dof = len(variances)
        step = cls(k, variable_weights=variable_weights)
        fit = Components(mean, coeff, scale, variances, spectrum.total, spectrum.tail, 0, dof)
        step._adopt(fit)
        step.n_samples_ = None if n_samples is None else int(n_samples)
        if dof == k and step.n_samples_ != k + 1:  # the dropped variances were not given
            step.q_shape_ = None
        if latent is None:
            step.q_shape_ = step.score_variance_ = step.latent_ = step.explained_ = None
        return step.with_arrays(p)

    @classmethod
    def _of_result(cls, result: PCAResult) -> tuple[Self, Training, Subsample]:
        fit = result.components
        step = cls(fit.coeff.shape[1], **result.options)
        step._adopt(fit)
        deviation = np.sqrt(result.residual_variance / fit.mean_weight)
        return step, step._stand_in_rows(result.score, deviation, result.names), result.subsample

    def for_fold(self, n_rows: int, weights: Array | None) -> Self:
        step = super().for_fold(n_rows, weights)
        if self.residual_scale_ is not None and not isinstance(self.variable_weights, str):
            step.variable_weights = self.residual_scale_**2  # the option is the user's own array
        return step.set_params(
            explained=None, weights=weights, coeff0=None, score0=None, display="off"
        )

    def _method(self, names: Names | None = None) -> Method:
        options = self.algorithm, self.centered, self.rows, self.weights, self.variable_weights
        iteration = Iteration(self.max_iter, self.tol_fun, self.tol_x, self.display)
        keep = Keep(self.n_components, self.explained)
        return Method(keep, names, *options, self.coeff0, self.score0, iteration)

    @property
    def fits_gaps(self) -> bool:  # type: ignore[override]
        return self.algorithm == "als" or self.rows == "pairwise"

    @property
    def whole_table_option(self) -> str | None:  # type: ignore[override]
        if self.weights is not None:
            return "weights"
        if self.algorithm == "als":
            return 'algorithm="als"'
        return 'rows="pairwise"' if self.rows == "pairwise" else None

    def passes(self, raw: bool) -> tuple[Pass, ...] | None:
        if self.whole_table_option:
            return None
        # A gap is to be refused by its place, which only a pass of its own can tell.
        return (Pass.SQUARE if self.rows == "all" else Pass.MOMENTS,)

    def prefers_moments(self, n_rows: int, width: int) -> bool:
        return True

    def check_options(self) -> None:
        self._method()
        if self.n_components is not None:
            require_whole("n_components", self.n_components, 1)
        if self.explained is not None:
            require_positive("explained", self.explained)
            if not 1 <= self.explained <= 100:
                raise InputError(f"explained is a percentage from 1 to 100, not {self.explained}")
            if self.n_components is not None or self.algorithm == "als":
                raise InputError('explained cannot go with n_components or algorithm="als"')

    def learn(self, data: TrainingRows) -> Array | None:
        method, scores = self._method(data.names), None
        if not isinstance(data, Training):
            summary = data.moments(False, 'X, under rows="all",' if self.rows == "all" else None)
            moments, source = complete_rows(data, summary, with_y=False)
            observed = (summary.mean, summary.deviation**2) if summary.has_gaps else None
            fit = fit_moments(moments, source, method, observed)
        elif self.algorithm == "als":
            from mvgen.solvers.als import fit_als

            fit, scores, _ = fit_als(data.X, method)
        else:
            fit, found = fit_components(data.X, method)
            if found is not None and found.bounds is not None:
                data.summary = Summary.of_moments(found, self.n_features_in_)
            if data.output_wanted:
                scores = Rows(data.X).project(fit.mean, fit.projection).scores
        self._adopt(fit)
        self._warn_of_empty_components()
        return scores


def _checked_variances(latent: Any, coeff: Array, scale: Array | None) -> Array:
    variances, (p, k) = as_vector(latent, "latent"), coeff.shape
    if not k <= len(variances) <= p or variances.min() < 0 or (np.diff(variances) > 0).any():
        raise InputError(f"latent must hold from {k} to {p} variances, in falling order")
    if not _is_orthonormal(coeff if scale is None else coeff * scale[:, None]):
        raise InputError(
            "the columns of coeff are not orthonormal, as T² and Q need: "
            "if the fit had variable weights, pass them as variable_weights"
        )
    return variances


def _is_orthonormal(axes: Array) -> bool:
    return bool(np.abs(axes.T @ axes - np.eye(axes.shape[1])).max() <= 0.01)


@dataclass(eq=False, repr=False)
class PPCA(Principal):
    """Probabilistic PCA, which learns from rows with gaps. It has the options of `mvgen.ppca`."""

    example = "ppca(3)"
    fits_gaps = True
    saved: ClassVar = {"noise_variance_": float, "signal_variance_": "k"}
    unsaved_options = ("w0",)

    n_components: int = field()  # without the default that `Latent` has
    _: KW_ONLY
    w0: Any = None
    v0: float | None = None
    max_iter: int = 1000
    tol_fun: float = 1e-6
    tol_x: float = 1e-6
    display: str = "off"

    @classmethod
    def _of_result(cls, result: PPCAResult) -> tuple[Self, Training, Subsample]:
        step, deviation = cls(len(result.model.lengths)), np.sqrt(result.model.noise)
        step._adopt_model(result.model, result.distances)
        return step, step._stand_in_rows(result.score, deviation, result.names), result.subsample

    def for_fold(self, n_rows: int, weights: Array | None) -> Self:
        return super().for_fold(n_rows, weights).set_params(w0=None, display="off")

    def _iteration(self) -> Iteration:
        return Iteration(self.max_iter, self.tol_fun, self.tol_x, self.display)

    def check_options(self) -> None:
        self._iteration()
        require_whole("n_components", self.n_components, 1)
        if self.v0 is not None:
            require_positive("v0", self.v0)

    def learn(self, data: Training) -> Array:
        options = self.n_components, self.w0, self.v0, self._iteration()
        fit, scores = fit_ppca(data.X, *options, data.names, "X")
        self._adopt_model(fit, residual_sizes(data.X, fit.components, scores)[0])
        self._warn_of_empty_components()
        return scores

    def _adopt_model(self, fit: Probabilistic, q: Array) -> None:
        self._adopt(fit.components)
        self.noise_variance_, self.signal_variance_ = fit.noise, fit.lengths**2  # on each axis
        if self.n_components_ < fit.components.dof and len(q) > 1:
            total = fit.components.total
            self.q_shape_ = alarms.q_shape_from_rows(moments_of(q[:, None] / total), total)

    def _gaussian(self) -> tuple[Array, Array, float]:
        return self.coeff_, self.signal_variance_, self.noise_variance_

    def check_arrays(self) -> None:
        super().check_arrays()
        variances = np.append(self.signal_variance_, self.noise_variance_)
        if not ((variances >= 0) & (variances < np.inf)).all():
            raise InputError("its variances cannot come from a fit")
