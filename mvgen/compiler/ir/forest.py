"""Decision trees as the generated code holds them: pruned, with cuts in its own number type."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mvgen.errors import InputError
from mvgen.solvers.nodes import NAN_STOPS, Nodes

BELOW, ABOVE, MISSING = range(3)

ByRank = Callable[[NDArray], NDArray]  # of a number's place among all that its type can hold


@dataclass(frozen=True, eq=False)
class Forest:
    """Splits, each leading on to a place: split i is place i, and leaf i is place n_splits + i."""

    feature: NDArray
    cut: NDArray
    next: NDArray  # a column for BELOW the cut, for ABOVE or at it, and for MISSING if NaN may come
    roots: NDArray
    n_leaves: int
    values: NDArray | None  # a row for each leaf; None if a leaf's number is its class
    standardizers: tuple[tuple[NDArray, NDArray], ...] = ()  # (mean, scale) still to fold into cuts

    @property
    def n_splits(self) -> int:
        return len(self.cut)

    @property
    def takes_nan(self) -> bool:
        return self.next.shape[1] > MISSING

    @property
    def depth(self) -> int:
        places, depth = self.roots, 0
        while len(places := places[places < self.n_splits]):
            places, depth = np.unique(self.next[places]), depth + 1
        return depth

    def evaluate(self, rows: NDArray) -> NDArray:
        for mean, scale in self.standardizers:
            rows = (rows - mean) / scale
        places = np.tile(self.roots, (len(rows), 1))
        while len((open_ := np.nonzero(places < self.n_splits))[0]):
            splits = places[open_]
            above = rows[open_[0], self.feature[splits]] >= self.cut[splits]
            places[open_] = self.next[splits, above.astype(int)]
        leaves = places - self.n_splits
        if self.values is None:
            return leaves.astype(np.int32)
        return self.values[leaves].sum(axis=1, dtype=self.values.dtype)

    def with_float_cuts(self, dtype: np.dtype) -> "Forest":
        """Cuts that send every value of this type the way that the reference does."""
        bits = np.dtype(f"i{dtype.itemsize}")

        def value_of(rank: NDArray) -> NDArray:
            return np.copysign(np.abs(rank).astype(bits).view(dtype), rank, dtype=dtype)

        largest = int(np.finfo(dtype).max.view(bits))
        return self._with_cuts(value_of, -largest, largest, value_of)

    def with_integer_cuts(self, scale: NDArray, offset: NDArray, dtype: np.dtype) -> "Forest":
        """The same for counts that stand for offset + scale * count."""
        scale, offset, limits = scale[self.feature], offset[self.feature], np.iinfo(dtype)
        return self._with_cuts(
            lambda count: offset + scale * count, limits.min, limits.max, lambda c: c.astype(dtype)
        )

    def _with_cuts(self, value_of: ByRank, low: int, high: int, cut_of: ByRank) -> "Forest":
        first = self._first_above(value_of, low, high)
        branches = self.next.copy()
        unreachable = first > high
        branches[unreachable, ABOVE] = branches[unreachable, BELOW]
        return replace(self, cut=cut_of(np.minimum(first, high)), next=branches, standardizers=())

    def _first_above(self, value_of: ByRank, low: int, high: int) -> NDArray:
        """For each split, by bisection, the first rank in low..high+1 that does not go below."""
        standardizers = [(m[self.feature], s[self.feature]) for m, s in self.standardizers]
        below, above = np.full(self.n_splits, low - 1), np.full(self.n_splits, high + 1)
        for _ in range((high - low + 2).bit_length()):
            middle = np.maximum((below >> 1) + (above >> 1) + (below & above & 1), below + 1)
            values = value_of(middle).astype(float)
            with np.errstate(over="ignore"):
                for mean, scale in standardizers:
                    values = (values - mean) / scale
            goes_below = (values < self.cut) & (middle < above)
            below, above = np.where(goes_below, middle, below), np.where(goes_below, above, middle)
        return above

    def with_resting_leaves(self) -> "Forest":
        """With entries for the leaves too, each leading to itself, so that a walk may overrun."""
        leaves = np.arange(self.n_leaves) + self.n_splits
        return replace(
            self,
            feature=np.pad(self.feature, (0, self.n_leaves)),
            cut=np.pad(self.cut, (0, self.n_leaves)),
            next=np.vstack([self.next, np.tile(leaves[:, None], self.next.shape[1])]),
        )

    def padded(self, n_splits: int) -> "Forest":
        """The same trees in tables of a set size, which another fit can then fill."""
        spare = n_splits - self.n_splits
        if spare < 0:
            raise InputError(
                f"the tree has {self.n_splits} splits, but the code has room for {n_splits}; "
                f"fit it with max_splits={n_splits}, or generate the code again"
            )

        def grown(table: NDArray, rows: int) -> NDArray:
            return np.pad(table, [(0, rows)] + [(0, 0)] * (table.ndim - 1))

        def moved(places: NDArray) -> NDArray:
            return places + spare * (places >= self.n_splits)

        # A NaN that stops at a split makes a leaf of that too.
        n_leaves = self.n_leaves if self.values is None else 2 * n_splits + len(self.roots)
        return replace(
            self,
            feature=grown(self.feature, spare),
            cut=grown(self.cut, spare),
            next=grown(moved(self.next), spare),
            roots=moved(self.roots),
            n_leaves=n_leaves,
            values=None if self.values is None else grown(self.values, n_leaves - self.n_leaves),
        )


def pruned_forest(nodes: Nodes, values: NDArray | None, takes_nan: bool) -> Forest:
    """A model's trees, less every split whose branches all give one answer.

    `values` has a row for each node. Without it, a node's answer is its class.
    """
    is_split = nodes.feature >= 0
    if values is None:
        answers, n_leaves = nodes.value.argmax(axis=1), nodes.value.shape[1]
    else:
        is_answer = ~is_split | (takes_nan & (nodes.missing == NAN_STOPS))
        values, numbers = np.unique(values[is_answer], axis=0, return_inverse=True)
        answers, n_leaves = np.zeros(len(is_split), int), len(values)
        answers[is_answer] = numbers.ravel()

    # Until the splits are counted, leaf i is written ~i. Children come after their parents.
    place = (~answers).tolist()
    kept: list[list[int]] = []
    columns = np.flatnonzero(is_split), *(a[is_split] for a in (nodes.left, nodes.right))
    splits = np.column_stack([*columns, nodes.missing[is_split]])[::-1].tolist()
    for node, left, right, missing in splits:
        branches = [place[left], place[right]]
        if takes_nan:
            branches.append((place[node], *branches)[missing])
        if len(set(branches)) == 1:
            place[node] = branches[0]
        else:
            place[node] = len(kept)
            kept.append([node, *branches])

    def numbered(places: NDArray) -> NDArray:
        return np.where(places < 0, len(kept) + ~places, len(kept) - 1 - places)

    table = np.array(kept[::-1], int).reshape(-1, 3 + takes_nan)
    return Forest(
        feature=nodes.feature[table[:, 0]],
        cut=nodes.cut[table[:, 0]],
        next=numbered(table[:, 1:]),
        roots=numbered(np.array(place)[nodes.roots]),
        n_leaves=n_leaves,
        values=values,
    )
