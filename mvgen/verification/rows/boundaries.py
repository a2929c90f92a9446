"""Rows on both sides of a model's limits: of T² and Q alone, of flatness, and between classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.node import INT32_LIMIT
from mvgen.model.base import Model
from mvgen.model.chain import apply_steps, invert_steps
from mvgen.model.functions import DIAGNOSE
from mvgen.verification.reference import row_sizes

Named = Iterator[tuple[str, NDArray]]

_OF_LIMIT = (0.5, 0.98, 1.02, 2)
_OF_TOP = (0.1, 0.5, 2, 20, 200)  # a channel's part overflows later than the sum does
_OF_FLOOR = (0.8, 1.25)
_JAGGED_ROWS, _NEWTON_STEPS = 4, 6
_NUDGE = _DAMPING = 1e-4
_BISECTIONS = 12


def astride_classes(model: Model, count: int) -> Named:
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


def astride_floors(model: Model, floors: list[float], used: list[int] | slice) -> Named:
    """A probe, faded towards each row that some chain finds flat."""
    probe, mean = model.profile_.probes[0], model.profile_.mean
    leading = next(iter(model.heads.chains.values())).leading
    blank = np.zeros((1, leading[-1].n_features_out_ if leading else len(mean)))
    blank = invert_steps(leading, blank)  # such as the white reference, which absorbs nothing
    centres = [np.nan_to_num(blank[0]), 0 * mean + probe[used].mean(), mean]
    flat = np.repeat(centres, len(_OF_FLOOR), axis=0)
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


def astride_limits(model: Model, interface: dict[str, Any]) -> Named:
    """Rows on which one of T² and Q passes its limit, then overflows, while the other is small."""
    search = _LimitSearch(model)
    for place, (title, limit) in enumerate(zip(("T2", "Q"), model.limits_, strict=True)):
        if limit == np.inf or (row := search.alone(place)) is None:
            continue
        for share in _OF_LIMIT:
            name = f"with {title} alone at about {share:g} of its limit"
            yield name, search.scaled(row, place, share)
        output = interface["functions"][DIAGNOSE.name]["outputs"][place]
        top = INT32_LIMIT * output["scale"][0] if output["scale"] else np.finfo(output["type"]).max
        for share in _OF_TOP:
            factor = np.sqrt(share / limit) * np.sqrt(float(top))
            name = f"with {title} at about {share:g} of the most that it can hold"
            yield name, search.mean + factor * (row - search.mean)


class _LimitSearch:
    """Gauss-Newton steps within the span of the probes and a few jagged rows."""

    def __init__(self, model: Model) -> None:
        latent = model.latent
        assert latent is not None and latent.score_variance_ is not None
        self.before, self.latent = model.chain.before_latent, latent
        self.limits = np.array(model.limits_)
        self.score_unit = np.sqrt(latent.score_variance_ * self.limits[0])
        self.mean, probes = model.profile_.mean, model.profile_.probes
        jagged = np.random.default_rng(0).standard_normal((_JAGGED_ROWS, len(self.mean)))
        self.directions = np.vstack([probes - self.mean, jagged * probes.std(axis=0)])

    def parts(self, rows: NDArray) -> list[NDArray]:
        """Two vectors for each row, whose squared lengths are T² and Q over their limits."""
        _, scores, residuals = self.latent.decomposed(apply_steps(self.before, rows))
        return [scores / self.score_unit, residuals / np.sqrt(self.limits[1])]

    def weakest_axis(self) -> NDArray:
        """The way along the last component, which raises T² for the least change in the row."""
        parts = np.hstack(
            self.parts(self.mean + _NUDGE * np.vstack([0 * self.mean, self.directions]))
        )
        slopes = np.nan_to_num((parts[1:] - parts[0]) / _NUDGE, posinf=0, neginf=0)
        wanted = np.zeros(slopes.shape[1])
        wanted[np.flatnonzero(np.isfinite(self.score_unit))[-1:]] = 1
        return self.step(slopes, wanted)

    def step(self, slopes: NDArray, change: NDArray) -> NDArray:
        """Damped, so that the row stays as near the usual ones as it can."""
        damped = slopes @ slopes.T + _DAMPING * np.eye(len(slopes))
        return np.linalg.lstsq(damped, slopes @ change)[0] @ self.directions

    def alone(self, place: int) -> NDArray | None:
        """A row with this statistic at its limit and the other below its own, if one is found."""
        best, least = None, 0.9
        for start in (self.weakest_axis(), *self.directions[[0, 1, -1]])[place:]:
            row = self.scaled(self.mean + _NUDGE**0.5 * start, place, 1)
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
                row = row + self.step(slopes, -misses[0])
        return best

    def scaled(self, row: NDArray, place: int, share: float) -> NDArray:
        """The row, moved along the line from the mean until the statistic has this share."""
        centre = self.parts(self.mean[None])[place]
        for _ in range(2):
            away = self.parts(row[None])[place] - centre
            a, b, c = np.vdot(away, away), np.vdot(away, centre), np.vdot(centre, centre) - share
            row = self.mean + (row - self.mean) * (np.sqrt(np.abs(b * b - a * c)) - b) / a
        return row
