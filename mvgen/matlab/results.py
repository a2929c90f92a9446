"""Results that unpack and slice like MATLAB's outputs, and have the same names as attributes."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np


class Struct:
    """A dataclass that prints the shapes of its arrays, and not their contents."""

    def _shown(self) -> list[str]:
        return list(getattr(self, "outputs", vars(self)))

    def __repr__(self) -> str:
        parts = (f"{name}={_outline(getattr(self, name))}" for name in self._shown())
        return f"{type(self).__name__}({', '.join(parts)})"


class Result(Struct):
    outputs: ClassVar[tuple[str, ...]]

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self.outputs)

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self)[index]

    def __len__(self) -> int:
        return len(self.outputs)


def _outline(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"<{' x '.join(map(str, value.shape))}>"
    if isinstance(value, Struct):
        return f"<{', '.join(value._shown())}>"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else repr(value)
