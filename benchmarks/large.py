"""Fits of a matrix on disk: memory and accuracy when mapped, and speed beside the peers.

    python -m benchmarks.large [--gigabytes 4] [--only mapped|cluster] [--file X.npy]

The matrix is written to a temporary folder unless --file names one to keep. Comparing with the fit
in memory takes three times its size in RAM.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import mvgen
from benchmarks.timing import duration, print_table

WIDTH, COMPONENTS, OFFSET, CHUNK_ROWS = 200, 10, 1e6, 50_000


def chains() -> list[mvgen.Pipeline]:
    return [
        mvgen.Pipeline(mvgen.PCA(COMPONENTS)),
        mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(COMPONENTS)),
        mvgen.Pipeline(mvgen.PLS(COMPONENTS)),
        mvgen.Pipeline(mvgen.SNV(), mvgen.SavGol(15, 2), mvgen.PLS(COMPONENTS)),
    ]


def write_matrix(path: Path, gigabytes: float) -> None:
    """Low rank, plus noise and an offset. The responses go beside it."""
    n, random = int(gigabytes * 1e9 / 8 / WIDTH), np.random.default_rng(0)
    X, y = np.lib.format.open_memmap(path, "w+", np.float64, (n, WIDTH)), np.empty(n)
    loadings = random.standard_normal((12, WIDTH)) * np.geomspace(3, 0.5, 12)[:, None]
    for start in range(0, n, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        scores = random.standard_normal((len(y[rows]), len(loadings)))
        X[rows] = scores @ loadings + 0.3 * random.standard_normal(X[rows].shape) + OFFSET
        y[rows] = scores[:, :6].sum(axis=1) + 0.1 * random.standard_normal(len(scores))
    X.flush()
    np.save(responses_file(path), y)


def responses_file(path: Path) -> Path:
    return path.with_name(f"{path.stem}_y.npy")


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def fit_mapped(model: mvgen.Pipeline, path: Path) -> tuple[mvgen.Pipeline, float, str]:
    """Runs in a new process, whose peak memory counts the interpreter and mapped pages too."""
    X, y = np.load(path, mmap_mode="r"), np.load(responses_file(path))
    model.fit(X[:CHUNK_ROWS], y[:CHUNK_ROWS])
    _, seconds = timed(model.fit, X, y)
    status = Path("/proc/self/status")
    if not status.exists():
        return model, seconds, "unknown"
    kilobytes = int(status.read_text().partition("VmHWM:")[2].split()[0])
    return model, seconds, f"{kilobytes * 1024 / 1e6:.0f} MB"


def difference(found: mvgen.Pipeline, X: np.ndarray, y: np.ndarray) -> float:
    """The largest in any score or prediction, as a share of its spread, or in a limit.

    The reference fits each step alone on a whole array, since a pipeline would work in blocks too.
    """
    *preprocessing, wanted = (step.unfitted() for step in found.steps)
    Z = X
    for step in preprocessing:
        Z = step.fit_transform(Z)
    wanted.fit(Z, y)
    classical = wanted.alarm_limits(0.99, validated=False)
    errors = [np.abs(np.divide(found.latent.alarm_limits(0.99, False), classical) - 1).max()]
    for function in {"predict", "transform"}.intersection(wanted.functions):
        error = getattr(found, function)(X[:CHUNK_ROWS]) - getattr(wanted, function)(Z[:CHUNK_ROWS])
        errors.append((np.abs(error) / wanted.profile_.spreads[function]).max())
    return max(errors)


def mapped_rows(path: Path) -> Iterator[list[str]]:
    X, y = np.load(path), np.load(responses_file(path))
    for model in chains():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found, seconds, peak = process.submit(fit_mapped, model, path).result()
        model.fit(X[:CHUNK_ROWS], y[:CHUNK_ROWS])
        _, in_memory = timed(model.fit, X, y)
        error = max(difference(found, X, y), *np.abs(np.divide(found.limits_, model.limits_) - 1))
        yield [model.describe(), duration(seconds), peak, duration(in_memory), f"{error:.0e}"]


def read_rows(path: Path, start: int) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r")[start : start + CHUNK_ROWS])


def dask_array(path: Path) -> Any:
    """Each worker maps the file itself, so that no rows travel between processes."""
    import dask
    import dask.array as da

    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(read_rows)(path, start), read_rows(path, start).shape, float
            )
            for start in range(0, len(np.load(path, mmap_mode="r")), CHUNK_ROWS)
        ]
    )


def cluster_rows(path: Path) -> Iterator[list[str]]:
    from dask.distributed import Client, LocalCluster
    from dask_ml import decomposition
    from sklearn.decomposition import IncrementalPCA

    X, lazy = np.load(path, mmap_mode="r"), dask_array(path)
    exact = mvgen.PCA(COMPONENTS).fit(np.asarray(X).copy()).latent_[:COMPONENTS]
    own_time = None

    def row(name: str, model: Any, rows: Any) -> list[str]:
        nonlocal own_time
        model.fit(rows[: 2 * CHUNK_ROWS])
        _, seconds = timed(model.fit, rows)
        own_time = own_time or seconds
        variances = getattr(model, "latent_", None)
        variances = model.explained_variance_ if variances is None else variances[:COMPONENTS]
        error = np.abs(variances / exact - 1).max()
        return [name, duration(seconds), f"{seconds / own_time:.1f}x", f"{error:.0e}"]

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        yield row("mvgen, 2 worker processes", mvgen.PCA(COMPONENTS), lazy)
        for solver in ("full", "randomized"):
            peer = decomposition.PCA(COMPONENTS, svd_solver=solver, random_state=0)
            yield row(f"dask-ml {solver}, the same workers", peer, lazy)
    yield row("mvgen, mapped", mvgen.PCA(COMPONENTS), X)
    yield row(
        "scikit-learn IncrementalPCA, mapped",
        IncrementalPCA(COMPONENTS, copy=False, batch_size=5000),
        X,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--only", choices=["mapped", "cluster"])
    parser.add_argument("--file", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = options.file or Path(folder, "X.npy")
        if not path.exists():
            write_matrix(path, options.gigabytes)
        X = np.load(path, mmap_mode="r")
        print(f"{len(X):,} x {WIDTH} float64 ({X.nbytes / 1e9:.1f} GB), offset {OFFSET:.0e}\n")
        if options.only != "cluster":
            header = ["Fit", "Mapped", "Peak memory", "In memory", "Difference"]
            print_table(header, mapped_rows(path))
            print()
        if options.only != "mapped":
            header = [f"PCA({COMPONENTS})", "Time", "Against the first", "Error in the variances"]
            print_table(header, cluster_rows(path))


if __name__ == "__main__":
    main()
