"""Columns as people name them: by index, name, wavelength or range. Also sheets and variables."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from numbers import Integral
from typing import Any

import numpy as np

from mvgen.data.axis import family
from mvgen.data.frames import Names
from mvgen.data.text import tidy, to_number
from mvgen.errors import InputError
from mvgen.linalg.floats import Array


class NameIndex:
    """Finds a name exactly, or else up to letter case, spacing and the spelling of a number."""

    def __init__(self, names: Sequence[str], source: str, noun: str = "column") -> None:
        self.names, self.source, self.noun = list(names), source, noun
        self._exact = {name: position for position, name in enumerate(names)}
        self._loose: dict[object, list[int]] = {}

    def get(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        if not self._loose:
            for position, known in enumerate(self.names):
                self._loose.setdefault(_loose(known), []).append(position)
        found = self._loose.get(_loose(name), [])
        return found[0] if len(found) == 1 else None

    def position(self, name: str) -> int:
        if (found := self.get(name)) is not None:
            return found
        close = difflib.get_close_matches(name[:200], self.names, n=1, cutoff=0.7)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise InputError(
            f"{self.source} has no {self.noun} {name!r}. {hint}It has: {abridged(self.names)}"
        )

    def find(self, name: str) -> str:
        """The name as the table spells it."""
        return self.names[self.position(name)]

    def span(self, item: str) -> Sequence[int]:
        """The positions of a name, or of a range such as "ch1..ch100" with both its ends."""
        # Failing that, `position` names whichever end is unknown.
        return self._span(item) or [self.position(end.strip()) for end in item.split("..", 1)]

    def select(self, lists: Iterable[str]) -> list[str]:
        """The columns that lists such as "temp, ch1..ch100" name, each once, in that order."""
        positions: list[int] = []
        for text in lists:  # a name may itself hold a comma
            positions += self._span(text) or chain(*map(self.span, text.split(",")))
        return [self.names[position] for position in dict.fromkeys(positions)]

    def _span(self, item: str) -> Sequence[int]:
        if (position := self.get(item)) is not None:
            return [position]
        for dots in re.finditer(r"(?=\.\.)", item):
            ends = item[: dots.start()], item[dots.start() + 2 :]
            first, last = (self.get(end.strip()) for end in ends)
            if first is not None and last is not None:
                if last < first:
                    raise InputError(
                        f"the range {item.strip()!r} runs backwards: in {self.source}, "
                        f"{self.names[last]!r} comes before {self.names[first]!r}"
                    )
                return range(first, last + 1)
        return []


def among(names: Sequence[str | None]) -> Callable[[str], bool]:
    """A test of whether a column is one of these."""
    known = NameIndex([name for name in names if name], "")
    return lambda name: bool(known.names) and known.get(name) is not None


def _loose(name: str) -> object:
    name = tidy(name)
    number = to_number(name, "." if "." in name else ",")
    return re.sub(r"[\s_]+", "_", name.casefold()) if number is None else number


def resolve_columns(columns: Any, width: int, names: Names | None) -> Array:
    """The indices that `Select(columns)` stands for."""
    items = columns.tolist() if hasattr(columns, "tolist") else columns
    items = list(items) if isinstance(items, list | tuple) else [items]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != width:
            raise InputError(f"the mask has {len(items)} entries, but there are {width} columns")
        return np.flatnonzero(items).astype(np.int64)
    known = NameIndex(names or (), "X", "column named")
    indices: list[int] = []
    for item in items:
        indices += _resolve(item, width, known)
        if len(indices) > width:
            break  # some column is repeated, which the caller reports
    return np.array(indices, np.int64)


def _resolve(item: Any, width: int, known: NameIndex) -> Sequence[int]:
    if isinstance(item, Integral) and not isinstance(item, bool):
        if not -width <= int(item) < width:
            raise InputError(f"there is no column {item} among {width}, counted from 0")
        return [int(item) % width]
    if isinstance(item, range):
        return [_resolve(index, width, known)[0] for index in item[: width + 1]]
    if isinstance(item, slice):
        bounds = [bound for bound in (item.start, item.stop, item.step) if bound is not None]
        if item.step == 0 or not all(
            isinstance(b, Integral) and abs(int(b)) <= width for b in bounds
        ):
            raise InputError(f"{item} does not fit {width} columns")
        return range(width)[item]
    if not isinstance(item, str):
        raise InputError(f"columns are chosen by index or by name, not by {item!r:.60}")
    if known.names:
        return known.span(item)
    if not re.fullmatch(r"\d+(?: *\.\. *\d+)?", item):
        raise InputError(f"{item!r} is a name, but the columns here have none")
    return NameIndex([str(index) for index in range(width)], "X").span(item)


def abridged(names: Sequence[str], limit: int | None = 12) -> str:
    """Names for people to read: "water, protein, ch1..ch100"."""
    runs = (list(run) for _, run in groupby(names, family))
    items = [item for run in runs for item in (run if len(run) <= 4 else [f"{run[0]}..{run[-1]}"])]
    if limit is not None and len(items) > limit:
        items[limit - 1 : -1] = ["..."]
    return ", ".join(items)
