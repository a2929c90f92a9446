"""Splits of the rows that keep each group, such as the replicates of a sample, on one side."""

from numbers import Integral
from typing import Any

import numpy as np

from mvgen.algorithms.checks import require_whole
from mvgen.algorithms.partitions import Fold, Holdout, partitions
from mvgen.errors import InputError
from mvgen.model.inputs import Array, factorize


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


def group_partitions(
    cv: Any, X: Array, truth: Array, groups: Array | None, mcreps: int, seed: int | None
) -> list[list[Fold]]:
    """As `partitions`, but stratified if `truth` is a vector of class numbers.

    Without groups, each row is its own.
    """
    if isinstance(cv, Integral | Holdout):
        require_whole("mcreps", mcreps, 1)
        if seed is not None:
            require_whole("seed", seed, 0)
        random = np.random.default_rng(seed)
        return [_random_folds(cv, truth, groups, random) for _ in range(mcreps)]
    if groups is not None and hasattr(cv, "split") and not isinstance(cv, str):
        try:
            cv = list(cv.split(X, truth, groups))
        except ValueError as error:
            raise InputError(f"cv could not split the rows: {error}") from None
    repeats = partitions(cv, X, truth.reshape(len(X), -1), mcreps, seed)
    units, noun = (np.arange(len(X)), "row") if groups is None else (groups, "group")
    for fold in (fold for folds in repeats for fold in folds):
        if np.isin(units[fold.test], units[fold.training_rows(len(X))]).any():
            raise InputError(f"cv puts the same {noun} on both sides of a split")
    return repeats


def _random_folds(cv: Any, truth: Array, groups: Array | None, random: Any) -> list[Fold]:
    """Groups are shuffled, sorted by class if there are classes, and dealt out in turn."""
    unit_of_row = np.arange(len(truth)) if groups is None else groups
    n_units, noun = int(unit_of_row.max()) + 1, "rows" if groups is None else "groups"
    if n_units < 2:
        raise InputError(f"cross-validation needs at least 2 {noun}, but there is 1 to fit on")
    order = random.permutation(n_units)
    if truth.ndim == 1:
        first_rows = np.unique(unit_of_row, return_index=True)[1]
        order = order[np.argsort(truth[first_rows][order], kind="stable")]
    place = np.argsort(order)[unit_of_row]
    if isinstance(cv, Holdout):
        size = int(cv.size if cv.size >= 1 else cv.size * n_units + 1e-9)
        if not 1 <= size < n_units:
            raise InputError(f"a holdout of {cv.size} leaves none of {n_units} {noun} on one side")
        return [Fold(np.flatnonzero(place * size % n_units < size))]
    require_whole(f"cv, with {n_units} {noun},", cv, 2, n_units)
    return [Fold(np.flatnonzero(place % cv == fold)) for fold in range(cv)]
