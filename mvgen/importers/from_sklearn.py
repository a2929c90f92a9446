"""scikit-learn's fitted estimators as steps, by class name. chemotools builds on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.solvers.nodes import LEAF, NAN_LEFT, NAN_RIGHT, NAN_STOPS, Nodes
from mvgen.steps.base import Step
from mvgen.steps.channelwise import Select, Standardize
from mvgen.steps.latent import LatentRegression, Projection
from mvgen.steps.linear import Linear, LinearClassifier
from mvgen.steps.pca import PCA
from mvgen.steps.scatter import Normalize
from mvgen.steps.trees import ClassificationTrees, RegressionTrees, require_node_count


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


def _score_variances(variances: Array) -> Array:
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
        score_variance_=_score_variances(scores.var(axis=0, ddof=1)),
        n_samples_=len(scores),
        weights_=floats(pls.coef_.T),
        bias_=floats(pls.intercept_),
        y_is_vector=bool(y_is_vector),
    )


def _standard_scaler(scaler: Any) -> Step:
    return standardize(scaler, scaler.mean_ if scaler.with_mean else None, scaler.scale_)


def _min_max_scaler(scaler: Any) -> Step:
    require_option(scaler, "clip", False)
    factor = floats(scaler.scale_)
    return standardize(scaler, -floats(scaler.min_) / factor, 1 / factor)


def _max_abs_scaler(scaler: Any) -> Step:
    require_option(scaler, "clip", False)
    return standardize(scaler, None, scaler.scale_)


def _pca(pca: Any) -> Step:
    axes, variances = floats(pca.components_), floats(pca.explained_variance_)
    scale = np.ones(len(axes))
    if pca.whiten:
        scale = floats(np.sqrt(pca.explained_variance_).clip(np.finfo(pca.components_.dtype).eps))
    mean = floats(pca.mean_)
    # Since 1.5, which added _transform, it subtracts the mean's scores, rounded to float32.
    if pca.components_.dtype == np.float32 and hasattr(pca, "_transform"):
        mean += ((pca.mean_[None, :] @ pca.components_.T)[0] - axes @ mean) @ axes
    return PCA.from_arrays(axes.T, mean).with_arrays(
        pca.n_features_in_,
        projection_=axes.T / scale,
        reconstruction_=axes * scale[:, None],
        score_variance_=_pca_variances(pca, variances) / scale**2,
        n_samples_=int(pca.n_samples_),
        latent_=variances,
        explained_=100 * floats(pca.explained_variance_ratio_),
    )


def _pca_variances(pca: Any, variances: Array) -> Array:
    """A covariance matrix leaves noise of about epsilon in the variances that should be 0."""
    noise = pca.n_features_in_ * np.finfo(pca.components_.dtype).eps * variances.max()
    exact = getattr(pca, "_fit_svd_solver", None) != "covariance_eigh"
    return _score_variances(variances if exact else np.where(variances > noise, variances, 0))


def _projection(estimator: Any, mean: Array, axes: Array) -> Step:
    axes = floats(axes)
    return Projection(f"{type(estimator).__name__}({axes.shape[1]})").with_arrays(
        len(axes),
        mean_=mean,
        projection_=axes,
        reconstruction_=np.linalg.pinv(axes),
        score_variance_=None,
    )


def _discriminant_axes(lda: Any) -> Step:
    require_option(lda, "solver", "svd", "eigen")
    mean = floats(lda.xbar_) if lda.solver == "svd" else np.zeros(lda.n_features_in_)
    return _projection(lda, mean, lda.scalings_[:, : lda._max_components])


def _pls_regression(pls: Any) -> Step:
    step: Any = pls_regression(pls, pls._x_mean, pls._x_std, pls._predict_1d)
    for_scaled_inputs = np.dot(pls.x_rotations_, pls.y_loadings_.T) * pls._y_std
    if np.allclose(pls.coef_.T, for_scaled_inputs, rtol=1e-12, atol=0):  # as it is before 1.5
        step.weights_ /= floats(pls._x_std)[:, None]
    return step


def _coefficients(model: Any) -> tuple[Array, Array]:
    require_option(model, "kernel", "linear")
    weights = floats(np.atleast_2d(floats(model.coef_)).T)
    return weights, np.full(weights.shape[1], floats(model.intercept_).ravel())


def _linear_regressor(model: Any) -> Step:
    weights, bias = _coefficients(model)
    beta = np.vstack([bias, weights])
    is_vector = np.ndim(model.coef_) == 1 or hasattr(model, "kernel")
    return Linear.from_arrays(beta[:, 0] if is_vector else beta)


def _linear_classifier(model: Any) -> Step:
    weights, bias = _coefficients(model)
    n_classes = len(model.classes_)
    if hasattr(model, "kernel") and n_classes > 2:
        raise InputError("its one-against-one vote among classes is not supported: use LinearSVC")
    if getattr(getattr(model, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        raise InputError("several labels for a row are not supported")
    if n_classes == 2:  # one decision value d, whose logistic is the softmax of (-d/2, d/2)
        halves = np.array([-0.5, 0.5])
        if vars(model).get("multi_class") == "multinomial":  # before 1.8, the softmax of (-d, d)
            halves *= 2
        weights, bias = weights * halves, bias * halves
    return LinearClassifier(type(model).__name__).with_arrays(
        len(weights),
        mean_=np.zeros(len(weights)),
        weights_=weights,
        bias_=bias,
        classes_=np.array(model.classes_),
        link_="softmax" if _gives_softmax(model) else None,
    )


def _gives_softmax(model: Any) -> bool:
    binary, name = len(model.classes_) == 2, type(model).__name__
    if name == "SGDClassifier":
        return binary and model.loss == "log_loss"
    if name.startswith("LogisticRegression"):
        one_against_rest = model.solver == "liblinear" or vars(model).get("multi_class") == "ovr"
        return binary or not one_against_rest
    return name == "LinearDiscriminantAnalysis"


def _trees(model: Any) -> Step:
    classifies = hasattr(model, "classes_")
    if classifies and model.n_outputs_ > 1:
        raise InputError("several labels for a row are not supported")
    nodes = _flat_nodes([member.tree_ for member in getattr(model, "estimators_", [model])])
    name, p = type(model).__name__, model.n_features_in_
    if classifies:
        classes = np.array(model.classes_)
        return ClassificationTrees(name).with_arrays(p, nodes_=nodes, classes_=classes)
    return RegressionTrees(name).with_arrays(p, nodes_=nodes, y_is_vector=model.n_outputs_ == 1)


def _flat_nodes(trees: list[Any]) -> Nodes:
    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes = [tree.node_count for tree in trees]
    require_node_count(sum(sizes))
    roots = np.cumsum([0, *sizes[:-1]])
    splits, root_of = joined("children_left") >= 0, np.repeat(roots, sizes)
    nan_side = np.where(joined("missing_go_to_left"), NAN_LEFT, NAN_RIGHT)
    return Nodes(
        feature=np.where(splits, joined("feature"), LEAF),
        cut=np.where(splits, exact_cuts(joined("threshold")), 0.0),
        left=np.where(splits, joined("children_left") + root_of, LEAF),
        right=np.where(splits, joined("children_right") + root_of, LEAF),
        missing=np.where(splits, nan_side, NAN_STOPS),
        value=joined("value").reshape(len(splits), -1),
        size=joined("n_node_samples"),
        roots=roots,
    )


def exact_cuts(thresholds: Array) -> Array:
    """The cuts for which `x < cut` in float64 is scikit-learn's `float32(x) <= threshold`.

    Inputs round down to the last float32 that passes until halfway to the next one, and the
    halfway point itself rounds to whichever of the two is even.
    """
    with np.errstate(over="ignore", under="ignore"):
        nearest = thresholds.astype(np.float32)
        last = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
        halfway = last.astype(float) / 2 + np.nextafter(last, np.inf).astype(float) / 2
        return np.where(halfway.astype(np.float32) == last, np.nextafter(halfway, np.inf), halfway)


_SELECTORS = """VarianceThreshold SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe
    GenericUnivariateSelect SelectFromModel SequentialFeatureSelector"""
_LINEAR_REGRESSORS = """LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars
    LarsCV LassoLars LassoLarsCV LassoLarsIC MultiTaskLasso MultiTaskLassoCV MultiTaskElasticNet
    MultiTaskElasticNetCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV BayesianRidge
    ARDRegression HuberRegressor QuantileRegressor TheilSenRegressor SGDRegressor LinearSVR SVR
    NuSVR"""
_LINEAR_CLASSIFIERS = """LogisticRegression LogisticRegressionCV LinearDiscriminantAnalysis
    RidgeClassifier RidgeClassifierCV SGDClassifier Perceptron LinearSVC SVC NuSVC"""
_TREES = """DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor
    RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor"""

TRANSFORMERS: dict[str, Callable[[Any], Step]] = {
    "StandardScaler": _standard_scaler,
    "RobustScaler": lambda scaler: standardize(scaler, scaler.center_, scaler.scale_),
    "MinMaxScaler": _min_max_scaler,
    "MaxAbsScaler": _max_abs_scaler,
    "Normalizer": lambda each: Normalize(each.norm).with_arrays(each.n_features_in_, floor_=0.0),
    "PCA": _pca,
    "TruncatedSVD": lambda svd: _projection(svd, np.zeros(svd.n_features_in_), svd.components_.T),
    "PLSRegression": _pls_regression,
    "LinearDiscriminantAnalysis": _discriminant_axes,
    **dict.fromkeys(_SELECTORS.split(), select),
}
PREDICTORS: dict[str, Callable[[Any], Step]] = {
    **dict.fromkeys(_LINEAR_REGRESSORS.split(), _linear_regressor),
    **dict.fromkeys(_LINEAR_CLASSIFIERS.split(), _linear_classifier),
    **dict.fromkeys(_TREES.split(), _trees),
}
