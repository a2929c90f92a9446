"""`mvgen predict`."""

import codecs
import hashlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mvgen.cli import console, data
from mvgen.cli.models import open_model
from mvgen.cli.options import Reading
from mvgen.data.inputs import row_blocks
from mvgen.data.names import among
from mvgen.errors import InputError
from mvgen.files import require_own, write_atomically
from mvgen.model.base import Model
from mvgen.model.functions import Kind, Output
from mvgen.model.metrics import labels_at
from mvgen.tables import cells, kinds
from mvgen.tables.export import to_csv
from mvgen.tables.mapped import row_runs
from mvgen.tables.table import counted

Fields = list[tuple[str, np.ndarray]]

STATUS = "mvgen_status"  # always the last column, by which mvgen knows a file as its own
_OURS = "an earlier output of predict"


def predict(
    model_file: str, source: str, out: Path | None, keep: list[str] | None, reading: Reading
) -> None:
    if out:
        _require_replaceable(out, source)
    model = open_model(model_file)
    asked = data.Query(source, model, reading, every_row=True)
    table = asked.table
    kept = table.columns.select(keep) if keep else _ids(asked)
    marks = np.zeros((3, len(table.rows)), dtype=bool)
    texts = _texts(model, asked.rows, [(name, table.labels(name)) for name in kept], marks)
    if out:
        with console.working("Predicting"):
            _write(out, texts)
    elif sys.stdout.isatty():
        sys.stdout.writelines(map(console.printable, texts))
    else:
        sys.stdout.buffer.writelines(text.encode() for text in texts)
        sys.stdout.buffer.flush()
    _summarise(table.rows, *marks)
    if out:
        console.fact("Wrote", f"{out} ({counted(len(table.rows), 'row')})")


def _texts(model: Model, X: np.ndarray, kept: Fields, marks: np.ndarray) -> Iterator[str]:
    """The output a part at a time, as text takes ten times the room of its numbers.

    `marks` is filled in for `_summarise`.
    """
    for rows, block in row_runs(X):
        answers, status = _answers(model, block)
        marks[:2, rows] = status == "unanswered", status == "gaps"
        marks[2, rows] = dict(answers).get("outlier", False)
        taken = {name for name, _ in answers} | {STATUS}
        copies = [(f"input_{name}" if name in taken else name, each[rows]) for name, each in kept]
        columns = [*copies, *answers, (STATUS, status)]
        for part in row_blocks(len(block), len(columns)):
            first = not (rows.start or part.start)
            yield to_csv([(name, values[part]) for name, values in columns], with_header=first)


def _write(out: Path, texts: Iterator[str]) -> None:
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    with tempfile.TemporaryFile() as draft:
        draft.write(codecs.BOM_UTF8)
        is_ascii = True
        for text in texts:
            is_ascii &= text.isascii()
            draft.write(text.encode())
        draft.flush()
        contents: Any = np.memmap(draft, np.uint8, "r", offset=is_ascii * len(codecs.BOM_UTF8))
        digest = hashlib.sha256(contents).hexdigest().encode()
        # A table has no room for its own checksum, so a hidden file holds it.
        receipt = out.resolve().with_name(f".{out.resolve().name}.mvgen-sha256")
        if out.exists() and out.stat().st_size:
            _require_unchanged(out, receipt, digest)
        write_atomically({out: contents, receipt: digest})


def _require_unchanged(out: Path, receipt: Path, new_digest: bytes) -> None:
    with out.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest().encode()
    if found != new_digest and not (receipt.is_file() and receipt.read_bytes() == found):
        changed = "has been changed" if receipt.exists() else "may have been changed"
        raise InputError(
            f"{out} {changed} since predict wrote it: choose another name, or delete it first"
        )


def _require_replaceable(out: Path, source: str) -> None:
    if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".mat", ".npy"):
        raise InputError(f"predict writes CSV, so {out} would not open: name it {out.stem}.csv")
    if out.exists() and Path(source).exists() and out.samefile(source):
        raise InputError(f"{out} exists and is not {_OURS}: choose another name")
    require_own(out, STATUS.encode(), 2**22, _OURS)


def _ids(asked: data.Query) -> list[str]:
    """Columns that are neither inputs nor responses, and hold no measurement."""
    table, inputs = asked.table, set(asked.names)
    is_response = among(asked.model.response_names_ or ())
    head = table.take(np.arange(min(200, len(table.rows))))

    def identifies(name: str) -> bool:
        if cells.names_an_id(name) or kinds.is_index(table, name):
            return True
        start = [cell for cell in head.labels(name) if cell]
        has_words = not all(c in cells.NUMBER_GAPS or cells.looks_like_number(c) for c in start)
        return has_words or (bool(start) and cells.are_whole(start))

    others = [name for name in table.names if name not in inputs and not is_response(name)]
    return [name for name in others if identifies(name)]


def _answers(model: Model, X: np.ndarray) -> tuple[Fields, np.ndarray]:
    """The columns of the output, and each row's status."""
    unwanted = {"channels"} if model.chain.predictor is None else {"channels", "scores"}
    answers = [
        answer
        for function in model.heads.functions.values()
        if unwanted.isdisjoint(output.size for output in function.outputs)
        for answer in zip(function.outputs, model.answers(function, X), strict=True)
    ]
    first, values = answers[0]
    refused = np.isnan(values[:, 0]) | (values[:, 0] == first.refusal)
    has_gaps = np.isnan(X[:, data.inputs_read(model)]).any(axis=1)
    columns = [column for answer in answers for column in _columns(model, *answer)]
    return columns, np.where(refused, "unanswered", np.where(has_gaps, "gaps", "ok"))


def _columns(model: Model, output: Output, values: np.ndarray) -> Fields:
    names, numbers = model.response_names_, range(1, values.shape[1] + 1)
    if output.kind is Kind.LABEL:
        labels = labels_at(model.classes_, values[:, 0])
        return [(f"predicted_{names[0] if names else 'class'}", labels)]
    if output.size is None:
        return [(output.name, values[:, 0] if output.is_measured else values[:, 0].astype(np.int8))]
    prefix, suffixes = {
        "outputs": ("predicted_", names or [f"y{number}" for number in numbers]),
        "classes": ("p_", model.classes_),
        "scores": ("score" if model.latent else "z", numbers),
    }[output.size]
    return [(f"{prefix}{suffix}", each) for suffix, each in zip(suffixes, values.T, strict=True)]


def _summarise(rows: np.ndarray, refused: np.ndarray, gaps: np.ndarray, alarms: np.ndarray) -> None:
    if refused.any():
        console.warn(
            f"no answer for {counted(refused.sum(), 'row')}, from row {rows[refused][0]}: "
            "a gap, an infinite value or a flat spectrum"
        )
    if gaps.any():
        console.note(f"answered {counted(gaps.sum(), 'row')} in spite of gaps")
    if outliers := alarms[~refused].sum():
        console.note(f"{outliers:,} of {counted(len(rows), 'row')} beyond the limit of T2 or Q")
