"""What each transforming step is, in operations."""

from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.ir.matrices import Dense, Diagonal, Filter, Matrix, times
from mvgen.compiler.ir.operations import Elementwise, Gather, Linear, Normalised, RowScale
from mvgen.compiler.ir.program import Node
from mvgen.errors import InputError
from mvgen.steps.base import Step
from mvgen.steps.channelwise import Absorbance, Select, Standardize
from mvgen.steps.filters import Detrend, SavGol
from mvgen.steps.latent import Latent
from mvgen.steps.scatter import FLAT, MSC, SNV, Normalize


def linear(
    source: Node,
    label: str,
    matrix: Matrix,
    centre: NDArray | None = None,
    bias: NDArray | None = None,
    step: Step | None = None,
) -> Linear:
    steps = () if step is None else (type(step).__name__,)
    return Linear((source,), label, matrix, centre, bias, steps=steps)


@singledispatch
def lower_step(step: Step, row: Node) -> Node:
    raise InputError(f"{step.describe()} has no form in C")


@lower_step.register
def _select(step: Select, row: Node) -> Node:
    return Gather((row,), "selected", step.indices_)


@lower_step.register
def _standardize(step: Standardize, row: Node) -> Node:
    return linear(row, "standardized", Diagonal(1 / step.scale_), step.mean_, step=step)


@lower_step.register
def _absorbance(step: Absorbance, row: Node) -> Node:
    # Against a typical reading the logarithm is small, and so keeps more digits.
    span = step.reference_ - step.dark_
    typical = np.log10((row.probes - step.dark_) / span).mean(axis=0)
    ratio = linear(row, "ratio", Diagonal(10**-typical / span), step.dark_)
    logarithm = Elementwise((ratio,), "log_ratio", "log10")
    return linear(logarithm, "absorbance", Diagonal(np.full(row.size, -1.0)), bias=-typical)


@lower_step.register
def _snv(step: SNV, row: Node) -> Node:
    return _normalised(
        RowScale((row,), "snv", "snv", step.floor_, FLAT, 1 / (row.size - step.ddof))
    )


@lower_step.register
def _msc(step: MSC, row: Node) -> Node:
    mean, deviation = step.reference_.mean(), step.reference_.std()
    # The slope times the reference's deviation, which is in the row's own units.
    weights = (step.reference_ - mean) / (deviation * row.size)
    corrected = _normalised(RowScale((row,), "msc", "msc", step.floor_, FLAT, weights=weights))
    scale = Diagonal(np.full(row.size, deviation))
    return linear(corrected, "corrected", scale, bias=np.full(row.size, mean))


@lower_step.register
def _normalize(step: Normalize, row: Node) -> Node:
    return _normalised(RowScale((row,), "norm", step.norm, step.floor_))


def _normalised(scale: RowScale) -> Node:
    return Normalised((scale.source, scale), f"{scale.label}_row")


@lower_step.register
def _detrend(step: Detrend, row: Node) -> Node:
    places = np.linspace(-1, 1, row.size) if step.places_ is None else step.places_
    basis, _ = _polynomials(places, step.order)
    typical = row.typical - times(basis, times(row.typical, basis))
    kept = linear(row, "with_trend", Diagonal(), row.typical, typical)
    trend = linear(row, "trend_terms", Dense(basis.T), row.typical, step=step)
    return Elementwise((kept, linear(trend, "less_trend", Dense(-basis))), "detrended", "add")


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
    window = Filter(_savgol_taps(step), breaks=tuple(step.breaks_.tolist()))
    return linear(row, "filtered", window, row.typical, window.apply(row.typical), step)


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
def _project(step: Latent, row: Node) -> Node:
    return linear(row, "scores", Dense(step.projection_.T), step.mean_, step=step)
