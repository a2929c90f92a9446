"""From files to the rows that a model is fitted on or asked about. Nothing is dropped unsaid."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvgen.cli import console
from mvgen.cli.options import Reading
from mvgen.errors import InputError
from mvgen.io import cells
from mvgen.io.columns import Names, abridged
from mvgen.io.mapped import row_runs, take_rows, thinned
from mvgen.io.table import ReadOptions, Table, counted
from mvgen.io.tables import open_table
from mvgen.model.blocks import is_mapped
from mvgen.model.chain import in_step
from mvgen.model.channelwise import Select, resolve_columns
from mvgen.model.pipeline import Pipeline
from mvgen.model.step import Step

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read(
    source: str, reading: Reading, is_text: Callable[[str], bool] = lambda name: False
) -> Table:
    markers = tuple(marker.strip() for marker in reading.missing or ())
    options = ReadOptions(
        reading.transpose,
        markers,
        reading.header_row,
        reading.decimal,
        reading.encoding,
        is_text,
        on_disk=True,
    )
    with console.working(f"Reading {source}"):
        table = open_table(source, options)
    for note in table.notes:
        console.note(f"{table.source}: {note}")
    return table


def among(names: Sequence[str | None]) -> Callable[[str], bool]:
    known = Names([name for name in names if name], "")
    return lambda name: bool(known.names) and known.get(name) is not None


def names_of(table: Table) -> Names:
    return Names(table.names, table.source)


def read_responses(
    source: str, n_rows: int, reading: Reading, is_text: Callable[[str], bool]
) -> Table:
    """The options that describe the layout of DATA do not apply to this second file."""
    table = read(source, replace(reading, transpose=False, header_row=None), is_text)
    if table.has_header:
        return table
    if table.frame.shape == (1, n_rows):  # MATLAB's row vector
        table = Table(table.source, table.frame.T.reset_index(drop=True), np.arange(n_rows) + 1)
    names = [f"y{position}" for position in range(1, table.frame.shape[1] + 1)]
    damaged = tuple("y" + name[1:] for name in table.damaged)
    return replace(table, frame=table.frame.set_axis(names, axis=1), damaged=damaged)


def spectrum(source: str, reading: Reading) -> np.ndarray | pd.DataFrame:
    """A reference or dark spectrum: one column, two with its wavelengths, or the mean of rows."""
    table = read(source, replace(reading, transpose=False, header_row=None))
    names = [name for name in table.names if _holds_numbers(table, name)]
    if not names:
        raise InputError(f"{table.source} holds no spectrum")
    values = table.numbers(names)
    if len(names) <= 2 < len(values):
        return values[:, -1]
    mean = values.mean(axis=0, keepdims=True)
    return pd.DataFrame(mean, columns=names) if table.has_header else mean


def paired(table: Table, other: Table, join: str | None) -> tuple[Table, Table]:
    """The two tables, with the same sample in each row."""
    if join is None:
        _require_same_rows(table, other)
        return table, other
    keys, other_keys = (t.labels(t.names[names_of(t).position(join)]) for t in (table, other))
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
            f"no {join!r} of {table.source} (such as {keys[0]!r}) "
            f"is in {other.source} (such as {other_keys[0]!r})"
        )
    if (found < 0).any():
        note_dropped(table, found < 0, f"with no match in {other.source}")
    if unused := len(other_keys) - len(set(found[found >= 0])):
        console.note(f"{other.source}: {counted(unused, 'row')} with no match in {table.source}")
    return table.take(np.flatnonzero(found >= 0)), other.take(found[found >= 0])


def _require_same_rows(table: Table, other: Table) -> None:
    shared = [name for name in other.names if name in table.frame]
    ids = [name for name in shared if name in table.text_names or cells.names_an_id(name)]
    advice = f"Give --join {ids[0] if ids else 'COLUMN'} to pair them"
    if len(table.rows) != len(other.rows):
        raise InputError(
            f"{table.source} has {counted(len(table.rows), 'row')}, "
            f"but {other.source} has {len(other.rows):,}. {advice}"
        )
    for name in ids:
        if (table.labels(name) != other.labels(name)).any():
            raise InputError(f"{table.source} and {other.source} differ in {name!r}. {advice}")


def note_dropped(table: Table, dropped: np.ndarray, reason: str) -> None:
    count, numbers = int(dropped.sum()), table.rows[dropped]
    listed = ", ".join(map(str, numbers[:5])) + ", ..." * (count > 5)
    say = console.warn if 2 * count > len(dropped) else console.note
    where = "column" if table.transposed else "row"
    say(
        f"{table.source}: dropped {count:,} of {counted(len(dropped), 'row')} {reason} "
        f"({where}{'s' * (count > 1)} {listed})"
    )


def as_classes(labels: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """Labels as text; as numbers if the model's are, or if all are plain integers."""
    if known is not None:
        if isinstance(known[0], str):
            return labels
        by_text = {str(label).removesuffix(".0"): label for label in known.tolist()}
        if unknown := [label for label in set(labels) if label.removesuffix(".0") not in by_text]:
            if not all(map(_PLAIN_INTEGER.fullmatch, unknown)):
                raise InputError(f"the label {min(unknown)!r} is not one of the model's classes")
            by_text |= {label: int(label) for label in unknown}
        return np.array([by_text[label.removesuffix(".0")] for label in labels])
    return labels.astype(np.int64) if all(map(_PLAIN_INTEGER.fullmatch, set(labels))) else labels


