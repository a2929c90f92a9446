"""Classification trees by CART with the Gini index, and the descent of rows through trees.

Each column is sorted once. A node is a span of every column's sorted entries, and a split
partitions the spans stably, so they stay sorted. An entry holds a row number under the rank of its
value: the search never reads X, and compiles once whatever its dtype and layout.
"""

import numpy as np

from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.linalg.jit import cached
from mvgen.linalg.threads import map_threads, thread_count
from mvgen.solvers.nodes import LEAF, NAN_LEFT, NAN_STOPS, Nodes

ROW_BITS = 32
ROW_MASK = 2**ROW_BITS - 1
NAN_RANK = 2**31 - 1
TIE = 1e-14  # gains closer than this, for each row of the node, are equal
THREADED_CELLS = 100_000
MAX_COUNTS = 2**27  # nodes times classes
FREE_COUNTS, COUNTS_PER_ROW = 2**24, 256  # beyond the first, they must be in proportion to the rows

Table = tuple[Array, Array, Array]
"""The columns' sorted entries, the rows' classes, and room for each row's side of a cut."""
Layer = tuple[Array, Array, Array]
"""The nodes at one depth: class counts, columns, and the rows on either side of each cut. The
children of its splits, in order, are the next layer."""


def grow_tree(
    X: Array,
    codes: Array,
    max_depth: int | None,
    min_leaf_size: int,
    min_parent_size: int,
    max_splits: int | None,
) -> Nodes:
    """A tree for up to 65,536 classes, numbered from 0. X may hold NaN, but not infinity."""
    n = len(X)
    codes = codes.astype(np.uint16)  # unsigned, so that Numba does not test it for wraparound
    table = _sorted_entries(X), codes, np.empty(n, np.uint8)
    min_leaf_size = int(min(min_leaf_size, n))
    min_parent_size = int(min(max(min_parent_size, 2 * min_leaf_size), n + 1))
    splits_left = n if max_splits is None else max_splits
    spans, counts = np.array([[0, n]], np.int64), np.bincount(codes).astype(np.int64)[None, :]
    layers: list[Layer] = []
    n_counts, most_counts = 0, min(max(FREE_COUNTS, COUNTS_PER_ROW * n), MAX_COUNTS)
    while len(spans):
        if (n_counts := n_counts + counts.size) > most_counts:
            raise InputError(
                f"the tree is too large for so many classes: set max_splits to at most "
                f"{(most_counts // counts.shape[1] - 1) // 2}"
            )
        is_last = len(layers) == max_depth or splits_left == 0
        smallest = n + 1 if is_last else min_parent_size
        feature, gain, neighbours, spans, below = _split_layer(
            table, spans, counts, smallest, min_leaf_size
        )
        if (feature != LEAF).sum() > splits_left:
            feature[np.argsort(-gain, kind="stable")[splits_left:]] = LEAF
        layers.append((counts, feature, neighbours))
        split = feature != LEAF
        splits_left -= int(split.sum())
        spans, counts = spans[split].reshape(-1, 2), below[split].reshape(-1, counts.shape[1])
    return _assemble(X, *map(np.concatenate, zip(*layers, strict=True)))


def _sorted_entries(X: Array) -> Array:
    entries = np.empty(X.shape[::-1], np.int64)

    def sort_column(column: int) -> None:
        values = X[:, column].astype(np.float64)
        values[np.isnan(values)] = np.inf  # NumPy's vectorised sort does not take NaN
        _rank(values, np.argsort(values), entries[column])

    map_threads(sort_column, range(X.shape[1]), None if X.size > THREADED_CELLS else 1)
    return entries


@cached(nogil=True)
def _rank(values: Array, order: Array, entries: Array) -> None:
    rank, previous = 0, -np.inf
    for i in range(len(order)):
        value = values[order[i]]
        rank += value != previous
        previous = value
        entries[i] = (NAN_RANK if value == np.inf else rank) << ROW_BITS | order[i]


