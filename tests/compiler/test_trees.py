import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import mvgen
from mvgen import Pipeline, Standardize, Tree
from tests.models import fitted

both_forms = pytest.mark.parametrize("target", ["portable", "native", "avr"])


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


@both_forms
@pytest.mark.parametrize(
    "low, high", [(16.000001907348633, 16.000003814697266), (0, 8e-7), (-1, 1), (-3e38, -2e38)]
)
def test_neighbouring_values_part_as_in_python(generate, low, high, target):
    model = Tree(min_parent_size=2).fit(column(low, high), ["low", "high"])
    cut = np.float32(low / 2 + high / 2)
    near = [np.nextafter(cut, np.float32(side)) for side in (-np.inf, np.inf)]
    rows = column(low, high, cut, *near, 0.0, -0.0, dtype=np.float32)
    labels = generate(model, target=target).compile().predict(rows)
    assert list(labels[:2]) == ["low", "high"]
    assert list(labels) == list(model.predict(rows))


@both_forms
def test_standardizing_first_keeps_cuts_exact(generate, target):
    random = np.random.default_rng(0)
    X = random.integers(0, 40, (400, 3)) * 0.2 + 1000
    model = Pipeline(Standardize(), Tree()).fit(X, random.integers(3, size=400))
    rows = (random.integers(0, 80, (5000, 3)) * 0.1 + 1000).astype(np.float32)
    assert (generate(model, target=target).compile().predict(rows) == model.predict(rows)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scikit_learn_narrows_to_float32_first(generate, dtype):
    tree = DecisionTreeClassifier().fit(column(0, 1), [0, 1])
    rows = column(0.5, 0.5 + 1e-9, 0.5 + 1e-7)
    assert list(generate(tree, dtype=dtype).compile().predict(rows)) == list(tree.predict(rows))


@both_forms
@pytest.mark.parametrize(
    "model",
    [
        Tree(),
        DecisionTreeClassifier(random_state=0),
        RandomForestClassifier(13, max_depth=5, random_state=0),
        ExtraTreesClassifier(3, max_depth=5, random_state=0),
    ],
)
def test_missing_values_follow_each_models_rule(generate, model, target):
    random = np.random.default_rng(0)
    X = random.standard_normal((600, 4)).astype(np.float32)
    y = (X[:, 0] > 0).astype(int) + (X[:, 1] * X[:, 2] > 0)
    X[(random.random(X.shape) < 0.15) | ((y == 2)[:, None] & (np.arange(4) == 3))] = np.nan
    X[::2] *= -1  # NaN of either sign
    X = X[~np.isnan(X).all(axis=1)]
    library = generate(model.fit(X[:400], y[:400]), target=target).compile()
    assert (library.run("predict", X)[0] == np.isnan(X).any(axis=1)).all()
    assert library.run("predict", np.full(4, np.nan))[0] == -3
    assert mvgen.convert(model).predict(np.full(4, np.nan)) is None
    assert (library.predict(X) == model.predict(X)).all()
    assert library.predict_proba(X) == pytest.approx(model.predict_proba(X), abs=1e-6)
    assert library.predict(np.array([1, 1, 1, np.inf])) is None


def test_branches_with_one_label_are_merged(generate):
    X, y = column(*range(12)), [0, 0, 0, 1, 0, 0, 1, 1, 1, 1, 1, 1]
    tree = DecisionTreeClassifier(min_samples_leaf=3).fit(X, y)
    assert tree.get_n_leaves() == 3
    source = generate(tree).source.read_text()
    assert "tree of 1 splits" in source and "tree of 2 splits" in source  # for labels; for shares


@both_forms
def test_a_tree_without_splits(generate, target):
    model = Tree(max_depth=0).fit(column(1, 2, 3), ["a", "b", "b"])
    assert mvgen.verify(generate(model, target=target)).ok


def test_a_very_deep_tree_becomes_a_table(generate):
    X = column(*range(400))
    model = Tree(min_parent_size=2).fit(X, np.arange(400) % 2)
    code = generate(model)
    assert "while (place <" in code.source.read_text()
    assert (code.compile().predict(X) == np.arange(400) % 2).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"dtype": "float64"}, {"target": "native"}, {"dtype": "fixed"}, {"updatable": True}],
)
def test_tied_votes_go_scikit_learns_way(generate, options):
    model = fitted("tied_forest")[0]
    library = generate(model, **options).compile()
    X = np.random.default_rng(1).standard_normal((20_000, 4)).astype(np.float32)
    if scale := library.interface["input_scale"]:
        offset = library.interface["input_offset"]
        X = np.rint((X - offset) / scale) * scale + offset
    second, first = np.sort(model.original.predict_proba(X), axis=1)[:, -2:].T
    assert (first == second).sum() > 50 and ((first > second) & (first < second + 1e-12)).any()
    assert (library.predict(X) == model.original.predict(X)).all()
