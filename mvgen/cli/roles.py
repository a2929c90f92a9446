"""Which columns are inputs and which are responses. Where that is in doubt, the command asks."""

import shlex
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mvgen.cli import console
from mvgen.cli.options import Columns
from mvgen.data.names import abridged
from mvgen.errors import InputError
from mvgen.tables import cells, kinds
from mvgen.tables.table import Table


def responses(
    table: Table, columns: Columns, others: Sequence[str | None], text: bool
) -> list[str]:
    """Those named; else all that a table of responses holds, besides its IDs and `others`."""
    if columns.response:
        names = table.columns.select(columns.response)
    else:
        names = _unnamed_responses(table, others, text)
    if text and len(names) == 1 and not columns.exact_labels:
        _require_one_spelling(table.labels(names[0]))
    return names


def _unnamed_responses(table: Table, others: Sequence[str | None], text: bool) -> list[str]:
    known = table.columns
    taken = {known.get(name) for name in others if name}
    words = set() if text else set(table.text_names) - set(table.damaged)
    names = [
        name
        for position, name in enumerate(table.names)
        if not (position in taken or name in words or kinds.is_index(table, name))
        and not kinds.names_a_time(name)
    ]
    if len(names) == 1:
        return names
    values = kinds.first_values(table, names)
    ids = [name for name in names if kinds.is_id(table, name)]
    names = [n for n in names if n not in ids or (n in values and not kinds.counts_rows(values[n]))]
    for name in values.keys() & names:
        # A cetane number may be whole too, but hardly without a repeat.
        if kinds.are_distinct_integers(values[name]) and (
            name in ids or kinds.counts_rows(values[name])
        ):
            raise InputError(
                f"{table.source}: {name!r} could be an ID or a response. "
                f"Give --response with some of {abridged(names)}"
            )
    return names


def inputs(table: Table, columns: Columns, other_roles: dict[str | None, str]) -> list[str]:
    """Those named; else all columns of numbers that have no other role. Prints the choice."""
    known = table.columns
    found = {known.get(name): role for name, role in other_roles.items() if name}
    reserved = {table.names[at]: role for at, role in found.items() if at is not None}
    dropped = set(known.select(columns.drop or ()))
    if columns.inputs:
        chosen = [name for name in known.select(columns.inputs) if name not in dropped]
        if clash := [name for name in chosen if name in reserved]:
            raise InputError(
                f"{clash[0]!r} is {reserved[clash[0]]}, so it cannot be an input too. "
                "Change --inputs, or add it to --drop"
            )
        reasons = {}
    else:
        rest = [name for name in table.names if name not in dropped and name not in reserved]
        reasons = _reasons_to_skip(table, rest)
        chosen = [name for name in rest if name not in reasons]
    if not chosen:
        raise InputError(f"{table.source} has no columns of numbers left to use as inputs")
    console.fact("Inputs", f"{abridged(chosen, limit=None)} ({len(chosen):,})")
    used = {*chosen, *reserved}
    by_reason: dict[str, list[str]] = {}
    for name in table.names:
        if name not in used:
            by_reason.setdefault(reasons.get(name, ""), []).append(name)
    if by_reason:
        console.fact("Not used", "; ".join(abridged(v) + why for why, v in by_reason.items()))
    if not columns.inputs:
        if "a response" not in other_roles.values() and table.names[0] not in dropped:
            _require_samples_in_rows(table)
        _require_no_strangers(chosen)
        _require_no_counter(table, chosen)
    return chosen


def _reasons_to_skip(table: Table, names: list[str]) -> dict[str, str]:
    text, empty = set(table.text_names), table.empty_names()
    reasons = {}
    for name in names:
        if name in empty:
            reasons[name] = " (empty)"
        elif kinds.is_id(table, name):
            reasons[name] = " (ID)"
        elif name in text and name not in table.damaged:
            reasons[name] = " (text)"
        elif kinds.names_a_time(name):
            reasons[name] = " (time)"
    strangers = kinds.beside_spectrum([name for name in names if name not in reasons])
    return reasons | dict.fromkeys(strangers, " (beside a spectrum; --inputs can add them)")


def _require_no_strangers(chosen: list[str]) -> None:
    """Numbered columns under any other name may be a spectrum, or may be a plant's sensors."""
    groups = kinds.families(chosen)
    longest = max(map(len, groups))
    few = [group for group in groups if len(group) < min(max(5, longest // 10), kinds.LONG_RUN)]
    strangers = [name for group in few if not kinds.is_spectrum(group) for name in group]
    if longest >= kinds.LONG_RUN and 0 < len(strangers) < longest // 4:
        raise _ask("not one of the numbered columns, so perhaps no input", strangers, chosen)


def _require_no_counter(table: Table, chosen: list[str]) -> None:
    suspects = kinds.lone(chosen) if table.has_header else chosen[:1]
    values = kinds.first_values(table, suspects)
    if counters := [name for name in values if kinds.counts_rows(values[name])]:
        raise _ask("the values run like a counter or a time", counters, chosen)


def _ask(doubt: str, doubtful: list[str], chosen: list[str]) -> InputError:
    drop, keep = (shlex.quote(abridged(names, limit=None)) for names in (doubtful, chosen))
    return InputError(
        f"{abridged(doubtful)}: {doubt}. To leave that out, give --drop {drop}; "
        f"to use it, give --inputs {keep}"
    )


def _require_samples_in_rows(table: Table) -> None:
    if not table.options.transpose and kinds.runs_down_the_rows(table):
        raise InputError(
            f"the first column of {table.source} runs like wavelengths. If each other column is a "
            "spectrum, give --transpose; if each row is a sample, give --inputs"
        )


def check_labels(name: str, labels: np.ndarray) -> None:
    counts = Counter(labels.tolist())
    numeric = all(map(cells.looks_like_number, counts)) and not cells.are_whole(list(counts))
    if numeric and len(counts) > max(10, len(labels) // 4):
        raise InputError(
            f"{name!r} holds measured values, but a classifier needs class labels. "
            "To predict values, end the chain with pls or linear"
        )


def _require_one_spelling(labels: np.ndarray) -> None:
    spellings: dict[str, str] = {}
    for label, count in Counter(labels[labels != ""].tolist()).most_common():
        if (usual := spellings.setdefault(cells.plain_label(label), label)) != label:
            raise InputError(
                f"{label!r} (in {count:,} of the rows) and {usual!r} differ only in spelling. "
                "If they are one class, correct the file; if they are two, give --exact-labels"
            )
