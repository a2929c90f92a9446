"""Where a spectrum's channels lie, and where it jumps from one run of them to the next."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mvgen.linalg.floats import Array

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_NUMBERED = re.compile(rf"(\D*?)((?<![^\W_])-)?({_NUMBER.pattern})(\D.*|)")
_NEIGHBOURS = 5  # steps on each side, whose median is the usual step there
_JUMP = 1.5  # usual steps


def family(name: str) -> str:
    """What ch1 and ch100 share."""
    return _NUMBER.sub("0", name)


def named_place(name: str) -> tuple[float, str] | None:
    """The first number in a name such as 1100, nm900 or 602nm, and the rest of the name."""
    if not (match := _NUMBERED.fullmatch(name)):
        return None
    before, sign, number, after = match.groups("")
    return float(sign + number.replace(",", ".")), before + after


def named_places(names: Sequence[str] | None) -> tuple[Array, str] | None:
    """Each name's number, and the unit that the names share."""
    parts = list(filter(None, map(named_place, names or ())))
    units = {unit for _, unit in parts}
    if len(parts) < len(names or ()) or len(units) != 1:
        return None
    return np.array([place for place, _ in parts]), units.pop().strip(" _()[]")


def run_starts(places: Array) -> Array:
    """The first channel of each run but the first."""
    steps = np.diff(places)
    if len(steps) < 2 or abs(np.sign(steps).mean()) < 0.7:
        return np.empty(0, np.int64)  # not an axis: the order of the columns is all that is known
    around = sliding_window_view(np.pad(steps, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    usual = np.median(around, axis=1)
    jumps = (steps * usual <= 0) | (np.abs(steps) > _JUMP * np.abs(usual))
    # Channels 1.25 apart are named 1, 1, 1 and 2 apart. One unit too many, that often, is rounding.
    unit = next((u for u in (1, 0.1, 0.01) if np.allclose(places / u, np.rint(places / u), 0)), 0)
    by_one = jumps & (np.abs(steps - usual) < 1.01 * unit)
    if by_one.sum() > max(2, len(steps) / 20):
        jumps &= ~by_one
    return np.flatnonzero(jumps).astype(np.int64) + 1
