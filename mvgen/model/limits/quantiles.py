"""Quantiles of a sum of squares, such as T² or Q, far beyond the few values that were seen."""

from functools import lru_cache

import numpy as np

from mvgen.linalg.floats import Array

FEWEST_VALUES = 5
TAIL_VALUES = 60  # the slope of the tail comes from so many, or from the upper half if it is less
SPARSE_VALUES = 10  # so many of the largest are too far apart to be read as quantiles
MOST_OUTLIERS = 5
OUTLIER_GAP, USUAL_GAP = 4, 0.5  # from one large value to the next, in deviations of the tail


def quantiles(
    values: Array,
    deviates: Array,
    root: float,
    weights: Array | None = None,
    groups: Array | None = None,
) -> Array:
    """What a new value stays under, at probabilities given as standard normal deviates.

    Beyond the values, their tail is continued as that of a normal in their `root`.
    """
    roots = _censored(_independent(values ** (1 / root), weights, groups))
    seen = _deviates(len(roots))
    last = seen[-1 - min(SPARSE_VALUES, len(roots) // 4)]
    within = np.interp(np.minimum(deviates, last), seen, roots)
    return (within + _tail_slope(roots) * np.maximum(deviates - last, 0)) ** root


def _independent(values: Array, weights: Array | None, groups: Array | None) -> Array:
    """In order, as many unweighted and independent values as tell the same (Kish's count)."""
    if weights is None and groups is None:
        return np.sort(values)
    order, weights = np.argsort(values), np.ones(len(values)) if weights is None else weights
    shares = weights[order] / weights.sum()
    effect = 1.0 if groups is None else _design_effect(groups[order])
    n = max(FEWEST_VALUES, round(1 / (shares @ shares) / effect))
    return values[order][np.cumsum(shares).searchsorted((np.arange(n) + 0.5) / n)]


def _design_effect(groups: Array) -> float:
    """From 1 to a group's size, as its values are more alike. They come in rising order."""
    ranks = np.arange(len(groups)) - (len(groups) - 1) / 2
    sums = np.bincount(groups, ranks)
    return max(1.0, float(sums @ sums / (ranks @ ranks)))


@lru_cache(maxsize=8)
def _deviates(n: int) -> Array:
    """Of n values in order. A new one has n + 1 places to fall among them."""
    from scipy import special

    return special.ndtri(np.arange(1, n + 1) / (n + 1))


def _tail_slope(roots: Array) -> float:
    n = len(roots)
    count = min(max(FEWEST_VALUES, (n + 1) // 2), max(TAIL_VALUES, n // 20))
    deviates = _deviates(n)[-count:]
    centred = deviates - deviates.sum() / count
    return max(0.0, float(centred @ roots[-count:] / (centred @ centred)))


def _censored(roots: Array) -> Array:
    """A few values far clear of the rest may be faults. They keep their ranks, not their sizes."""
    n_sound = len(roots) - min(MOST_OUTLIERS, len(roots) // 10)
    gaps, slope = roots[n_sound:] - roots[n_sound - 1 : -1], _tail_slope(roots[:n_sound])
    beyond = np.arange(len(gaps), 0, -1)  # the more there are, the likelier that more will come
    if not (clear := gaps > OUTLIER_GAP * slope * beyond).any():
        return roots
    gaps[clear] = USUAL_GAP * slope
    return np.append(roots[:n_sound], roots[n_sound - 1] + np.cumsum(gaps))
