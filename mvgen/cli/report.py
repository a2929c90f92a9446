"""`mvgen report`."""

from pathlib import Path

import numpy as np

from mvgen.api import Code
from mvgen.cli import code, console, data
from mvgen.cli.options import Checking, Measured, Reading
from mvgen.errors import InputError
from mvgen.files import require_own, write_atomically
from mvgen.model.pipeline import Pipeline
from mvgen.reporting import page


def report(
    folder: Path,
    source: str | None,
    out: Path | None,
    measured: Measured,
    checking: Checking,
    reading: Reading,
) -> None:
    written = Code.open(folder)
    out = out or written.folder / f"{written.name}.html"
    require_own(out, page.SIGNATURE, 256, "an mvgen report")
    if measured.responses and source is None:
        raise InputError("--responses needs DATA")
    rows = None if source is None else _rows(source, written.model, measured, reading)
    chips = Checking(["host", *(checking.on or ())], checking.tolerance, checking.toolchain)
    reports = code.verify(written, rows and data.to_verify_on(rows.X), chips)
    with console.working("Drawing"):
        write_atomically({out: page.render(written, reports, rows).encode()})
    console.section("Wrote", out)
    code.require_passed(reports)


def _rows(source: str, model: Pipeline, measured: Measured, reading: Reading) -> page.Evaluation:
    asked = data.query(source, model, reading, measured.join)
    pairs = None
    if model.chain.predictor is not None:
        pairs = data.labelled(asked, model, measured.responses, measured.join, reading)
    scores = None if pairs is None else model.evaluate(*pairs, kind="unknown")
    return page.Evaluation(Path(source).name, np.asarray(asked.inputs), scores)
