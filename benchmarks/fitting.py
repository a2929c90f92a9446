"""Fitting, beside the fastest Python peers.

    python -m benchmarks.fitting [--more] [--alone] [WORD ...]

Words choose the rows whose titles hold one of them. `--more` runs other shapes, types and layouts
than the headline ones; `--alone` leaves the peers out. The peers set no alarm limits, and mvgen
works its own out on first need, so their cost has a column of its own.
"""

import argparse
import contextlib
import io
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mvgen
from benchmarks.timing import best_time, duration, print_table

Work = Callable[[], object]
SLOW = 1.0  # seconds: work that takes longer is timed once
SETTLE = 0.15  # seconds for the threads of the last contender's BLAS to stop spinning


class Contest(NamedTuple):
    ours: Work
    peers: dict[str, Work]
    limits: Work | None = None
    """The limits of the model that `ours` fitted last."""


class Case(NamedTuple):
    title: str
    prepare: Callable[[], Contest]
    target: float | None


def low_rank(
    n: int, p: int, m: int = 1, form: str = "", noise: float = 0.1
) -> tuple[Any, np.ndarray]:
    """X of rank 10 at most, plus noise and an offset; and m responses that depend on it."""
    random = np.random.default_rng(0)
    scores = random.standard_normal((n, min(10, p)))
    X = scores @ random.standard_normal((min(10, p), p)) + 5
    X += 3.5 * noise * random.random((n, p))
    Y = scores @ random.standard_normal((min(10, p), m)) + 0.1 * random.standard_normal((n, m))
    if form == "DataFrame":
        import pandas as pd

        return pd.DataFrame(X, columns=[f"x{j}" for j in range(p)]).copy(), Y
    dtype = np.float32 if form == "float32" else np.float64
    return np.asarray(X, dtype, "F" if form == "Fortran order" else "C"), Y.astype(dtype)


def pca(n: int, p: int, k: int | None = 10, form: str = "", function: bool = False) -> Contest:
    def peer() -> object:
        from sklearn.decomposition import PCA

        return PCA(k).fit_transform(X)

    def ours() -> object:
        return mvgen.pca(X, num_components=k) if function else model.fit_transform(X)

    model, (X, _) = mvgen.PCA(k), low_rank(n, p, form=form)
    return Contest(ours, {"scikit-learn": peer}, None if function else lambda: model.limits_)


def pls(n: int, p: int, k: int, m: int = 1, form: str = "", function: bool = False) -> Contest:
    def peer(algorithm: int) -> object:
        from ikpls.numpy import PLS

        fit = PLS(algorithm, scale_X=False, scale_Y=False, dtype=Y.dtype.type)
        fit.fit(X, Y, k)
        if not function:
            return fit
        centred = np.asarray(X) - fit.X_mean  # the largest of plsregress's outputs
        centred -= (centred @ fit.R) @ fit.P.T
        return centred

    def ours() -> object:
        return mvgen.plsregress(X, Y, k) if function else model.fit(X, Y)

    model, (X, Y) = mvgen.PLS(k), low_rank(n, p, m, form)
    algorithms = [1] if p > n else [2] if p < 10 * k else [1, 2]  # those that may be the faster
    peers: dict[str, Work] = {f"ikpls #{number}": partial(peer, number) for number in algorithms}
    return Contest(ours, peers, None if function else lambda: model.limits_)


