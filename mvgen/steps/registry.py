"""The steps that this folder holds. A new file in it is found without being listed."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from mvgen import steps
from mvgen.steps.base import Imported, Step


@cache
def known_steps() -> dict[str, type[Step]]:
    """By name: those with an `example`, and those that only `convert` makes."""
    known: dict[str, type[Step]] = {}
    for found in iter_modules(steps.__path__, f"{steps.__name__}."):
        for kind in vars(import_module(found.name)).values():
            if _is_whole(kind) and known.setdefault(kind.__name__, kind) is not kind:
                raise ImportError(f"two steps are named {kind.__name__}")
    return known


def public_steps() -> dict[str, type[Step]]:
    return {name: kind for name, kind in known_steps().items() if "example" in vars(kind)}


def _is_whole(kind: Any) -> bool:
    is_step = isinstance(kind, type) and issubclass(kind, Step)
    return is_step and ("example" in vars(kind) or Imported in kind.__bases__)
