"""What the converters of scikit-learn and chemotools share."""

from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.steps.base import Step
from mvgen.steps.channelwise import Select, Standardize
from mvgen.steps.latent import LatentRegression


def floats(values: Any) -> Array:
    """A dense float64 copy, so that refitting the original changes nothing here."""
    return np.array(values.toarray() if hasattr(values, "toarray") else values, float, order="C")


def require_option(estimator: Any, name: str, *supported: Any) -> None:
    value = getattr(estimator, name, supported[0])
    if np.ndim(value) or value not in supported:
        choices = " or ".join(map(repr, supported))
        raise InputError(f"the option {name}={value!r:.40} is not supported, only {choices}")


def standardize(estimator: Any, mean: Any, scale: Any) -> Step:
    """`(x - mean) / scale`, where either may be None."""
    p = estimator.n_features_in_
    return Standardize(center=mean is not None, scale=scale is not None).with_arrays(
        p,
        mean_=np.zeros(p) if mean is None else floats(mean),
        scale_=np.ones(p) if scale is None else floats(scale),
    )


def select(selector: Any) -> Step:
    indices = selector.get_support(indices=True).astype(np.int64)
    return Select(indices).with_arrays(selector.n_features_in_, indices_=indices)


def score_variances(variances: Array) -> Array:
    """Infinite for a component that holds only rounding noise, which T² then leaves out."""
    return np.where(variances > 1e-24 * variances.max(), variances, np.inf)


def pls_regression(pls: Any, mean: Any, scale: Any, y_is_vector: bool) -> Step:
    """The scaling of X goes into the loadings; Q stays in the scaled units that the fit used."""
    scale, scores = floats(scale).ravel(), floats(pls.x_scores_)
    return LatentRegression(f"PLSRegression({scores.shape[1]})").with_arrays(
        pls.n_features_in_,
        mean_=floats(mean).ravel(),
        projection_=floats(pls.x_rotations_) / scale[:, None],
        reconstruction_=floats(pls.x_loadings_.T) * scale,
        residual_scale_=1 / scale if pls.scale else None,
        score_variance_=score_variances(scores.var(axis=0, ddof=1)),
        n_samples_=len(scores),
        weights_=floats(pls.coef_.T),
        bias_=floats(pls.intercept_),
        y_is_vector=bool(y_is_vector),
    )
