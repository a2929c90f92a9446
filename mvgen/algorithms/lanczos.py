"""The few largest eigenvalues of a large symmetric matrix."""

import numpy as np

from mvgen.algorithms.checks import Array

TOLERANCE = 2e-15


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """Falling eigenvalues and their vectors, or None if the full decomposition would be quicker.

    Block Lanczos: a block at least as wide as the count finds repeated eigenvalues too, and costs
    one reading of the matrix, as a single vector does.
    """
    order, width = len(matrix), count + 2
    room = order // 2 // width * width
    basis, reduced = np.empty((room, order)), np.zeros((room, room))
    block = _orthonormal(np.random.default_rng(0).standard_normal((width, order)))
    next_test = 4 * width
    for size in range(width, room + 1, width):
        basis[size - width : size] = block
        known, image = basis[:size], block @ matrix
        reduced[size - width : size, :size] = overlap = image @ known.T
        image -= overlap @ known
        if size >= next_test or size == room:
            values, vectors = np.linalg.eigh(reduced[:size, :size])
            values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
            misfit = np.linalg.norm(vectors[-width:].T @ image, axis=1).max()
            if misfit <= TOLERANCE * values[0]:
                return values, known.T @ vectors
            next_test = int(1.4 * size)
        block = _orthonormal(image)
        block = _orthonormal(block - (block @ known.T) @ known)
    return None


def _orthonormal(rows: Array) -> Array:
    return np.linalg.qr(rows.T)[0].T
