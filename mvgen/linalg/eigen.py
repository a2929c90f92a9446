"""Principal axes with the accuracy of an SVD, from cross-products wherever those allow it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from mvgen.linalg.floats import Array, too_large
from mvgen.linalg.moments import Moments
from mvgen.linalg.passes import Source, accurate_root, row_products
from mvgen.linalg.threads import map_threads, serial_blas, split_evenly

GRAM_REACH = 1e-6  # an eigenvalue this far below the first still has ten correct digits
TRIDIAGONAL_ORDER = 150  # below this, all the vectors cost little more than a few
SQUARE_ORDER = 200  # below this, trying cross-products first wastes little
PARTIAL_ORDER = 600  # below this, all the eigenvalues cost little more than a few
MOST_RESTARTS = 50  # of Lanczos, which by then has cost as much as finding them all


@dataclass(frozen=True)
class Keep:
    """How many components are wanted: a count, enough for a percentage, or else all."""

    count: int | None = None
    explained: float | None = None

    def is_few_of(self, order: int) -> bool:
        return order >= PARTIAL_ORDER and 20 * (self.count or order) <= order

    def is_part_of(self, order: int) -> bool:
        part = self.explained is not None or 4 * (self.count or order) <= order
        return order >= TRIDIAGONAL_ORDER and part

    def is_all_of_square(self, n: int, p: int) -> bool:
        """The last components of a big, nearly square matrix are too faint for cross-products."""
        return self == Keep() and max(SQUARE_ORDER, 0.8 * p) <= n <= 2 * p

    def gains_from_threads(self, order: int) -> bool:
        """Only the whole decomposition of a large matrix has a use for BLAS's threads."""
        least = PARTIAL_ORDER if self == Keep() else 2 * PARTIAL_ORDER
        return order >= least and not self.is_few_of(order)

    def among(self, squares: Array) -> int:
        if self.explained is None:
            return self.count or len(squares)
        reached = np.cumsum(squares)
        return int(np.searchsorted(reached, reached[-1] * (self.explained / 100 - 1e-14))) + 1


@dataclass(frozen=True)
class Spectrum:
    squares: Array
    """The sums of squares along the axes, falling. Of a large matrix, only those that are kept."""
    axes: Array
    """The kept axes, as orthonormal columns."""
    tail: Array
    """The sum of the squares that are not kept, and those of their second and third powers,
    each as a share of the same power of `total`."""
    total: float


def tall_spectrum(
    moments: Moments,
    source: Source,
    centre: Array | None,
    scale: Array | None,
    keep: Keep,
    dof: int,
) -> Spectrum:
    """Of the rows less their centre (None is their mean), with each column times its scale."""
    scatter = moments.scatter_about(centre)
    spectrum = eigen_spectrum(
        scatter if scale is None else scatter * np.outer(scale, scale), keep, dof
    )
    if _within_reach(spectrum, min(dof, len(scatter))):
        return spectrum
    root = accurate_root(source, moments, centre)
    return _svd_spectrum(root if scale is None else root * scale, keep, dof)


def wide_spectrum(centred: Array, keep: Keep, dof: int) -> Spectrum:
    """Through the n x n products of the rows, where those are accurate enough."""
    if keep.is_all_of_square(*centred.shape) and math.isfinite(np.vdot(centred, centred)):
        return _svd_spectrum(centred, keep, dof)
    spectrum = eigen_spectrum(row_products(centred), keep, dof)
    if not _within_reach(spectrum, dof):
        return _svd_spectrum(centred, keep, dof)
    axes = spectrum.axes.T @ centred
    axes /= np.sqrt(np.vecdot(axes, axes))[:, None]
    return Spectrum(spectrum.squares, axes.T, spectrum.tail, spectrum.total)


def eigen_spectrum(gram: Array, keep: Keep, dof: int) -> Spectrum:
    order, total = len(gram), float(gram.trace())
    if not math.isfinite(total):
        raise too_large("X")
    few = keep.count if total > 0 and keep.is_few_of(order) else None
    if few and (spectrum := _lanczos_spectrum(gram, total, few)):
        return spectrum
    if total > 0 and keep.is_part_of(order):
        with serial_blas(order < 2 * PARTIAL_ORDER):
            return _tridiagonal_spectrum(gram, total, keep, dof)
    squares, axes = np.linalg.eigh(gram)
    return cut_spectrum(np.maximum(squares[::-1][:dof], 0), axes[:, ::-1], keep)


