"""One function's answers in C, against Python's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.options import INPUT_ROUNDING_ALLOWANCE, NumberFormat
from mvgen.compiler.program import Function, Output
from mvgen.emit.wrapper import IMPUTED, SATURATED
from mvgen.model.pipeline import Pipeline
from mvgen.model.tree import TreeModel
from mvgen.run.edges import HUGE
from mvgen.run.reference import expected_answers, is_near_boundary, nearby_values
from mvgen.run.report import Check

_EDGE_ALLOWANCE = 10  # edge rows are unlike any that the model was made for
_ALARM_SHARE = 0.999
_CLEAR_ALARM = 1.5  # times the limit
_LEAST_END_TO_END = 0.8
_RANGE_ADVICE = (
    "The readings lose too much as 16-bit integers. Give an input_range that holds them all and "
    'no more; or use fewer components, or dtype "float32".'
)
_TITLES = {"t2": "T2", "q": "Q", "scores": "scores"}


@dataclass(frozen=True)
class Rows:
    """What the code was given, in real units. The user's rows come first, then the edge rows."""

    X: NDArray
    n_given: int
    remoteness: NDArray  # 1 for the user's rows, which get no allowance
    used: list[int] | slice  # the columns that the model reads
    unrounded: NDArray | None  # the user's rows before they became integers


@dataclass(frozen=True)
class Answers:
    status: NDArray
    outputs: list[NDArray]  # in real units
    is_blank: NDArray  # whether a row's outputs are those of a refusal

    def equals(self, other: "Answers") -> bool:
        mine, theirs = ([a.status, a.is_blank, *a.outputs] for a in (self, other))
        return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(mine, theirs, strict=True))


