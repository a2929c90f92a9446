"""Columns as people name them: by index, name, wavelength or range."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mvgen.data.frames import Names
from mvgen.errors import InputError
from mvgen.linalg.floats import Array


def resolve_columns(columns: Any, width: int, names: Names | None) -> Array:
    """The indices that `Select(columns)` stands for."""
    items = columns.tolist() if hasattr(columns, "tolist") else columns
    items = list(items) if isinstance(items, list | tuple) else [items]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != width:
            raise InputError(f"the mask has {len(items)} entries, but there are {width} columns")
        return np.flatnonzero(items).astype(np.int64)
    position = {name: column for column, name in enumerate(names or ())}
    indices: list[int] = []
    for item in items:
        indices += _resolve(item, width, position)
        if len(indices) > width:
            break  # some column is repeated, which the caller reports
    return np.array(indices, np.int64)


def _resolve(item: Any, width: int, position: dict[str, int]) -> Sequence[int]:
    if isinstance(item, Integral) and not isinstance(item, bool):
        if not -width <= int(item) < width:
            raise InputError(f"there is no column {item} among {width}, counted from 0")
        return [int(item) % width]
    if isinstance(item, range):
        return [_resolve(index, width, position)[0] for index in item[: width + 1]]
    if isinstance(item, slice):
        bounds = [bound for bound in (item.start, item.stop, item.step) if bound is not None]
        if item.step == 0 or not all(
            isinstance(b, Integral) and abs(int(b)) <= width for b in bounds
        ):
            raise InputError(f"{item} does not fit {width} columns")
        return range(width)[item]
    if not isinstance(item, str):
        raise InputError(f"columns are chosen by index or by name, not by {item!r:.60}")
    if item in position or ".." not in item:
        return [_find(item, width, position)]
    first, last = (_find(end.strip(), width, position) for end in item.split("..", 1))
    if first > last:
        raise InputError(f"the range {item!r} runs backwards")
    return range(first, last + 1)


def _find(name: str, width: int, position: dict[str, int]) -> int:
    """A column by name; "900" also finds "900.0". Without names, digits are an index."""
    if name in position:
        return position[name]
    if not position:
        if name.isdecimal() and len(name) < 10:
            return _resolve(int(name), width, position)[0]
        raise InputError(f"{name!r} is a name, but the columns here have none")
    wavelength = _number(name)
    for other, column in position.items():
        if _number(other) == wavelength:
            return column
    raise InputError(f"there is no column named {name!r}")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
