"""The options, in groups that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer


def _option(panel: str) -> Callable[..., Any]:
    def option(metavar: str | None, help: str, *names: str) -> Any:
        return typer.Option(*names, metavar=metavar or " ", help=help, rich_help_panel=panel)

    return option


_file, _column, _model = _option("Reading files"), _option("Columns"), _option("Model")
_code, _check = _option("C code"), _option("Verification")

Text = str | None
Texts = list[str] | None


@dataclass(frozen=True)
class Reading:
    transpose: Annotated[bool, _file(None, "DATA has a sample in each column.", "--transpose")] = (
        False
    )
    missing: Annotated[Texts, _file("VALUE", "A value that marks a gap. Repeatable.")] = None
    header_row: Annotated[int | None, _file("N", "DATA's row of names, or 0 for none.")] = None
    decimal: Annotated[Text, _file("MARK", "The decimal mark: . or ,")] = None
    encoding: Annotated[Text, _file("NAME", "The encoding of text files, such as cp1250.")] = None


@dataclass(frozen=True)
class Measured:
    responses: Annotated[Text, _column("FILE", "A second table, which holds the responses.")] = None
    join: Annotated[Text, _column("COLUMN", "Pair the two tables' rows by this column.")] = None


@dataclass(frozen=True)
class Columns:
    inputs: Annotated[
        Texts, _column("NAMES", "Names and ranges: temp,ch1..ch100. Default: all other numbers.")
    ] = None
    drop: Annotated[Texts, _column("NAMES", "Columns that are not inputs.")] = None
    response: Annotated[Texts, _column("NAMES", "What to predict. Repeatable.")] = None
    exact_labels: Annotated[
        bool, _column(None, "Labels such as AA and Aa are two classes.", "--exact-labels")
    ] = False


@dataclass(frozen=True)
class Fitting:
    steps: Annotated[str, _model("CHAIN", 'Such as "snv, savgol(15, 2, deriv=1), pls(10)".')]
    cv: Annotated[int | None, _model("FOLDS", "Cross-validate the whole chain.")] = None
    groups: Annotated[Text, _model("COLUMN", "Keep rows with one value in one fold.")] = None
    seed: Annotated[int, _model("N", "Shuffles the folds.")] = 0
    test: Annotated[Text, _model("FILE", "A test set, with the same columns.")] = None
    test_responses: Annotated[Text, _model("FILE", "--responses, for the test set.")] = None
    confidence: Annotated[float, _model("SHARE", "Of good new rows, that raise no alarm.")] = 0.99
    limits: Annotated[str, _model("KIND", "validated (on left-out rows) or classical.")] = (
        "validated"
    )
    t2_limit: Annotated[float | None, _model("VALUE", "A limit of your own for T2.")] = None
    q_limit: Annotated[float | None, _model("VALUE", "A limit of your own for Q.")] = None
    project_missing: Annotated[
        bool, _model(None, "Answer a row with dead channels from the rest.", "--project-missing")
    ] = False


@dataclass(frozen=True)
class Generating:
    """The keywords of `mvgen.generate`."""

    name: Annotated[Text, _code("NAME", "Of the files, and the prefix in C.", "--name")] = None
    dtype: Annotated[str, _code("TYPE", "float32, float64, or fixed (integers only).")] = "float32"
    target: Annotated[
        str, _code("CHIP", "portable, native, cortex-m0, cortex-m4, rv32imc or avr.")
    ] = "portable"
    updatable: Annotated[bool, _code(None, "Take new parameters at run time.", "--updatable")] = (
        False
    )
    arduino: Annotated[bool, _code(None, "Add an Arduino library.", "--arduino")] = False
    input_range: Annotated[
        tuple[float, float] | None, _code("LOW HIGH", "For fixed: the inputs' extremes.")
    ] = None
    input_scale: Annotated[float | None, _code("VALUE", "For fixed: units in one count.")] = None
    input_offset: Annotated[
        Text, _code("VALUE", "The reading that an input of 0 stands for. For floats, also: mean.")
    ] = None


@dataclass(frozen=True)
class Checking:
    on: Annotated[
        Texts,
        _check("CHIP", "host (default), cortex-m0, cortex-m4, rv32imc or avr. Repeatable."),
    ] = None
    tolerance: Annotated[
        float | None, _check("SHARE", "The error to accept, relative to the output's spread.")
    ] = None
    toolchain: Annotated[Text, _check("KIND", "gnu or zig. Default: whichever is there.")] = None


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
