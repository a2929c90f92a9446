"""A summary of rows that merges with that of other rows, and is all that a tall fit needs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mvgen.linalg.floats import Array


@dataclass(frozen=True)
class Moments:
    """The count, mean and centred cross-products of the columns of X and Y, side by side.

    The mean is kept as an origin near the data plus an offset from it. Rounding the two into one
    number would spoil a merge when the readings are large and their spread is small.
    """

    count: int
    weight: float
    """The sum of the rows' weights, which is their count if they have none."""
    origin: Array
    offset: Array
    scatter: Array
    bounds: Array | None = None
    """Each column's least and greatest value, if they came free."""

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def finite(self) -> bool:
        return math.isfinite(self.scatter.trace())

    def displacement(self, centre: Array) -> Array:
        """The row whose outer product moves the scatter from the mean to another centre."""
        return np.sqrt(self.weight) * (self.origin - centre + self.offset)

    def scatter_about(self, centre: Array | None) -> Array:
        """Cross-products about a point; None is the mean, free of rounding."""
        if centre is None:
            return self.scatter
        row = self.displacement(centre)
        return self.scatter + np.outer(row, row)

    def standardized(self, mean: Array, scale: Array) -> "Moments":
        """Of the same rows with their leading columns as `(x - mean) / scale`."""
        rest = 0, len(self.origin) - len(mean)
        mean, scale = np.pad(mean, rest), np.pad(scale, rest, constant_values=1)
        origin, scatter = (self.origin - mean) / scale, self.scatter / np.outer(scale, scale)
        return Moments(self.count, self.weight, origin, self.offset / scale, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        step = (other.origin - self.origin) + (other.offset - self.offset)
        between = step * np.sqrt(self.weight * other.weight / weight)
        scatter = np.outer(between, between)
        scatter += self.scatter
        scatter += other.scatter
        bounds = None
        if self.bounds is not None and other.bounds is not None:
            both = np.array([self.bounds, other.bounds])
            bounds = np.array([both[:, 0].min(axis=0), both[:, 1].max(axis=0)])
        offset = self.offset + step * (other.weight / weight)
        return Moments(self.count + other.count, weight, self.origin, offset, scatter, bounds)


def merge(parts: Iterable[Moments]) -> Moments:
    return reduce(Moments.__add__, parts)


def moments_of(block: Array, weights: Array | None = None) -> Moments:
    """For a float64 block that is small enough to copy."""
    origin = block[0].copy()
    centred = block - origin
    weight = len(block) if weights is None else weights.sum()
    offset = (np.add.reduce(centred) if weights is None else weights @ centred) / weight
    centred -= offset
    if weights is not None:
        centred *= np.sqrt(weights)[:, None]
    return Moments(len(block), float(weight), origin, offset, centred.T @ centred)
