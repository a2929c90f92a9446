"""Fit PCA, PPCA and PLS models in Python, and turn them into verified, portable C."""

from importlib import import_module
from typing import Any

# Names load on first use, because Numba, pandas and Matplotlib each take longer than all the rest.
_HOMES = {
    "version": ["__version__"],
    "errors": ["InputError", "MvgenError", "MvgenWarning", "NotFittedError", "ToolchainError"],
    "matlab.pca": ["pca"],
    "matlab.ppca": ["ppca"],
    "matlab.plsregress": ["plsregress"],
    "matlab.geometry": ["mahal", "subspace"],
    "data.folds": ["holdout"],
    "model.pipeline": ["Pipeline"],
    "model.file.read": ["load"],
    "calibration.cross_validation": ["cross_validate"],
    "importers.convert": ["convert"],
    "tables.read": ["read_table"],
    "api": ["compile", "generate", "verify"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}


def _steps() -> list[str]:
    return list(import_module("mvgen.steps.registry").public_steps())


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [*_HOME_OF, *_steps()]
    if name == "plot":
        return import_module("mvgen.plot")
    if name not in _HOME_OF and not (name[:1].isupper() and name in _steps()):
        raise AttributeError(f"module 'mvgen' has no attribute {name!r}")
    globals()[name] = getattr(import_module("mvgen." + _HOME_OF.get(name, "model.alone")), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "plot"]
