"""Time to generate, compile and verify, as models grow tenfold."""

import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import mvgen
from benchmarks.timing import duration, print_table

random = np.random.default_rng(0)


def chain(channels: int) -> mvgen.Pipeline:
    X = random.standard_normal((200, channels)).cumsum(axis=1).cumsum(axis=1)
    steps = mvgen.SNV(), mvgen.SavGol(15, 2, deriv=1), mvgen.Detrend(), mvgen.PLS(10)
    return mvgen.Pipeline(*steps).fit(X, X[:, 0] + random.standard_normal(200))


def forest(trees: int) -> mvgen.Pipeline:
    X = random.standard_normal((5000, 20))
    labels = np.digitize(X[:, :5].sum(axis=1) + random.standard_normal(5000), [-1, 1])
    model = RandomForestClassifier(trees, max_depth=10, random_state=0, n_jobs=-1)
    return mvgen.convert(model.fit(X, labels), sample=X)


def _timed(work: Callable[..., object], *arguments: object, **options: object) -> tuple:
    start = time.perf_counter()
    return work(*arguments, **options), duration(time.perf_counter() - start)


def _rows() -> Iterator[list[str]]:
    models = {f"SNV, SavGol, Detrend, PLS(10) on {p:,} channels": chain(p) for p in (1000, 10_000)}
    models |= {f"Forest of {n} trees of depth 10": forest(n) for n in (50, 500)}
    mvgen.compile(chain(100))  # loads the templates
    for title, model in models.items():
        for options in ({}, {"target": "native"}, {"dtype": "fixed"}):
            with tempfile.TemporaryDirectory() as folder:
                code, generating = _timed(mvgen.generate, model, folder, "m", **options)
                times = generating, _timed(code.compile)[1], _timed(mvgen.verify, code)[1]
            yield [title, next(iter(options.values()), "portable"), *times]


if __name__ == "__main__":
    print_table(["Model", "Form", "generate", "C compiler", "verify"], _rows())
