"""The few largest eigenvalues of a large symmetric matrix."""

import numpy as np

from mvgen.linalg.floats import Array
from mvgen.linalg.threads import map_threads, row_parts

WIDTH = 8  # vectors in a block: they cost one reading of the matrix, as a single vector does
TOLERANCE = 2e-15


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """Falling eigenvalues and their vectors by block Lanczos; None if it cannot vouch for them."""
    order = len(matrix)
    room = 2 * order // (3 * WIDTH) * WIDTH
    basis, reduced = np.empty((room, order)), np.zeros((room, room))
    block = _orthonormal(np.random.default_rng(0).standard_normal((WIDTH, order)))
    next_test, last_size, last_excess = count + 3.0 * WIDTH, 0, 0.0
    for size in range(WIDTH, room + 1, WIDTH):
        basis[size - WIDTH : size] = block
        known, image = basis[:size], _times(block, matrix)
        recent = slice(max(0, size - 2 * WIDTH), size)
        reduced[size - WIDTH : size, recent] = overlap = image @ known[recent].T
        image = image - overlap @ known[recent]
        if size >= next_test or size == room:
            values, vectors = np.linalg.eigh(reduced[:size, :size])
            values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
            misfit = np.linalg.norm(vectors[-WIDTH:].T @ image, axis=1).max()
            if misfit <= TOLERANCE * values[0]:
                return None if _may_repeat_further(values) else (values, known.T @ vectors)
            # A test is dear. Convergence only quickens, so its last pace bounds what is left.
            excess = np.log(misfit / (TOLERANCE * values[0]))
            pace = max(last_excess - excess, 1e-9) / (size - last_size)
            next_test, last_size, last_excess = size + min(size / 2, excess / pace), size, excess
        block = _orthonormal(image)
        for _ in range(3):  # rounding makes a block drift back towards the axes already found
            drift = _times(block, known.T)
            block = _orthonormal(block - _times(drift, known))
            if np.abs(drift).max() < 1e-3:
                break
    return None


def _times(block: Array, matrix: Array) -> Array:
    """`block @ matrix` on our threads, since those of BLAS are held back."""
    parts = row_parts(matrix.shape[1], len(matrix), 4)
    return np.hstack(map_threads(lambda part: block @ matrix[:, part], parts))


def _may_repeat_further(values: Array) -> bool:
    """A block finds no more copies of an eigenvalue than it has vectors."""
    spans = values[: max(0, len(values) - WIDTH + 1)] - values[WIDTH - 1 :]
    return bool((spans <= 1e-6 * values[WIDTH - 1 :]).any())


def _orthonormal(rows: Array) -> Array:
    return np.linalg.qr(rows.T)[0].T
