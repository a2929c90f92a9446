"""`mvgen generate`, `verify` and `params`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import typer

import mvgen
from mvgen.api import Code
from mvgen.cli import console
from mvgen.cli.options import Checking, Generating, Reading
from mvgen.codegen.text import check_name, default_name
from mvgen.compiler.options import Options
from mvgen.data.blocks import block_height, is_mapped
from mvgen.model.base import Model
from mvgen.verification.report import Report

FAILED = 1


def check_options(options: Generating) -> None:
    """Find a slip before a long fit, and not after it."""
    own = ("name", "arduino")
    Options.named(**{key: value for key, value in asdict(options).items() if key not in own})
    if options.name is not None:
        check_name(options.name)


def generate(
    model: Model, out: Path | None, options: Generating, sample: Any = None, stem: str = "model"
) -> Code:
    folder = out or Path("out", options.name or default_name(stem))
    with console.working("Generating C"):
        code = mvgen.generate(model, folder, sample=sample, **asdict(options))
    files = f"{code.name}.c and {code.name}.h ({options.dtype}, {options.target})"
    console.section("Wrote", f"{folder}: {files}, with the model as {code.name}.mvgen")
    return code


def rows_in(source: str | None, model: Model, reading: Reading) -> Any:
    if source is None:
        return None
    from mvgen.cli.data import Query  # pandas is slow to import, and needed only for a file

    return Query(source, model, reading).inputs


def to_verify_on(rows: Any) -> Any:
    """Verification holds many copies of its rows, so it gets one block of a large file's."""
    if not is_mapped(X := np.asarray(rows)):
        return rows
    from mvgen.tables.mapped import take_rows

    count = min(len(X), block_height(X.shape[1]))
    console.note(f"verifying on {count:,} of {len(X):,} rows, evenly spaced")
    return take_rows(X, np.linspace(0, len(X) - 1, count).astype(int))


def verify(code: Code, rows: Any, options: Checking) -> list[Report]:
    rows, reports = to_verify_on(rows), []
    for chip in dict.fromkeys(options.on or ["host"]):
        toolchain = None if chip == "host" and len(options.on or ()) > 1 else options.toolchain
        with console.working(f"Verifying on {chip}"):
            report = mvgen.verify(
                code, rows, on=chip, tolerance=options.tolerance, toolchain=toolchain
            )
        console.section("The C's error against Python", str(report))
        reports.append(report)
    return reports


def require_passed(reports: list[Report]) -> None:
    if not all(report.ok for report in reports):
        console.error("verification failed")
        raise typer.Exit(FAILED)
