"""Verification: the files on disk, built and run, against the float64 reference."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.lowering import lower
from mvgen.compiler.options import NumberFormat, Options
from mvgen.compiler.program import Program
from mvgen.emit.code import Code
from mvgen.emit.constants import constants_digest
from mvgen.emit.wrapper import SATURATED, to_inputs
from mvgen.errors import InputError
from mvgen.model.inputs import query_rows
from mvgen.model.pipeline import Pipeline
from mvgen.run.comparison import Comparison, Rows
from mvgen.run.device import CHIPS
from mvgen.run.device.chips import AVR
from mvgen.run.edges import edge_rows
from mvgen.run.reference import expected_answers, remoteness
from mvgen.run.report import Check, Report
from mvgen.run.runners import Run, run_emulated, run_on_host

_EDGE_ROWS_ON_HOST, _EDGE_ROWS_ON_CHIP = 256, 12  # of each kind
_MOST_ROWS_ON_CHIP = 5000
_MOST_CELLS_ON_HOST = 2**22
_SPREADS_OF_X = "The model came without data, so spreads are those of these rows where smaller."
_MADE_UP = (
    "The model came without data, so these rows are made up, and real ones may fare worse. "
    "Verify on real rows, or give generate a sample."
)
_FEWEST_FOR_SPREAD = 5


def verify_code(
    code: Code, X: Any, on: str, tolerance: float | None, toolchain: str | None
) -> Report:
    manifest, model = code.manifest, code.model
    interface = manifest["interface"]
    options = Options.named(interface["dtype"])
    limits = _with_tolerance(options.format, tolerance)
    _check_place(on, interface, toolchain)
    _check_match(code, model, interface)

    is_host = on == "host"
    most = max(_MOST_CELLS_ON_HOST // model.n_features_in_, 1000) if is_host else _MOST_ROWS_ON_CHIP
    given, notes = _given_rows(model, interface, X, most)
    program = lower(model, options)
    if model.profile_.invented:
        program = _measured_on(given, program, model)
        notes.append(_MADE_UP if X is None else _SPREADS_OF_X)
    edges = edge_rows(
        model, program, interface, _EDGE_ROWS_ON_HOST if is_host else _EDGE_ROWS_ON_CHIP
    )
    inputs = np.vstack([to_inputs(interface, given)[0], edges])
    if is_host:
        run = run_on_host(code, model, interface, inputs)
    else:
        run = run_emulated(code, interface, inputs, len(given), on, toolchain)

    real = inputs.astype(float)
    if limits.is_fixed:
        real = np.array(interface["input_offset"]) + np.array(interface["input_scale"]) * real
        notes += _own_error(model)
    far = np.append(np.ones(len(given)), remoteness(model, real[len(given) :]))
    rows = Rows(
        real,
        len(given),
        far,
        interface["inputs_used"] or slice(None),
        given if limits.is_fixed else None,
    )
    checks = [
        _constants(code, manifest),
        *_compared(model, program, limits, rows, run),
        *run.checks,
    ]
    if model.original is not None:
        notes.append(f"The reference is the original {type(model.original).__name__} itself.")
    if not is_host and CHIPS[on].family is AVR and interface["target"] != "avr":
        notes.append(
            'This code keeps its tables in RAM on an AVR; target "avr" leaves them in flash.'
        )
    kind = "probe rows" if X is None else "rows"
    setting = (
        f"{interface['dtype']}, {run.compiler}, {len(given):,} {kind}, {len(edges):,} edge rows"
    )
    return Report(code.name, on, setting, checks, run.costs, notes)


def _measured_on(rows: NDArray, program: Program, model: Pipeline) -> Program:
    """Invented rows can vary far more than real ones, and would excuse a large error."""
    functions = dict(program.functions)
    for name in functions.keys() & {"predict", "transform"}:
        (output,) = functions[name].outputs
        (answers,), has_answer = expected_answers(model, name, rows)
        if output.yardstick is not None and has_answer.sum() >= _FEWEST_FOR_SPREAD:
            spread = answers[has_answer].std(axis=0, ddof=1)
            is_smaller = (spread < output.yardstick) & (spread > 1e-12 * output.yardstick)
            output = replace(output, yardstick=np.where(is_smaller, spread, output.yardstick))
            functions[name] = replace(functions[name], outputs=(output,))
    return replace(program, functions=functions)


def _with_tolerance(limits: NumberFormat, tolerance: float | None) -> NumberFormat:
    """That of T² and Q changes in proportion."""
    if tolerance is None:
        return limits
    if not isinstance(tolerance, Real) or not 0 < tolerance < np.inf:
        raise InputError(f"tolerance must be a positive number, not {tolerance!r}")
    statistic = limits.statistic_tolerance * tolerance / limits.value_tolerance
    return replace(limits, value_tolerance=tolerance, statistic_tolerance=statistic)


def _check_place(on: str, interface: dict[str, Any], toolchain: str | None) -> None:
    if on == "host":
        if toolchain is not None:
            raise InputError("toolchain chooses a cross-compiler; for the host, set CC")
        return
    if on not in CHIPS:
        raise InputError(f"on must be one of host, {', '.join(CHIPS)}, not {on!r}")
    if CHIPS[on].family is AVR:
        Options.named(interface["dtype"], "avr")


def _check_match(code: Code, model: Pipeline, interface: dict[str, Any]) -> None:
    if (model.describe(), model.n_features_in_) != (interface["chain"], interface["n_inputs"]):
        raise InputError(
            f"{code.name}.mvgen holds {model.describe()} on {model.n_features_in_} inputs, but the "
            f"code is {interface['chain']} on {interface['n_inputs']}; generate the code again"
        )


def _given_rows(
    model: Pipeline, interface: dict[str, Any], X: Any, most: int
) -> tuple[NDArray, list[str]]:
    if X is None:
        return model.profile_.probes, []
    rows, _ = query_rows(X, model.n_features_in_, model.feature_names_in_)
    notes = []
    if len(rows) > most:
        notes.append(f"Of the {len(rows):,} rows given, {most:,} were run, evenly spaced.")
        rows = rows[np.linspace(0, len(rows) - 1, most).astype(int)]
    rows = np.asarray(rows, float)
    status = to_inputs(interface, rows)[1]
    if (status < 0).any():
        notes.append(f"{(status < 0).sum():,} rows were left out: no integer is NaN or infinite.")
    if clipped := (status == SATURATED).sum():
        notes.append(f"{clipped:,} rows have readings beyond the input range, and were clipped.")
    rows = rows[status >= 0]
    if not len(rows):
        raise InputError("X has no rows to verify on; leave it out to use the model's probes")
    return rows, notes


def _compared(
    model: Pipeline, program: Program, limits: NumberFormat, rows: Rows, run: Run
) -> Iterator[Check]:
    faults: dict[str, None] = {}
    wrong, any_answer = np.zeros(len(rows.X), bool), False
    for name, ways in run.answers.items():
        if len(ways) > 1 and ways[0].equals(ways[1]):
            ways = ways[:1]
        comparisons = [
            Comparison(model, program.functions[name], limits, rows, way) for way in ways
        ]
        yield from next((c for c in comparisons if not c.passed), comparisons[0]).checks
        for comparison in comparisons:
            at_edges = comparison.wrong & ~comparison.is_given
            wrong |= at_edges
            any_answer |= bool(comparison.compared[: rows.n_given].any())
            if at_edges.any():
                faults[name] = None
    if run.answers:
        advice = (
            f"{' and '.join(faults)} went wrong on edge rows: at class boundaries, with NaN or "
        )
        advice += "infinity, or at extremes. Unless the files were changed, a wider dtype or a "
        advice += "larger tolerance will pass."
        yield Check("edge rows: wrong", str(wrong.sum()), "0", not wrong.any(), advice)
        if not any_answer:
            advice = "None of the rows given has an answer, so no value could be compared."
            yield Check("rows with an answer", "0", "1 or more", False, advice)


def _constants(code: Code, manifest: dict[str, Any]) -> Check:
    """A changed last digit, or a cut that no row reaches, would pass every other check."""
    text = b"".join(path.read_bytes() for path in (code.header, code.source))
    same = constants_digest(text.decode(errors="replace")) == manifest["constants"]
    advice = (
        f"A number or a label in {code.name}.c or {code.name}.h was changed; generate them again."
    )
    return Check("constants as generated", "yes" if same else "no", "yes", same, advice)


def _own_error(model: Pipeline) -> list[str]:
    if "predict" not in model.functions or model.error_ is None:
        return []
    spread = model.spread("predict")
    if not spread.all():
        return []
    share = (model.error_ / spread).min()
    return [f"For comparison, the model's own prediction error is {share:.1e} of the spread."]
