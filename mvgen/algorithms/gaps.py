"""Column statistics and covariances over the cells that are observed."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from mvgen.algorithms.checks import (
    Array,
    Names,
    column_label,
    require_finite,
    require_room,
    too_large,
)
from mvgen.algorithms.rows import Rows
from mvgen.errors import InputError


class Observed(NamedTuple):
    mean: Array
    variance: Array
    complete: Array
    """A mask of the rows without a gap."""
    cells: int


def observe(rows: Rows, what: str, names: Names) -> Observed:
    """Refuses infinity and empty columns. Weights count as reliabilities in the variance."""
    X = rows.X
    require_finite(X, what, names, allow_nan=True)
    origin = np.fmax.reduce(X, axis=0).astype(np.float64)  # so that a constant column stays exact
    if np.isnan(origin).any():
        raise InputError(f"{what} has no value in {column_label(np.isnan(origin).argmax(), names)}")
    with np.errstate(all="ignore"):
        for _ in range(2):  # the second pass starts from the mean
            weight, squared_weight, total, squares = reduce(
                np.add, (_sums(block, origin) for block in rows.blocks())
            )
            origin = origin + total / weight
        if not np.isfinite(squares.sum()):
            raise too_large(what)
        variance = (squares - total**2 / weight) / (weight - squared_weight / weight)
    gaps = np.concatenate([np.isnan(block.X).sum(axis=1) for block in rows.blocks()])
    variance = np.where(np.isfinite(variance), variance, 0.0)
    return Observed(origin, variance, gaps == 0, X.size - int(gaps.sum()))


def _sums(block: Rows, origin: Array) -> Array:
    cells, seen = zero_filled(block.X, origin)
    weights = np.ones(len(block)) if block.weights is None else block.weights
    return np.array([weights @ seen, weights**2 @ seen, weights @ cells, weights @ cells**2])


def zero_filled(X: Array, centre: Array) -> tuple[Array, Array]:
    """The centred cells with 0 in the gaps, and a matrix that is 1 where they are observed."""
    seen = ~np.isnan(X)
    return np.where(seen, X - centre, 0.0), seen.astype(np.float64)


def pairwise_covariance(rows: Rows, centre: Array, lost: int, names: Names) -> tuple[Array, int]:
    """Each entry from the rows that have both columns; and the rows of the best-covered pair.

    `lost` is the number of degrees of freedom that the centre took.
    """
    p = len(centre)
    require_room(p * p, 'rows="pairwise"')
    products, counts = np.zeros((p, p)), np.zeros((p, p))
    for block in rows.blocks():
        cells, seen = zero_filled(block.X, centre)
        if block.weights is not None:
            cells *= np.sqrt(block.weights)[:, None]
        products += cells.T @ cells
        counts += seen.T @ seen
    if counts.min() <= lost:
        first, second = (column_label(j, names) for j in divmod(int(counts.argmin()), p))
        raise InputError(f'{first} and {second} of X share too few rows for rows="pairwise"')
    best = counts[~np.eye(p, dtype=bool)].max() if p > 1 else counts[0, 0]
    return products / (counts - lost), int(best)
