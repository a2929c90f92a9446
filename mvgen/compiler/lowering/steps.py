"""What each transforming step is, in operations."""

from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.linear import IDENTITY, NEGATION, Banded, Dense, Diagonal, Linear, times
from mvgen.compiler.ir.node import Label, Node
from mvgen.compiler.ir.pointwise import Gather, Log10, Subtract
from mvgen.compiler.ir.reductions import Normalised, RowScale
from mvgen.errors import InputError
from mvgen.steps.base import Step
from mvgen.steps.binning import Bin
from mvgen.steps.channelwise import Absorbance, Select, Standardize
from mvgen.steps.filters import Detrend, SavGol
from mvgen.steps.latent import Latent
from mvgen.steps.scatter import FLAT, MSC, SNV, Normalize

_NOISE = 1e-13  # of a filter's largest tap: what is left of one that is zero by symmetry


def label_of(step: Step, name: str, noun: str) -> Label:
    return Label(name, noun, (type(step).__name__,))


@singledispatch
def lower_step(step: Step, row: Node) -> Node:
    raise InputError(f"{step.describe()} has no form in C")


@lower_step.register
def _select(step: Select, row: Node) -> Node:
    return Gather((row,), Label("selected", "the selected channels"), step.indices_)


@lower_step.register
def _standardize(step: Standardize, row: Node) -> Node:
    label = label_of(step, "standardized", "the standardized row")
    return Linear((row,), label, Diagonal(1 / step.scale_), step.mean_)


@lower_step.register
def _absorbance(step: Absorbance, row: Node) -> Node:
    # Against a typical reading the logarithm is small, and so keeps more digits.
    span = step.reference_ - step.dark_
    typical = np.log10((row.probes - step.dark_) / span).mean(axis=0)
    label = Label("light", "the light as a share of the typical")
    light = Linear((row,), label, Diagonal(10**-typical / span), step.dark_)
    logarithm = Log10((light,), label_of(step, "log_light", "the logarithm of the light"))
    return Linear((logarithm,), Label("absorbance", "the absorbance"), NEGATION, bias=-typical)


@lower_step.register
def _snv(step: SNV, row: Node) -> Node:
    label = label_of(step, "snv", "the row's mean, and one over its deviation")
    scale = RowScale((row,), label, "snv", step.floor_, FLAT, 1 / (row.size - step.ddof))
    return Normalised((row, scale), Label("snv_row", "the row after SNV"))


@lower_step.register
def _msc(step: MSC, row: Node) -> Node:
    mean, deviation = step.reference_.mean(), step.reference_.std()
    # The slope times the reference's deviation, which is in the row's own units.
    weights = (step.reference_ - mean) / (deviation * row.size)
    label = label_of(step, "msc", "the row's mean, and one over its slope against the reference")
    scale = RowScale((row,), label, "msc", step.floor_, FLAT, weights=weights)
    shape = Normalised((row, scale), Label("msc_shape", "the centred row over its slope"))
    label = Label("msc_row", "the row after MSC")
    return Linear((shape,), label, Diagonal(np.array([deviation])), bias=np.full(row.size, mean))


@lower_step.register
def _normalize(step: Normalize, row: Node) -> Node:
    label = label_of(step, "norm", f"no mean, and one over the row's {step.norm} norm")
    scale = RowScale((row,), label, step.norm, step.floor_)
    return Normalised((row, scale), Label("unit_row", "the normalized row"))


@lower_step.register
def _detrend(step: Detrend, row: Node) -> Node:
    places = np.linspace(-1, 1, row.size) if step.places_ is None else step.places_
    basis, _ = _polynomials(places, step.order)
    typical = row.typical - times(basis, times(row.typical, basis))
    label = Label("with_trend", "the row less the typical trend")
    kept = Linear((row,), label, IDENTITY, row.typical, typical)
    label = label_of(step, "trend_terms", "the terms of the row's polynomial trend")
    terms = Linear((row,), label, Dense(basis.T), row.typical)
    trend = Linear((terms,), Label("trend", "the rest of the trend"), Dense(basis))
    return Subtract((kept, trend), Label("detrended", "the detrended row"))


def _polynomials(places: NDArray, order: int) -> tuple[NDArray, NDArray]:
    """Orthonormal ones, a column each: their values at the places, and their Legendre series."""
    values, series = np.polynomial.legendre.legvander(places, order), np.eye(order + 1)
    for i in range(order + 1):
        for _ in range(2):  # the second round of Gram-Schmidt removes the first one's rounding
            overlaps = times(values[:, i], values[:, :i])
            values[:, i] -= times(values[:, :i], overlaps)
            series[:, i] -= times(series[:, :i], overlaps)
        length = np.sqrt(np.square(values[:, i]).sum())
        values[:, i] /= length
        series[:, i] /= length
    return values, series


@lower_step.register
def _savgol(step: SavGol, row: Node) -> Node:
    taps = _savgol_taps(step)
    taps[np.abs(taps) < _NOISE * np.abs(taps).max()] = 0
    window = Banded.sliding(taps, row.size, step.breaks_)
    label = label_of(step, "filtered", "the filtered row")
    return Linear((row,), label, window, row.typical, window.apply(row.typical))


def _savgol_taps(step: SavGol) -> NDArray:
    half = step.window // 2
    places = np.linspace(-1, 1, step.window)
    basis, series = _polynomials(places, step.order)
    fit = times(series, basis.T)
    derivative = np.polynomial.legendre.legder(fit, step.deriv, 1 / (max(half, 1) * step.delta))
    taps = np.polynomial.legendre.legval(places, derivative).T
    if step.mode == "interp":
        return taps
    # The other modes use the middle taps everywhere, on a row that is padded at its ends.
    padding = {"nearest": "edge", "mirror": "reflect", "constant": "constant"}[step.mode]
    padded = np.pad(np.eye(step.window), [(half, half), (0, 0)], padding)  # type: ignore[call-overload]
    return np.array([times(taps[half], padded[i : i + step.window]) for i in range(step.window)])


@lower_step.register
def _bin(step: Bin, row: Node) -> Node:
    """Plain sums, whose division is left to fold into whatever follows."""
    sizes, width = step.sizes_, step.sizes_.max()
    if width == 1:
        return row
    starts = sizes.cumsum() - sizes
    first = np.minimum(starts, row.size - width)
    ahead = np.arange(width) - (starts - first)[:, None]
    taps, pattern = np.unique((ahead >= 0) & (ahead < sizes[:, None]), axis=0, return_inverse=True)
    label = label_of(step, "bin_sums", "the bins' sums")
    sums = Linear((row,), label, Banded(1.0 * taps, first, pattern.ravel(), row.size))
    return Linear((sums,), Label("bins", "the binned row"), Diagonal(1 / sizes))


@lower_step.register
def _project(step: Latent, row: Node) -> Node:
    label = label_of(step, "scores", "the scores")
    return Linear((row,), label, Dense(step.projection_.T), step.mean_)
