"""Decision trees: our own, and trees and forests that another library fitted."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mvgen.data.checks import require_whole
from mvgen.data.training import Training
from mvgen.errors import InputError
from mvgen.limits import MAX_TREE_NODES
from mvgen.linalg.floats import Array
from mvgen.solvers.nodes import LEAF, NAN_RIGHT, NAN_STOPS, Nodes
from mvgen.steps.base import Imported, Predictor

NEAR_CUT = 0.02  # of the rows: those within a column's margin of a cut
_MARGIN_TREES = 16  # of a forest, enough to stand for the rest


class TreeModel(Predictor):
    """The mean, over one or more trees, of the value at the node that a row reaches."""

    takes_nan = True
    fits_gaps = True
    screens_input = True
    saved: ClassVar = {"nodes_": Nodes}

    nodes_: Nodes

    @property
    def n_values_(self) -> int:
        return self.nodes_.value.shape[1]

    def values(self, Z: Array) -> Array:
        from mvgen.solvers.cart import mean_of_trees

        return mean_of_trees(self.nodes_, Z)

    @property
    def expected_misses(self) -> float:
        """The share of new rows that one tree gets wrong, by Laplace's rule in each leaf; else 0.

        The training rows' own share says little, since a tree can learn them by heart.
        """
        nodes = self.nodes_
        if not self.classifies or len(nodes.roots) > 1:
            return 0.0
        sizes, shares = (each[nodes.feature == LEAF] for each in (nodes.size, nodes.value))
        right = (sizes * shares.max(axis=1) + 1) / (sizes + self.n_values_)
        return float(1 - sizes @ right / max(sizes.sum(), 1))

    def margins(self, Z: Array) -> Array:
        """For each column, the distance within which `NEAR_CUT` of the rows pass one of its cuts.

        It tells how finely the column must be resolved, and is infinite if fewer rows meet a cut.
        """
        nodes, roots = self.nodes_, self.nodes_.roots[:_MARGIN_TREES]
        row, node = np.repeat(np.arange(len(Z)), len(roots)), np.tile(roots, len(Z))
        rank, met = int(NEAR_CUT * len(row)), [np.empty((2, 0))]
        while (descends := nodes.feature[node] != LEAF).any():
            row, node = row[descends], node[descends]
            beyond = Z[row, nodes.feature[node]] - nodes.cut[node]
            met.append(np.array([np.abs(beyond), nodes.feature[node]]))
            node = np.where(beyond < 0, nodes.left[node], nodes.right[node])
        distance, column = (both := np.hstack(met))[:, np.lexsort(both)]
        first = np.searchsorted(column, np.arange(self.n_features_in_ + 1))
        margins = np.full(self.n_features_in_, np.inf)
        enough = np.diff(first) > rank
        margins[enough] = distance[first[:-1][enough] + rank]
        return margins

    def check_arrays(self) -> None:
        """The descent is compiled without bounds checks, so nothing unchecked may reach it."""
        nodes, n = self.nodes_, self.nodes_.feature.size
        require_node_count(n)
        vectors = nodes.feature, nodes.cut, nodes.left, nodes.right, nodes.missing, nodes.size
        if not (
            all(vector.shape == (n,) for vector in vectors)
            and (nodes.value.ndim, nodes.roots.ndim) == (2, 1)
            and len(nodes.value) == n
            and nodes.value.size
        ):
            raise InputError("the arrays of its nodes differ in shape")
        parents = np.flatnonzero(nodes.feature != LEAF)
        children = np.array([nodes.left[parents], nodes.right[parents]])
        reached = np.sort(np.append(children, nodes.roots))
        if not ((children > parents).all() and np.array_equal(reached, np.arange(n))):
            raise InputError("its nodes do not form trees")
        if not (
            LEAF <= nodes.feature.min() <= nodes.feature.max() < self.n_features_in_
            and NAN_STOPS <= nodes.missing.min() <= nodes.missing.max() <= NAN_RIGHT
            and np.isfinite(nodes.value).all()
            and not np.isnan(nodes.cut).any()
        ):
            raise InputError("a node's column, cut or value is out of range")

    def typical_rows(self, random: np.random.Generator, n_rows: int) -> Array:
        """Each column is drawn from around its own cuts."""
        nodes = self.nodes_
        rows = random.standard_normal((n_rows, self.n_features_in_))
        splits = np.flatnonzero((nodes.feature != LEAF) & (np.abs(nodes.cut) < 1e38))
        splits = splits[np.argsort(nodes.feature[splits], kind="stable")]
        columns, starts = np.unique(nodes.feature[splits], return_index=True)
        for column, cuts in zip(columns, np.split(nodes.cut[splits], starts)[1:], strict=True):
            scatter = cuts.std() or abs(cuts[0]) / 4 or 1.0
            rows[:, column] = random.choice(cuts, n_rows) + scatter * rows[:, column]
        return rows


def require_node_count(n_nodes: int) -> None:
    if n_nodes > MAX_TREE_NODES:
        raise InputError(f"it has {n_nodes:,} nodes; the limit is {MAX_TREE_NODES:,}")


@dataclass(eq=False, repr=False)
class Tree(TreeModel):
    """A classification tree: CART with the Gini index, as MATLAB's `fitctree` grows it.

    Nodes of at least `min_parent_size` rows are split, into leaves of at least `min_leaf_size`.
    `max_depth` counts the cuts on a path, and `max_splits` those in the tree. A row whose value is
    NaN at a cut stops there, and takes that node's class. A row of NaN alone has no answer.
    """

    example = "tree(max_depth=4)"
    classifies = True

    max_depth: int | None = None
    min_leaf_size: int = 1
    min_parent_size: int = 10
    max_splits: int | None = None

    def check_options(self) -> None:
        require_whole("min_leaf_size", self.min_leaf_size, 1)
        require_whole("min_parent_size", self.min_parent_size, 1)
        for name in ("max_depth", "max_splits"):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 0)

    def learn(self, data: Training) -> None:
        from mvgen.solvers.cart import grow_tree

        data.require_finite(allow_nan=True)
        self.nodes_ = grow_tree(data.X, data.truth, **self.get_params())
        require_node_count(len(self.nodes_.feature))


class ClassificationTrees(Imported, TreeModel):
    """An imported tree or forest whose values are class shares."""

    classifies = True


class RegressionTrees(Imported, TreeModel):
    """An imported tree or forest whose values are responses."""
