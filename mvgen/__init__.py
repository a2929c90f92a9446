"""Fit PCA, PPCA and PLS models in Python, and turn them into verified, portable C."""

from importlib import import_module
from typing import Any

from mvgen.errors import InputError, MvgenError, MvgenWarning, NotFittedError, ToolchainError
from mvgen.version import __version__

# Names load on first use, because Numba, pandas and Matplotlib each take longer than all the rest.
_HOMES = {
    "algorithms.pca": ["pca"],
    "algorithms.ppca": ["ppca"],
    "algorithms.pls": ["plsregress"],
    "algorithms.partitions": ["holdout"],
    "algorithms.geometry": ["mahal", "subspace"],
    "model.channelwise": ["Absorbance", "Select", "Standardize"],
    "model.spectral": ["Detrend", "MSC", "Normalize", "SNV", "SavGol"],
    "model.pca": ["PCA", "PPCA"],
    "model.pls": ["PLS", "PLSDA"],
    "model.linear": ["LDA", "Linear"],
    "model.tree": ["Tree"],
    "model.pipeline": ["Pipeline"],
    "model.file": ["load"],
    "model.validation": ["cross_validate"],
    "io.convert": ["convert"],
    "io.tables": ["read_table"],
    "api": ["compile", "generate", "verify"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}

__all__ = [
    "InputError",
    "MvgenError",
    "MvgenWarning",
    "NotFittedError",
    "ToolchainError",
    "__version__",
    *_HOME_OF,
]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("mvgen.plot")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'mvgen' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"mvgen.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plot"]
