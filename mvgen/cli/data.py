"""From files to the rows that a model is fitted on or asked about. Nothing is dropped unsaid."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvgen.cli import console, gap_codes
from mvgen.cli.options import Reading
from mvgen.cli.pairing import note_dropped, paired
from mvgen.data.blocks import is_mapped
from mvgen.data.frames import are_numbered
from mvgen.data.names import resolve_columns
from mvgen.errors import InputError
from mvgen.model.pipeline import Pipeline
from mvgen.steps.base import Step, in_step
from mvgen.steps.channelwise import Select
from mvgen.tables import cells, kinds
from mvgen.tables.columns import Names, abridged
from mvgen.tables.mapped import row_runs, take_rows, thinned
from mvgen.tables.read import open_table
from mvgen.tables.table import ReadOptions, Table, counted

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read(
    source: str,
    reading: Reading,
    is_text: Callable[[str], bool] = lambda name: False,
    every_row: bool = False,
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
        table = open_table(source, replace(options, every_row=every_row))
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
    if len(table.rows) == 1 and len(table.names) >= n_rows > 1:  # MATLAB's row vector
        frame = table.frame.T.reset_index(drop=True)
        table = Table(table.source, frame, np.arange(len(frame)) + 1, False, options=table.options)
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


def as_classes(labels: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """Labels as text; as numbers if the model's are, or if all are plain integers."""
    if known is not None:
        if isinstance(known[0], str):
            return _spelled_as(known.tolist(), labels)
        by_text = {str(label).removesuffix(".0"): label for label in known.tolist()}
        if unknown := [label for label in set(labels) if label.removesuffix(".0") not in by_text]:
            if not all(map(_PLAIN_INTEGER.fullmatch, unknown)):
                raise InputError(f"the label {min(unknown)!r} is not one of the model's classes")
            by_text |= {label: int(label) for label in unknown}
        return np.array([by_text[label.removesuffix(".0")] for label in labels])
    return labels.astype(np.int64) if all(map(_PLAIN_INTEGER.fullmatch, set(labels))) else labels


def _spelled_as(classes: list[str], labels: np.ndarray) -> np.ndarray:
    """A test set may write "setosa" for the class "Setosa"."""
    plain = Counter(map(cells.plain_label, classes))
    usual = {cells.plain_label(c): c for c in classes if plain[cells.plain_label(c)] == 1}
    spelling = {label: usual.get(cells.plain_label(label), label) for label in set(labels)}
    return np.array([spelling[label] for label in labels], dtype=object)


@dataclass(frozen=True)
class Query:
    """A table whose columns have been matched to a fitted model's inputs."""

    table: Table
    names: list[str]  # the table's, in the model's order
    inputs: Any  # a matrix; a data frame if the names are new to the model


def query(
    source: str,
    model: Pipeline,
    reading: Reading,
    also_text: str | None = None,
    every_row: bool = False,
) -> Query:
    """Columns that are not inputs are read as text, so that IDs stay as they were written."""
    wanted = model.feature_names_in_
    by_name = _are_own_names(wanted or ())
    values = model.response_names_ if model.classes_ is None else None
    is_number, is_key = among([*(wanted or ()), *(values or ())]), among([also_text])

    def is_text(name: str) -> bool:
        return is_key(name) or (by_name and not is_number(name) and not _is_position(name))

    table = read(source, reading, is_text, every_row)
    names = matching_inputs(table, model)
    inputs = table.numbers(names)
    gap_codes.refuse_unseen(table, names, inputs, model)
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


def _are_own_names(names: tuple[str, ...]) -> bool:
    return not (are_numbered(names) or all(map(_is_position, names)))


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
    some_match = any(at is not None and table.names[at] not in table.index_names for at in found)
    if table.has_header and (some_match or _are_own_names(wanted)):
        absent = [name for name, position in zip(wanted, found, strict=True) if position is None]
        raise InputError(
            f"{table.source} lacks {counted(len(absent), 'input')} of the model: "
            f"{abridged(absent)}. It has: {abridged(table.names)}"
        )
    numbers = [name for name in table.names if _holds_numbers(table, name)]
    if len(numbers) != model.n_features_in_ and (strangers := kinds.beside_spectrum(numbers)):
        channels = [name for name in numbers if name not in strangers]
        numbers = channels if len(channels) == model.n_features_in_ else numbers
    if len(numbers) != model.n_features_in_:
        unnamed = "the model" if table.has_header else "the file"
        raise InputError(
            f"{table.source} has {counted(len(numbers), 'column')} of numbers, but the model "
            f"takes {model.n_features_in_}, and {unnamed} has no names to match them by"
        )
    if table.has_header or wanted:
        console.note(f"{table.source}: matched {abridged(numbers)} to the inputs by position")
    if wanted and all(map(_is_position, wanted)):  # --inputs may have changed the file's order
        return [numbers[at] for at in np.argsort(np.argsort([int(name[1:]) for name in wanted]))]
    return numbers


def _too_wide(table: Table, model: Pipeline) -> bool:
    """Any wider file without a header has the columns x1 to x100 too, but they prove nothing."""
    wanted = model.feature_names_in_ or ()
    if list(wanted) != [f"x{i}" for i in range(1, len(wanted) + 1)] or table.has_header:
        return False
    others = set(table.names) - {*wanted, *(model.response_names_ or ())}
    return any(_holds_numbers(table, name) for name in others)


def _holds_numbers(table: Table, name: str) -> bool:
    if kinds.is_id(table, name):
        return False
    column = table.frame[name]
    if column.dtype.kind != "O" or name in table.damaged:
        return True
    return all(map(cells.looks_like_number, column.dropna()))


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
    if not classifies:
        gap_codes.refuse(other, names, np.fmin.reduce(y))
    return take_rows(table.numbers(asked.names), np.flatnonzero(~absent)), y
