"""Names as people type them: of columns, of ranges of columns, and of a file's parts."""

import difflib
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from mvgen.errors import InputError
from mvgen.tables import cells


class Names:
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

    def select(self, specs: Iterable[str]) -> list[str]:
        """The columns that lists such as "temp, ch1..ch100" name, each once, in that order."""
        positions = [position for spec in specs for position in self._list(spec)]
        return [self.names[position] for position in dict.fromkeys(positions)]

    def _list(self, spec: str) -> list[int]:
        if (whole := self._item(spec)) is not None:  # a name may itself hold a comma
            return whole
        positions = []
        for item in spec.split(","):
            found = self._item(item)
            if found is None:  # this names whichever end is unknown
                found = [self.position(end.strip()) for end in item.split("..", 1)]
            positions += found
        return positions

    def _item(self, item: str) -> list[int] | None:
        if (position := self.get(item)) is not None:
            return [position]
        for dots in re.finditer(r"(?=\.\.)", item):
            first, last = self.get(item[: dots.start()]), self.get(item[dots.start() + 2 :])
            if first is not None and last is not None:
                if last < first:
                    raise InputError(
                        f"the range {item.strip()!r} runs backwards: in {self.source}, "
                        f"{self.names[last]!r} comes before {self.names[first]!r}"
                    )
                return list(range(first, last + 1))
        return None


def _loose(name: str) -> object:
    name = cells.tidy(name)
    number = cells.to_number(name, "." if "." in name else ",")
    return re.sub(r"[\s_]+", "_", name.casefold()) if number is None else number


def choose_part(path: Path, part: str | None, names: Sequence[str], noun: str) -> str:
    """The sheet or variable that `FILE:part` asks for, or the only one."""
    if not names:
        raise InputError(f"{path} has no {noun}s")
    if part is not None:
        return names[Names(names, str(path), noun).position(part)]
    if len(names) > 1:
        raise InputError(
            f"{path} has several {noun}s: {abridged(names, 30)}. Pick one, as in {path}:{names[0]}"
        )
    return names[0]


def family(name: str) -> str:
    """What ch1 and ch100 share."""
    return re.sub(r"\d+(?:[.,]\d+)?", "0", name)


def runs(names: Sequence[str]) -> list[list[str]]:
    """Neighbours that differ only in a number, such as ch1 to ch100, grouped."""
    return [list(run) for _, run in groupby(names, family)]


def abridged(names: Sequence[str], limit: int | None = 12) -> str:
    """Names for people to read: "water, protein, ch1..ch100"."""
    items = [
        item for run in runs(names) for item in (run if len(run) <= 4 else [f"{run[0]}..{run[-1]}"])
    ]
    if limit is not None and len(items) > limit:
        items[limit - 1 : -1] = ["..."]
    return ", ".join(items)