def _lanczos_spectrum(gram: Array, total: float, count: int) -> Spectrum | None:
    """Only the eigenvalues that are kept; None if it cannot vouch for them."""
    from scipy.linalg.blas import dsymv
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    order, rest = len(gram), np.divide(gram, total, order="C")
    # dsymv reads only half of the matrix, and reading is all that a product costs.
    product = LinearOperator(rest.shape, partial(dsymv, 1.0, rest.T), dtype=float)
    largest = partial(eigsh, product, which="LA", maxiter=MOST_RESTARTS)
    with serial_blas(), suppress(ArpackError):
        shares, axes = (found[..., ::-1] for found in largest(count, tol=1e-15, rng=0))
        for part in split_evenly(order, order // 64):
            rest[part] -= (axes[part] * shares) @ axes.T
        tail, least = _power_traces(rest), shares[-1]
        # One start can miss a copy of a repeated eigenvalue, which is then the largest of the rest.
        if tail[2] <= least**3 or largest(1, tol=1e-6, ncv=40, rng=1)[0][0] <= least:
            return Spectrum(shares * total, axes, tail, total)
    return None


def _tridiagonal_spectrum(gram: Array, total: float, keep: Keep, dof: int) -> Spectrum:
    """Every eigenvalue, but only the vectors that are kept: they are most of the cost."""
    from scipy.linalg import eigh_tridiagonal, lapack

    order, room = len(gram), 128 * len(gram)
    mirrors, diagonal, beside, factors, _ = lapack.dsytrd((gram / total).T, lower=1, lwork=room)
    squares = total * eigh_tridiagonal(diagonal, beside, eigvals_only=True)[::-1][:dof].clip(0)
    k = keep.among(squares)
    which = "i" if 12 * k <= order else "a"  # finding many one by one is slower than all at once
    axes = eigh_tridiagonal(diagonal, beside, select=which, select_range=(order - k, order - 1))[1]
    axes = axes[:, ::-1][:, :k]
    axes[1:] = lapack.dormqr("L", "N", mirrors[1:, :-1], factors, axes[1:], room)[0]
    return cut_spectrum(squares, axes, keep)


def _power_traces(matrix: Array) -> Array:
    """Of the first three powers of a symmetric matrix.

    The third sums `M[i, j] M[j, k] M[k, i]`, in which any order of i, j and k gives the same term.
    """

    def cubes_through(band: slice) -> float:
        rows, before, after = matrix[band], slice(band.start), slice(band.stop, None)
        one_in_band = np.vdot(rows[:, before] @ matrix[before, after], rows[:, after])
        terms = (rows[:, band] @ rows) * rows  # with two indices in the band, or all three
        return 6 * one_in_band + 3 * terms.sum() - 2 * terms[:, band].sum()

    cubes = sum(map_threads(cubes_through, split_evenly(len(matrix), len(matrix) // 80)))
    return np.array([matrix.trace(), np.vdot(matrix, matrix), cubes])


def _svd_spectrum(matrix: Array, keep: Keep, dof: int) -> Spectrum:
    if len(matrix) > 1.1 * matrix.shape[1]:  # spare it the left vectors of all those rows
        matrix = np.asarray(np.linalg.qr(matrix, mode="r"))
    axes, values, _ = np.linalg.svd(matrix.T, full_matrices=False)
    return cut_spectrum(values[:dof] ** 2, axes, keep)


def cut_spectrum(squares: Array, axes: Array, keep: Keep) -> Spectrum:
    k, total = keep.among(squares), float(squares.sum())
    if k >= len(squares):
        return Spectrum(squares, axes[:, :k], np.zeros(3), total)
    rest = squares[k:] / (total or 1.0)
    second = rest * rest
    return Spectrum(
        squares, axes[:, :k], np.array([rest.sum(), second.sum(), second @ rest]), total
    )


def _within_reach(spectrum: Spectrum, rank: int) -> bool:
    """Whether the kept components, and the sum of the others, stand clear of the rounding."""
    k, floor = spectrum.axes.shape[1], GRAM_REACH * spectrum.squares[0]
    rest = spectrum.tail[0] * spectrum.total
    return bool(spectrum.squares[k - 1] > floor and (k == rank or rest > floor))


def signs_of(columns: Array) -> Array:
    """What makes the largest entry of each column positive. A tie goes to the first entry."""
    sizes = np.abs(columns)
    largest = (sizes >= np.maximum.reduce(sizes) * (1 - 1e-11)).argmax(axis=0)
    return np.copysign(1.0, columns[largest, np.arange(len(largest))])
