"""The compiled passes over a large matrix. Each centres a block in cache and uses it there."""

import numpy as np
from numba import njit

from mvgen.algorithms.checks import Array
from mvgen.algorithms.threads import map_threads, split_evenly
from mvgen.algorithms.tiles import DEPTH, HEIGHT, WIDTH, add_product, padded, padded_zeros

kernel = njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")

Span = tuple[int, int]

STRIP = 512  # columns of which DEPTH rows fit in a core's own cache
TASKS = 16  # work is split by its shape alone, so that sums do not depend on the number of cores
TASK_CELLS = 2**18
BLOCK_CELLS = 2**12


def _read_only(array: Array) -> Array:
    """Numba compiles again for read-only arrays, so let it see no other kind."""
    view = array.view()
    view.flags.writeable = False
    return view


def _row_parts(n: int, width: int, most: int = TASKS) -> list[slice]:
    parts = min(most, n * width // TASK_CELLS + 2)
    return split_evenly(n, parts - parts % 2)


@kernel
def _centre(block: Array, at: int, X: Array, rows: Array, columns: Span, origin: Array) -> None:
    """Copy these cells of X, less their origin, to `block[:, at:]`, reading in memory order."""
    # Unsigned indices need no test for a negative, and so the loops vectorise.
    first, width = np.uintp(columns[0]), np.uintp(max(0, columns[1] - columns[0]))
    target = np.uintp(at)
    if abs(X.strides[1]) <= abs(X.strides[0]):
        for i in range(len(rows)):
            row = rows[i]
            for j in range(width):
                block[i, target + j] = X[row, first + j] - origin[first + j]
    else:
        for j in range(width):
            for i in range(len(rows)):
                block[i, target + j] = X[rows[i], first + j] - origin[first + j]


@kernel
def _pack(block: Array, X: Array, Y: Array, rows: Array, columns: Span, origin: Array) -> None:
    """`_centre` for columns of X and Y side by side."""
    p, (first, last) = X.shape[1], columns
    _centre(block, max(0, -first), X, rows, (first, min(last, p)), origin)
    _centre(block, max(0, p - first), Y, rows, (max(0, first - p), last - p), origin[p:])


@kernel
def _tally(totals: Array, block: Array, height: int, width: int) -> None:
    """Update each column's sum, sum of squares, least and greatest value, four rows at a time."""
    for i in range(0, height, 4):
        second, third, fourth = (
            min(i + 1, height - 1),
            min(i + 2, height - 1),
            min(i + 3, height - 1),
        )
        for j in range(width):
            a, b, c, d = block[i, j], block[second, j], block[third, j], block[fourth, j]
            totals[2, j] = min(totals[2, j], min(min(a, b), min(c, d)))
            totals[3, j] = max(totals[3, j], max(max(a, b), max(c, d)))
            b, c, d = b * (second > i), c * (third > second), d * (fourth > third)
            totals[0, j] += a + b + c + d
            totals[1, j] += a * a + b * b + c * c + d * d


@kernel
def _add_strips(
    product: Array,
    totals: Array,
    blocks: tuple[Array, Array],
    X: Array,
    Y: Array,
    rows: Array,
    origin: Array,
    spans: tuple[Span, Span],
) -> None:
    left, right = spans
    height, width = left[1] - left[0], right[1] - right[0]
    same = left[0] == right[0] and left[1] == right[1]
    for start in range(0, len(rows), DEPTH):
        some = rows[start : start + DEPTH]
        _pack(blocks[1], X, Y, some, right, origin)
        if not same:
            _pack(blocks[0], X, Y, some, left, origin)
        _tally(totals, blocks[1], len(some), -(-width // 8) * 8)
        add_product(product, blocks[0].T, blocks[1], (height, len(some), width), same)


def cross_products(
    X: Array, Y: Array, index: Array | None, origin: Array, responses_only: bool = False
) -> tuple[Array, Array]:
    """For D = [X Y][index] - origin: D'D, or only its rows for Y; and D's column totals.

    The totals are four rows: sum, sum of squares, least and greatest.
    """
    X, Y = _read_only(X), _read_only(Y)
    n, p, width = len(X if index is None else index), X.shape[1], len(origin)
    strips = _strips(0, width)
    if responses_only:
        pairs = [(left, right) for left in _strips(p, width) for right in strips]
    else:
        pairs = [(left, right) for left in strips for right in strips if left <= right]
        pairs.sort(key=lambda pair: pair[0] == pair[1])  # the lighter tasks even out the end

    def run(task: tuple[tuple[Span, Span], slice]) -> tuple[Array, Array]:
        (left, right), part = task
        rows = np.arange(part.start, part.stop) if index is None else index[part]
        height, length = left[1] - left[0], right[1] - right[0]
        product, totals = padded_zeros(height, length), padded_zeros(4, length)
        totals[2], totals[3] = np.inf, -np.inf
        block = padded_zeros(DEPTH, length)
        blocks = (block if left == right else padded_zeros(DEPTH, height), block)
        _add_strips(product, totals, blocks, X, Y, rows.view(np.uintp), origin, (left, right))
        return product[:height, :length], totals[:4, :length]

    parts = _row_parts(n, width, max(1, min(TASKS // len(pairs), n // (4 * STRIP))))
    done = iter(map_threads(run, [(pair, part) for pair in pairs for part in parts]))
    skipped = p if responses_only else 0
    products, totals = np.empty((width - skipped, width)), np.empty((4, width))
    for left, right in pairs:
        pieces, tallies = zip(*(next(done) for _ in parts), strict=True)
        product, columns, stack = sum(pieces[1:], pieces[0]), slice(*right), np.array(tallies)
        totals[:2, columns] = stack[:, :2].sum(axis=0)
        totals[2:, columns] = stack[:, 2].min(axis=0), stack[:, 3].max(axis=0)
        if left == right:
            product = np.where(np.tri(len(product), dtype=bool), product.T, product)
        elif not responses_only:
            products[columns, slice(*left)] = product.T
        products[left[0] - skipped : left[1] - skipped, columns] = product
    return products, totals


def _strips(first: int, last: int) -> list[Span]:
    count = -(-(last - first) // STRIP)
    step = -(-(last - first) // (count * WIDTH)) * WIDTH
    return [(start, min(last, start + step)) for start in range(first, last, step)]


@kernel
def _project(
    outputs: tuple[Array, Array, Array],
    blocks: tuple[Array, Array],
    X: Array,
    rows: Array,
    mean: Array,
    matrices: tuple[Array, Array],
) -> None:
    (scores, distances, residuals), (block, block_scores) = outputs, blocks
    p, k = X.shape[1], scores.shape[1]
    for start in range(0, len(rows), len(block)):
        some = rows[start : start + len(block)]
        _centre(block, max(0, -p), X, some, (max(0, -p), p), mean)
        for i in range(len(some)):
            for a in range(block_scores.shape[1]):
                block_scores[i, a] = 0.0
        add_product(block_scores, block, matrices[0], (len(some), p, k), p < 0)
        for i in range(len(some) if len(scores) else 0):
            for a in range(k):
                scores[np.uintp(start + i), a] = block_scores[i, a]
        if len(distances):
            add_product(block, block_scores, matrices[1], (len(some), k, p), p < 0)
            for i in range(len(some)):
                total = 0.0
                for j in range(p):
                    total += block[i, j] * block[i, j]
                distances[start + i] = total
                for j in range(p if len(residuals) else 0):
                    residuals[np.uintp(start + i), j] = block[i, j]


def project(
    outputs: tuple[Array, Array, Array],
    X: Array,
    index: Array | None,
    mean: Array,
    projection: Array,
    reconstruction: Array | None,
) -> None:
    """Fill those of scores, squared distances and residuals that have rows."""
    X, (p, k) = _read_only(X), projection.shape
    forward = padded(projection)
    matrices = forward, forward if reconstruction is None else padded(-reconstruction)
    height = max(4 * HEIGHT, BLOCK_CELLS // p)

    def run(part: slice) -> None:
        rows = np.arange(part.start, part.stop) if index is None else index[part]
        blocks = padded_zeros(height, p), padded_zeros(height, k)
        own = outputs[0][part], outputs[1][part], outputs[2][part]
        _project(own, blocks, X, rows.view(np.uintp), mean, matrices)

    map_threads(run, _row_parts(len(X if index is None else index), p))


@kernel
def _add_images(image: Array, X: Array, mean: Array, direction: Array) -> None:
    """Four rows at a time, so that the three vectors are read a quarter as often."""
    n, p = X.shape
    for i in range(0, n, 4):
        a, b, c, d = X[i], X[min(i + 1, n - 1)], X[min(i + 2, n - 1)], X[min(i + 3, n - 1)]
        ta = tb = tc = td = 0.0
        for j in range(p):
            ta += _less(a[j], mean[j]) * direction[j]
            tb += _less(b[j], mean[j]) * direction[j]
            tc += _less(c[j], mean[j]) * direction[j]
            td += _less(d[j], mean[j]) * direction[j]
        tb, tc, td = tb * (i + 1 < n), tc * (i + 2 < n), td * (i + 3 < n)
        for j in range(p):
            image[j] += (
                ta * _less(a[j], mean[j])
                + tb * _less(b[j], mean[j])
                + tc * _less(c[j], mean[j])
                + td * _less(d[j], mean[j])
            )


@njit(fastmath=False)
def _less(value: float, mean: float) -> float:
    """A subtraction that the optimiser may not move past the multiplication."""
    return value - mean


def scatter_times(X: Array, mean: Array, direction: Array) -> Array:
    """D'D direction for D = X - mean, reading X once."""
    X = _read_only(X)

    def run(part: slice) -> Array:
        image = np.zeros(len(mean))
        _add_images(image, X[part], mean, direction)
        return image

    return np.sum(map_threads(run, _row_parts(len(X), len(mean), TASKS // 2)), axis=0)
