"""The steps PLS and PLSDA."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mvgen.data.blocks import block_height
from mvgen.data.checks import require_choice, require_whole
from mvgen.data.folds import partitions
from mvgen.data.inputs import Target
from mvgen.data.subsample import Subsample, for_limits
from mvgen.data.summary import Summary
from mvgen.data.training import Training, TrainingRows, complete_rows
from mvgen.errors import InputError, warn
from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.moments import Moments, moments_of
from mvgen.linalg.passes import Rows, Source
from mvgen.linalg.threads import serial_blas
from mvgen.steps import alarms
from mvgen.steps.base import LinearPredictor, Pass
from mvgen.steps.latent import Latent

if TYPE_CHECKING:
    from mvgen.matlab.plsregress import PLSResult
    from mvgen.solvers.pls import Regression

AS_GOOD = 1.02  # a squared error this close to the least does not justify more components
DEFAULT_FOLDS = 10
NARROW = 300  # up to so many columns, PLS works from cross-products even when it has the rows


@dataclass(eq=False, repr=False)
class PLS(Latent, LinearPredictor):
    """Partial least squares by SIMPLS, with the options of `mvgen.plsregress`.

    `PLS("cv")` takes the fewest components, up to `max_components`, whose cross-validated error
    is within 2% of the least. `cv` then defaults to ten folds.
    """

    example = "pls(3)"
    saved: ClassVar = {"y_loadings_": "m k", "pctvar_": "t k", "vip_": "p", "cv_mse_": "t c?"}
    unsaved_options = ("cv", "mcreps")

    n_components: int | str | None = None
    _: KW_ONLY
    intercept: bool = True
    cv: Any = None
    mcreps: int = 1
    seed: int | None = 0
    n_jobs: int | None = None
    max_components: int = 20

    @classmethod
    def _of_result(cls, result: "PLSResult") -> tuple[Self, Training, Subsample]:
        if cls.classifies:
            raise InputError("a result of plsregress has no classes: use PLS.from_result")
        fit, stats = result.regression, result.stats
        X = fit.x_mean + result.xs @ fit.x_loadings + stats.xresiduals
        Y = fit.y_mean + result.xs @ fit.y_loadings + stats.yresiduals
        step = cls(len(fit.weights), intercept=result.intercept)
        step._adopt(fit, Rows(X).total)
        step.cv_mse_ = result.mse.astype(np.float64) if fit.mse is not None else None
        step.y_is_vector = result.y_is_vector
        data = Training(X, result.names, Target(None, Y, result.response_names, result.y_is_vector))
        return step, data, Subsample.of(X, Y, for_limits(len(fit.weights)))

    @property
    def beta_(self) -> Array:
        """The coefficients as `plsregress` gives them, below any row of intercepts."""
        intercepts = [self.bias_ - self.mean_ @ self.weights_] if self.intercept else []
        return np.vstack([*intercepts, self.weights_])

    @property
    def explained_(self) -> Array:  # type: ignore[override]
        return 100 * self.pctvar_[0]

    def check_options(self) -> None:
        if isinstance(self.n_components, str):
            require_choice("n_components, if not a number,", self.n_components, ("cv",))
        elif self.n_components is not None:
            require_whole("n_components", self.n_components, 1)
        require_choice("intercept", self.intercept, (True, False))
        require_whole("max_components", self.max_components, 1)

    @property
    def most_components(self) -> int:
        return self.max_components if self.n_components == "cv" else super().most_components

    @property
    def whole_table_option(self) -> str | None:  # type: ignore[override]
        return "cross-validation" if self.n_components == "cv" or self.cv is not None else None

    def passes(self, raw: bool) -> tuple[Pass, ...] | None:
        """The second measures the residuals."""
        return None if self.whole_table_option else (Pass.MOMENTS, Pass.SUMS)

    def prefers_moments(self, n_rows: int, width: int) -> bool:
        return width <= NARROW and n_rows > block_height(width)

    def learn(self, data: TrainingRows) -> Array | None:
        if isinstance(data, Training):
            return self._learn_rows(data)
        from mvgen.solvers.pls import fit_moments

        summary = data.moments(with_y=True, gap_refusal="X")
        (moments, source), p = complete_rows(data, summary, with_y=True), self.n_features_in_
        k = self._count(moments.count, p)
        fit = fit_moments(moments, source, p, k, self.intercept, summary.precision)
        fit.warn_if_short()
        self._adopt(fit, source)
        return None

    def _learn_rows(self, data: Training) -> Array | None:
        from mvgen.solvers.crossval import fit_and_validate

        rows, k, cv = data.rows(with_y=True), self._count(*data.X.shape), self.cv
        if (choosing := self.n_components == "cv") and cv is None:
            cv = min(DEFAULT_FOLDS, len(rows if data.groups is None else np.unique(data.groups)))
        repeats = partitions(cv, data.X, data.truth, self.mcreps, self.seed, data.groups)
        fit = fit_and_validate(rows, k, self.intercept, repeats, self.n_jobs, data.names)
        if choosing:
            fit = fit.cut(_fewest_good(fit.mse))
            if fit.rank == self.max_components < min(len(rows) - 1, self.n_features_in_):
                warn(
                    f"{self.describe()} stopped at max_components={self.max_components} with its "
                    "cross-validated error still falling: a higher max_components may do better"
                )
        fit.warn_if_short()
        if fit.extent is not None:
            data.summary = Summary.of_extent(len(rows), fit.extent[0], fit.extent[1:])
        with serial_blas(rows.large):
            self._adopt(fit, rows.total)
        if fit.scores is None and data.output_wanted:
            return rows.project(self.mean_, self.projection_).scores
        return fit.scores

    def for_fold(self, n_rows: int, weights: Array | None) -> Self:
        return super().for_fold(n_rows, weights).set_params(cv=None, mcreps=1)

    def _count(self, n: int, p: int) -> int:
        from mvgen.solvers.pls import component_count

        if self.classifies and len(self.classes_) < 2:
            raise InputError("it needs at least 2 classes")
        if isinstance(self.n_components, str):
            return min(component_count(n, p), self.max_components)
        return component_count(n, p, self.n_components)

    def _adopt(self, fit: "Regression", source: Source) -> None:
        self.mean_, self.bias_, self.weights_ = fit.x_mean, fit.y_mean, fit.slopes
        self.projection_, self.reconstruction_ = fit.weights.T, fit.x_loadings
        self.score_variance_, self.n_samples_ = fit.score_variance, fit.n_samples
        self.y_loadings_, self.vip_ = fit.y_loadings.T, fit.vip
        self.pctvar_, self.cv_mse_ = fit.pctvar, fit.mse

        def q_moments(rows: Rows) -> Moments:
            model = fit.x_mean, fit.weights.T, fit.x_loadings
            q = rows.project(*model, scores=False, known=fit.scores).distances
            return moments_of(q[:, None] / total)

        self.q_shape_, total = None, fit.x_squares / fit.n_samples
        if not (total > 0 and self.has_residual_):
            return
        if fit.rank < fit.n_samples - self.intercept:
            self.q_shape_ = alarms.q_shape_from_rows(source(q_moments), total)
        else:
            variances = np.linalg.svd(fit.x_loadings, compute_uv=False) ** 2 / fit.rank
            self.q_shape_ = alarms.q_shape_left_out(variances)


def _fewest_good(mse: Array | None) -> int:
    if mse is None:
        raise InputError("resubstitution cannot choose the number of components")
    errors = np.nan_to_num(mse[1], nan=np.inf)
    return int(np.argmax(errors[1:] <= AS_GOOD * errors[1:].min() + EPS * errors[0])) + 1


class PLSDA(PLS):
    """PLS on one column for each class. The label is the class with the greatest prediction."""

    example = "plsda(3)"
    classifies = True
