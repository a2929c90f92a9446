"""One model of every kind that the compiler treats in its own way, and tools to run C."""

import subprocess
from functools import cache

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import mvgen
from mvgen import LDA, MSC, PCA, PLS, PLSDA, SNV, Pipeline, SavGol, Standardize, Tree
from mvgen.codegen.wrapper import split_results
from tests.support import dataset, tecator, wine

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wdouble-promotion", "-Wshadow"]

_SPECTRAL = {
    "pls": lambda: [PLS(10)],
    "snv": lambda: [SNV(), SavGol(15, 2, deriv=1), PLS(10)],
    "msc": lambda: [mvgen.Select(range(5, 90)), MSC(), mvgen.Detrend(2), PCA(4), mvgen.Linear()],
    "runs": lambda: [mvgen.Select(["ch3..ch40", "ch61..ch90"]), SavGol(9, 2, deriv=1), PLS(4)],
    "preprocessing": lambda: [mvgen.Absorbance(10, 0.1), SavGol(7, 2), mvgen.Normalize("max")],
}
_CLASSIFIERS = {
    "lda": lambda: [Standardize(), PCA(3), LDA()],
    "plsda": lambda: [mvgen.Select([9, 0, 6, 12]), Standardize(), PLSDA(2)],
    "tree": lambda: [Standardize(), Tree()],
    "pca_tree": lambda: [Standardize(), PCA(2), Tree()],
}
KINDS = [*_SPECTRAL, *_CLASSIFIERS, "gaps", "forest", "regression_forest", "tied_forest"]
INTEGER_KINDS = [kind for kind in KINDS if kind not in ("preprocessing", "gaps")]


@cache
def fitted(kind):
    """The model, and rows for it."""
    X, y = tecator() if kind in _SPECTRAL else wine()
    if kind == "gaps":
        model = Pipeline(Standardize(), PCA(3), missing="project").fit(X)
        return model, X.mask(np.random.default_rng(0).random(X.shape) < 0.15).to_numpy()
    if kind == "tied_forest":  # shares such as thirds, whose sums are often equal but for rounding
        random = np.random.default_rng(0)
        X, forest = random.standard_normal((300, 4)), RandomForestClassifier(10, min_samples_leaf=2)
        forest.set_params(random_state=0).fit(X, random.integers(5, size=len(X)))
        return mvgen.convert(forest, sample=X), X
    if kind.endswith("forest"):
        forest = RandomForestClassifier if kind == "forest" else RandomForestRegressor
        X = X.to_numpy()
        return mvgen.convert(forest(12, max_depth=4, random_state=0).fit(X, y), sample=X), X
    return Pipeline(*(_SPECTRAL | _CLASSIFIERS)[kind]()).fit(X[:172], y[:172]), X.to_numpy()


@cache
def plant_monitor(**options):
    return Pipeline(Standardize(), PCA(9), **options).fit(dataset("tep_d00_train"))


def run(*command, **options):
    """The program's output. It must succeed, and say nothing on standard error."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def run_program(main, *codes, compiler="gcc", flags=()):
    """Build `main` with the generated sources, and return what it prints."""
    folder = codes[0].folder
    includes = "".join(f'#include "{code.header}"\n' for code in codes)
    (folder / "main.c").write_text(f"#include <stdio.h>\n#include <stdlib.h>\n{includes}{main}")
    sources = [code.source for code in codes]
    run(*compiler.split(), "-O2", *flags, folder / "main.c", *sources, "-o", folder / "main")
    return run(folder / "main")


def run_raw(library, function, rows, batch=True):
    """Statuses and outputs just as the C gives them, for rows of its own input type."""
    assert rows.dtype == library.interface["input_type"]
    status, results = library._allocate(function, len(rows))
    rows, buffer = np.ascontiguousarray(rows), library._ffi.from_buffer
    if batch:
        library._run_batch(function, rows, results, status)
    for i, row in enumerate(() if batch else rows):
        status[i] = library._symbol(function)(buffer(row), *(buffer(r[i : i + 1]) for r in results))
    return status, split_results(results)
