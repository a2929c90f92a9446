"""What a column is for, as far as its name and its values tell: an ID, a time, a channel."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mvgen.data.axis import family, named_place
from mvgen.tables import cells
from mvgen.tables.table import Table

LONG_RUN = 20  # this many numbered columns are taken for channels, whatever they are called
_SHORT_RUN = 6  # and this many, if their names say so
_LEAST_WAVELENGTH = 100
_FEWEST_ROWS, _MOST_CELLS = 10, 2**20  # that the values of columns are judged by

_COUNTED = (
    "sample|row|record|obs|observation|spectrum|scan|batch|lot|run|rep|replicate|fold|plate|well"
)
_OWNED = "lab|serial|case|subject|patient|group|item|test|seq|sequence|file"
_SUFFIX = r"[\W_]*(?:id|index|idx|no|nr|num|number|code|name|#)"
_names_an_index = re.compile(
    r"unnamed.*|level_\d+|__index_level_\d+__|\.\.\.1|sample(?:[\W_]*id)?", re.IGNORECASE
).fullmatch
_names_a_count = re.compile(
    rf"(?i:(?:{_COUNTED})(?:{_SUFFIX})?|(?:{_OWNED}){_SUFFIX}|(?:.*[\W_])?(?:id|idx)|counter|#)\.?"
    r"|.*[a-z]I[dD]"
).fullmatch
names_a_time = re.compile(
    r"(?:elapsed[\W_]*)?(?:time|date|datetime|time[\W_]*stamp|epoch|elapsed)"
    r"(?:[\W_]+(?:m?s|sec|min|h|utc)\W*)?",
    re.IGNORECASE,
).fullmatch
_names_channels = re.compile(
    r"(?:nm|wl|wn|wave[a-z]*|lambda|band|ch|chan|channel|px|pixel|abs)[\W_]*0"
    r"|[a-z]*[\W_]*0[\W_]*(?:nm|[uµμ]m|cm[\W_]*0|0/cm)\W*",
    re.IGNORECASE,
).fullmatch


def first_values(table: Table, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Of those columns that were read as numbers, without their gaps."""
    text = set(table.text_names)
    numeric = [name for name in names if name not in text]
    if not numeric:
        return {}
    most = max(200, _MOST_CELLS // len(table.names))
    columns = (table if len(table.rows) <= most else table.take(np.arange(most))).numbers(numeric).T
    return {name: each[np.isfinite(each)] for name, each in zip(numeric, columns, strict=True)}


def is_index(table: Table, name: str) -> bool:
    """Whether it is certain that the column only labels the rows."""
    if name in table.index_names or _names_an_index(name):
        return True
    if _names_a_count(name):
        return not any((values % 1).any() for values in first_values(table, [name]).values())
    if name != "x1" or table.has_header or len(table.rows) < _FEWEST_ROWS:
        return False
    values = first_values(table, [name]).get(name, np.empty(0))
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def is_id(table: Table, name: str) -> bool:
    if is_index(table, name):
        return True
    if not cells.names_an_id(name):
        return False
    if (values := first_values(table, [name]).get(name)) is None:
        return name not in table.damaged
    # Sensors are called NO and brix_index too, but theirs are not distinct whole numbers.
    return bool((values % 1 == 0).all() and 2 * len(np.unique(values)) > len(values))


def are_distinct_integers(values: np.ndarray) -> bool:
    return bool((values % 1 == 0).all() and len(np.unique(values)) == len(values) > 1)


def steps_evenly(values: np.ndarray) -> bool:
    steps = np.diff(values.clip(-1e300, 1e300))
    return len(values) >= _FEWEST_ROWS and bool(steps[0]) and np.allclose(steps, steps[0], 0.2, 0)


def counts_rows(values: np.ndarray) -> bool:
    """Even steps; or, as in a shuffled index, no repeats where chance would give ten."""
    if steps_evenly(values):
        return True
    if len(values) < _FEWEST_ROWS or not are_distinct_integers(values):
        return False
    span = float(values.max()) - float(values.min()) + 1
    return span == len(values) or len(values) ** 2 > 20 * span


def runs_down_the_rows(table: Table) -> bool:
    """Whether the first column holds wavelengths, so that each of the others is a spectrum."""
    name = table.names[0]
    if names_a_time(name) or (is_id(table, name) and name not in table.index_names):
        return False
    others = first_values(table, table.names[:6])
    axis = others.pop(name, np.empty(0))
    if not (steps_evenly(axis) and _LEAST_WAVELENGTH <= axis.min() <= axis.max() < 50_000):
        return False
    # A slice of a frame has such an index too, but its rows hardly follow one another smoothly.
    smooth = (len(v) > 2 and 5 * np.abs(np.diff(v)).mean() < v.std() for v in others.values())
    return axis[1] - axis[0] != 1 or all(smooth)


def families(names: Sequence[str]) -> list[list[str]]:
    """Names that differ only in their numbers, grouped."""
    members = defaultdict(list)
    for name in names:
        members[family(name).removeprefix("-")].append(name)
    return list(members.values())


def lone(names: Sequence[str]) -> list[str]:
    """Those that are not part of a numbered run."""
    return [name for group in families(names) if len(group) < 5 for name in group]


def is_spectrum(names: Sequence[str]) -> bool:
    """Whether a family is named as channels are: 1100, nm900, 610 nm, ch1."""
    if len(names) < _SHORT_RUN:
        return False
    if _names_channels(pattern := family(names[0])):
        return True
    numbers = (abs(place) for place, _ in filter(None, map(named_place, names)))
    is_plain = pattern.lower() in ("0", "x0")  # R puts an X before a number
    return min(numbers, default=0) >= _LEAST_WAVELENGTH and (is_plain or len(names) >= LONG_RUN)


def beside_spectrum(names: Sequence[str]) -> list[str]:
    """Those that are not channels, if some surely are."""
    groups = families(names)
    if not any(map(is_spectrum, groups)):
        return []
    return [
        n for group in groups if len(group) < LONG_RUN and not is_spectrum(group) for n in group
    ]
