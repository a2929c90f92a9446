"""The steps PLS and PLSDA."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np

from mvgen.data.checks import require_choice, require_whole
from mvgen.data.inputs import Responses
from mvgen.data.subsample import Subsample
from mvgen.data.training import ColumnSummary, Training
from mvgen.errors import InputError, warn
from mvgen.linalg.blas import serial_blas
from mvgen.linalg.floats import EPS, Array
from mvgen.linalg.moments import Moments, merge, moments_of
from mvgen.linalg.passes import Rows, Source
from mvgen.model.profile import Record, Sample
from mvgen.model.validated import validate_limits
from mvgen.steps import alarms
from mvgen.steps.base import LinearPredictor
from mvgen.steps.latent import Latent

if TYPE_CHECKING:
    from mvgen.matlab.plsregress import PLSResult
    from mvgen.solvers.pls import Regression

AS_GOOD = 1.02  # a squared error this close to the least does not justify more components
DEFAULT_FOLDS = 10


class PLS(Latent, LinearPredictor):
    """Partial least squares by SIMPLS, with the options of `mvgen.plsregress`.

    `PLS("cv")` takes the fewest components, up to `max_components`, whose cross-validated error
    is within 2% of the least. `cv` then defaults to ten folds.
    """

    saved: ClassVar = {"y_loadings_": "m k", "pctvar_": "t k", "vip_": "p", "cv_mse_": "t c?"}
    unsaved_options = ("cv", "mcreps")

    y_loadings_: Array
    pctvar_: Array
    """The share of the variance of X (first row) and of Y that each component explains."""
    vip_: Array
    cv_mse_: Array | None
    """The cross-validated error of X (first row) and of Y, for 0, 1, 2... components."""

    def __init__(
        self,
        n_components: int | str | None = None,
        *,
        intercept: bool = True,
        cv: Any = None,
        mcreps: int = 1,
        seed: int | None = 0,
        n_jobs: int | None = None,
        max_components: int = 20,
    ) -> None:
        self.n_components, self.intercept, self.max_components = (
            n_components,
            intercept,
            max_components,
        )
        self.cv, self.mcreps, self.seed, self.n_jobs = cv, mcreps, seed, n_jobs

    @classmethod
    def from_result(cls, result: PLSResult) -> Self:
        """The fitted step that gives the result's scores and predictions."""
        if cls.classifies:
            raise InputError("a result of plsregress has no classes: use PLS.from_result")
        fit, stats = result.regression, result.stats
        X = fit.x_mean + result.xs @ fit.x_loadings + stats.xresiduals
        Y = fit.y_mean + result.xs @ fit.y_loadings + stats.yresiduals
        step = cls(len(fit.weights), intercept=result.intercept)
        step._adopt(fit, Rows(X))
        step.cv_mse_ = result.mse.astype(np.float64) if result.cross_validated else None
        target = Responses(Y, result.response_names, result.y_is_vector)
        sample = Sample(Training(X, result.names, target))
        record = Record(result.names, target.names, target.is_vector, sample)
        step.with_arrays(len(fit.x_mean), record=record)
        subsample = Subsample.of(X, Y, len(fit.weights))
        _, rows, y = subsample.rows()
        data = Training(rows, None, replace(target, Y=cast("Array", y)))
        validate_limits(step.chain, data, share=subsample.share)
        return step

    @property
    def beta_(self) -> Array:
        """The coefficients as `plsregress` gives them, below any row of intercepts."""
        intercepts = [self.bias_ - self.mean_ @ self.weights_] if self.intercept else []
        return np.vstack([*intercepts, self.weights_])

    def check_options(self) -> None:
        if isinstance(self.n_components, str):
            require_choice("n_components, if not a number,", self.n_components, ("cv",))
        elif self.n_components is not None:
            require_whole("n_components", self.n_components, 1)
        require_choice("intercept", self.intercept, (True, False))
        require_whole("max_components", self.max_components, 1)

    def learn(self, data: Training) -> Array | None:
        from mvgen.solvers.crossval import fit_and_validate, warn_if_unsupported
        from mvgen.solvers.pls import most_components

        Y, choosing = np.ascontiguousarray(data.Y), self.n_components == "cv"
        rows, k = Rows(data.X, Y), self._count(*data.X.shape)
        cv = min(DEFAULT_FOLDS, data.n_groups) if choosing and self.cv is None else self.cv
        repeats = data.partitions(cv, self.mcreps, self.seed)
        fit, mse = fit_and_validate(rows, k, self.intercept, repeats, self.n_jobs, data.names)
        self.cv_mse_ = mse
        if choosing:
            fit = fit.cut(_fewest_good(mse))
            if fit.rank == self.max_components < most_components(*data.X.shape):
                warn(
                    f"{self.describe()} stopped at max_components={self.max_components} with its "
                    "cross-validated error still falling: a higher max_components may do better"
                )
        elif mse is not None:
            warn_if_unsupported(mse[:, : fit.rank + 1])
        fit.warn_if_short()
        if fit.extent is not None:
            data.summary = ColumnSummary(*fit.extent)
        with serial_blas(rows.large):
            self._adopt(fit, rows)
        if fit.scores is None and data.output_wanted:
            return rows.project(self.mean_, self.projection_).scores
        return fit.scores

    def learn_moments(self, moments: Moments, source: Source, precision: float = EPS) -> None:
        """`learn` from the merged summary of [X Y], whose rows need not be in memory.

        `precision` is the epsilon of the type in which X was stored.
        """
        from mvgen.solvers.pls import fit_moments

        if self.n_components == "cv" or self.cv is not None:
            raise InputError("cross-validation needs all the rows at once")
        p = self.n_features_in_
        fit = fit_moments(
            moments, source, p, self._count(moments.count, p), self.intercept, precision
        )
        fit.warn_if_short()
        self.cv_mse_ = None
        self._adopt(fit, source)

    def for_fold(self, n_rows: int, weights: Array | None) -> Self:
        return super().for_fold(n_rows, weights).set_params(cv=None, mcreps=1)

    def _count(self, n: int, p: int) -> int:
        from mvgen.solvers.pls import most_components

        if self.classifies and len(self.classes_) < 2:
            raise InputError("it needs at least 2 classes")
        if isinstance(self.n_components, str):
            return min(most_components(n, p), self.max_components)
        most = most_components(n, p, self.n_components)
        return int(self.n_components or most)

    def _adopt(self, fit: Regression, source: Source) -> None:
        self.mean_, self.bias_, self.weights_ = fit.x_mean, fit.y_mean, fit.slopes
        self.projection_, self.reconstruction_ = fit.weights.T, fit.x_loadings
        self.score_variance_, self.n_samples_ = fit.score_variance, fit.n_samples
        self.y_loadings_, self.pctvar_, self.vip_ = fit.y_loadings.T, fit.pctvar, fit.vip

        def q_moments(rows: Rows) -> Moments:
            model = fit.x_mean, fit.weights.T, fit.x_loadings
            q = rows.project(*model, scores=False, known=fit.scores).distances
            return moments_of(q[:, None] / total)

        self.q_shape_, total = None, fit.x_squares / fit.n_samples
        if not (total > 0 and self.has_residual_):
            return
        if fit.rank < fit.n_samples - self.intercept:
            self.q_shape_ = alarms.q_shape_from_rows(merge(source.map(q_moments)), total)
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

    classifies = True
