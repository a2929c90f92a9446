"""Verification: the files on disk, built and run, against the float64 reference."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mvgen.codegen.code import Refit, SavedCode
from mvgen.codegen.folder import changed_files
from mvgen.codegen.text import tokens_of
from mvgen.codegen.wrapper import digest
from mvgen.compiler.options import Options
from mvgen.data.checks import require_choice, require_positive
from mvgen.errors import InputError, option
from mvgen.model.base import Model
from mvgen.targets.catalogue import CHIPS
from mvgen.verification.accessories import check_accessories
from mvgen.verification.comparison import Comparison
from mvgen.verification.emulated import run_emulated
from mvgen.verification.end_to_end import end_to_end
from mvgen.verification.host import Host, HostFailure
from mvgen.verification.report import Check, Report
from mvgen.verification.second_model import second_model
from mvgen.verification.trial import Run, Trial

_SECOND_BLOCK_ROWS = 8
_WRITABLE_STATIC = re.compile(r"\bstatic (?!const )[\w *]*?(\w+) [\[=;,]")


def verify_code(
    code: SavedCode, X: Any, on: str, tolerance: float | None, toolchain: str | None
) -> Report:
    interface, model, options = code.interface, code.model, _options(code, tolerance)
    _check_place(on, interface, toolchain)
    _check_match(code, model, interface)
    trials = [Trial.of(model, interface, options, X, on)]
    if second := code.refit(second_model(model)) if options.updatable else None:
        rows = second.model.profile_.probes[:_SECOND_BLOCK_ROWS]
        trials.append(_trial_of_refit(second, options, rows, on))
    if on == "host":
        return _report(code, on, trials, *_run_on_host(code, trials, second))
    return _report(code, on, trials, *run_emulated(code, trials, on, toolchain))


def verify_refit(code: SavedCode, refit: Refit, X: Any, tolerance: float | None) -> Report:
    """The code on disk with the refit's parameter block, against the refit."""
    trials = [_trial_of_refit(refit, _options(code, tolerance), X, "host")]
    return _report(code, "host", trials, *_run_on_host(code, trials, refit))


def _trial_of_refit(refit: Refit, options: Options, X: Any, on: str) -> Trial:
    trial = Trial.of(refit.model, refit.interface, options, X, on)
    return replace(trial, block=refit.block.to_bytes())


def _report(
    code: SavedCode, on: str, trials: list[Trial], compiler: str, runs: list[Run]
) -> Report:
    trial, run = trials[0], runs[0]
    checks = [*_text_checks(code), *_judged(trial, run), *map(_second_block, trials[1:], runs[1:])]
    rows = f"{len(trial.readings):,} {'probe rows' if trial.numbers is None else 'rows'}"
    setting = f"{trial.limits.name}, {compiler}, {rows}, {len(trial.edge_names):,} edge rows"
    notes = [*trial.notes, *_notes(code, trial.model, on)]
    return Report(code.name, on, setting, checks, run.costs, notes)


def _run_on_host(
    code: SavedCode, trials: list[Trial], refit: Refit | None
) -> tuple[str, list[Run]]:
    with TemporaryDirectory(prefix="mvgen-") as scratch:
        host = Host(code, Path(scratch))
        try:
            host.build()
        except HostFailure as failure:
            runs = [Run() for _ in trials]
            runs[0].fail("compiles", failure)
            return host.compiler, runs
        runs = [host.run(trial) for trial in trials]
        check_accessories(host, trials[0], refit, runs[0])
    return host.compiler, runs


def _judged(trial: Trial, run: Run) -> Iterator[Check]:
    comparisons, rounded = list(_comparisons(trial, run)), list[Check]()
    for name in run.answers:
        ways = [each for each in comparisons if each.name == name]
        worst = next((each for each in ways if not each.passed), ways[0])
        yield from worst.checks
        rounded += end_to_end(worst)
    yield from rounded
    if comparisons:
        yield _wrong_rows("edge rows: wrong", comparisons, ~trial.is_given)
        if not any(each.compared[trial.is_given].any() for each in comparisons):
            advice = "None of the rows given has an answer, so no value could be compared."
            yield Check("rows with an answer", "0", "1 or more", False, advice)
    yield from run.checks


