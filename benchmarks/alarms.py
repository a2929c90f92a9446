"""False alarms on good rows that the fit did not see, at a confidence of 0.99.

    python -m benchmarks.alarms [--repeats N]

The real tables are those of the tests. Any that is not in MVGEN_TEST_DATA is left out.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mvgen
from benchmarks.timing import print_table
from tests.support import EXAMPLE_DATA, OUTSIDE_DATA

Array = np.ndarray
Split = tuple[Array, Array, Array]
"""Training rows, their response, and new rows."""

KINDS = ["Validated", "Classical"]
# Under its files: the response, and the inputs' places among the columns.
SPECTRA = {
    "tecator": ("fat", slice(3, None)),
    "gasoline": ("octane", slice(1, None)),
    "corn_m5": ("protein", slice(4, None)),
    "corn_mp5": ("protein", slice(4, None)),
    "soil": ("Nt", slice(4, None)),
    "peach": ("Brix", slice(1, None)),
    "coffee": ("coffee", slice(1, None)),
    "raman_minerals": ("Albite", slice(3, None)),
    "napalm_train napalm_test": ("benzene", slice(3, None)),
}
OTHER_TABLES = {
    "wine": ("cultivar", slice(1, None)),
    "iris": ("species", slice(4)),
    "credit_rating": ("Rating", slice(1, 6)),
    "imports85": ("highway_mpg", slice(12)),
    "kamyr": ("tag1", slice(1, None)),
    "ldpe": ("Conv", slice(14)),
    "tep_d00_test": ("XMEAS35", slice(22)),
}
NORMAL_SHAPES = [(25, 8), (30, 10), (100, 20), (60, 400), (500, 50), (100_000, 20)]


def table(names: str) -> pd.DataFrame | None:
    folders = EXAMPLE_DATA, OUTSIDE_DATA / "tests"
    paths = [folder / f"{name}.csv" for name in names.split() for folder in folders]
    parts = [pd.read_csv(path) for path in paths if path.exists()]
    return pd.concat(parts) if parts else None


def real_sets(sets: dict[str, tuple[str, slice]]) -> Iterator[tuple[str, Array, Array]]:
    for names, (response, inputs) in sets.items():
        if (frame := table(names)) is not None:
            X, y = frame.iloc[:, inputs].to_numpy(float), frame[response]
            y = y.to_numpy(float) if y.dtype.kind in "fi" else pd.factorize(y)[0].astype(float)
            whole = np.isfinite(X).all(axis=1) & np.isfinite(y)
            yield names.split()[0].removesuffix("_train"), X[whole], y[whole]


def spectral_sets() -> Iterator[tuple[str, Array, Array]]:
    yield from real_sets(SPECTRA)
    if (path := OUTSIDE_DATA / "files" / "eigenvector_corn.mat").exists():
        X, Y = (mvgen.read_table(f"{path}:{name}").to_numpy() for name in ("mp6spec", "propvals"))
        yield "corn_mp6", X, Y[:, 2]


def quarters(X: Array, y: Array, random: np.random.Generator) -> Iterator[Split]:
    """Each row is held out once. The others keep their order, which is often by class or time."""
    quarter = random.permutation(len(X)) % 4
    for held in np.arange(4)[:, None] == quarter:
        yield X[~held], y[~held], X[held]


def normal_sets(n: int, p: int, factors: int, random: np.random.Generator) -> Iterator[Split]:
    for _ in range(8 if n <= 500 else 2):
        rows = random.standard_normal((n + 2_000, p))
        rows += random.normal(0, 3, (len(rows), factors)) @ random.standard_normal((factors, p))
        yield rows[:n], rows[:n, :3].sum(axis=1) + random.standard_normal(n), rows[n:]


def alarm_rates(model: mvgen.Pipeline, rows: Any) -> list[float]:
    kinds = (model.set_params(limits=kind.lower()) for kind in KINDS)
    rates = [each.diagnose(rows).outlier.mean() for each in kinds]
    model.set_params(limits="validated")
    return rates


def mean_rates(chains: list[Any], splits: Callable[[Any], Iterator[Split]], repeats: int) -> Array:
    """A row for each chain, and a column for each kind of limit."""
    random, rates = np.random.default_rng(0), []
    for X, y, new in (split for _ in range(repeats) for split in splits(random)):
        rates.append([alarm_rates(mvgen.Pipeline(*steps).fit(X, y), new) for steps in chains])
    return np.mean(rates, axis=0)


def percentages(rates: Any) -> list[str]:
    """A cell for each kind of limit."""
    return ["; ".join(f"{rate:.1%}" for rate in kind) for kind in np.atleast_2d(rates).T]


def real_rows(sets: Iterator[Any], chains: list[Any], repeats: int) -> Iterator[list[str]]:
    every = []
    for name, X, y in sets:
        every.append(rates := mean_rates(chains, partial(quarters, X, y), repeats))
        yield [f"{name}, {len(X):,} x {X.shape[1]:,}", *percentages(rates)]
    yield ["Mean", *percentages(np.mean(every, axis=0))]
    yield ["Worst set", *percentages(np.max(every, axis=0))]


def normal_rows(chains: list[Any], repeats: int) -> Iterator[list[str]]:
    for factors, kind in (0, "uncorrelated"), (3, "3 factors"):
        for n, p in NORMAL_SHAPES:
            rates = mean_rates(chains, partial(normal_sets, n, p, factors), repeats)
            yield [f"{n:,} x {p}, {kind}", *percentages(rates)]


def plant_rows() -> Iterator[list[str]]:
    if (training := table("tep_d00_train")) is not None:
        model = mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(9)).fit(training)
        yield ["Normal operation", *percentages(alarm_rates(model, table("tep_d00_test")))]
        for fault in (1, 4, 5):
            rows = np.asarray(table(f"tep_d0{fault}_test"))[160:]
            yield [f"Fault {fault}, rows 161-960", *percentages(alarm_rates(model, rows))]


def show(title: str, chains: list[Any], rows: Iterator[list[str]]) -> None:
    print(f"\n{title}:", "; ".join(mvgen.Pipeline(*steps).describe() for steps in chains), "\n")
    print_table(["Rows", *KINDS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15, help="shuffles of each table")
    repeats = parser.parse_args().repeats
    chains = [[mvgen.PCA(5)], [mvgen.SNV(), mvgen.SavGol(15, 2, deriv=1), mvgen.PLS(10)]]
    show("Spectra", chains, real_rows(spectral_sets(), chains, repeats))
    chains = [[mvgen.Standardize(), latent] for latent in (mvgen.PCA(3), mvgen.PLS(2))]
    show("Other tables", chains, real_rows(real_sets(OTHER_TABLES), chains, repeats))
    chains = [[mvgen.PCA(3)], [mvgen.PLS(3)], [mvgen.PPCA(3)]]
    show("Normal rows", chains, normal_rows(chains, repeats))
    show("Tennessee Eastman", [[mvgen.Standardize(), mvgen.PCA(9)]], plant_rows())


if __name__ == "__main__":
    main()
