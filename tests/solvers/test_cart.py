import os
import threading
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier

from mvgen import InputError, Tree
from mvgen.linalg.threads import map_threads, split_evenly, thread_count
from mvgen.solvers.nodes import LEAF
from tests.support import dataset


def noisy_classes(n, p, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    return X, np.digitize(X[:, 0] * X[:, -1] + random.normal(0, 0.3, n), [-0.3, 0.3])


def test_matlabs_tree_on_iris():
    iris = dataset("iris")
    nodes = Tree().fit(iris.iloc[:, :4], iris["species"]).nodes_
    assert (nodes.feature + 1).tolist() == [3, 0, 4, 3, 0, 4, 0, 0, 0]
    assert_allclose(nodes.cut[nodes.feature != LEAF], [2.45, 1.75, 4.95, 1.65], rtol=1e-15)
    assert (nodes.value.argmax(axis=1) + 1).tolist() == [1, 1, 2, 2, 3, 2, 3, 2, 3]
    assert nodes.size.tolist() == [150, 50, 100, 54, 46, 48, 6, 47, 1]


def textbook_tree(X, y, min_leaf, min_parent):
    """(class, column, cut, left, right), or (class,) at a leaf, in exact arithmetic."""

    def impurity(labels):
        return 1 - sum(Fraction(int(count), len(labels)) ** 2 for count in np.bincount(labels))

    label, best, best_gain = int(np.bincount(y).argmax()), None, 0
    for column, x in enumerate(X.T if len(y) >= min_parent else []):
        values = np.unique(x[~np.isnan(x)])
        for cut in (values[1:] + values[:-1]) / 2:
            sides = x < cut, x >= cut
            if min(side.sum() for side in sides) >= min_leaf:
                gain = sum(int(side.sum()) * (impurity(y) - impurity(y[side])) for side in sides)
                if gain > best_gain:
                    best, best_gain = (column, cut, sides), gain
    if best is None:
        return (label,)
    column, cut, sides = best
    below = [textbook_tree(X[side], y[side], min_leaf, min_parent) for side in sides]
    pairs = zip(sides, below, strict=True)
    gained = sum((y[side] == child[0]).sum() - (y[side] == label).sum() for side, child in pairs)
    if all(len(child) == 1 for child in below) and gained <= 0:
        return (label,)
    return (label, column, cut, *below)


def as_tuples(nodes, node=0):
    label = nodes.value[node].argmax()
    if nodes.feature[node] == LEAF:
        return (label,)
    below = (as_tuples(nodes, child[node]) for child in (nodes.left, nodes.right))
    return (label, nodes.feature[node], nodes.cut[node], *below)


@pytest.mark.parametrize("seed", range(40))
def test_ties_gaps_and_merging_follow_the_textbook(seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 6, (60, 3)).astype(float)
    y = np.unique((X[:, 0] + random.integers(0, 4, 60)) // 3, return_inverse=True)[1]
    X[random.random(X.shape) < 0.1 * (seed % 2)] = np.nan
    leaf, parent = random.integers(1, 4), random.integers(2, 12)
    tree = Tree(min_leaf_size=leaf, min_parent_size=parent).fit(X, y)
    assert as_tuples(tree.nodes_) == textbook_tree(X, y, leaf, parent)


def test_a_large_tree_predicts_as_scikit_learns():
    X, y = noisy_classes(30_000, 5)
    X = X.astype(np.float32)
    peer = DecisionTreeClassifier(max_depth=6, min_samples_leaf=200).fit(X, y)
    assert_array_equal(Tree(max_depth=6, min_leaf_size=200).fit(X, y).predict(X), peer.predict(X))


@pytest.mark.parametrize(
    "pair", [(0, 1e-7), (1, np.nextafter(1, 2)), (1e308, 1.7e308), (0, 5e-324), (-1e308, 1e308)]
)
def test_any_two_values_are_told_apart(pair):
    tree = Tree(min_parent_size=2).fit(pair, ["low", "high"])
    assert len(tree.nodes_.feature) == 3
    assert tree.predict(pair).tolist() == ["low", "high"]


def test_the_two_zeros_are_one_value():
    assert len(Tree(min_parent_size=2).fit([-0.0, 0.0], [0, 1]).nodes_.feature) == 1


def test_nan_stops_at_its_node():
    tree = Tree(min_parent_size=2).fit([[x, 7] for x in (0, 0, 1, 1, 1)], list("aabbb"))
    assert tree.predict([[np.nan, 7], [0, 7]]).tolist() == ["b", "a"]
    assert_allclose(tree.predict_proba([[np.nan, 7]]), [[0.4, 0.6]])
    assert tree.predict([[np.inf, 7], [np.nan, np.nan]]).tolist() == [None, None]


def test_a_very_deep_tree():
    x = np.arange(3_000)
    assert_array_equal(Tree(min_parent_size=2).fit(x, x % 2).predict(x), x % 2)


@pytest.mark.parametrize("most", [0, 1, 5, 20])
def test_the_number_of_splits_is_capped(most):
    splits = (Tree(max_splits=most).fit(*noisy_classes(2_000, 3)).nodes_.feature != LEAF).sum()
    assert most / 2 <= splits <= most


def test_a_capped_layer_keeps_its_best_split():
    x, y = np.arange(40), [0] * 10 + [1] + [0] * 9 + [2] * 10 + [3] * 10
    assert Tree(max_splits=2).fit(x, y).predict([19, 25, 35]).tolist() == [0, 2, 3]


def test_bad_input():
    with pytest.raises(InputError, match="Tree: X holds infinity in row 1, column 0"):
        Tree().fit([0, np.inf], [0, 1])
    with pytest.raises(InputError, match="min_leaf_size must be"):
        Tree(min_leaf_size=0).fit([0, 1], [0, 1])


def test_threads_keep_order_nest_and_pass_errors_on():
    nested = map_threads(lambda n: sum(map_threads(abs, range(n), 4)), range(50), 4)
    assert nested == [n * (n - 1) // 2 for n in range(50)]
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda n: 1 / n, range(-20, 20), 4)
    assert split_evenly(5, 2) == [slice(0, 2), slice(2, 5)]


def test_threads_can_be_capped(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(map_threads(lambda _: threading.get_ident(), range(10_000))) == {
        threading.get_ident()
    }
    assert thread_count() == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_has_threads_of_its_own():
    def meet():
        barrier = threading.Barrier(2, timeout=20)
        return sorted(map_threads(lambda _: barrier.wait(), range(2), 2))

    assert meet() == [0, 1]
    if (child := os.fork()) == 0:
        try:
            os._exit(meet() != [0, 1])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
