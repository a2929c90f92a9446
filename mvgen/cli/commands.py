"""The commands. Each imports its work when it runs, so that --help needs no NumPy."""

# ruff: noqa: B008

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import mvgen
from mvgen.cli import console
from mvgen.cli.options import Checking, Fitting, Generating, Measured, Reading, grouped, option
from mvgen.errors import InputError
from mvgen.files import require_own, write_atomically

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_TABLE = "CSV, TSV, a workbook, .mat or .npy. FILE:part picks a sheet or a variable."
Data = Annotated[str, Argument(metavar="DATA", help=_TABLE)]
OptionalData = Annotated[str | None, Argument(metavar="[DATA]", help=_TABLE)]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A .mvgen file, or a generated folder.")]
Folder = Annotated[Path, Argument(metavar="FOLDER", help="What build or generate wrote.")]
Source = Annotated[
    str, Argument(metavar="MODEL", help="A .mvgen file, or a .mat with coeff and mu, or beta.")
]
_OUT_FOLDER = option("FOLDER", "Where the C goes. Default: out/NAME.")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"mvgen {mvgen.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: bool = Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Fit PCA, PPCA and PLS models, and turn them into verified, portable C."""


def build(
    data: Data,
    *,
    out: Path | None = _OUT_FOLDER,
    fitting: Fitting,
    generating: Generating,
    checking: Checking,
    reading: Reading,
) -> None:
    """Fit a model, generate its C, and verify it."""
    from mvgen.cli import code, fit

    code.check_options(generating)
    model, rows = fit.fit(data, fitting, reading)
    written = code.generate(model, out, generating)
    code.require_passed(code.verify(written, rows, checking))


def fit(
    data: Data,
    *,
    out: Path | None = option("FILE", "The model file to write."),
    fitting: Fitting,
    reading: Reading,
) -> None:
    """Fit a model, and show its error."""
    from mvgen.cli import fit
    from mvgen.model.file.write import require_replaceable

    if out:
        require_replaceable(out)
    model, _ = fit.fit(data, fitting, reading)
    if out:
        model.save(out)
        console.section("Wrote", out)
    else:
        console.note("the model was not saved: give --out NAME.mvgen")


def generate(
    model: Source,
    *,
    out: Path | None = _OUT_FOLDER,
    generating: Generating,
    sample: str | None = option("FILE", "Typical rows, for a model from a .mat file."),
    steps: str | None = option("CHAIN", "The preprocessing that a .mat model expects."),
    intercept: bool = Option(True, help="Whether beta's first row is the intercept."),
    reading: Reading,
) -> None:
    """Turn a model into C."""
    from mvgen.cli import code, models

    loaded = models.open_model(model, steps, intercept)
    rows = code.rows_in(sample, loaded, reading)
    code.generate(loaded, out, generating, rows, Path(model).stem)


def verify(
    folder: Folder, data: OptionalData = None, *, checking: Checking, reading: Reading
) -> None:
    """Build the C that is on disk, and compare its answers with Python's."""
    from mvgen.api import Code
    from mvgen.cli import code

    written = Code.open(folder)
    rows = code.rows_in(data, written.model, reading)
    code.require_passed(code.verify(written, rows, checking))


def predict(
    model: ModelFile,
    data: Data,
    *,
    out: Path | None = option("FILE", "The CSV to write. Default: standard output."),
    keep: list[str] | None = option("NAMES", "Columns to copy. Default: the IDs."),
    reading: Reading,
) -> None:
    """Write a model's answers and diagnostics for each row, as CSV."""
    from mvgen.cli import predict

    predict.predict(model, data, out, keep, reading)


def report(
    folder: Folder,
    data: OptionalData = None,
    *,
    out: Path | None = option("FILE", "Default: NAME.html in the folder."),
    measured: Measured,
    checking: Checking,
    reading: Reading,
) -> None:
    """Write one HTML page with the model, its plots and the verification of its C."""
    from mvgen.api import Code
    from mvgen.cli import code
    from mvgen.cli.data import Query
    from mvgen.reporting import page

    written, rows, scores = Code.open(folder), None, None
    out = out or written.folder / f"{written.name}.html"
    require_own(out, page.SIGNATURE, 256, "an mvgen report")
    if data is not None:
        asked = Query(data, written.model, reading, measured.join)
        rows, scores = asked.rows, asked.evaluate(measured.responses, "unknown")
    elif measured.responses:
        raise InputError("--responses needs DATA")
    chips = replace(checking, on=["host", *(checking.on or ())])
    reports = code.verify(written, rows, chips)
    with console.working("Drawing"):
        write_atomically({out: page.render(written, reports, data, rows, scores).encode()})
    console.section("Wrote", out)
    code.require_passed(reports)


def params(
    folder: Folder,
    model: ModelFile,
    data: OptionalData = None,
    *,
    out: Path = option("FILE", "The parameter block to write.", ...),
    byteorder: str = option("ORDER", "The chip's: little or big.", "little"),
    tolerance: float | None = option("SHARE", "As for verify."),
    reading: Reading,
) -> None:
    """Verify a refitted model in C generated with --updatable, and write its parameter block."""
    from mvgen.api import Code
    from mvgen.cli import code, models

    refit = models.open_model(model)
    rows = code.to_verify_on(code.rows_in(data, refit, reading))
    written = Code.open(folder)
    block = written.export_params(refit, out, X=rows, tolerance=tolerance, byteorder=byteorder)
    console.fact("Wrote", f"{out} ({len(block):,} bytes)")


for _command in (build, fit, generate, verify, predict, report, params):
    app.command()(grouped(_command))
