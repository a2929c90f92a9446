"""The few largest eigenvalues of a large symmetric matrix."""

import numpy as np

from mvgen.algorithms.checks import Array
from mvgen.algorithms.rows import Rows

WIDTH = 8  # vectors in a block: they cost one reading of the matrix, as a single vector does
TOLERANCE = 2e-15


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """Falling eigenvalues and their vectors by block Lanczos; None if it cannot vouch for them."""
    order = len(matrix)
    room = 2 * order // (3 * WIDTH) * WIDTH
    basis, reduced, origin = np.empty((room, order)), np.zeros((room, room)), np.zeros(order)
    block = _orthonormal(np.random.default_rng(0).standard_normal((WIDTH, order)))
    next_test = count + 3 * WIDTH
    for size in range(WIDTH, room + 1, WIDTH):
        basis[size - WIDTH : size] = block
        known, image = basis[:size], Rows(matrix).project(origin, block.T).scores.T
        recent = slice(max(0, size - 2 * WIDTH), size)
        reduced[size - WIDTH : size, recent] = overlap = image @ known[recent].T
        image = image - overlap @ known[recent]
        if size >= next_test or size == room:
            values, vectors = np.linalg.eigh(reduced[:size, :size])
            values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
            misfit = np.linalg.norm(vectors[-WIDTH:].T @ image, axis=1).max()
            if misfit <= TOLERANCE * values[0]:
                return None if _may_repeat_further(values) else (values, known.T @ vectors)
            next_test = int(1.3 * size)
        block = _orthonormal(image)
        for _ in range(3):  # rounding makes a block drift back towards the axes already found
            drift = block @ known.T
            block = _orthonormal(block - drift @ known)
            if np.abs(drift).max() < 1e-3:
                break
    return None


def _may_repeat_further(values: Array) -> bool:
    """A block finds no more copies of an eigenvalue than it has vectors."""
    spans = values[: max(0, len(values) - WIDTH + 1)] - values[WIDTH - 1 :]
    return bool((spans <= 1e-6 * values[WIDTH - 1 :]).any())


def _orthonormal(rows: Array) -> Array:
    return np.linalg.qr(rows.T)[0].T
