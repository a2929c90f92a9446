"""From files to the rows that a model is fitted on or asked about. Nothing is dropped unsaid."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from mvgen.cli import console
from mvgen.cli.gaps import find_gaps, refuse_unseen_codes
from mvgen.cli.options import Reading
from mvgen.cli.pairing import note_dropped, paired
from mvgen.data.frames import are_numbered
from mvgen.data.names import abridged, among
from mvgen.errors import InputError
from mvgen.model.base import Model
from mvgen.model.metrics import Metrics
from mvgen.tables import cells, kinds
from mvgen.tables.mapped import take_rows
from mvgen.tables.read import open_table
from mvgen.tables.table import ReadOptions, Table, counted

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read(source: str, reading: Reading, **how: Any) -> Table:
    """`how` holds those of the `ReadOptions` that no option of a command gives."""
    how |= asdict(reading) | {"missing": tuple(map(str.strip, reading.missing or ()))}
    with console.working(f"Reading {source}"):
        table = open_table(source, ReadOptions(**how, on_disk=True))
    for note in table.notes:
        console.note(f"{table.source}: {note}")
    return table


def with_responses(
    table: Table, source: str, join: str | None, reading: Reading, is_text: Callable[[str], bool]
) -> tuple[Table, Table]:
    """The table and a second one, paired. Options for the layout of DATA do not apply to that."""
    other = read(source, replace(reading, transpose=False, header_row=None), is_text=is_text)
    if not other.has_header:
        if len(other.rows) == 1 and len(other.names) >= len(table.rows) > 1:  # MATLAB's row vector
            frame = other.frame.T.reset_index(drop=True)
            other = Table(other.source, other.options, frame, np.arange(len(frame)) + 1, False)
        names = [f"y{position}" for position in range(1, other.frame.shape[1] + 1)]
        damaged = tuple("y" + name[1:] for name in other.damaged)
        other = replace(other, frame=other.frame.set_axis(names, axis=1), damaged=damaged)
    return paired(table, other, join)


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


class Query:
    """A table whose columns have been matched to a fitted model's inputs."""

    def __init__(
        self, source: str, model: Model, reading: Reading, join: str | None = None, **how: bool
    ) -> None:
        """Columns that are not inputs are read as text, so that IDs stay as they were written."""
        self.model, self.reading, self.join = model, reading, join
        wanted = model.feature_names_in_ or ()
        by_name = _are_own_names(wanted)
        values = model.response_names_ if model.classes_ is None else None
        is_number, is_key = among([*wanted, *(values or ())]), among([join])

        def is_text(name: str) -> bool:
            return is_key(name) or (by_name and not is_number(name) and not _is_position(name))

        self.table = read(source, reading, is_text=is_text, **how)
        self.names = _matching_inputs(self.table, model)  # the table's, in the model's order
        self.rows = self.inputs = self.table.numbers(self.names)
        refuse_unseen_codes(self.table, self.names, self.rows, model)
        if not wanted and self.table.has_header:  # a data frame gives the model these names
            self.inputs = pd.DataFrame(self.rows, columns=self.names, copy=False)

    def evaluate(self, responses: str | None, kind: str = "test") -> Metrics | None:
        """On the rows that have measured responses, here or in that file; None if none has."""
        model, table, other = self.model, self.table, self.table
        if model.chain.predictor is None:
            return None
        wanted, classifies = model.response_names_ or (), model.classes_ is not None
        if responses:
            is_text = among([self.join, *(wanted if classifies else ())])
            table, other = with_responses(table, responses, self.join, self.reading, is_text)
        if not wanted or (not responses and None in map(other.columns.get, wanted)):
            return None
        names = [other.columns.find(name) for name in wanted]
        y, absent = measured_values(other, names, classifies)
        if absent.all():
            return None
        note_dropped(table, absent, f"with no {abridged(names)}")
        y = as_classes(y[~absent], model.classes_) if classifies else y[~absent]
        X = take_rows(table.numbers(self.names), np.flatnonzero(~absent))
        return model.evaluate(X, y, kind=kind)


def _is_position(name: str) -> bool:
    return re.fullmatch(r"x\d+", name) is not None


def _are_own_names(names: tuple[str, ...]) -> bool:
    return not (are_numbered(names) or all(map(_is_position, names)))


def _matching_inputs(table: Table, model: Model) -> list[str]:
    """By name where both sides have names; else by position, if the number of columns fits."""
    wanted, known = model.feature_names_in_ or (), table.columns
    found = [known.get(name) for name in wanted]
    are_all_found = None not in found and len(set(found)) == len(found)
    if wanted and are_all_found and not _too_wide(table, model):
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


def _too_wide(table: Table, model: Model) -> bool:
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


def inputs_read(model: Model) -> np.ndarray:
    """The positions of the inputs that matter: a leading Select drops the others unseen."""
    positions: Any = np.arange(model.n_features_in_)
    for step in model.chain.leading:
        positions = step.columns_out(positions)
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
    return values, find_gaps(table, names, values)[0] > 0
