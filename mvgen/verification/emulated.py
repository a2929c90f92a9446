"""Running generated code on an emulated chip."""

from mvgen.codegen import wrapper
from mvgen.codegen.code import SavedCode
from mvgen.targets.catalogue import CHIPS
from mvgen.verification.emulators.calls import Calls, ChipFailure, Outcome
from mvgen.verification.emulators.runner import run_on_chip
from mvgen.verification.report import Check, Cost
from mvgen.verification.trial import Answers, Run, Trial


def run_emulated(
    code: SavedCode, trials: list[Trial], chip: str, toolchain: str | None
) -> tuple[str, list[Run]]:
    """The compiler, and a run for each trial. The first has the costs and the self-test."""
    runs, compiler = [Run() for _ in trials], "not built"
    largest, device = trials[0].interface["largest_table_bytes"], CHIPS[chip]
    if largest > device.family.largest_array:
        reason = (
            f"{code.name} is too big for the {device.name}: one table takes {largest:,} bytes, "
            f"where an array may take {device.family.largest_array:,} and the flash is "
            f"{device.flash_bytes:,}."
        )
        runs[0].fail("fits", reason)
        return compiler, runs

    jobs: list[tuple[Trial, Run, str]] = [
        (trial, run, function)
        for trial, run in zip(trials, runs, strict=True)
        for function in [*trial.interface["functions"], *["selftest"] * (trial.block is None)]
    ]

    def attempt(some: list[tuple[Trial, Run, str]]) -> str:
        calls = [_calls(code.name, trial, function) for trial, _, function in some]
        result = run_on_chip(chip, [code.source], calls, toolchain)
        for job, outcome in zip(some, result.outcomes, strict=True):
            _record(*job, outcome)
        return result.compiler

    try:
        compiler = attempt(jobs)
    except ChipFailure:
        # One function that does not fit says nothing of the others.
        for trial, run, function in jobs:
            try:
                compiler = attempt([(trial, run, function)])
            except ChipFailure as failure:
                where = "" if failure.row is None else f" That is {trial.name(failure.row)}."
                run.fail(f"{function}: runs", f"{failure}{where}")
    # An AVR copies constants to RAM, so there it tells nothing.
    if not device.isa.reads_flash and (ram := max((c.ram_bytes for c in runs[0].costs), default=0)):
        advice = "The code has writable static data, so it is not re-entrant."
        runs[0].checks.append(Check.counting("static RAM", ram, advice))
    return compiler, runs


def _calls(name: str, trial: Trial, function: str) -> Calls:
    if function == "selftest":
        return Calls(f"{name}_selftest", None)
    sizes = tuple(dtype.itemsize for dtype in wrapper.result_types(trial.interface, function))
    suffix = "" if trial.block is None else "_with"
    return Calls(f"{name}_{function}{suffix}", trial.inputs, sizes, trial.block)


def _record(trial: Trial, run: Run, function: str, outcome: Outcome) -> None:
    given = outcome.instructions[: len(trial.readings)]
    answered = given[outcome.status[: len(given)] >= 0]
    mean = round(float((answered if len(answered) else outcome.instructions).mean()))
    sizes = outcome.flash_bytes, outcome.ram_bytes, outcome.stack_bytes
    run.costs.append(Cost(function, mean, int(outcome.instructions.max()), *sizes))
    if function == "selftest":
        run.note_selftest(int(outcome.status[0]))
    else:
        answers = Answers.of(trial.interface, function, outcome.status, outcome.outputs)
        run.answers[function] = [answers]