def _split_layer(
    table: Table, spans: Array, counts: Array, min_parent_size: int, min_leaf_size: int
) -> tuple[Array, ...]:
    """Each node's column, gain and neighbours, and its two children's spans and class counts."""
    n_nodes, n_classes = counts.shape
    results = (
        np.full(n_nodes, LEAF, np.int64),
        np.zeros(n_nodes),
        np.zeros((n_nodes, 2), np.int64),
        np.zeros((n_nodes, 2, 2), np.int64),
        np.zeros((n_nodes, 2, n_classes), np.int64),
    )
    sizes = spans[:, 1] - spans[:, 0]
    open_nodes = np.flatnonzero((sizes >= min_parent_size) & (counts.max(axis=1) < sizes))

    def split(nodes: Array) -> None:
        scratch = np.empty(max(sizes[nodes].max(initial=0) + 1, 2 * n_classes), np.int64)
        _split_nodes(nodes, table, scratch, spans, counts, min_leaf_size, results)

    if len(table[0]) * sizes[open_nodes].sum() < THREADED_CELLS:
        split(open_nodes)
    else:
        open_nodes = open_nodes[np.argsort(-sizes[open_nodes])]
        n_shares = min(len(open_nodes), 4 * thread_count())
        map_threads(split, [open_nodes[share::n_shares].copy() for share in range(n_shares)])
    return results


@cached(nogil=True)
def _split_nodes(
    nodes: Array,
    table: Table,
    scratch: Array,
    spans: Array,
    counts: Array,
    min_leaf_size: int,
    results: tuple[Array, ...],
) -> None:
    entries, codes, sides = table
    feature, gain, neighbours, child_spans, child_counts = results
    for node in nodes:
        start, stop = spans[node, 0], spans[node, 1]
        n_left = n_known = 0
        for column in range(len(entries)):
            run = entries[column, start:stop]
            found = _best_cut(run, codes, counts[node], scratch, min_leaf_size, gain[node])
            if found[1]:
                feature[node] = column
                gain[node], n_left, n_known = found
        if feature[node] == LEAF:
            continue
        run = entries[feature[node], start:stop]
        for i in range(len(run)):
            row, side = run[i] & ROW_MASK, (i >= n_left) + (i >= n_known)
            sides[row] = side
            if side < 2:  # rows with NaN stop at this node
                child_counts[node, side, codes[row]] += 1
        neighbours[node, 0] = run[n_left - 1] & ROW_MASK
        neighbours[node, 1] = run[n_left] & ROW_MASK
        child_spans[node, 0, 0], child_spans[node, 0, 1] = start, start + n_left
        child_spans[node, 1, 0], child_spans[node, 1, 1] = start + n_left, start + n_known
        for column in range(len(entries)):
            if column != feature[node]:
                _partition(entries[column, start:stop], sides, scratch)


@cached(nogil=True, error_model="numpy")
def _best_cut(
    run: Array, codes: Array, counts: Array, scratch: Array, min_leaf_size: int, to_beat: float
) -> tuple[float, int, int]:
    """The gain, the rows going left (0 if no cut beats `to_beat`) and the rows without NaN.

    With S for a sum of squared class counts, the fall in Gini impurity, times the rows, is
    S_left / n_left + S_right / n_right - n_known * S_node / n**2.
    """
    n_classes = len(counts)
    left, known = scratch[:n_classes], scratch[n_classes : 2 * n_classes]
    node_squares = 0
    for code in range(n_classes):
        left[code], known[code] = 0, counts[code]
        node_squares += counts[code] * counts[code]
    n_known, left_squares, right_squares = len(run), 0, node_squares
    while n_known and run[n_known - 1] >> ROW_BITS == NAN_RANK:
        n_known -= 1
        code = codes[run[n_known] & ROW_MASK]
        known[code] -= 1
        right_squares -= 2 * known[code] + 1
    unsplit = n_known * (node_squares / len(run) / len(run))
    tie = TIE * len(run)
    best, best_n_left = to_beat + unsplit + tie, 0
    for i in range(n_known - min_leaf_size):
        code = codes[run[i] & ROW_MASK]
        left_squares += 2 * left[code] + 1
        right_squares -= 2 * (known[code] - left[code]) - 1
        left[code] += 1
        n_left, n_right = float(i + 1), float(n_known - i - 1)
        scaled = left_squares * n_right + right_squares * n_left
        if scaled > best * (n_left * n_right):
            distinct = run[i] >> ROW_BITS != run[i + 1] >> ROW_BITS
            if distinct and i + 1 >= min_leaf_size:
                best, best_n_left = scaled / (n_left * n_right) + tie, i + 1
    return best - tie - unsplit, best_n_left, n_known