@dataclass(frozen=True)
class Query:
    """A table whose columns have been matched to a fitted model's inputs."""

    table: Table
    names: list[str]  # the table's, in the model's order
    inputs: Any  # a matrix; a data frame if the names are new to the model


def query(source: str, model: Pipeline, reading: Reading, also_text: str | None = None) -> Query:
    """Columns that are not inputs are read as text, so that IDs stay as they were written."""
    wanted = model.feature_names_in_
    by_name = wanted is not None and not all(map(_is_position, wanted))
    values = model.response_names_ if model.classes_ is None else None
    is_number, is_key = among([*(wanted or ()), *(values or ())]), among([also_text])

    def is_text(name: str) -> bool:
        return is_key(name) or (by_name and not is_number(name) and not _is_position(name))

    table = read(source, reading, is_text)
    names = matching_inputs(table, model)
    inputs = table.numbers(names)
    is_new = wanted is None and table.has_header
    return Query(
        table, names, pd.DataFrame(inputs, columns=names, copy=False) if is_new else inputs
    )


def to_verify_on(rows: Any) -> Any:
    """Verification holds many copies of its rows, so it gets only some of a large file's."""
    if not is_mapped(matrix := np.asarray(rows)):
        return rows
    some = thinned(matrix)
    console.note(f"verifying on {len(some):,} of {counted(len(matrix), 'row')}, evenly spaced")
    return some


def _is_position(name: str) -> bool:
    return re.fullmatch(r"x\d+", name) is not None


def matching_inputs(table: Table, model: Pipeline) -> list[str]:
    """By name where both sides have names; else by position, if the number of columns fits."""
    wanted, known = model.feature_names_in_ or (), names_of(table)
    found = [known.get(name) for name in wanted]
    if (
        wanted
        and None not in found
        and len(set(found)) == len(found)
        and not _too_wide(table, model)
    ):
        return [table.names[position] for position in found if position is not None]
    if table.has_header and wanted and not all(map(_is_position, wanted)):
        absent = [name for name, position in zip(wanted, found, strict=True) if position is None]
        raise InputError(
            f"{table.source} lacks {counted(len(absent), 'input')} of the model: "
            f"{abridged(absent)}. It has: {abridged(table.names)}"
        )
    numbers = [name for name in table.names if _holds_numbers(table, name)]
    if len(numbers) != model.n_features_in_:
        unnamed = "the model" if table.has_header else "the file"
        raise InputError(
            f"{table.source} has {counted(len(numbers), 'column')} of numbers, but the model "
            f"takes {model.n_features_in_}, and {unnamed} has no names to match them by"
        )
    if table.has_header or wanted:
        console.note(f"{table.source}: matched {abridged(numbers)} to the inputs by position")
    return numbers


