"""Rows on both sides of a model's limits: of T² and Q alone, of flatness, and between classes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mvgen.model.chain import Chain
from mvgen.model.latent import Latent
from mvgen.model.pipeline import Pipeline
from mvgen.run.reference import row_sizes

Named = Iterator[tuple[str, NDArray]]

_OF_LIMIT = (0.5, 0.98, 1.02, 2)
_OF_FLOOR = (0.8, 1.25)
_STARTS, _NEWTON_STEPS = 4, 6
_NUDGE = 1e-4
_BISECTIONS = 12


def astride_classes(model: Pipeline, count: int) -> Named:
    """Close pairs of rows with different labels."""
    probes = model.profile_.probes
    labels = model.class_indices(probes)
    pairs = np.flatnonzero(labels[1:] != labels[:-1])[: count // 2]
    left, right = probes[pairs], probes[pairs + 1]
    for _ in range(_BISECTIONS if len(pairs) else 0):
        middle = (left + right) / 2
        is_left = (model.class_indices(middle) == labels[pairs])[:, None]
        left, right = np.where(is_left, middle, left), np.where(is_left, right, middle)
    for pair, *rows in zip(pairs, left, right, strict=True):
        yield from (
            (f"where the class changes between probes {pair} and {pair + 1}", r) for r in rows
        )


def astride_floors(model: Pipeline, floors: list[float], used: list[int] | slice) -> Named:
    """A probe, faded towards each row that some chain finds flat."""
    probe, mean = model.profile_.probes[0], model.profile_.mean
    flat = np.repeat([0 * mean, 0 * mean + probe[used].mean(), mean], len(_OF_FLOOR), axis=0)
    shares = np.resize(_OF_FLOOR, len(flat))
    for place, floor in enumerate(floors):
        low, high = np.full((2, len(flat), 1), [[[-1100.0]], [[0]]])  # powers of two
        for _ in range(_BISECTIONS + 6):
            middle = (low + high) / 2
            rows = flat + 2**middle * (probe - flat)
            step, sizes = list(row_sizes(model, rows))[place]
            is_above = (sizes > shares * floor)[:, None]
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        for row, share, size in zip(rows, shares, sizes, strict=True):
            if abs(size / (share * floor) - 1) < 0.05:
                yield f"at {share:g} of the least size for {step.describe()}", row


def astride_limits(model: Pipeline) -> Named:
    """Rows on which one of T² and Q nears and passes its limit, while the other stays small."""
    search = _LimitSearch(model)
    for place, title in enumerate(("T2", "Q")):
        if np.isfinite(model.limits_[place]) and (row := search.alone(place)) is not None:
            for share in _OF_LIMIT:
                yield (
                    f"with {title} alone at about {share:g} of its limit",
                    search.scaled(row, place, share),
                )


class _LimitSearch:
    """Gauss-Newton steps within the span of the probes and a few jagged rows."""

    def __init__(self, model: Pipeline) -> None:
        assert isinstance(model.latent, Latent) and model.latent.score_variance_ is not None
        self.model, self.latent, self.limits = model, model.latent, np.array(model.limits_)
        self.score_unit = np.sqrt(model.latent.score_variance_ * self.limits[0])
        self.mean, probes = model.profile_.mean, model.profile_.probes
        jagged = np.random.default_rng(0).standard_normal((_STARTS, len(self.mean)))
        self.directions = np.vstack([probes - self.mean, jagged * probes.std(axis=0)])

    def parts(self, rows: NDArray) -> list[NDArray]:
        """Two vectors for each row, whose squared lengths are T² and Q over their limits."""
        latent, before = self.latent, self.model.chain.before_latent
        Z = Chain(before, "reject").transform(rows) if before else rows
        scores = latent.apply(Z)
        residuals = (Z - latent.invert(scores)) * latent.has_residual_
        if latent.residual_scale_ is not None:
            residuals *= latent.residual_scale_
        return [scores / self.score_unit, residuals / np.sqrt(self.limits[1])]

    def alone(self, place: int) -> NDArray | None:
        """A row with this statistic at its limit and the other below its own, if one is found."""
        best, least = None, 0.9
        for start in (
            self.directions[: _STARTS // 2].tolist() + self.directions[-_STARTS // 2 :].tolist()
        ):
            row = self.mean + start
            for _ in range(_NEWTON_STEPS):
                parts = self.parts(np.vstack([row, row + _NUDGE * self.directions]))
                length = np.linalg.norm(parts[place], axis=1, keepdims=True)
                misses = np.hstack([10 * (length - 1), parts[1 - place]])
                if not np.isfinite(misses).all():
                    break
                if (miss := misses[0] @ misses[0]) < least:
                    best, least = row, miss
                if least < 0.1:
                    return best
                slopes = (misses[1:] - misses[0]) / _NUDGE
                # Damped, so that the row stays as near the usual ones as it can.
                damped = slopes @ slopes.T + 1e-4 * np.eye(len(slopes))
                row = row - np.linalg.solve(damped, slopes @ misses[0]) @ self.directions
        return best

    def scaled(self, row: NDArray, place: int, share: float) -> NDArray:
        """The row, moved along the line from the mean until the statistic has this share."""
        for _ in range(2):
            length = np.linalg.norm(self.parts(row[None])[place])
            row = self.mean + (row - self.mean) * np.sqrt(share) / length
        return row
