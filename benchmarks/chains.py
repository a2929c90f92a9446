"""The share of ordinary chains that verify, on every real data set.

Each is fitted on three rows in four, and verified on all of them. Names given as arguments choose
the sets, and -v lists the failures.
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

import mvgen
from benchmarks.timing import print_table
from mvgen.cli.steps import parse_steps
from tests.support import dataset

SPECTRAL = [
    "",
    "standardize",
    "snv",
    "msc",
    "normalize",
    "detrend(2)",
    "savgol(15, 2, deriv=1)",
    "savgol(15, 2, deriv=2), standardize",
    "snv, detrend(2)",
    "detrend(2), snv",
    "snv, savgol(15, 2, deriv=1)",
    "msc, savgol(11, 2, deriv=2)",
    "savgol(15, 2, deriv=1), snv",
    "absorbance(WHITE)",
    "absorbance(WHITE), snv",
]
TABULAR = ["", "standardize", "normalize"]
# Each set's first and last input, and its response or label.
SPECTRA = {
    "tecator": ("ch1", None, "fat"),
    "gasoline": ("nm900", None, "octane"),
    "corn_m5": ("nm1100", None, "protein"),
    "corn_mp5": ("nm1100", None, "oil"),
    "corn_mp6": ("nm1100", None, "starch"),
    "soil": ("1100", None, "Nt"),
    "peach": ("wl1", None, "Brix"),
    "napalm_train": ("wn700.03", None, "benzene"),
    "raman_minerals": ("122.33", None, "Quartz"),
    "coffee": ("1", None, "coffee"),
}
TABLES = {
    "wine": ("alcohol", None, "cultivar"),
    "iris": ("sepal_length", None, "species"),
    "hald": ("C3A", None, "heat"),
    "credit_rating": ("WC_TA", "Industry", "Rating"),
    "tep_d00_train": ("XMEAS2", None, "XMEAS1"),
    "ldpe": ("Tin", "Press", "Mw"),
    "kamyr": ("tag2", None, "tag1"),
    "imports85": ("wheel_base", "city_mpg", "highway_mpg"),
}
CLASSIFIED = ("coffee", "wine", "iris", "credit_rating")


def rows_of(name: str) -> tuple[np.ndarray, np.ndarray]:
    first, last, response = (SPECTRA | TABLES)[name]
    table = dataset(name)
    X = table.loc[:, first:last].drop(columns=response, errors="ignore")
    complete = X.notna().all(axis=1) & table[response].notna()
    return X[complete].to_numpy(float), table[response][complete].to_numpy()


def chains_for(name: str, X: np.ndarray) -> Iterator[str]:
    most = min(12, X.shape[1] - 1)
    endings = [f"pca({min(3, most)})", f"pca({min(8, most)})"]
    if name in CLASSIFIED:
        endings += [f"plsda({most})", f"pca({min(6, most)}), lda", f"pca({min(4, most)}), tree"]
    else:
        endings += [f"pls({min(5, most)})", f"pls({most})", f"pca({most}), linear"]
    white = f"{1.25 * X.max():.3g}, {min(0, 1.25 * X.min()):.3g}"
    for before, ending in product(SPECTRAL if name in SPECTRA else TABULAR, dict.fromkeys(endings)):
        yield f"{before.replace('WHITE', white)}, {ending}".removeprefix(", ")


def failures(name: str, chain: str) -> dict[str, list[str]]:
    """The failed checks in each number type that the chain has."""
    X, y = rows_of(name)
    train, found = np.arange(len(X)) % 4 != 1, {}
    has_integer_form = not any(step in chain for step in ("absorbance", "normalize"))
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        model = mvgen.Pipeline(*parse_steps(chain)).fit(X[train], y[train])
        for dtype in ["float32", "fixed"][: 1 + has_integer_form]:
            checks = mvgen.verify(mvgen.generate(model, folder, "m", dtype=dtype), X).checks
            found[dtype] = [f"{check.subject} {check.found}" for check in checks if not check.ok]
    return found


def _rows(names: list[str]) -> Iterator[list[str]]:
    with ProcessPoolExecutor() as pool:
        for name in names:
            chains = list(chains_for(name, rows_of(name)[0]))
            results = list(pool.map(failures, [name] * len(chains), chains))
            shares = []
            for dtype in ("float32", "fixed"):
                tried = {c: r[dtype] for c, r in zip(chains, results, strict=True) if dtype in r}
                shares.append(f"{sum(not failed for failed in tried.values())} of {len(tried)}")
                for chain, failed in tried.items():
                    if failed and "-v" in sys.argv:
                        print(f"  {dtype}: {chain}: {'; '.join(failed)}")
            yield [name, *shares]


if __name__ == "__main__":
    chosen = [name for name in sys.argv[1:] if name != "-v"]
    print_table(["Data", "float32", "fixed"], _rows(chosen or [*SPECTRA, *TABLES]))