def _too_wide(table: Table, model: Pipeline) -> bool:
    """Any wider file without a header has the columns x1 to x100 too, but they prove nothing."""
    wanted = model.feature_names_in_ or ()
    if list(wanted) != [f"x{i}" for i in range(1, len(wanted) + 1)] or table.has_header:
        return False
    others = set(table.names) - {*wanted, *(model.response_names_ or ())}
    return any(_holds_numbers(table, name) for name in others)


def _holds_numbers(table: Table, name: str) -> bool:
    column = table.frame[name]
    if column.dtype.kind != "O":
        return not cells.names_an_id(name)
    return name in table.damaged or (
        not cells.names_an_id(name) and all(map(cells.looks_like_number, column.dropna()))
    )


def inputs_read(steps: Sequence[Step], width: int, names: tuple[str, ...] | None) -> np.ndarray:
    """The positions of the inputs that matter: a leading Select drops the others unseen."""
    positions = np.arange(width)
    for step in takewhile(lambda step: step.channelwise, steps):
        if isinstance(step, Select):
            current = names and tuple(names[position] for position in positions)
            chosen = vars(step).get("indices_")
            if chosen is None:
                chosen = in_step(step, resolve_columns, step.columns, len(positions), current)
            positions = positions[chosen]
    return positions


def measured_values(
    table: Table, names: Sequence[str], classifies: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Labels as text, or a matrix of responses; and which rows have none."""
    if classifies:
        labels = table.labels(names[0])
        return labels, labels == ""
    for name in set(names) & set(table.text_names):
        words = set(table.labels(name)) - cells.NUMBER_GAPS
        if words and not any(map(cells.looks_like_number, words)):
            raise InputError(
                f"{table.source}: {name!r} holds labels such as {min(words)[:40]!r}, not numbers. "
                "To predict a class, end the chain with plsda, lda or tree"
            )
    values = table.numbers(names)
    return values, find_gaps(table, names, values).in_row > 0


class Gaps(NamedTuple):
    in_row: np.ndarray
    in_column: np.ndarray
    lowest: np.ndarray  # of each column, where a code for a gap would show


def find_gaps(
    table: Table, names: Sequence[str], values: np.ndarray, columns: Any = slice(None)
) -> Gaps:
    """Counts of NaN in some columns of the values, which have these names. Refuses infinity."""
    gaps = Gaps(np.zeros(len(values), np.int32), *np.full((2, len(names)), [[0], [np.nan]]))
    for rows, block in row_runs(values):
        block = block[:, columns]
        np.fmin(gaps.lowest, np.fmin.reduce(block), out=gaps.lowest)
        if np.isfinite(block).all():
            continue
        if np.isinf(block).any():
            row, column = np.argwhere(np.isinf(block))[0]
            raise InputError(
                f"{table.place(rows.start + row, names[column])} is infinite. If that marks a "
                f"gap, give --missing={block[row, column]}"
            )
        gaps.in_row[rows] = np.isnan(block).sum(axis=1)
        gaps.in_column[:] += np.isnan(block).sum(axis=0)
    return gaps


def labelled(
    asked: Query, model: Pipeline, responses: str | None, join: str | None, reading: Reading
) -> tuple[np.ndarray, np.ndarray] | None:
    """The inputs and measured responses of the rows that have both; None if there are none."""
    table = other = asked.table
    wanted, classifies = model.response_names_ or (), model.classes_ is not None
    if responses:
        is_text = among([join, *(wanted if classifies else ())])
        other = read_responses(responses, len(table.rows), reading, is_text)
        table, other = paired(table, other, join)
    if not wanted or (not responses and None in map(names_of(other).get, wanted)):
        return None
    names = [other.names[names_of(other).position(name)] for name in wanted]
    y, absent = measured_values(other, names, classifies)
    if absent.all():
        return None
    if absent.any():
        note_dropped(table, absent, f"with no {abridged(names)}")
    y = as_classes(y[~absent], model.classes_) if classifies else y[~absent]
    return take_rows(table.numbers(asked.names), np.flatnonzero(~absent)), y
