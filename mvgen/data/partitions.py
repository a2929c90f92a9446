"""Ways to split rows into those that train and those that test."""

from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mvgen.data.checks import require_positive, require_whole
from mvgen.errors import InputError
from mvgen.linalg.floats import Array


class Fold(NamedTuple):
    test: Array
    train: Array | None = None
    """None stands for all the other rows, which leave-one-out could not afford to list."""

    def training_rows(self, n: int) -> Array:
        return np.delete(np.arange(n), self.test) if self.train is None else self.train

    def training_size(self, n: int) -> int:
        return n - len(self.test) if self.train is None else len(self.train)


@dataclass(frozen=True)
class Holdout:
    size: float


def holdout(size: float = 0.1) -> Holdout:
    """A partition for `cv=` that tests on a random share of the rows, or on that many of them."""
    require_positive("the size of a holdout", size)
    if size >= 1:
        require_whole("a holdout of 1 or more", size, 1)
    return Holdout(size)


def partitions(
    cv: Any, X: Array, truth: Array, mcreps: int, seed: int | None, groups: Array | None = None
) -> list[list[Fold]]:
    """The folds of each repeat; none for resubstitution.

    `truth` is a matrix of responses, or a vector of class numbers, by which random folds are then
    stratified. `groups` numbers the rows that must stay together, from 0.
    """
    require_whole("mcreps", mcreps, 1)
    if seed is not None:
        require_whole("seed", seed, 0)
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
        require_whole(f"cv, with {n} {noun},", cv, 2, n)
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
    try:
        folds = [_fold(_indices(train, n), _indices(test, n), n) for train, test in pairs]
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


def _fold(train: Array, test: Array, n: int) -> Fold:
    uses = np.bincount(np.concatenate([train, test]), minlength=n)
    return Fold(test) if (uses == 1).all() else Fold(test, train)
