"""Ranges and rows that stand in for the training rows, and give none of them away.

Both come from the rows' mean and covariance, which many other sets of rows share.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from mvgen.errors import InputError, option
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain, apply_steps, invert_steps
from mvgen.model.functions import DIAGNOSE
from mvgen.model.heads import Heads

N_PROBES = 64
_MOST_ROWS = 8192
_LEAST_REACH = 2**1.5  # deviations
_TYPICAL = 4  # deviations
_SHRINKAGES = (1, 0.7, 0.5, 0.35, 0.25, 0.1, 0.01)


def deviations_of(rows: Array) -> Array:
    """Of each column, over the rows that are not NaN. No square overflows or vanishes."""
    rows = rows[~np.isnan(rows[:, 0])]
    if len(rows) < 2:
        return np.zeros(rows.shape[1])
    return np.hypot.reduce(rows - rows.mean(axis=0), axis=0) / np.sqrt(len(rows) - 1)


def coarse_range(mean: Array, low: Array, high: Array, deviation: Array) -> tuple[Array, Array]:
    """A range that holds the true one, and ends 2.8, 4, 5.7, 8... deviations from the mean.

    The true ends are readings. On spectra, one row has the greatest of them all.
    """
    with np.errstate(all="ignore"):
        # A sample can miss the few rows in which a column varies.
        unit = np.where(deviation > 1e-9 * (high - low), deviation, _rounded_up(high - low) / 8)
        below, above = (
            np.where(high > low, unit * np.fmax(_rounded_up(side / unit), _LEAST_REACH), 0)
            for side in (mean - low, high - mean)
        )
        return np.nan_to_num(np.fmin(mean - below, low)), np.nan_to_num(np.fmax(mean + above, high))


def coarse_margins(heads: Heads, rows: Array) -> tuple[Array | None, ...]:
    """Each step's, rounded down so that it is no row's own figure."""
    found = (step.margins(Z) for step, Z in heads.inputs_of_steps(rows))
    with np.errstate(divide="ignore", over="ignore"):
        return tuple(None if each is None else 1 / _rounded_up(1 / each) for each in found)


def _rounded_up(values: Array) -> Array:
    return 2 ** (np.ceil(2 * np.log2(values)) / 2)


def draw_probes(heads: Heads, rows: Array, low: Array, high: Array, secret: Array) -> Array:
    """Normal rows with the mean and covariance of these, drawn in until they are typical.

    The data are the `secret` seed: a refit repeats the draw, but nobody without them can undo it.
    """
    seed = int.from_bytes(hashlib.sha256(secret.data).digest())
    if not len(rows):
        raise InputError(
            f"the model refuses its typical rows: give real ones as {option('sample')}"
        )
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    normal = np.random.default_rng(seed).standard_normal((N_PROBES, len(rows)))
    with np.errstate(all="ignore"):
        shrunk = _sampler(heads, rows, normal)
        judges = [_judge(chain, rows) for chain in heads.chains.values() if chain.latent]
        probes, settled = np.full((N_PROBES, rows.shape[1]), np.nan), np.zeros(N_PROBES, bool)
        for shrinkage in _SHRINKAGES:
            drawn = shrunk(shrinkage)
            usable = ~settled & ((low <= drawn) & (drawn <= high)).all(axis=1)
            usable &= answerable(heads, drawn)
            probes[usable] = drawn[usable]
            settled |= np.all([usable, *(is_typical(drawn) for is_typical in judges)], axis=0)
            if settled.all():
                break
    if np.isnan(probes).all():
        raise InputError("the model answers no row near the mean of its typical rows")
    return probes[~np.isnan(probes[:, 0])]


def _sampler(heads: Heads, rows: Array, normal: Array) -> Callable[[float], Array]:
    """Absorbances are nearly normal where intensities are not, so the draw is made in those."""
    steps = heads.leading

    def draw(table: Array) -> tuple[Array, Array]:
        mean = table[0] + (table - table[0]).mean(axis=0)
        return mean, np.einsum("ij,jk", normal / np.sqrt(max(len(rows) - 1, 1)), table - mean)

    (raw_mean, raw_offsets), (mean, offsets) = draw(rows), draw(apply_steps(steps, rows))

    def shrunk(shrinkage: float) -> Array:
        drawn = invert_steps(steps, mean + shrinkage * offsets)
        is_raw = np.isnan(drawn) | ~raw_offsets.any(axis=0)  # a dropped or constant column
        return np.where(is_raw, raw_mean + shrinkage * raw_offsets, drawn)

    return shrunk


def _judge(chain: Chain, rows: Array) -> Callable[[Array], Array]:
    """Which rows look to the model like these. Under SNV, a weak one has a wild shape."""

    def figures(table: Array) -> Array:
        scores = chain.transform(table)
        if not DIAGNOSE.suits(chain):
            return scores
        return np.hstack([scores, np.sqrt(chain.monitor(table))])

    usual = figures(rows)
    mean, reach = usual.mean(axis=0), _TYPICAL * deviations_of(usual)
    reach = np.where(reach > 1e-9 * np.abs(usual).max(), reach, np.inf)
    return lambda drawn: (np.abs(figures(drawn) - mean) <= reach).all(axis=1)


def profiled(heads: Heads, rows: Array) -> dict[str, Array]:
    """The numbers whose spreads the profile keeps, under the names of their functions."""
    return {name: heads.run(f.profiled, rows) for name, f in heads.functions.items() if f.profiled}


def answerable(heads: Heads, rows: Array) -> Array:
    """A mask of the rows that every function answers."""
    outputs = list(profiled(heads, rows).values())
    if heads.has(DIAGNOSE):
        outputs.append(heads.run(DIAGNOSE.formula, rows))
    return ~np.isnan(sum(output[:, 0] * 0 for output in outputs))