def cv(n: int, p: int, k: int, folds: int, m: int = 1) -> Contest:
    def squared_errors(measured: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.sum((predicted - measured) ** 2, axis=(1, 2))

    def peer(n_jobs: int) -> object:
        from ikpls.fast_cross_validation.numpy import PLS

        model = PLS(2 if n > p else 1, scale_X=False, scale_Y=False)
        with contextlib.redirect_stdout(io.StringIO()):
            labels = np.arange(n) % folds
            return model.cross_validate(X, Y, k, labels, squared_errors, n_jobs=n_jobs, verbose=0)

    X, Y = low_rank(n, p, m)
    peers: dict[str, Work] = {"ikpls fast CV": partial(peer, 1), "in parallel": partial(peer, -1)}
    return Contest(lambda: mvgen.plsregress(X, Y, k, cv=folds), peers)


def ppca(n: int, p: int, k: int, noise: float = 0.1) -> Contest:
    """pyppca stops on a relative change of its cost, so its time varies 25-fold with the noise."""

    def pyppca() -> object:
        from pyppca import ppca

        np.random.seed(0)  # its start decides its number of steps too
        return ppca(X.copy(), k, False)

    def ppca_rs() -> object:
        from ppca_rs import Dataset, PPCATrainer

        return PPCATrainer(Dataset(X)).train(state_size=k, n_iters=10, quiet=True)

    X, _ = low_rank(n, p, noise=noise)
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    peers = {"pyppca (approximate)": pyppca, "ppca-rs (10 steps, unconverged)": ppca_rs}
    return Contest(lambda: mvgen.ppca(X, k), peers)


def tree(n: int, p: int) -> Contest:
    def peer() -> object:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(min_samples_split=10).fit(X, labels)

    X, Y = low_rank(n, p)
    noisy = Y[:, 0] + np.random.default_rng(1).standard_normal(n)
    labels = np.digitize(noisy, np.quantile(noisy, [0.2, 0.4, 0.6, 0.8]))
    return Contest(lambda: mvgen.Tree().fit(X, labels), {"scikit-learn": peer})


def chain(n: int, p: int, steps: str) -> Contest:
    """A pipeline beside the same stages from scikit-learn, SciPy and ikpls."""
    from ikpls.numpy import PLS
    from scipy import signal, stats
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LinearRegression
    from sklearn.preprocessing import StandardScaler

    X, Y = low_rank(n, p)
    y, labels, algorithm = Y[:, 0], np.digitize(Y[:, 0], [-2, 0, 2]), 2 if n > p else 1
    ours, peer = {
        "standardize, pca": (
            [mvgen.Standardize(), mvgen.PCA(5)],
            lambda: PCA(5).fit(StandardScaler().fit_transform(X)),
        ),
        "standardize, pls": (
            [mvgen.Standardize(), mvgen.PLS(5)],
            lambda: PLS(algorithm, scale_Y=False).fit(X, y, 5),
        ),
        "snv, savgol, pls": (
            [mvgen.SNV(), mvgen.SavGol(15, 2, deriv=1), mvgen.PLS(5)],
            lambda: PLS(algorithm, scale_X=False, scale_Y=False).fit(
                signal.savgol_filter(stats.zscore(X, axis=1, ddof=1), 15, 2, deriv=1), y, 5
            ),
        ),
        "linear": ([mvgen.Linear()], lambda: LinearRegression().fit(X, y)),
        "lda": ([mvgen.LDA()], lambda: LinearDiscriminantAnalysis("lsqr").fit(X, labels)),
    }[steps]
    model = mvgen.Pipeline(*ours)
    fit = partial(model.fit, X, labels if steps == "lda" else y)
    return Contest(fit, {"peer": peer}, None if model.latent is None else lambda: model.limits_)


def case(
    target: float | None, kind: Callable[..., Contest], n: int, p: int, **options: Any
) -> Case:
    name = kind.__name__.title() if kind in (tree, chain) else kind.__name__.upper()
    words = {"k": "k={}", "m": "{} responses", "folds": "{:,} folds", "form": "{}"}
    words |= {"noise": "noise {}", "function": "as a function", "steps": "{}"}
    details = "".join(f", {words[key].format(v or 'all')}" for key, v in options.items())
    return Case(f"{name} {n:,} x {p:,}{details}", partial(kind, n, p, **options), target)


HEADLINE = [
    case(4, pca, 13, 4, k=None),
    case(2, pca, 60, 401),
    case(2, pca, 1_000_000, 20),
    case(1.2, pca, 100_000, 200),
    case(3, pca, 500, 10_000),
    case(1.5, pca, 5_000, 2_000),
    case(2, pls, 60, 401, k=10),
    case(1.2, pls, 100_000, 200, k=20),
    case(1, pls, 10_000, 1_000, m=10, k=30),
    case(2, pls, 500, 10_000, k=20),
    case(5, cv, 60, 401, k=10, folds=10),
    case(5, cv, 60, 401, k=10, folds=60),
    case(2, cv, 100_000, 200, k=20, folds=10),
    case(10, cv, 2_000, 500, k=20, folds=2_000),
    case(5, cv, 500, 5_000, k=20, folds=10),
    *(case(10, ppca, 20_000, 100, k=10, noise=noise) for noise in (0.1, 0.3, 1.0)),
    case(4, tree, 4_000, 6),
    case(4, tree, 200_000, 10),
]
SHAPES = [(200, 30), (3_000, 50), (1_500_000, 5), (300_000, 37), (20_000, 600), (900, 900)]
MORE = [
    *(case(None, pca, n, p, k=3) for n, p in [*SHAPES, (150, 30_000)]),
    *(case(None, pls, n, p, k=5) for n, p in [*SHAPES, (150, 30_000)]),
    *(
        case(None, kind, n, p, k=10, form=form)
        for kind in (pca, pls)
        for n, p in [(1_000_000, 20), (100_000, 200), (500, 10_000)]
        for form in ("float32", "Fortran order")
    ),
    case(None, pca, 5_000, 2_000, k=25),
    *(case(None, pca, n, p, k=None) for n, p in [(20_000, 100), (2_000, 1_000), (600, 900)]),
    case(None, pca, 550, 550, k=2),
    *(case(None, pls, n, p, k=1) for n, p in [(10, 3), (1_000, 100), (30_000, 100)]),
    *(
        case(None, kind, n, p, k=3, form="DataFrame")
        for kind in (pca, pls)
        for n, p in [(60, 401), (5_000, 1_000)]
    ),
    *(
        case(None, kind, n, p, k=k, function=True)
        for kind, k in [(pca, None), (pls, 3)]
        for n, p in [(13, 4), (60, 401), (3_000, 50), (200_000, 20), (300, 5_000)]
    ),
    case(None, pls, 5_000, 30, m=500, k=10),
    case(None, pls, 80, 700, m=4, k=15),
    case(None, pls, 2_000, 300, m=100, k=20),
    case(None, cv, 200, 100, k=15, folds=5),
    case(None, cv, 300, 700, m=4, k=15, folds=300),
    case(None, cv, 5_000, 1_000, k=10, folds=5),
    case(None, ppca, 500, 2_000, k=5),
    *(
        case(None, chain, n, p, steps=steps)
        for steps in ("standardize, pca", "standardize, pls", "snv, savgol, pls", "linear", "lda")
        for n, p in [(200, 50), (100_000, 200), (5_000, 1_000)]
    ),
]


def seconds(work: Work, budget: float) -> float:
    """Warm, after any import or compilation."""
    time.sleep(SETTLE)
    start = time.perf_counter()
    work()
    if time.perf_counter() - start < SLOW:
        return best_time(work, budget)
    start = time.perf_counter()
    work()
    once = time.perf_counter() - start
    return once if once > SLOW else best_time(work, budget)


def with_limits(contest: Contest, plain: float, budget: float) -> str:
    if (limits := contest.limits) is None:
        return ""
    both = seconds(lambda: (contest.ours(), limits()), budget)
    return f"{duration(both)} ({both / plain:.2f}x)"


def rows(cases: list[Case], alone: bool, budget: float) -> Iterator[list[str]]:
    ratios = []
    for title, prepare, target in cases:
        contest = prepare()
        ours = seconds(contest.ours, budget)
        cells = [title, duration(ours), with_limits(contest, ours, budget)]
        if alone:
            yield [*cells, "", "", ""]
            continue
        peers = {name: seconds(work, budget) for name, work in contest.peers.items()}
        ratios.append(ratio := min(peers.values()) / ours)
        times = "; ".join(f"{name} {duration(taken)}" for name, taken in peers.items())
        verdict = "" if target is None else f"{target}x" + ("" if ratio >= target else ", missed")
        yield [*cells, times, f"{ratio:.1f}x", verdict]
    if ratios:
        yield ["Geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.1f}x", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--more", action="store_true")
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each timing")
    options = parser.parse_args()
    cases = MORE if options.more else HEADLINE
    chosen = [case for case in cases if any(word in case.title for word in options.words)]
    header = ["Work", "mvgen", "With limits", "Peers", "Speed-up", "Target"]
    print_table(header, rows(chosen, options.alone, options.budget))


if __name__ == "__main__":
    main()