def _comparisons(trial: Trial, run: Run) -> Iterator[Comparison]:
    for name, (first, *others) in run.answers.items():
        for answers in [first, *(other for other in others if not other.equals(first))]:
            yield Comparison(trial, name, answers)


def _wrong_rows(subject: str, comparisons: list[Comparison], among: Any) -> Check:
    wrong = [each.wrong & among for each in comparisons]
    found = (
        c.complaint(int(w.argmax())) for c, w in zip(comparisons, wrong, strict=True) if w.any()
    )
    return Check.counting(subject, int(np.any(wrong, axis=0).sum()), next(found, ""))


def _second_block(trial: Trial, run: Run) -> Check:
    """No real data is like this model's, so all its rows are judged as edge rows are."""
    names = [trial.name(row) for row in range(len(trial.readings))] + trial.edge_names
    trial = replace(trial, readings=trial.readings[:0], edge_names=names)
    check = _wrong_rows("second parameter block: wrong rows", list(_comparisons(trial, run)), True)
    check = next((each for each in run.checks if not each.ok), check)
    return replace(check, advice=f"With a second parameter block: {check.advice}")


def _text_checks(code: SavedCode) -> Iterator[Check]:
    """A changed last digit would pass every other check, and so would scratch that is shared."""
    tokens = tokens_of(
        (code.header.read_bytes() + code.source.read_bytes()).decode(errors="replace")
    )
    same = digest(tokens.encode(errors="replace")) == code.manifest["fingerprint"]
    advice = (
        f"{code.name}.c or {code.name}.h differs from what was generated, in more than comments "
        "and attributes; generate them again."
    )
    yield Check("code as generated", "yes" if same else "no", "yes", same, advice)
    if shared := _WRITABLE_STATIC.findall(re.sub(r'"(?:\\.|[^"\\])*"', "", tokens)):
        advice = f"{shared[0]} is static and writable, so the code is not re-entrant."
        yield Check.counting("writable statics", len(shared), advice)


def _notes(code: SavedCode, model: Model, on: str) -> Iterator[str]:
    if changed := changed_files(code.folder, code.manifest):
        yield f"Changed since it was generated: {', '.join(changed)}."
    if model.original is not None:
        yield f"The reference is the original {type(model.original).__name__} itself."
    if on != "host" and CHIPS[on].isa.reads_flash and not code.options.target.isa.reads_flash:
        remedy = option("target", "avr")
        yield f"This code keeps its tables in RAM on an AVR; {remedy} leaves them in flash."


def _options(code: SavedCode, tolerance: float | None) -> Options:
    """The tolerance of T² and Q changes in proportion, and that from end to end stays above it."""
    options = code.options
    if tolerance is None:
        return options
    require_positive(option("tolerance"), tolerance)
    usual = options.format
    limits = replace(
        usual,
        value_tolerance=tolerance,
        statistic_tolerance=usual.statistic_tolerance * tolerance / usual.value_tolerance,
        end_to_end_tolerance=max(usual.end_to_end_tolerance, 10 * tolerance),
    )
    return replace(options, format=limits)


def _check_place(on: str, interface: dict[str, Any], toolchain: str | None) -> None:
    if on == "host":
        if toolchain is not None:
            raise InputError(f"{option('toolchain')} is for chips; for the host, set CC")
        return
    require_choice(option("on"), on, ("host", *CHIPS))
    Options.named(interface["dtype"], on)  # the chip may lack the type


def _check_match(code: SavedCode, model: Model, interface: dict[str, Any]) -> None:
    if (model.describe(), model.n_features_in_) != (interface["chain"], interface["n_inputs"]):
        raise InputError(
            f"{code.name}.mvgen holds {model.describe()} on {model.n_features_in_} inputs, but the "
            f"code is {interface['chain']} on {interface['n_inputs']}; generate the code again"
        )
