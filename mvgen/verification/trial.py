"""The rows that a verification runs, and what comes back."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.codegen import wrapper
from mvgen.compiler.ir.program import Procedure, Program
from mvgen.compiler.lowering.model import lower
from mvgen.compiler.options import NumberFormat, Options
from mvgen.data.inputs import query_rows
from mvgen.errors import InputError
from mvgen.model.base import Model
from mvgen.model.functions import Kind
from mvgen.verification.reference import expected_answers, remoteness, scaling_of
from mvgen.verification.report import Check, Cost
from mvgen.verification.rows.edges import edge_rows

_ON_CHIP = 5000, 12  # rows, and edge rows of each kind
_CELLS_ON_HOST, _EDGES_ON_HOST = 2**22, 256
_FEWEST_FOR_SPREAD = 5
_HUGE, _FAR = 1e15, 1e10  # as a reading, and beside its usual size
_SPREADS_OF_X = "The model came without data, so spreads are those of these rows where smaller."
_MADE_UP = (
    "The model came without data, so these rows are made up, and real ones may fare worse. "
    "Verify on real rows, or give generate a sample."
)


@dataclass(frozen=True)
class Trial:
    """One model's rows: first the user's, or else its probes, and then the edge rows."""

    model: Model
    interface: dict[str, Any]
    program: Program  # before any pass: it only says what the outputs are measured against
    limits: NumberFormat
    readings: NDArray  # the user's rows, as given
    numbers: NDArray | None  # their places in X; None for probes
    inputs: NDArray  # all the rows, as the code takes them
    edge_names: list[str]
    notes: list[str]
    block: bytes | None = None  # for the _with functions

    @classmethod
    def of(
        cls, model: Model, interface: dict[str, Any], options: Options, X: Any, on: str
    ) -> "Trial":
        most_rows, n_edges = _ON_CHIP
        if on == "host":
            most_rows, n_edges = max(_CELLS_ON_HOST // model.n_features_in_, 1000), _EDGES_ON_HOST
        if X is None:
            readings, numbers, notes = _probes_in_range(model, interface), None, list[str]()
        else:
            readings, numbers, notes = _given_rows(model, interface, X, most_rows)
        program = lower(model, options)
        if model.profile_.invented:
            program = _measured_on(readings, program, model)
            notes.append(_MADE_UP if X is None else _SPREADS_OF_X)
        names, edges = edge_rows(model, program, interface, n_edges)
        for title, limit in zip(("T2", "Q"), model.limits_, strict=True):
            if limit < np.inf and not any(name.startswith(f"with {title} alone") for name in names):
                notes.append(f"No row was found on which {title} alone is over its limit.")
        inputs = np.vstack([wrapper.to_inputs(interface, readings)[0], edges])
        return cls(
            model, interface, program, options.format, readings, numbers, inputs, names, notes
        )

    def procedure(self, name: str) -> Procedure:
        return next(each for each in self.program.procedures if each.function.name == name)

    @cached_property
    def X(self) -> NDArray:
        """What the inputs stand for."""
        return scaling_of(self.interface).to_real(self.inputs)

    @property
    def used(self) -> list[int] | slice:
        """The columns that the model reads."""
        return self.interface["inputs_used"] or slice(None)

    @cached_property
    def is_given(self) -> NDArray:
        return np.arange(len(self.inputs)) < len(self.readings)

    @cached_property
    def is_clipped(self) -> NDArray:
        if not self.limits.is_fixed:
            return np.zeros(len(self.inputs), bool)
        return wrapper.at_a_rail(self.inputs[:, self.used])

    @cached_property
    def remoteness(self) -> NDArray:
        """1 for the user's rows, which get no allowance."""
        far = remoteness(self.model, self.X[~self.is_given])
        far[self.is_huge[~self.is_given]] = np.finfo(float).max ** 0.9  # any finite answer will do
        return np.append(np.ones(len(self.readings)), far)

    @cached_property
    def is_huge(self) -> NDArray:
        """The rows on which the narrower type may overflow where Python does not."""
        profile = self.model.profile_
        usual = np.maximum(profile.high - profile.low, np.abs(profile.mean))
        largest = np.minimum(_HUGE, _FAR * np.where(usual > 0, usual, np.inf))
        return np.asarray(
            (np.nan_to_num(np.abs(self.X), posinf=0) > largest)[:, self.used].any(axis=1)
        )

    def name(self, row: int) -> str:
        if row >= len(self.readings):
            return f"the edge row {self.edge_names[row - len(self.readings)]}"
        return f"probe {row}" if self.numbers is None else f"the row at index {self.numbers[row]}"


