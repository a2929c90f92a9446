"""`mvgen.compile` beside ONNX Runtime, scikit-learn and hand-folded NumPy: float32, one thread.

Arguments, if any, choose the works whose titles contain them.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import mvgen
from benchmarks.timing import best_time, duration, print_table

Method = Callable[[np.ndarray], Any]


@dataclass
class Work:
    X: np.ndarray
    ours: Method
    peers: dict[str, Method]


def data(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Low rank, noise and an offset; and a response."""
    random = np.random.default_rng(0)
    scores = random.standard_normal((n, 12)) * 0.8 ** np.arange(12)
    X = scores @ random.standard_normal((12, p)) + 0.1 * random.standard_normal((n, p)) + 5
    return X.astype(np.float32), scores[:, :3].sum(axis=1) + 0.3 * random.standard_normal(n)


def onnx(model: Any, X: np.ndarray) -> Method:
    last = model[-1] if hasattr(model, "steps") else model
    options = {id(last): {"zipmap": False}} if hasattr(last, "classes_") else None
    graph = skl2onnx.to_onnx(model, X[:1], options=options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
    first, name = [session.get_outputs()[0].name], session.get_inputs()[0].name
    return lambda rows: session.run(first, {name: rows})[0]


def folded(function: Method, X: np.ndarray) -> Method:
    """An affine function as one float32 product on centred rows, as one would fold it by hand."""
    centre = X[:2000].mean(axis=0)
    bias = function(centre[None].astype(float))[0]
    weights = function(centre + np.eye(X.shape[1])) - bias
    weights, bias = weights.astype(np.float32), bias.astype(np.float32)
    return lambda rows: (rows - centre) @ weights + bias


def uncentred(function: Method, X: np.ndarray) -> Method:
    """Faster, but with the mean in the bias, where it costs digits; and with no check of rows."""
    bias = function(np.zeros((1, X.shape[1])))[0]
    weights = (function(np.eye(X.shape[1])) - bias).astype(np.float32)
    return lambda rows: rows @ weights + bias.astype(np.float32)


def linear_peers(model: Any, method: str, X: np.ndarray) -> dict[str, Method]:
    function = getattr(model, method)
    return {
        "ONNX Runtime": onnx(model, X),
        "scikit-learn": function,
        "NumPy": folded(function, X),
        "NumPy, uncentred": uncentred(function, X),
    }


def pca(n: int, p: int, k: int) -> Work:
    X, _ = data(n, p)
    model = make_pipeline(StandardScaler(), PCA(k)).fit(X[:2000].astype(float))
    return Work(
        X, mvgen.compile(model, sample=X[:2000]).transform, linear_peers(model, "transform", X)
    )


def pls(n: int, p: int) -> Work:
    X, y = data(n, p)
    model = PLSRegression(10, scale=False).fit(X[:500].astype(float), y[:500])
    return Work(X, mvgen.compile(model, sample=X[:500]).predict, linear_peers(model, "predict", X))


def classifier(model: Any, n: int, p: int, n_train: int) -> Work:
    X, y = data(n, p)
    model.fit(X[:n_train], np.digitize(y[:n_train], np.quantile(y, np.arange(1, 7) / 7)))
    peers = {"ONNX Runtime": onnx(model, X), "scikit-learn": model.predict}
    return Work(X, mvgen.compile(model, sample=X[:n_train]).predict, peers)


def forest(n: int) -> Work:
    from benchmarks.forest_peers import compiled_forests

    model = RandomForestClassifier(100, max_depth=10, random_state=0)
    work = classifier(model, n, 20, 2000)
    work.peers |= compiled_forests(model)
    return work


def snv_chain(n: int, p: int) -> Work:
    X, y = data(n, p)
    chain = mvgen.SNV(), mvgen.SavGol(15, 2, deriv=1), mvgen.PLS(10)
    model = mvgen.Pipeline(*chain).fit(X[:500], y[:500])
    last = model.steps[-1]
    weights, bias = last.weights_[:, 0], last.bias_ - last.mean_ @ last.weights_
    weights, bias = weights.astype(np.float32), bias.astype(np.float32)

    def by_hand(rows: np.ndarray) -> np.ndarray:
        snv = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, ddof=1, keepdims=True)
        return savgol_filter(snv, 15, 2, deriv=1) @ weights + bias

    return Work(X, mvgen.compile(model).predict, {"NumPy and SciPy": by_hand})


def diagnose(n: int, p: int, k: int) -> Work:
    X, _ = data(n, p)
    model = mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(k)).fit(X[:2000])
    scaler, latent = model.steps
    arrays = scaler.mean_, 1 / scaler.scale_, latent.projection_, 1 / latent.score_variance_
    mean, scale, coeff, inverse = (array.astype(np.float32) for array in arrays)

    def by_hand(rows: np.ndarray) -> np.ndarray:
        z = (rows - mean) * scale
        scores = z @ coeff
        z -= scores @ coeff.T
        return np.square(scores) @ inverse + np.vecdot(z, z)

    library = mvgen.compile(model)
    return Work(X, lambda rows: np.add(*library.diagnose(rows)[:2]), {"NumPy": by_hand})


def tree() -> Any:
    return make_pipeline(PCA(2), DecisionTreeClassifier(max_leaf_nodes=500, random_state=0))


WORKS: dict[str, Callable[[], Work]] = {
    "Standardize + PCA 52 -> 12": lambda: pca(100_000, 52, 12),
    "PLS, 401 channels": lambda: pls(20_000, 401),
    "PCA 6 -> 2 + tree of 999 nodes": lambda: classifier(tree(), 100_000, 6, 4000),
    "SNV + SavGol + PLS, 401 channels": lambda: snv_chain(20_000, 401),
    "diagnose, Standardize + PCA 52 -> 9": lambda: diagnose(100_000, 52, 9),
    "Forest of 100 trees of depth 10": lambda: forest(20_000),
    "Standardize + PCA 7 -> 3": lambda: pca(500_000, 7, 3),
    "Standardize + PCA 333 -> 5": lambda: pca(20_000, 333, 5),
    "Standardize + PCA 1,001 -> 47": lambda: pca(5_000, 1001, 47),
    "PLS, 13 channels": lambda: pls(500_000, 13),
    "LDA, 30 inputs, 7 classes": lambda: classifier(
        LinearDiscriminantAnalysis(), 100_000, 30, 2000
    ),
}


def _require_same_answers(work: Work) -> None:
    rows = work.X[:1000]
    ours = work.ours(rows)
    for name, peer in work.peers.items():
        close = np.isclose(np.reshape(peer(rows), ours.shape), ours, 1e-2, 1e-2)
        assert close.mean() > 0.99, f"{name} computes something else"


def _rows() -> Iterator[list[str]]:
    for title, make in WORKS.items():
        if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
            continue
        work = make()
        _require_same_answers(work)
        for X in (work.X[:1], work.X):
            ours, *theirs = (
                best_time(lambda f=f, X=X: f(X), 0.2) for f in (work.ours, *work.peers.values())
            )
            ratios = sorted(zip(theirs, work.peers, strict=True))
            peers = "; ".join(f"{name} {seconds / ours:.1f}x" for seconds, name in ratios)
            yield [title, f"{len(X):,}", duration(ours), peers]


if __name__ == "__main__":
    with threadpool_limits(1):
        print_table(["Work", "Rows", "mvgen", "Times faster than"], _rows())
