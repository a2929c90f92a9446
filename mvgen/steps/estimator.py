"""scikit-learn's conventions for options, without depending on it."""

import inspect
from copy import deepcopy
from functools import cache
from typing import Any, Self

import numpy as np

from mvgen.data.frames import listing
from mvgen.errors import InputError


class Estimator:
    """An object whose constructor stores each of its options under the option's own name."""

    positional_options: tuple[str, ...] = ("n_components",)
    """Leading options that `describe` shows without their names."""

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        """The options in order, each with its default."""
        options = inspect.signature(cls).parameters.values()
        return {each.name: each.default for each in options if each.kind != each.VAR_POSITIONAL}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **options: Any) -> Self:
        known = list(self._defaults())
        if unknown := [name for name in options if name not in known]:
            raise InputError(
                f"{type(self).__name__} has no option {listing(unknown)}; "
                f"it has {listing(known, most=20) or 'none'}"
            )
        vars(self).update(options)
        return self

    def unfitted(self) -> Self:
        """A new object with the same options."""
        return type(self)(**self.get_params())

    def __sklearn_clone__(self) -> Self:
        return deepcopy(self) if getattr(self, "frozen", False) else self.unfitted()

    def _call_text(self, options: dict[str, Any], *leading: str) -> str:
        """The constructor's call, without the options that are at their defaults."""
        shown, defaults = list(leading), self._defaults()
        for name, value in options.items():
            if name in self.positional_options and value is not None:
                shown.append(_brief(value))
            elif _brief(value) != _brief(defaults[name]):
                shown.append(f"{name}={_brief(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def __repr__(self) -> str:
        return self._call_text(self.get_params())


def _brief(value: Any) -> str:
    if isinstance(value, np.generic):
        return repr(value.item())
    if hasattr(value, "shape"):
        return f"<{' x '.join(map(str, value.shape)) or 1} values>"
    if isinstance(value, list | tuple):
        return f"<{len(value)} values>" if len(value) > 6 else f"[{', '.join(map(_brief, value))}]"
    return repr(value)
