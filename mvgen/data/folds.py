"""Ways to split rows into those that train and those that test: at random, as given, or in runs."""

from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mvgen.data.checks import require_positive, require_whole
from mvgen.data.inputs import factorize
from mvgen.errors import InputError, option
from mvgen.linalg.floats import Array

RUNS = 32
LONG_RUNS = 8
FEWEST_ROWS_FOR_RUNS = 20  # a fold of a smaller table cannot spare several
FEW_PAIRS = 256  # enough for a median distance
DRIFT = 1.5  # the squared distance of rows half a run apart, over that of neighbours


class Fold(NamedTuple):
    test: Array
    train: Array | None = None
    """None stands for all the other rows, which leave-one-out could not afford to list."""

    def training_rows(self, n: int) -> Array:
        return np.delete(np.arange(n), self.test) if self.train is None else self.train


@dataclass(frozen=True)
class Holdout:
    size: float


def holdout(size: float = 0.1) -> Holdout:
    """A partition for `cv=` that tests on a random share of the rows, or on that many of them."""
    require_positive("the size of a holdout", size)
    if size >= 1:
        require_whole("a holdout of 1 or more", size, 1)
    return Holdout(size)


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


def partitions(
    cv: Any, X: Array, truth: Array, mcreps: int, seed: int | None, groups: Array | None = None
) -> list[list[Fold]]:
    """The folds of each repeat; none for resubstitution.

    `truth` is a matrix of responses, or a vector of class numbers, by which random folds are then
    stratified. `groups` numbers the rows that must stay together, from 0.
    """
    require_whole("mcreps", mcreps, 1)
    if seed is not None:
        require_whole(option("seed"), seed, 0)
    n = len(X)
    if isinstance(cv, Integral | Holdout):
        random = np.random.default_rng(seed)
        repeats = 1 if cv == n else mcreps  # leave-one-out is the same every time
        return [_random_folds(cv, truth, groups, random) for _ in range(repeats)]
    if hasattr(cv, "split") and not isinstance(cv, str):
        folds = _splitter_repeats(cv, X, truth, groups, mcreps, seed)
    elif mcreps != 1:
        raise InputError("mcreps must be 1 unless cv is a random partition")
    elif cv is None or (isinstance(cv, str) and cv == "resubstitution"):
        return []
    else:
        folds = [_given_folds(cv, n)]
    if groups is not None:
        require_apart(folds, groups, "group")
    return folds


def require_apart(repeats: list[list[Fold]], units: Array, noun: str) -> None:
    for fold in (fold for folds in repeats for fold in folds):
        if np.isin(units[fold.test], units[fold.training_rows(len(units))]).any():
            raise InputError(f"cv puts the same {noun} on both sides of a split")


def _random_folds(cv: Any, truth: Array, groups: Array | None, random: Any) -> list[Fold]:
    """The rows, or else their groups, are shuffled and cut into parts."""
    n, noun = (len(truth), "rows") if groups is None else (int(groups.max()) + 1, "groups")
    if n < 2:
        raise InputError(f"cross-validation needs at least 2 {noun}, but there is 1 to fit on")
    order, stratified = random.permutation(n), truth.ndim == 1
    if stratified:  # sorted by class, so that evenly spaced units have each class's share
        classes = truth if groups is None else truth[np.unique(groups, return_index=True)[1]]
        order = order[np.argsort(classes[order], kind="stable")]
    if isinstance(cv, Holdout):
        size = int(cv.size if cv.size >= 1 else cv.size * n + 1e-9)
        if not 1 <= size < n:
            raise InputError(f"cv: a holdout of {cv.size} leaves too few of {n} {noun} on a side")
        parts = [order[np.arange(n) * size % n < size] if stratified else order[:size]]
    else:
        require_whole(f"{option('cv')}, with {n} {noun},", cv, 2, n)
        parts = [order[i::cv] for i in range(cv)] if stratified else np.array_split(order, cv)
    if groups is None:
        return [Fold(np.sort(part)) for part in parts]
    return [Fold(np.flatnonzero(np.isin(groups, part))) for part in parts]


def _splitter_repeats(
    splitter: Any, X: Array, truth: Array, groups: Array | None, mcreps: int, seed: int | None
) -> list[list[Fold]]:
    """A splitter that shuffles gets its seeds from ours; its own, if any, is used first."""
    shuffles = hasattr(splitter, "random_state") and getattr(splitter, "shuffle", True)
    if mcreps > 1 and not shuffles:
        raise InputError("mcreps must be 1 unless cv is a random partition")
    y = truth.ravel() if truth.size == len(truth) else truth
    repeats, arguments = [], (X, y) if groups is None else (X, y, groups)
    for repeat, state in enumerate(np.random.default_rng(seed).integers(2**31, size=mcreps)):
        own = deepcopy(splitter)
        if shuffles and (repeat or own.random_state is None):
            own.random_state = int(state)
        try:
            repeats.append(_given_folds(own.split(*arguments), len(X)))
        except ValueError as error:
            raise InputError(f"cv could not split the rows: {error}") from None
    return repeats


def _given_folds(pairs: Any, n: int) -> list[Fold]:
    folds = []
    try:
        for train, test in pairs:
            train, test = _indices(train, n), _indices(test, n)
            uses = np.bincount(np.concatenate([train, test]), minlength=n)
            folds.append(Fold(test, None if (uses == 1).all() else train))
    except InputError:
        raise
    except (TypeError, ValueError):
        folds = []
    if not folds:
        raise InputError(
            'cv must be "resubstitution", a number of folds, mvgen.holdout(...), a splitter '
            f"or (train, test) pairs of row indices, not {pairs!r:.60}"
        )
    return folds


def _indices(rows: Any, n: int) -> Array:
    index = np.asarray(rows)
    if index.dtype == bool and index.shape == (n,):
        index = np.flatnonzero(index)
    if index.ndim != 1 or index.size == 0 or index.dtype.kind not in "iu":
        raise InputError("cv: each side of a (train, test) pair must list some rows by index")
    if index.min() < 0 or index.max() >= n:
        raise InputError(f"cv: row indices must be from 0 to {n - 1}")
    return index.astype(np.intp)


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
    distances = np.sort([_jumps(X, rows, 1), _jumps(X, rows, lag), q[rows]])
    near, far, model = distances[:, len(rows) // 2]
    return bool(near < max(far / DRIFT, model))


def _jumps(X: Array, rows: Array, lag: int) -> Array:
    """The squared distance of these rows from earlier ones, over the channels that both have."""
    differences = np.subtract(X[rows], X[rows - lag], dtype=float)
    differences[np.isnan(differences)] = 0
    return np.vecdot(differences, differences)
