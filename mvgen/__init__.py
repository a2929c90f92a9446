"""Fit PCA, PPCA and PLS models in Python, and turn them into verified, portable C."""

from importlib import import_module
from typing import Any

from mvgen.errors import InputError, MvgenError, MvgenWarning, NotFittedError, ToolchainError
from mvgen.version import __version__

# Names load on first use, because Numba, pandas and Matplotlib each take longer than all the rest.
_HOMES = {
    "matlab.pca": ["pca"],
    "matlab.ppca": ["ppca"],
    "matlab.plsregress": ["plsregress"],
    "matlab.geometry": ["mahal", "subspace"],
    "data.partitions": ["holdout"],
    "steps.channelwise": ["Absorbance", "Select", "Standardize"],
    "steps.scatter": ["MSC", "Normalize", "SNV"],
    "steps.filters": ["Detrend", "SavGol"],
    "steps.pca": ["PCA", "PPCA"],
    "steps.pls": ["PLS", "PLSDA"],
    "steps.linear": ["LDA", "Linear"],
    "steps.trees": ["Tree"],
    "model.pipeline": ["Pipeline"],
    "model.file": ["load"],
    "calibration.cross_validation": ["cross_validate"],
    "importers.convert": ["convert"],
    "tables.read": ["read_table"],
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
