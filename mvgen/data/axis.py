"""Where a spectrum's channels lie, and where it jumps from one run of them to the next."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mvgen.linalg.floats import Array

_NUMBERED = re.compile(r"(\D*?)((?<![^\W_])-)?(\d+(?:[.,]\d+)?)(\D.*|)")
_NEIGHBOURS = 5  # steps on each side, whose median is the usual step there
_JUMP = 1.5  # usual steps


def named_places(names: Sequence[str] | None) -> tuple[Array, str] | None:
    """The numbers in names such as 1100, nm900 or 602nm, and the unit that the names share."""
    parts = [match.groups("") for name in names or () if (match := _NUMBERED.fullmatch(name))]
    units = {before + after for before, _, _, after in parts}
    if len(parts) < len(names or ()) or len(units) != 1:
        return None
    places = [float(sign + number.replace(",", ".")) for _, sign, number, _ in parts]
    return np.array(places), units.pop().strip(" _()[]")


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
