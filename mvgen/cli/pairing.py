"""Which row of a table of responses belongs to which row of the data."""

import re
import shlex

import numpy as np

from mvgen.cli import console
from mvgen.data.names import NameIndex
from mvgen.errors import InputError
from mvgen.tables import kinds
from mvgen.tables.table import Table, counted


def paired(table: Table, other: Table, join: str | None) -> tuple[Table, Table]:
    """The two tables, with the same sample in each row."""
    if join is not None:
        return _joined(table, other, table.columns.find(join), other.columns.find(join))
    ids, other_ids = _ids(table), _ids(other)
    known = NameIndex(ids, table.source)
    shared = [(ids[at], name) for name in other_ids if (at := known.get(name)) is not None]
    advice = f"Give --join {shlex.quote(shared[0][0]) if shared else 'COLUMN'} to pair them"
    if table.n_stored != other.n_stored:
        raise InputError(
            f"{table.source} has {counted(table.n_stored, 'row')}, "
            f"but {other.source} has {other.n_stored:,}. {advice}"
        )
    table, other = _without_excluded(table, other), _without_excluded(other, table)
    confirmed = False
    for name, other_name in shared:
        labels, other_labels = table.labels(name), other.labels(other_name)
        if (labels == other_labels).all():
            confirmed |= len(set(labels)) == len(labels) and not _counts(labels)
        elif _contradict(table, name, labels, other_labels):
            raise InputError(
                f"{table.source} and {other.source} differ in {name!r}. Give --join "
                f"{shlex.quote(name)} to pair them by it, or remove it from one to pair in order"
            )
    return (table, other) if confirmed else _by_other_ids(table, other, ids, other_ids)


def _ids(table: Table) -> list[str]:
    """Columns that could tell one sample from another."""
    lone = kinds.lone(table.names)
    text, values = set(table.text_names) - set(table.damaged), kinds.first_values(table, lone)
    return [
        name
        for name in table.names
        if name in text
        or kinds.is_id(table, name)
        or (table.has_header and name in values and kinds.are_distinct_integers(values[name]))
    ]


def _contradict(table: Table, name: str, labels: np.ndarray, other_labels: np.ndarray) -> bool:
    """Whether labels that differ show that the rows do."""
    if set(labels) == set(other_labels):
        return True
    if name in table.index_names:  # one of them may have been reset
        return not (
            _counts(labels) or _counts(other_labels) or set(labels).isdisjoint(other_labels)
        )
    return name in table.text_names or kinds.is_id(table, name)


def _counts(labels: np.ndarray) -> bool:
    """Whether they are only the numbers of the rows."""
    start = int(labels[0] == "1")
    return all(label == str(number) for number, label in enumerate(labels, start))


def _by_other_ids(
    table: Table, other: Table, ids: list[str], other_ids: list[str]
) -> tuple[Table, Table]:
    """IDs under two names, such as Sample and Name, are known by their values."""
    ours, theirs = _distinct(table, ids), _distinct(other, other_ids)
    for name, labels in ours.items():
        for other_name, other_labels in theirs.items():
            common = len(set(labels).intersection(other_labels))
            may_be_reset = _counts(labels) or _counts(other_labels)
            is_whole = common == len(labels)
            is_respelt = not may_be_reset and _same_numbers_in_other_rows(labels, other_labels)
            if (labels == other_labels).all() or (2 * common <= len(labels) and not is_respelt):
                continue
            if is_whole and not may_be_reset:
                console.note(f"paired the rows by {name!r} and {other_name!r}")
                return _joined(table, other, name, other_name)
            if is_whole or not may_be_reset:
                raise InputError(
                    f"{name!r} of {table.source} and {other_name!r} of {other.source} look like "
                    "the same IDs in different rows. Give both columns one name and one spelling, "
                    "and --join it"
                )
    return table, other


def _same_numbers_in_other_rows(*columns: np.ndarray) -> bool:
    """As when one has S7.spc where the other has S007."""
    first, second = ([re.findall(r"0*(\d+)", label) for label in labels] for labels in columns)
    return first != second and sorted(first) == sorted(second)


def _distinct(table: Table, names: list[str]) -> dict[str, np.ndarray]:
    """Whole numbers under any name could be measurements, unless they are many."""
    sure = [
        n for n in names if len(table.rows) >= 20 or n in table.text_names or kinds.is_id(table, n)
    ]
    columns = {name: table.labels(name) for name in sure}
    return {name: labels for name, labels in columns.items() if len(set(labels)) == len(labels)}


def _without_excluded(table: Table, other: Table) -> Table:
    """Less the rows whose partners the other table excludes."""
    if not other.excluded:
        return table
    places = np.setdiff1d(np.arange(table.n_stored), table.excluded)
    return table.take(np.flatnonzero(~np.isin(places, other.excluded)))


def _joined(table: Table, other: Table, name: str, other_name: str) -> tuple[Table, Table]:
    keys, other_keys = table.labels(name), other.labels(other_name)
    position: dict[str, int] = {}
    for row, key in enumerate(other_keys):
        if key and position.setdefault(key, row) != row:
            raise InputError(
                f"{other.source}: {key!r} is in both row {other.rows[position[key]]} and row "
                f"{other.rows[row]}, so --join cannot tell which is meant"
            )
    found = np.array([position.get(key, -1) for key in keys])
    if (found < 0).all():
        raise InputError(
            f"no {name!r} of {table.source} (such as {keys[0]!r}) "
            f"is in {other.source} (such as {other_keys[0]!r})"
        )
    note_dropped(table, found < 0, f"with no match in {other.source}")
    if unused := len(other_keys) - len(set(found[found >= 0])):
        console.note(f"{other.source}: {counted(unused, 'row')} with no match in {table.source}")
    return table.take(np.flatnonzero(found >= 0)), other.take(found[found >= 0])


def note_dropped(table: Table, dropped: np.ndarray, reason: str) -> None:
    count, numbers = int(dropped.sum()), table.rows[dropped]
    if not count:
        return
    listed = ", ".join(map(str, numbers[:5])) + ", ..." * (count > 5)
    say = console.warn if 2 * count > len(dropped) else console.note
    where = "column" if table.options.transpose else "row"
    say(
        f"{table.source}: dropped {count:,} of {counted(len(dropped), 'row')} {reason} "
        f"({where}{'s' * (count > 1)} {listed})"
    )
