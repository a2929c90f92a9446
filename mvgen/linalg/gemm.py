"""The compiled passes over a large matrix. Each centres a block in cache and multiplies it there.

BLAS would need the whole matrix centred in memory first, and runs far below its peak on thin
operands. Here the data are read once, and the next block arrives while this one is multiplied.
"""

import operator
from functools import reduce

import numpy as np

from mvgen.linalg.floats import Array
from mvgen.linalg.jit import helper, kernel, strict_helper
from mvgen.linalg.simd import (
    LANES,
    TILE_HEIGHT,
    TILE_VECTORS,
    add_narrow_tile,
    add_tile,
    greatest,
    least,
    load,
    prefetch,
    repeat,
    store,
    total,
)
from mvgen.linalg.threads import TASKS, map_threads, row_parts

Span = tuple[int, int]

DEPTH = 128  # rows of a block: a tile's share of them stays in the first-level cache
STRIP = 384  # columns of a block: it stays in the second-level cache
RUN = 2048  # columns of a residual at a time: their loadings stay in the second-level cache
LINE_BYTES = 64


def read_only(array: Array) -> Array:
    """Numba compiles again for read-only arrays, so let it see no other kind."""
    view = array.view()
    view.flags.writeable = False
    return view


def long_parts(X: Array, own_rows: int = 1) -> list[slice]:
    """Fewer parts, for a quick pass in which each part sums into so many rows of its own."""
    n, p = X.shape
    return row_parts(n, p, max(2, min(TASKS, X.size // 2**22, n // (8 * own_rows))))


def _padded(rows: int, columns: int) -> Array:
    """Zeros with room for whole tiles. Rows start on a cache line, and are an odd number of lines
    apart, so that a column spreads over every set of the cache."""
    rows, columns = -(-rows // LANES) * LANES, (-(-columns // LANES) | 1) * LANES
    memory = np.zeros(rows * columns + LANES)
    skip = -memory.__array_interface__["data"][0] % LINE_BYTES // 8
    return memory[skip : skip + rows * columns].reshape(rows, columns)


def _empty_totals(width: int) -> Array:
    totals = np.zeros((4, width))
    totals[2], totals[3] = np.inf, -np.inf
    return totals


@helper
def _add_product(
    c: Array, a: Array, b: Array, shape: tuple[int, int, int], upper: bool, upcoming: Array
) -> None:
    """With shape (m, k, n), `c[:m, :n] += a[:m, :k] @ b[:k, :n]`, or only its upper part.

    Between tiles it asks for the upcoming addresses, so that memory works while the core does.
    """
    m, k, n = shape
    width, asked = TILE_VECTORS * LANES, 0
    tiles = (1 + (k - 1) // DEPTH) * (1 + (n - 1) // width) * (1 + (m - 1) // TILE_HEIGHT)
    quota = (2 if upper else 1) * len(upcoming) // tiles + 1
    for start in range(0, k, DEPTH):
        for column in range(0, n, width):
            for row in range(0, min(m, column + width) if upper else m, TILE_HEIGHT):
                for place in range(asked, min(asked + quota, len(upcoming))):
                    prefetch(upcoming[place])
                asked += quota
                if column + LANES < n:
                    add_tile(c, a, b, row, column, start, min(k, start + DEPTH))
                else:
                    add_narrow_tile(c, a, b, row, column, start, min(k, start + DEPTH))


@helper
def _list_lines(lines: Array, listed: int, X: Array, rows: Array, columns: Span) -> int:
    """Append the addresses of the cache lines that hold these cells. Returns the new count."""
    down, across = X.strides
    row_step = max(1, LINE_BYTES // max(1, abs(down)))
    column_step = max(1, LINE_BYTES // max(1, abs(across)))
    first, last = columns[0], min(columns[1], X.shape[1])
    for i in range(0, len(rows), row_step):
        address = np.intp(X.ctypes.data) + rows[i] * down
        for j in range(first, min(last, first + (len(lines) - listed) * column_step), column_step):
            lines[listed] = address + j * across
            listed += 1
    return listed


@strict_helper
def _centre(
    block: Array, at: int, X: Array, rows: Array, columns: Span, origin: Array, totals: Array
) -> None:
    """Copy these cells of X, less their origin, to `block[:, at:]`.

    `totals`, if it has rows, gathers each column's sum, sum of squares, least and greatest value.
    """
    first, last = columns
    run = 16 if abs(X.strides[1]) <= abs(X.strides[0]) else len(rows)  # to follow the memory
    for start in range(0, len(rows), run):
        for j in range(first, last, LANES):
            count, target = last - j, at + j - first
            centre = load(origin, 0, j, count)
            sums, squares, low, high = repeat(0), repeat(0), repeat(np.inf), repeat(-np.inf)
            for i in range(start, min(start + run, len(rows))):
                cells = load(X, rows[i], j, count) - centre
                store(block, i, target, LANES, cells)
                sums, squares = sums + cells, squares + cells * cells
                low, high = least(low, cells), greatest(high, cells)
            if len(totals):
                store(totals, 0, target, count, sums + load(totals, 0, target, count))
                store(totals, 1, target, count, squares + load(totals, 1, target, count))
                store(totals, 2, target, count, least(low, load(totals, 2, target, count)))
                store(totals, 3, target, count, greatest(high, load(totals, 3, target, count)))


@kernel
def _add_strips(
    product: Array,
    totals: Array,
    scratch: tuple[Array, Array, Array],
    data: tuple[Array, Array, Array, Array],
    rows: Array,
    spans: tuple[Span, Span],
) -> None:
    """Add the products of two strips of [X Y], and the totals of the second."""
    (X, x_origin, Y, y_origin), (left, right), lines = data, spans, scratch[2]
    blocks = scratch[0], scratch[1]
    p, same = X.shape[1], left[0] == right[0] and left[1] == right[1]
    for start in range(0, len(rows), DEPTH):
        some, following = rows[start : start + DEPTH], rows[start + DEPTH : start + 2 * DEPTH]
        listed = np.intp(0)
        for side in range(1 if same else 0, 2):
            (first, last), block, tally = spans[side], blocks[side], totals[: 4 * side]
            _centre(block, np.intp(0), X, some, (first, min(last, p)), x_origin, tally)
            _centre(
                block, max(0, p - first), Y, some, (max(0, first - p), last - p), y_origin, tally
            )
            listed = _list_lines(lines, listed, X, following, spans[side])
        shape = left[1] - left[0], len(some), right[1] - right[0]
        _add_product(product, scratch[0].T, scratch[1], shape, same, lines[:listed])


def cross_products(X: Array, Y: Array, index: Array | None, origin: Array) -> tuple[Array, Array]:
    """D'D for D = [X Y][index] - origin, and four rows of totals for D's columns."""
    n, p, width = len(X if index is None else index), X.shape[1], len(origin)
    data = read_only(X), origin[None, :p].copy(), read_only(Y), origin[None, p:].copy()
    step = -(-width // (-(-width // STRIP) * 2 * LANES)) * 2 * LANES
    strips = [(start, min(width, start + step)) for start in range(0, width, step)]
    pairs = [(left, right) for left in strips for right in strips if left <= right]
    pairs.sort(key=lambda pair: pair[0] == pair[1])  # the lighter tasks even out the end
    parts = row_parts(n, width, min(TASKS // len(pairs), n // (8 * DEPTH)))
    products, totals = np.empty((width, width)), np.empty((4, width))

    def run(task: tuple[tuple[Span, Span], slice]) -> tuple[Array, Array]:
        (left, right), part = task
        rows = np.arange(part.start, part.stop) if index is None else index[part]
        height, length = left[1] - left[0], right[1] - right[0]
        product, totals = _padded(height, length), _empty_totals(length)
        block, lines = _padded(DEPTH, length + LANES), np.empty(DEPTH * (step // 4 + 2), np.intp)
        scratch = block if left == right else _padded(DEPTH, height + LANES), block, lines
        _add_strips(product, totals, scratch, data, rows, (left, right))
        return product[:height, :length], totals

    def gather(position: int) -> None:
        left, right = pairs[position]
        pieces, tallies = zip(*done[position * len(parts) :][: len(parts)], strict=True)
        product, columns = reduce(operator.iadd, pieces), slice(*right)
        if left == right:
            product = np.where(np.tri(len(product), dtype=bool), product.T, product)
            totals[:, columns] = reduce(_merge_totals, tallies)
        else:
            products[columns, slice(*left)] = product.T
        products[slice(*left), columns] = product

    done = map_threads(run, [(pair, part) for pair in pairs for part in parts])
    map_threads(gather, range(len(pairs)))
    return products, totals


def _merge_totals(totals: Array, more: Array) -> Array:
    totals[:2] += more[:2]
    np.minimum(totals[2], more[2], out=totals[2])
    np.maximum(totals[3], more[3], out=totals[3])
    return totals


@kernel
def _add_responses(
    cross: Array, totals: Array, block: Array, X: Array, origin: Array, Y: Array, rows: Array
) -> None:
    for start in range(0, len(rows), len(block)):
        some = rows[start : start + len(block)]
        for first in range(0, X.shape[1], STRIP):
            last = min(X.shape[1], first + STRIP)
            _centre(block, np.intp(0), X, some, (first, last), origin, totals[first // STRIP])
            for c in range(Y.shape[1]):
                for j in range(first, last, LANES):
                    sums = load(cross, c, j, last - j)
                    for i in range(len(some)):
                        sums = sums + repeat(Y[start + i, c]) * load(block, i, j - first, LANES)
                    store(cross, c, j, last - j, sums)


def response_products(X: Array, origin: Array, Y: Array) -> tuple[Array, Array]:
    """Y'D for D = X - origin, and four rows of totals for D's columns."""
    X, p, width = read_only(X), len(origin), min(len(origin), STRIP)
    height = 2 * LANES if X.flags.c_contiguous else DEPTH

    def run(part: slice) -> tuple[Array, Array]:
        cross = np.zeros((Y.shape[1], p))
        totals = np.tile(_empty_totals(width), (-(-p // STRIP), 1, 1))
        block, rows = _padded(height, width), np.arange(part.start, part.stop)
        _add_responses(cross, totals, block, X, origin[None], Y[part], rows)
        return cross, totals.swapaxes(0, 1).reshape(4, -1)[:, :p]

    crosses, tallies = zip(*map_threads(run, long_parts(X, Y.shape[1] or 1)), strict=True)
    return reduce(operator.iadd, crosses), reduce(_merge_totals, tallies)


@strict_helper
def _add_residuals(
    outputs: tuple[Array, Array],
    X: Array,
    rows: Array,
    columns: Span,
    mean: Array,
    scores: Array,
    backward: Array,
) -> None:
    """Four rows stay in registers while every component is taken off them."""
    (distances, residuals), (first, last), end = outputs, columns, len(rows) - 1
    for a in range(0, len(rows), 4):
        b, c, d = min(a + 1, end), min(a + 2, end), min(a + 3, end)
        qa = qb = qc = qd = repeat(0)
        for j in range(first, last, LANES):
            count = last - j
            centre = load(mean, 0, j, count)
            ea, eb = load(X, rows[a], j, count) - centre, load(X, rows[b], j, count) - centre
            ec, ed = load(X, rows[c], j, count) - centre, load(X, rows[d], j, count) - centre
            for component in range(len(backward)):
                axis = load(backward, component, j, LANES)
                ea = ea + repeat(scores[a, component]) * axis
                eb = eb + repeat(scores[b, component]) * axis
                ec = ec + repeat(scores[c, component]) * axis
                ed = ed + repeat(scores[d, component]) * axis
            qa, qb, qc, qd = qa + ea * ea, qb + eb * eb, qc + ec * ec, qd + ed * ed
            if len(residuals):
                for i, cells in (a, ea), (b, eb), (c, ec), (d, ed):
                    store(residuals, i, j, count, cells)
        # At the end the four may be one row, which must be counted once.
        sums = distances[a] + total(qa), distances[b] + total(qb), distances[c] + total(qc)
        distances[d] += total(qd)
        distances[a], distances[b], distances[c] = sums


@kernel
def _project(
    outputs: tuple[Array, Array, Array],
    scratch: tuple[Array, Array, Array],
    X: Array,
    rows: Array,
    mean: Array,
    forward: Array,
    backward: Array,
) -> None:
    """`backward` is minus the reconstruction. If `forward` is empty, the scores are given."""
    (scores, distances, residuals), (block, block_scores, lines) = outputs, scratch
    p, k = X.shape[1], scores.shape[1]
    zero, no_totals, whole = np.intp(0), mean[:0], p < 0
    for start in range(0, len(rows), DEPTH):
        some, following = rows[start : start + DEPTH], rows[start + DEPTH : start + 2 * DEPTH]
        known = block_scores if len(forward) else scores[start:]
        if len(forward):
            for i in range(len(some)):
                for a in range(0, k, LANES):
                    store(block_scores, i, a, LANES, repeat(0))
            for first in range(0, p, STRIP):
                last = min(p, first + STRIP)
                _centre(block, zero, X, some, (first, last), mean, no_totals)
                if last < p:
                    listed = _list_lines(lines, zero, X, some, (last, last + STRIP))
                else:
                    listed = _list_lines(lines, zero, X, following, (zero, zero + STRIP))
                shape = len(some), last - first, k
                _add_product(block_scores, block, forward[first:], shape, whole, lines[:listed])
            for i in range(len(some) if len(scores) else 0):
                for a in range(0, k, LANES):
                    store(scores, start + i, a, k - a, load(block_scores, i, a, LANES))
        left = distances[start:], residuals[start:]
        for first in range(0, p if len(distances) else 0, RUN):
            _add_residuals(left, X, some, (first, min(p, first + RUN)), mean, known, backward)


def project(
    outputs: tuple[Array, Array, Array],
    X: Array,
    index: Array | None,
    mean: Array,
    projection: Array | None,
    reconstruction: Array | None,
) -> None:
    """Fill those of scores, squared distances (zero at first) and residuals that have rows.

    Without a projection, the scores are filled already.
    """
    X, p, k, origin = read_only(X), len(mean), outputs[0].shape[1], np.array(mean[None])
    width, forward, backward = min(p, STRIP), np.empty((0, 0)), np.empty((0, 0))
    if projection is not None:
        forward = _padded(p, k)
        forward[:p, :k] = projection
    if reconstruction is not None:
        backward = _padded(k, p)[:k]
        np.negative(reconstruction, out=backward[:, :p])

    def run(part: slice) -> None:
        rows = np.arange(part.start, part.stop) if index is None else index[part]
        lines = np.empty(DEPTH * (width // LANES + 2), np.intp)
        scratch = _padded(DEPTH, width), _padded(DEPTH, k), lines
        own = outputs[0][part], outputs[1][part], outputs[2][part]
        _project(own, scratch, X, rows, origin, forward, backward)

    n = len(X if index is None else index)
    map_threads(run, row_parts(n, p, min(TASKS, max(2, n // DEPTH))))
