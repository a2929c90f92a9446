"""What the chains of the block tests should answer, by scikit-learn, SciPy and plain formulas."""

import numpy as np
from scipy.signal import detrend, savgol_filter
from sklearn import decomposition, discriminant_analysis, linear_model, preprocessing


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)


def scores(X, k):
    return decomposition.PCA(k, svd_solver="full").fit_transform(X)


def uncentred_scores(X, share):
    left, sizes, _ = np.linalg.svd(X / X.std(axis=0, ddof=1), full_matrices=False)
    return (left * sizes)[:, : 1 + np.searchsorted(np.cumsum(sizes**2) / (sizes @ sizes), share)]


def simpls_scores(X, Y, k):
    """De Jong's 1993 algorithm, as orthonormal scores. It centres nothing."""
    cross, columns = X.T @ Y.reshape(len(X), -1), []
    for _ in range(k):
        columns.append(X @ np.linalg.svd(cross, full_matrices=False)[0][:, 0])
        basis = np.linalg.qr(X.T @ np.transpose(columns))[0]
        cross -= basis @ (basis.T @ cross)
    return np.linalg.qr(np.transpose(columns))[0]


def regressed(X, y, intercept=True):
    return linear_model.LinearRegression(fit_intercept=intercept).fit(X, y).predict(X)


def pls(X, y, k):
    return regressed(simpls_scores(X - X.mean(axis=0), y, k), y)


def msc(X):
    slopes, intercepts = np.polyfit(X.mean(axis=0), X.T, 1)
    return (X - intercepts[:, None]) / slopes[:, None]


def one_hot(labels):
    return (labels[:, None] == np.unique(labels)).astype(float)


def pls_lda(X, labels, k):
    T = simpls_scores(X - X.mean(axis=0), one_hot(labels), k)
    return discriminant_analysis.LinearDiscriminantAnalysis().fit(T, labels).predict(T)


ANSWERS = {
    "pca": lambda X, y: scores(X, 4),
    "pca options": lambda X, y: uncentred_scores(X, 0.9),
    "scaled pca": lambda X, y: scores(standardized(X[:, 2:20]), 4),
    "preprocessing": lambda X, y: preprocessing.normalize(detrend(-np.log10(X / 100))),
    "pls": lambda X, y: pls(X, y, 4),
    "pls through zero": lambda X, y: regressed(simpls_scores(X, y, 3), y, intercept=False),
    "spectral pls": lambda X, y: pls(
        standardized(standardized(msc(savgol_filter(X, 5, 2)).T).T), y, 4
    ),
    "pcr": lambda X, y: regressed(scores(X, 5), y),
    "plsda": lambda X, y: np.unique(y)[pls(standardized(X), one_hot(y), 3).argmax(axis=1)],
    "lda": lambda X, y: pls_lda(X, y, 4),
}
