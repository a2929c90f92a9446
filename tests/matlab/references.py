"""Seeded data, and textbook versions of the fits to compare with."""

import numpy as np

FORMS = {
    "plain": lambda X: X,
    "offset": lambda X: X + 1e6,
    "float32": lambda X: (X + 100).astype(np.float32),
    "fortran": np.asfortranarray,
}


def graded(n, p, decades=2, seed=0):
    """Rows whose singular values fall evenly over so many decades."""
    random, rank = np.random.default_rng(seed), min(n, p)
    axes = np.linalg.qr(random.standard_normal((p, rank)))[0]
    return random.standard_normal((n, rank)) * np.logspace(0, -decades, rank) @ axes.T


def responses(X, m, noise=0.3, seed=1):
    random = np.random.default_rng(seed)
    signal = centred(X) @ random.standard_normal((X.shape[1], m))
    return 3 + signal + noise * signal.std() * random.standard_normal((len(X), m))


def with_gaps(X, share, seed=2):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def centred(X, weights=None):
    X = X.astype(np.float64)
    X = X - X[0]
    return X - np.average(X, axis=0, weights=weights)


def assert_close(actual, expected, tolerance):
    """To a share of the largest expected value."""
    scale = np.nanmax(np.abs(expected))
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def simpls(X, Y, k):
    """Weights, X loadings and Y loadings as columns, from de Jong's paper. Nothing is centred."""
    S, W, P, V = X.T @ Y, [], [], np.empty((X.shape[1], 0))
    for _ in range(k):
        r = np.linalg.svd(S, full_matrices=False)[0][:, 0]
        w = r / np.linalg.norm(X @ r)
        q = Y.T @ (X @ w)
        W.append(w * np.sign(q[np.abs(q).argmax()]))
        P.append(X.T @ (X @ W[-1]))
        V = np.linalg.qr(np.column_stack(P))[0]
        for _ in range(2):
            S = S - V @ (V.T @ S)
    W = np.column_stack(W)
    return W, np.column_stack(P), Y.T @ (X @ W)


def refitted_mse(X, Y, k, pairs, intercept=True):
    X, total, count = X.astype(np.float64), np.zeros((2, k + 1)), 0
    X = X - X[0] * intercept
    for train, test in pairs:
        X0, Y0 = X - X[train].mean(axis=0) * intercept, Y - Y[train].mean(axis=0) * intercept
        W, P, Q = simpls(X0[train], Y0[train], k)
        T, count = X0[test] @ W, count + len(test)
        for a in range(k + 1):
            total[0, a] += np.sum((X0[test] - T[:, :a] @ P[:, :a].T) ** 2)
            total[1, a] += np.sum((Y0[test] - T[:, :a] @ Q[:, :a].T) ** 2)
    return total / count
