"""Running generated code on rows: here through cffi, or on an emulated chip."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.emit import wrapper
from mvgen.emit.code import Code
from mvgen.errors import ToolchainError
from mvgen.model.pipeline import Pipeline
from mvgen.run.comparison import Answers
from mvgen.run.device import CHIPS, Calls, ChipFailure, Outcome, run_on_chip
from mvgen.run.device.chips import AVR
from mvgen.run.report import Check, Cost

_LARGEST_AVR_ARRAY = 32767
_MOST_SINGLE_ROWS = 2000  # the batch form runs them all


@dataclass
class Run:
    compiler: str = "not built"
    #: For each function, its answers by each way of calling it.
    answers: dict[str, list[Answers]] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)

    def fail(self, subject: str, reason: object) -> None:
        self.checks.append(Check(subject, "no", "yes", False, str(reason)))

    def note_selftest(self, status: int) -> None:
        advice = "The code's own self-test fails: its answers are not those that were stored in it."
        self.checks.append(Check("selftest: status", str(status), "0", status == 0, advice))


def run_on_host(code: Code, model: Pipeline, interface: dict[str, Any], rows: NDArray) -> Run:
    run = Run()
    try:
        library = code.compile()
    except ToolchainError as error:
        if not isinstance(error.__cause__, wrapper.CompileError):
            raise
        run.fail("compiles", error)
        return run
    command = wrapper.find_compiler()
    run.compiler = "zig cc" if "ziglang" in command else Path(command[0]).name
    try:
        for function in library.functions:
            status, outputs = library.run_raw(function, rows)
            run.answers[function] = [_answers(interface, function, status, outputs)]
            last = slice(-_MOST_SINGLE_ROWS, None)
            status, outputs = status.copy(), [output.copy() for output in outputs]
            status[last], singly = library.run_raw(function, rows[last], batch=False)
            for output, part in zip(outputs, singly, strict=True):
                output[last] = part
            run.answers[function].append(_answers(interface, function, status, outputs))
        run.note_selftest(library.selftest())
        if interface["params"] is not None:
            run.checks.append(_params_check(code.export_params(model), library))
        if interface["classes"] is not None:
            run.checks.append(_class_names(model, library))
    except (AttributeError, wrapper.ContractError) as error:
        run.fail("keeps its interface", error)
    return run


def _params_check(block: bytes, library: wrapper.Library) -> Check:
    damaged = (
        block[:at] + bytes([block[at] ^ 1]) + block[at + 1 :] for at in (0, 4, len(block) - 1)
    )
    wrong = (library.params_check(block) != 0) + sum(library.params_check(b) >= 0 for b in damaged)
    advice = "params_check does not tell a whole block from a damaged one."
    return Check("params_check: wrong", str(wrong), "0", not wrong, advice)


def _class_names(model: Pipeline, library: wrapper.Library) -> Check:
    labels = [str(label).encode(errors="backslashreplace") for label in model.classes_.tolist()]
    wrong = sum(
        library.class_name(i) != label.partition(b"\0")[0].decode()
        for i, label in enumerate(labels)
    )
    advice = "The class names in the C are not the model's."
    return Check("class_name: other names", str(wrong), "0", not wrong, advice)


def run_emulated(
    code: Code,
    interface: dict[str, Any],
    rows: NDArray,
    n_given: int,
    chip: str,
    toolchain: str | None,
) -> Run:
    calls = {
        function: Calls(
            f"{code.name}_{function}",
            rows,
            tuple(dtype.itemsize for dtype in wrapper.result_types(interface, function)),
        )
        for function in interface["functions"]
    } | {"selftest": Calls(f"{code.name}_selftest", None)}
    run, sources = Run(), [code.source]
    largest, device = interface["largest_table_bytes"], CHIPS[chip]
    if device.family is AVR and largest > _LARGEST_AVR_ARRAY:
        reason = (
            f"{code.name} is too big for the {device.name}: one table takes {largest:,} bytes, "
            f"where an array may take {_LARGEST_AVR_ARRAY:,} and the flash is "
            f"{device.flash_bytes:,}."
        )
        run.fail("fits", reason)
        return run

    def attempt(functions: list[str]) -> None:
        result = run_on_chip(chip, sources, [calls[function] for function in functions], toolchain)
        run.compiler = result.compiler
        for function, outcome in zip(functions, result.outcomes, strict=True):
            run.costs.append(_cost(function, outcome, n_given))
            if function == "selftest":
                run.note_selftest(int(outcome.status[0]))
                continue
            types = wrapper.result_types(interface, function)
            results = [
                np.frombuffer(raw.tobytes(), t)
                for raw, t in zip(outcome.outputs, types, strict=True)
            ]
            outputs = wrapper.split_results(results)
            run.answers[function] = [_answers(interface, function, outcome.status, outputs)]

    try:
        attempt(list(calls))
    except ChipFailure:
        # One function that does not fit says nothing of the others.
        for function in calls:
            try:
                attempt([function])
            except ChipFailure as failure:
                run.fail(f"{function}: runs", failure)
    return run


def _cost(function: str, outcome: Outcome, n_given: int) -> Cost:
    answered = outcome.instructions[:n_given][outcome.status[:n_given] >= 0]
    mean = round(float((answered if len(answered) else outcome.instructions).mean()))
    sizes = outcome.flash_bytes, outcome.ram_bytes, outcome.stack_bytes
    return Cost(function, mean, int(outcome.instructions.max()), *sizes)


def _answers(
    interface: dict[str, Any], function: str, status: NDArray, raw: list[NDArray]
) -> Answers:
    blanks = []
    for output, values in zip(interface["functions"][function]["outputs"], raw, strict=True):
        blank = wrapper.BLANKS.get(output["name"], np.iinfo(np.int32).min)
        blanks.append(
            (np.isnan(values) if values.dtype.kind == "f" else values == blank).all(axis=1)
        )
    with np.errstate(invalid="ignore"):
        outputs = wrapper.to_real(interface, function, status, raw)
    return Answers(status, outputs, np.all(blanks, axis=0))
