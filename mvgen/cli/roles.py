"""Which columns are inputs and which are responses, and doubts about either."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mvgen.cli import console
from mvgen.cli.data import names_of
from mvgen.cli.options import Columns
from mvgen.errors import InputError
from mvgen.io import cells
from mvgen.io.columns import abridged, runs
from mvgen.io.table import Table, number_text

_GAP_CODES = (-99, -200, -999, -999.25, -9999, -99999, -32768)
_SPECTRUM = 20  # this many numbered columns in a row are taken for one


def responses(
    table: Table, columns: Columns, others: Sequence[str | None], text: bool
) -> list[str]:
    """Those named; else all that a table of responses holds, besides its IDs and `others`."""
    if columns.response:
        return names_of(table).select(columns.response)
    known = names_of(table)
    taken = {known.get(name) for name in others if name}
    names = [n for i, n in enumerate(table.names) if i not in taken and not cells.names_an_id(n)]
    words = set(table.text_names) - set(table.damaged)
    return names if text else [name for name in names if name not in words]


def inputs(table: Table, columns: Columns, other_roles: dict[str | None, str]) -> list[str]:
    """Those named; else all columns of numbers that have no other role. Prints the choice."""
    known = names_of(table)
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
        _doubt_strangers(chosen)
        _doubt_counter(table, chosen[0])
    return chosen


def _reasons_to_skip(table: Table, names: list[str]) -> dict[str, str]:
    text, empty = set(table.text_names), table.empty_names()
    reasons = {}
    for name in names:
        if name in empty:
            reasons[name] = " (empty)"
        elif _is_id(table, name, name in text):
            reasons[name] = " (ID)"
        elif name in text and name not in table.damaged:
            reasons[name] = " (text)"
    return reasons


def _is_id(table: Table, name: str, is_text: bool) -> bool:
    if cells.names_an_id(name):
        if is_text:
            return True
        values = pd.Series(table.numbers([name])[:, 0]).dropna()
        # Sensors are called NO and brix_index too, but theirs are not distinct whole numbers.
        return bool((values % 1 == 0).all() and 2 * values.nunique() > len(values))
    if name != table.names[0] or is_text or len(table.rows) < (2 if table.has_header else 10):
        return False
    values = table.numbers([name])[:, 0]
    return name == "x1" and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _doubt_strangers(chosen: list[str]) -> None:
    groups = runs(chosen)
    spectrum = max(groups, key=len)
    strangers = [name for group in groups if len(group) < 5 for name in group]
    if len(spectrum) >= _SPECTRUM and 0 < len(strangers) < len(spectrum) // 4:
        console.warn(
            f"the inputs include {abridged(strangers)}. If the device has only the channels, "
            f"give --inputs {spectrum[0]}..{spectrum[-1]}"
        )


def _doubt_counter(table: Table, name: str) -> None:
    if name in table.damaged or len(table.rows) < 10:
        return
    steps = np.diff(table.numbers([name])[:, 0].clip(-1e300, 1e300))
    if steps[0] and np.allclose(steps, steps[0], rtol=0.2, atol=0):
        console.warn(
            f"the input {name!r} changes evenly from row to row. If it is a counter or a time, "
            "--drop it; if it holds wavelengths, give --transpose"
        )


def doubt_gap_codes(table: Table, names: Sequence[str], lowest: np.ndarray) -> None:
    for column in np.flatnonzero(np.isin(lowest, _GAP_CODES)).tolist():
        values = table.numbers([names[column]])[:, 0]
        is_code = values == lowest[column]
        if not (values[~is_code] < lowest[column] / 2).any():
            code = number_text(float(lowest[column]))
            console.warn(
                f"{names[column]!r} is {code} in {is_code.sum():,} of its rows, far from the rest. "
                f"If that marks a gap, give --missing {code}"
            )
            return


def check_labels(name: str, labels: np.ndarray) -> None:
    counts, spellings = Counter(labels.tolist()), dict[str, str]()
    numeric = all(map(cells.looks_like_number, counts)) and not cells.are_whole(list(counts))
    if numeric and len(counts) > max(10, len(labels) // 4):
        raise InputError(
            f"{name!r} holds measured values, but a classifier needs class labels. "
            "To predict values, end the chain with pls or linear"
        )
    for label, count in counts.most_common():
        plain = re.sub(r"\.0*$|[\s_]+", "", unicodedata.normalize("NFKC", label).casefold())
        usual = spellings.setdefault(plain, label)
        if usual != label:
            console.warn(
                f"{label!r} (in {count:,} of the rows) and {usual!r} are two classes, "
                "though they differ only in spelling"
            )