@dataclass(frozen=True)
class Answers:
    """One function's, for all the rows of a trial."""

    status: NDArray
    raw: list[NDArray]  # a matrix for each output, as the C wrote it

    @classmethod
    def of(cls, interface: dict[str, Any], function: str, status: Any, written: Any) -> "Answers":
        """From the bytes of each result."""
        types = wrapper.result_types(interface, function)
        results = [np.frombuffer(raw.tobytes(), t) for raw, t in zip(written, types, strict=True)]
        return cls(status, wrapper.split_results(results))

    def equals(self, other: "Answers") -> bool:
        pairs = zip([self.status, *self.raw], [other.status, *other.raw], strict=True)
        return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


@dataclass
class Run:
    #: For each function, its answers by each way of calling it.
    answers: dict[str, list[Answers]] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)

    def fail(self, subject: str, reason: object) -> None:
        self.checks.append(Check(subject, "no", "yes", False, str(reason)))

    def note_selftest(self, status: int) -> None:
        advice = "The code's own self-test fails: its answers are not those that were stored in it."
        self.checks.append(Check("selftest: status", str(status), "0", status == 0, advice))


def _probes_in_range(model: Model, interface: dict[str, Any]) -> NDArray:
    """Normal draws go where readings cannot, so a range that may be right limits them."""
    probes, mean = model.profile_.probes, model.profile_.mean
    if interface["input_scale"] is None:
        return probes
    low, high = scaling_of(interface).to_real(np.array([[-32767], [32766]]))
    # No readings within a range can vary by more than this (Bhatia and Davis).
    may_be_right = (high - mean) * (mean - low) >= probes.var(axis=0) / 2
    return np.where(may_be_right, probes.clip(low, high), probes)


def _given_rows(
    model: Model, interface: dict[str, Any], X: Any, most: int
) -> tuple[NDArray, NDArray, list[str]]:
    rows, _ = query_rows(X, model.n_features_in_, model.feature_names_in_)
    numbers, notes = np.arange(len(rows)), []
    if len(rows) > most:
        notes.append(f"Of the {len(rows):,} rows given, {most:,} were run, evenly spaced.")
        numbers = np.linspace(0, len(rows) - 1, most).astype(int)
    rows = np.asarray(rows[numbers], float)
    status = wrapper.to_inputs(interface, rows)[1]
    if (status < 0).any():
        notes.append(f"{(status < 0).sum():,} rows were left out: no integer is NaN or infinite.")
    if clipped := (status == wrapper.SATURATED).sum():
        notes.append(f"{clipped:,} rows have readings beyond the input range, and were clipped.")
    if not (status >= 0).any():
        raise InputError("X has no rows to verify on; leave it out to use the model's probes")
    return rows[status >= 0], numbers[status >= 0], notes


def _measured_on(rows: NDArray, program: Program, model: Model) -> Program:
    """Invented rows can vary far more than real ones, and would excuse a large error."""

    def measured(procedure: Procedure) -> Procedure:
        results, function = list(procedure.results), procedure.function
        for place, result in enumerate(results):
            if result.output.kind is not Kind.VALUE or result.output.size == "classes":
                continue
            answers, has_answer = expected_answers(model, function, rows)
            if has_answer.sum() >= _FEWEST_FOR_SPREAD:
                spread, usual = answers[place][has_answer].std(axis=0, ddof=1), result.error_scale
                is_smaller = (spread < usual) & (spread > 1e-12 * usual)
                results[place] = replace(result, error_scale=np.where(is_smaller, spread, usual))
        return replace(procedure, results=tuple(results))

    return replace(program, procedures=tuple(map(measured, program.procedures)))
