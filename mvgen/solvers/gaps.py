"""Column statistics and covariances over the cells that are observed."""

from typing import NamedTuple

import numpy as np

from mvgen.data.checks import column_label, require_finite, require_room
from mvgen.data.frames import Names
from mvgen.errors import InputError
from mvgen.linalg.floats import Array, too_large
from mvgen.linalg.passes import Rows


class Observed(NamedTuple):
    mean: Array
    variance: Array
    complete: Array
    """A mask of the rows without a gap."""
    cells: int


def observe(rows: Rows, what: str, names: Names | None) -> Observed:
    """Refuses infinity and empty columns. Weights count as reliabilities in the variance."""
    X = rows.X
    require_finite(X, what, names, allow_nan=True)
    origin = _observed_middle(X[:: max(1, len(X) // 256)])
    if (unseen := np.isnan(origin)).any():
        origin[unseen] = _observed_middle(X[:, unseen])
    if (empty := np.isnan(origin)).any():
        raise InputError(f"{what} has no value in {column_label(int(empty.argmax()), names)}")
    counts, sums = [], np.zeros((4, len(origin)))
    with np.errstate(all="ignore"):
        for block in rows.blocks(2**15):
            cells, seen = zero_filled(block.X, origin)
            weights = np.ones(len(block)) if block.weights is None else block.weights
            sums += weights @ seen, weights**2 @ seen, weights @ cells, weights @ cells**2
            counts.append(seen @ np.ones(len(origin)))
        weight, squared_weight, total, squares = sums
        if not np.isfinite(squares.sum()):
            raise too_large(what)
        variance = (squares - total**2 / weight) / (weight - squared_weight / weight)
    variance, count = np.where(np.isfinite(variance), variance, 0.0), np.concatenate(counts)
    return Observed(origin + total / weight, variance, count == X.shape[1], int(count.sum()))


def _observed_middle(X: Array) -> Array:
    """Each column's mean, exact if it is constant; NaN if it is empty."""
    greatest = np.fmax.reduce(X, axis=0).astype(np.float64)
    with np.errstate(all="ignore"):
        cells, seen = zero_filled(X, greatest)
        return greatest + cells.sum(axis=0) / seen.sum(axis=0).clip(1)


def zero_filled(X: Array, centre: Array) -> tuple[Array, Array]:
    """The centred cells with 0 in the gaps, and a matrix that is 1 where they are observed."""
    cells, seen = np.subtract(X, centre, dtype=np.float64), X == X
    cells.view(np.int64)[...] *= seen  # on the bits, since NaN survives a product of floats
    return cells, seen.astype(np.float64)


def pairwise_covariance(
    rows: Rows, centre: Array, lost: int, names: Names | None
) -> tuple[Array, int]:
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
