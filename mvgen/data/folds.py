"""Which rows stay together when some are left out, such as the replicates of a sample."""

from typing import Any

import numpy as np

from mvgen.data.inputs import factorize
from mvgen.errors import InputError
from mvgen.linalg.floats import Array

RUNS = 32
LONG_RUNS = 8
FEWEST_ROWS_FOR_RUNS = 20  # a fold of a smaller table cannot spare several
FEW_PAIRS = 256  # enough for a median distance
DRIFT = 1.5  # the squared distance of rows half a run apart, over that of neighbours


def group_numbers(groups: Any, n_rows: int) -> Array | None:
    """Each row's group, counted from 0."""
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"X has {n_rows} rows, but groups has shape {groups.shape}")
    if groups.dtype.kind == "M":  # batches are often known by their day
        groups = groups.astype(str)
    return factorize(groups.ravel(), "groups")[1]


def group_folds(groups: Array, n_folds: int) -> Array:
    """Each row's fold: runs of groups, in the order that they appear, are dealt out in turn."""
    _, first_rows, group = np.unique(groups, return_index=True, return_inverse=True)
    n = len(first_rows)
    return first_rows.argsort().argsort()[group] * min(n, RUNS) // n % n_folds


def row_folds(X: Array, q: Array, classes: Array | None, n_folds: int) -> Array:
    """Each row's fold: runs of rows are dealt out in turn. `q` is what a model leaves of each.

    Neighbours in time flatter each other, and so do replicates, so they leave together. But long
    runs would take a whole class out of a sorted table, so only such rows get them.
    """
    folds = _run_starts(X, q).searchsorted(np.arange(len(X)), "right") % n_folds
    if classes is not None:  # a new row's class is one that the model has seen
        spans = np.bincount(np.unique(classes * n_folds + folds) // n_folds)
        confined = spans[classes] == 1
        folds[confined] = np.arange(confined.sum()) % n_folds
    return folds


def _run_starts(X: Array, q: Array) -> Array:
    """Each is moved to the largest jump nearby, so as not to part replicates that lack a group."""
    n = len(X)
    if n < FEWEST_ROWS_FOR_RUNS:
        return np.arange(1, n)
    runs, reach = RUNS, 1
    if _neighbours_are_alike(X, q):
        runs, reach = LONG_RUNS, min(max(2, n // RUNS), 8)
    starts = (np.arange(1, runs)[:, None] * n // runs + np.arange(-reach, reach + 1)).clip(1, n - 1)
    return np.unique(starts[np.arange(runs - 1), _jumps(X, starts, 1).argmax(axis=1)])


def _neighbours_are_alike(X: Array, q: Array) -> bool:
    """Whether they are nearer to each other than to rows a little further on, or to the model."""
    lag = max(3, len(X) // (2 * RUNS))
    rows = np.arange(lag, len(X))
    if len(rows) > FEW_PAIRS:  # at random, to be in step with no period of the table
        rows = np.random.default_rng(0).choice(rows, FEW_PAIRS)
    near, far, model = np.sort([_jumps(X, rows, 1), _jumps(X, rows, lag), q[rows]])[
        :, len(rows) // 2
    ]
    return bool(near < max(far / DRIFT, model))


def _jumps(X: Array, rows: Array, lag: int) -> Array:
    """The squared distance of these rows from earlier ones, over the channels that both have."""
    differences = np.subtract(X[rows], X[rows - lag], dtype=float)
    differences[np.isnan(differences)] = 0
    return np.vecdot(differences, differences)
