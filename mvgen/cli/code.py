"""`mvgen generate`, `verify` and `params`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import typer

import mvgen
from mvgen.cli import console
from mvgen.cli.options import Checking, Generating, Reading
from mvgen.emit.code import Code
from mvgen.model.pipeline import Pipeline

FAILED = 1


def generate(
    model: Pipeline,
    out: Path | None,
    options: Generating,
    sample: Any = None,
    default_name: str | None = None,
) -> Path:
    if options.name is None:
        options = replace(options, name=default_name)
    folder = out or Path("out", options.name or "model")
    with console.working("Generating C"):
        code = mvgen.generate(model, folder, sample=sample, **asdict(options))
    files = f"{code.name}.c, {code.name}.h ({options.dtype}, {options.target})"
    console.section("Wrote", f"{folder}: {files} and {code.name}.mvgen")
    return folder


def rows_for(folder: Path, source: str | None, reading: Reading) -> Any:
    if source is None:
        return None
    from mvgen.cli import data  # pandas is slow to import, and needed only here

    return data.query(source, Code.open(folder).model, reading).inputs


def verify(folder: Path, rows: Any, options: Checking) -> list[Any]:
    reports = []
    for chip in dict.fromkeys(options.on or ["host"]):
        with console.working(f"Verifying on {chip}"):
            report = mvgen.verify(
                folder, rows, on=chip, tolerance=options.tolerance, toolchain=options.toolchain
            )
        console.section(f"The C's error against Python, on {chip}", report)
        reports.append(report)
    return reports


def require_passed(reports: list[Any]) -> None:
    if not all(report.ok for report in reports):
        console.error("verification failed")
        raise typer.Exit(FAILED)


def export_params(folder: Path, model: Pipeline, out: Path) -> None:
    block = Code.open(folder).export_params(model, out)
    console.fact("Wrote", f"{out} ({len(block):,} bytes)")
