"""The options, in groups that several commands share."""

# A default describes its option to Typer, which gives every field a value.
# ruff: noqa: RUF009

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from typing import Any

import typer

from mvgen.targets.catalogue import CHIPS, TARGETS


def option(shown: str, help: str, default: Any = None, panel: str | None = None) -> Any:
    """`shown` is what its value is called, or else a flag. The default `...` makes it required."""
    if shown.startswith("--"):
        return typer.Option(False, shown, metavar=" ", help=help, rich_help_panel=panel)
    return typer.Option(default, metavar=shown, help=help, rich_help_panel=panel)


_file = partial(option, panel="Reading files")
_column = partial(option, panel="Columns")
_model = partial(option, panel="Model")
_code = partial(option, panel="C code")
_check = partial(option, panel="Verification")


@dataclass(frozen=True)
class Reading:
    transpose: bool = _file("--transpose", "DATA has a sample in each column.")
    missing: list[str] | None = _file("VALUE", "A value that marks a gap. Repeatable.")
    header_row: int | None = _file("N", "DATA's row of names, or 0 for none.")
    decimal: str | None = _file("MARK", "The decimal mark: . or ,")
    encoding: str | None = _file("NAME", "The encoding of text files, such as cp1250.")


@dataclass(frozen=True)
class Measured:
    responses: str | None = _column("FILE", "A second table, which holds the responses.")
    join: str | None = _column("COLUMN", "Pair the two tables' rows by this column.")


@dataclass(frozen=True)
class Columns:
    inputs: list[str] | None = _column(
        "NAMES", "Names and ranges: temp,ch1..ch100. Default: all other numbers."
    )
    drop: list[str] | None = _column("NAMES", "Columns that are not inputs.")
    response: list[str] | None = _column("NAMES", "What to predict. Repeatable.")
    exact_labels: bool = _column("--exact-labels", "Labels such as AA and Aa are two classes.")


@dataclass(frozen=True)
class Fitting(Measured, Columns):
    steps: str = _model("CHAIN", 'Such as "snv, savgol(15, 2, deriv=1), pls(10)".', ...)
    cv: int | None = _model("FOLDS", "Cross-validate the whole chain.")
    groups: str | None = _model("COLUMN", "Keep rows with one value in one fold.")
    seed: int = _model("N", "Shuffles the folds.", 0)
    test: str | None = _model("FILE", "A test set, with the same columns.")
    test_responses: str | None = _model("FILE", "--responses, for the test set.")
    confidence: float = _model("SHARE", "Of good new rows, that raise no alarm.", 0.99)
    limits: str = _model("KIND", "validated (on left-out rows) or classical.", "validated")
    t2_limit: float | None = _model("VALUE", "A limit of your own for T2.")
    q_limit: float | None = _model("VALUE", "A limit of your own for Q.")
    project_missing: bool = _model(
        "--project-missing", "Answer a row with dead channels from the rest."
    )


@dataclass(frozen=True)
class Generating:
    """The keywords of `mvgen.generate`."""

    name: str | None = _code("NAME", "Of the files, and the prefix in C.")
    dtype: str = _code("TYPE", "float32, float64, or fixed (integers only).", "float32")
    target: str = _code("CHIP", f"One of {', '.join(TARGETS)}.", "portable")
    updatable: bool = _code("--updatable", "Take new parameters at run time.")
    arduino: bool = _code("--arduino", "Add an Arduino library.")
    input_range: tuple[float, float] | None = _code("LOW HIGH", "For fixed: the inputs' extremes.")
    input_scale: float | None = _code("VALUE", "For fixed: units in one count.")
    input_offset: str | None = _code(
        "VALUE", "The reading that an input of 0 stands for. For floats, also: mean."
    )


@dataclass(frozen=True)
class Checking:
    on: list[str] | None = _check("CHIP", f"host (default), {', '.join(CHIPS)}. Repeatable.")
    tolerance: float | None = _check(
        "SHARE", "The error to accept, relative to the output's spread."
    )
    toolchain: str | None = _check("KIND", "gnu or zig. Default: whichever is there.")


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass arguments as an option of its own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for member in members.get(name, {name: parameter}).values()
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{member: given.pop(member) for member in members[name]})
        command(**given)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {member.name: member.annotation for member in flat}
    return run