class Comparison:
    def __init__(
        self,
        model: Pipeline,
        function: Function,
        limits: NumberFormat,
        rows: Rows,
        answers: Answers,
    ) -> None:
        self.model, self.function, self.limits = model, function, limits
        self.rows, self.answers = rows, answers
        self.expected, self.has_answer = expected_answers(model, function.name, rows.X)
        self.is_given = np.arange(len(rows.X)) < rows.n_given
        self.compared = self.has_answer & (answers.status >= 0)
        self.is_statistic = function.name in ("diagnose", "contributions")
        self.tolerance = limits.statistic_tolerance if self.is_statistic else limits.value_tolerance
        self.allowance = np.where(self.is_given, 1, _EDGE_ALLOWANCE)
        with np.errstate(over="ignore"):
            self.allowance = self.allowance * rows.remoteness ** (1 + self.is_statistic)
        #: The rows, edge rows included, that the code got wrong.
        self.wrong = self.wrong_status()
        self.checks = list(self.output_checks())
        if (count := int((self.wrong_status() & self.is_given).sum())) > 0:
            advice = "Python and C disagree on the status of some rows. If the readings are very "
            advice += 'large or small, change their units, or use dtype "float64".'
            self.checks.append(
                Check(f"{function.name}: wrong statuses", str(count), "0", False, advice)
            )

    @property
    def passed(self) -> bool:
        return all(check.ok for check in self.checks)

    def wrong_status(self) -> NDArray:
        refused = self.answers.status < 0
        may_overflow = (np.nan_to_num(np.abs(self.rows.X), posinf=0) > HUGE).any(axis=1)
        # With integers, a flat row is seldom flat once rounded; it may then give a status or not.
        unusual = may_overflow | (~self.is_given & self.limits.is_fixed)
        needless = refused & self.has_answer & ~unusual
        invented = ~refused & ~self.has_answer & (self.answers.status != SATURATED)
        gappy = np.isnan(self.rows.X[:, self.rows.used]).any(axis=1)
        imputed = gappy & (self.model.missing == "project")
        misreported = ~refused & (imputed != (self.answers.status == IMPUTED))
        return needless | invented | misreported | (refused & ~self.answers.is_blank)

    def output_checks(self) -> Iterator[Check]:
        outputs = zip(self.function.outputs, self.answers.outputs, self.expected, strict=True)
        for output, actual, expected in outputs:
            if output.name == "outlier":
                yield self.alarms(actual[:, 0], expected[:, 0])
            elif output.yardstick is None:
                yield self.labels(actual[:, 0], expected[:, 0])
            else:
                yield self.values(output, actual, expected)
        if self.rows.unrounded is None:
            return
        if self.function.name == "diagnose":
            yield self.lost_alarms(self.rows.unrounded)
        elif not self.is_statistic:
            yield self.end_to_end(self.function.outputs[0], self.rows.unrounded)

    def subject(self, output: Output) -> str:
        title = _TITLES.get(output.name)
        return f"{self.function.name}: {title}" if title else self.function.name

    def errors(self, output: Output, actual: NDArray, expected: NDArray) -> NDArray:
        """As shares of the spread; for T² and Q, of the larger of the row's value and the limit."""
        yardstick = output.yardstick
        assert yardstick is not None
        with np.errstate(all="ignore"):
            if self.is_statistic:
                yardstick = np.maximum(yardstick, np.abs(expected).sum(axis=1, keepdims=True))
            return np.nan_to_num(np.abs(actual - expected) / yardstick, nan=np.inf, posinf=np.inf)

    def values(self, output: Output, actual: NDArray, expected: NDArray) -> Check:
        errors = self.errors(output, actual, expected)
        errors[~self.compared] = 0
        saturated = self.answers.status == SATURATED
        errors[saturated & ~self.is_given] = 0
        if self.is_statistic and output.yardstick is not None:
            # Far beyond its limit, a statistic that stops at the top of its range is right enough.
            errors[saturated[:, None] & (np.abs(actual) > 100 * output.yardstick)] = 0
        over = errors.max(axis=1) > self.tolerance * self.allowance
        if over.any() and self.function.name.startswith("predict") and self.ends_in_trees:
            nearby = nearby_values(self.model, self.rows.X[over], self.reach[over])
            nearest = self.errors(output, actual[over][:, None], nearby).max(axis=2).min(axis=1)
            if (over & self.is_given).sum() <= self.most_differing(self.limits.label_share):
                errors[over] = np.minimum(errors[over], nearest[:, None])
        self.wrong |= errors.max(axis=1) > self.tolerance * self.allowance
        return self.value_check(output, self.subject(output), errors[self.is_given], self.tolerance)

    def value_check(self, output: Output, subject: str, errors: NDArray, allowed: float) -> Check:
        by_column = errors.max(axis=0, initial=0)
        error, column = float(by_column.max()), int(by_column.argmax())
        what = f"In {self.function.name}, {output.name}" + f"[{column}]" * (len(by_column) > 1)
        wider = {"fixed": 'dtype "float32"', "float32": 'dtype "float64"'}.get(self.limits.name)
        advice = (
            f"{what} is off by {error:.1e} of its {'limit' if self.is_statistic else 'spread'}. "
            f"Unless the files were changed, the model needs more than {self.limits.name} has: "
            f"use fewer components{f' or {wider}' if wider else ''}, or accept more with tolerance."
        )
        share = None if self.is_statistic else error
        return Check(subject, f"{error:.1e}", f"{allowed:.0e}", error <= allowed, advice, share)

    @property
    def ends_in_trees(self) -> bool:
        return isinstance(self.model.steps[-1], TreeModel)

    @property
    def reach(self) -> NDArray:
        return self.limits.value_tolerance * self.rows.remoteness

    def most_differing(self, equal_share: float) -> int:
        return int((1 - equal_share) * self.rows.n_given + 1e-9)

    def labels(self, actual: NDArray, expected: NDArray) -> Check:
        differs = self.compared & (actual != expected)
        differs &= self.is_given | (self.answers.status != SATURATED)
        unexplained = differs.copy()
        if differs.any():
            X, labels = self.rows.X[differs], actual[differs].astype(int)
            unexplained[differs] = ~is_near_boundary(self.model, X, labels, self.reach[differs])
        self.wrong |= unexplained
        count, far = (int((mask & self.is_given).sum()) for mask in (differs, unexplained))
        allowed = self.most_differing(self.limits.label_share)
        advice = f"{count} labels differ, {far} of them on rows that are not within rounding of a "
        advice += "boundary. Unless the files were changed, use a wider dtype."
        ok = count <= allowed and not far
        return Check("predict: other labels", str(count), str(allowed), ok, advice, None, count)

    def alarms(self, actual: NDArray, expected: NDArray) -> Check:
        differs = self.compared & (actual != expected)
        differs &= (self.answers.status != SATURATED) | (actual == 0)  # a clipped row must alarm
        margins = [
            np.abs(statistic[:, 0] / limit - 1) <= self.tolerance * self.allowance
            for statistic, limit in zip(self.expected, self.model.limits_, strict=False)
        ]
        unexplained = differs & ~np.any(margins, axis=0)
        self.wrong |= unexplained
        count = int((differs & self.is_given).sum())
        allowed = self.most_differing(max(self.limits.label_share, _ALARM_SHARE))
        ok = count <= allowed and not (unexplained & self.is_given).any()
        advice = f"{count} alarms differ. Unless the files were changed, use a wider dtype."
        return Check("diagnose: other alarms", str(count), str(allowed), ok, advice)

    def lost_alarms(self, unrounded: NDArray) -> Check:
        """Clear alarms on the readings as they were, which their 16-bit counts do not raise."""
        found = self.model.diagnose(unrounded)
        is_clear = np.maximum(found.t2 / found.t2_limit, found.q / found.q_limit) > _CLEAR_ALARM
        count = int((is_clear & (self.answers.outputs[2][self.is_given, 0] == 0)).sum())
        subject = "diagnose: alarms lost to input rounding"
        return Check(subject, str(count), "0", count == 0, _RANGE_ADVICE)

    def end_to_end(self, output: Output, unrounded: NDArray) -> Check:
        """With the rounding of readings to 16 bits included."""
        (expected,), has_answer = expected_answers(self.model, self.function.name, unrounded)
        actual = self.answers.outputs[0][self.is_given]
        compared = has_answer & self.compared[self.is_given]
        subject = f"{self.subject(output)}, input rounding included"
        if output.yardstick is None or (self.ends_in_trees and self.function.name != "transform"):
            # Rounding takes some rows across a step in the answer. Only a rout is a failure.
            yardstick = 0 if output.yardstick is None else self.tolerance * output.yardstick
            equal = (np.abs(actual - expected) <= yardstick).all(axis=1)[compared]
            share = equal.mean() if len(equal) else 1.0
            ok = bool(share >= _LEAST_END_TO_END)
            return Check(
                subject, f"{share:.1%} equal", f"{_LEAST_END_TO_END:.0%}", ok, _RANGE_ADVICE
            )
        errors = self.errors(output, actual, expected)[compared]
        check = self.value_check(output, subject, errors, self.tolerance * INPUT_ROUNDING_ALLOWANCE)
        if self.function.name != self.model.functions[0]:
            # Late scores magnify the rounding of the readings, which no code can undo. What
            # matters is how much of that reaches the prediction.
            return Check(subject, check.found, "any", True)
        advice = f"{check.advice.partition('. ')[0]}. {_RANGE_ADVICE}"
        return replace(check, error=None, advice=advice)
