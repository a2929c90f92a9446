"""The Python forward pass and the tree's fit, beside scikit-learn and SciPy.

python -m benchmarks.forward [forward|tree]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.signal import savgol_filter
from sklearn import cross_decomposition, decomposition, ensemble, preprocessing, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import mvgen
from benchmarks.timing import best_time, duration, print_table

Case = tuple[str, Callable[[], object], Callable[[], object]]


def table(n: int, p: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Low rank plus noise and an offset, with a response and three overlapping classes."""
    random = np.random.default_rng(0)
    factors = random.standard_normal((n, 4))
    X = factors @ random.standard_normal((4, p)) + 0.3 * random.standard_normal((n, p)) + 5
    y = factors[:, 0] + factors[:, 1] ** 2 + 0.5 * random.standard_normal(n)
    return X, y, np.digitize(y, [0, 1.5])


def snv_savgol(X: np.ndarray) -> np.ndarray:
    scaled = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)
    return savgol_filter(scaled, 15, 2, deriv=1)


def forward_cases() -> Iterator[Case]:
    pls = partial(cross_decomposition.PLSRegression, 10, scale=False)
    forest = ensemble.RandomForestClassifier(100, max_depth=10, random_state=0)
    chains = [
        (
            (100_000, 52, "transform"),
            [mvgen.Standardize(), mvgen.PCA(12)],
            make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(12)),
        ),
        ((100_000, 52, "transform"), [mvgen.PCA(12)], decomposition.PCA(12)),
        ((20_000, 401, "predict"), [mvgen.PLS(10)], pls()),
        (
            (20_000, 401, "predict"),
            [mvgen.SNV(), mvgen.SavGol(15, 2, deriv=1), mvgen.PLS(10)],
            make_pipeline(preprocessing.FunctionTransformer(snv_savgol), pls()),
        ),
        ((100_000, 20, "classify"), [mvgen.LDA()], LinearDiscriminantAnalysis()),
        (
            (100_000, 6, "classify"),
            [mvgen.PCA(2), mvgen.Tree()],
            make_pipeline(decomposition.PCA(2), tree.DecisionTreeClassifier(min_samples_split=10)),
        ),
        ((10_000, 10, "classify"), [], forest),
    ]
    for (n, p, task), steps, peer in chains:
        X, y, labels = table(n, p)
        training = X[:2_000], (labels if task == "classify" else y)[:2_000]
        peer.fit(*training)
        model = mvgen.Pipeline(*steps).fit(*training) if steps else mvgen.convert(peer)
        method = "transform" if task == "transform" else "predict"
        for rows in (X[:1], X):
            title = f"{model.describe()}: {method} {len(rows):,} x {p}"
            yield title, partial(getattr(peer, method), rows), partial(getattr(model, method), rows)


def tree_cases() -> Iterator[Case]:
    for n, p in ((4_000, 6), (1_000, 300), (200_000, 10)):
        X, _, labels = table(n, p)
        peer = partial(tree.DecisionTreeClassifier(min_samples_split=10).fit, X, labels)
        yield f"Tree: fit {n:,} x {p}", peer, partial(mvgen.Tree().fit, X, labels)


def timed(case: Case) -> list[str]:
    title, *works = case
    theirs, ours = (best_time(work, budget=0.15) for work in works)
    return [title, duration(theirs), duration(ours), f"{theirs / ours:.1f}x"]


def main() -> None:
    suites = {"forward": forward_cases, "tree": tree_cases}
    cases = (case for name in sys.argv[1:] or suites for case in suites[name]())
    print_table(["Work", "scikit-learn and SciPy", "mvgen", "Ratio"], map(timed, cases))


if __name__ == "__main__":
    main()