@cached(nogil=True)
def _partition(run: Array, sides: Array, scratch: Array) -> None:
    """Rows of side 0, then rows of side 1, each in their old order. No branch can mispredict."""
    n_left = n_right = np.uint64(0)
    for i in range(len(run)):
        entry = run[i]
        side = sides[entry & ROW_MASK]
        run[n_left] = scratch[n_right] = entry
        n_left += np.uint64(side == 0)
        n_right += np.uint64(side == 1)
    for j in range(n_right):
        run[n_left + j] = scratch[j]


def _assemble(X: Array, counts: Array, feature: Array, neighbours: Array) -> Nodes:
    """The layers as one tree, less the splits that change no label."""
    first_child = 2 * np.cumsum(feature != LEAF) - 1
    kept = np.ones(len(feature), np.bool_)
    _merge_leaves(feature, first_child, counts, counts.argmax(axis=1), kept)
    new_number = np.cumsum(kept) - 1
    counts, feature, neighbours = counts[kept], feature[kept], neighbours[kept]
    splits = feature != LEAF
    left = np.where(splits, new_number[np.where(splits, first_child[kept], 0)], LEAF)
    below, above = X[neighbours.T, feature].astype(np.float64)
    halfway = below / 2 + above / 2
    size = counts.sum(axis=1)
    return Nodes(
        feature=feature,
        cut=np.where(splits, np.where(halfway > below, halfway, above), 0.0),
        left=left,
        right=np.where(splits, left + 1, LEAF),
        missing=np.full(len(feature), NAN_STOPS),
        value=counts / size[:, None],
        size=size,
        roots=np.array([0]),
    )


@cached(nogil=True)
def _merge_leaves(
    feature: Array, first_child: Array, counts: Array, label: Array, kept: Array
) -> None:
    """From the bottom up, undo each split into two leaves that gets no more rows right."""
    for node in range(len(feature) - 1, -1, -1):
        left, right = first_child[node], first_child[node] + 1
        if feature[node] != LEAF and feature[left] == LEAF and feature[right] == LEAF:
            apart = counts[left, label[left]] + counts[right, label[right]]
            if apart <= counts[left, label[node]] + counts[right, label[node]]:
                feature[node] = LEAF
                kept[left] = kept[right] = False


def mean_of_trees(nodes: Nodes, Z: Array) -> Array:
    """For each float64 row, the mean over the trees of the value at the node that it reaches."""
    total = np.zeros((len(Z), nodes.value.shape[1]))
    arrays = nodes.feature, nodes.cut, nodes.left, nodes.right, nodes.missing, nodes.value
    _add_trees(np.require(Z, requirements=["C", "W"]), nodes.roots, arrays, total)
    return total / len(nodes.roots)


@cached(nogil=True)
def _add_trees(Z: Array, roots: Array, nodes: tuple[Array, ...], total: Array) -> None:
    """All rows go down a level at a time: their steps overlap, and no branch follows the data."""
    feature, cut, left, right, missing, value = nodes
    reached, moving = np.empty(len(Z), np.uint32), np.empty(len(Z), np.uint32)
    for root in roots:
        for row in range(len(Z)):
            reached[row], moving[row] = root, row
        n_moving = 0 if feature[root] == LEAF else len(Z)
        while n_moving:
            n_still = np.uint64(0)
            for i in range(n_moving):
                row = moving[i]
                node = reached[row]
                x = Z[row, np.uint32(feature[node])]
                goes_left = x < cut[node]
                if x != x:
                    if missing[node] == NAN_STOPS:
                        continue
                    goes_left = missing[node] == NAN_LEFT
                child = np.uint32(right[node] + goes_left * (left[node] - right[node]))
                reached[row], moving[n_still] = child, row
                n_still += np.uint64(feature[child] != LEAF)
            n_moving = int(np.int64(n_still))
        for row in range(len(Z)):
            for output in range(value.shape[1]):
                total[row, output] += value[reached[row], output]
