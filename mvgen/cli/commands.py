"""The commands. Each imports its work when it runs, so that --help needs no NumPy."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import mvgen
from mvgen.cli import console
from mvgen.cli.options import Checking, Columns, Fitting, Generating, Measured, Reading, grouped

app = typer.Typer(
    help="Fit PCA, PPCA and PLS models, and turn them into verified, portable C.",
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
OutFolder = Annotated[
    Path | None, Option(metavar="FOLDER", help="Where the C goes. Default: out/NAME.")
]


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"mvgen {mvgen.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
@grouped
def build(
    data: Data,
    *,
    out: OutFolder = None,
    columns: Columns,
    measured: Measured,
    fitting: Fitting,
    generating: Generating,
    checking: Checking,
    reading: Reading,
) -> None:
    """Fit a model, generate its C, and verify it."""
    from mvgen.cli import code, fit
    from mvgen.cli.data import to_verify_on

    code.check_options(generating)
    model, rows = fit.fit(data, columns, measured, fitting, reading)
    written = code.generate(model, out, generating)
    code.require_passed(code.verify(written, to_verify_on(rows), checking))


@app.command()
@grouped
def fit(
    data: Data,
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="The model file to write.")] = None,
    columns: Columns,
    measured: Measured,
    fitting: Fitting,
    reading: Reading,
) -> None:
    """Fit a model, and show its error."""
    from mvgen.cli import fit
    from mvgen.model.file.write import require_replaceable

    if out:
        require_replaceable(out)
    model, _ = fit.fit(data, columns, measured, fitting, reading)
    if out:
        model.save(out)
        console.section("Wrote", out)
    else:
        console.note("the model was not saved: give --out NAME.mvgen")


@app.command()
@grouped
def generate(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A .mvgen file, or a .mat with coeff and mu, or beta.")
    ],
    *,
    out: OutFolder = None,
    generating: Generating,
    sample: Annotated[
        str | None, Option(metavar="FILE", help="Typical rows, for a model from a .mat file.")
    ] = None,
    steps: Annotated[
        str | None, Option(metavar="CHAIN", help="The preprocessing that a .mat model expects.")
    ] = None,
    intercept: Annotated[bool, Option(help="Whether beta's first row is the intercept.")] = True,
    reading: Reading,
) -> None:
    """Turn a model into C."""
    from mvgen.cli import code, models

    loaded, rows = models.open_model(model, steps, intercept), None
    if sample:
        from mvgen.cli import data

        rows = data.query(sample, loaded, reading).inputs
    code.generate(loaded, out, generating, rows, Path(model).stem)


@app.command()
@grouped
def verify(
    folder: Folder, data: OptionalData = None, *, checking: Checking, reading: Reading
) -> None:
    """Build the C that is on disk, and compare its answers with Python's."""
    from mvgen.api import Code
    from mvgen.cli import code

    written = Code.open(folder)
    rows = code.rows_to_verify_on(data, written.model, reading)
    code.require_passed(code.verify(written, rows, checking))


@app.command()
@grouped
def predict(
    model: ModelFile,
    data: Data,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The CSV to write. Default: standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Columns to copy. Default: the IDs.")
    ] = None,
    reading: Reading,
) -> None:
    """Write a model's answers and diagnostics for each row, as CSV."""
    from mvgen.cli import predict

    predict.predict(model, data, out, keep, reading)


@app.command()
@grouped
def report(
    folder: Folder,
    data: OptionalData = None,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Default: NAME.html in the folder.")
    ] = None,
    measured: Measured,
    checking: Checking,
    reading: Reading,
) -> None:
    """Write one HTML page with the model, its plots and the verification of its C."""
    from mvgen.cli import report

    report.report(folder, data, out, measured, checking, reading)


@app.command()
@grouped
def params(
    folder: Folder,
    model: ModelFile,
    data: OptionalData = None,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="The parameter block to write.")],
    byteorder: Annotated[
        str, Option(metavar="ORDER", help="The chip's: little or big.")
    ] = "little",
    tolerance: Annotated[float | None, Option(metavar="SHARE", help="As for verify.")] = None,
    reading: Reading,
) -> None:
    """Verify a refitted model in C generated with --updatable, and write its parameter block."""
    from mvgen.api import Code
    from mvgen.cli import code, models

    refit = models.open_model(model)
    rows = code.rows_to_verify_on(data, refit, reading)
    written = Code.open(folder)
    block = written.export_params(refit, out, X=rows, tolerance=tolerance, byteorder=byteorder)
    console.fact("Wrote", f"{out} ({len(block):,} bytes)")
