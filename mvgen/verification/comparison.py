"""One function's answers in C, against Python's on the same rounded inputs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mvgen.codegen import wrapper
from mvgen.compiler.inputs import trees_of
from mvgen.compiler.ir.node import INT32_LIMIT
from mvgen.errors import option
from mvgen.model.functions import Kind, Output
from mvgen.verification.reference import expected_answers, is_near_boundary, nearby_values
from mvgen.verification.report import Check
from mvgen.verification.statuses import allowed_statuses
from mvgen.verification.trial import Answers, Trial

_EDGE_ALLOWANCE = 10  # edge rows are unlike any that the model was made for
_ALARM_SHARE = 0.999
_STATUS_NAMES = dict(enumerate(wrapper.STATUSES, wrapper.BAD_PARAMS))

_FAULT = "No rounding explains that: generate the code again, and check the compiler's flags."


class Comparison:
    """`checks` judge the user's rows. `wrong` and `complaint` cover the edge rows too."""

    def __init__(self, trial: Trial, name: str, answers: Answers) -> None:
        self.trial, self.name, self.answers = trial, name, answers
        procedure = trial.procedure(name)
        self.function, self.results = procedure.function, procedure.results
        self.described = trial.interface["functions"][name]["outputs"]
        with np.errstate(invalid="ignore"):
            self.actual = wrapper.to_real(trial.interface, name, answers.status, answers.raw)
        self.expected, self.has_answer = expected_answers(trial.model, self.function, trial.X)
        self.compared = self.has_answer & (answers.status >= 0)
        self._faults: list[tuple[NDArray, Callable[[int], str]]] = []
        with np.errstate(over="ignore", invalid="ignore"):  # on rows that are far out
            self.checks = list(self._checks())

    @property
    def passed(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def wrong(self) -> NDArray:
        return np.any([rows for rows, _ in self._faults], axis=0)

    def complaint(self, row: int) -> str:
        """What is wrong with a row, and what to change."""
        return self._sentence(row, next(describe for rows, describe in self._faults if rows[row]))

    def subject(self, output: Output) -> str:
        """The function's name will do for the prediction."""
        if output.kind is Kind.STATISTIC:
            return f"{self.name}: {output.name.upper()}"
        return f"{self.name}: scores" if output.size == "scores" else self.name

    def statistics(self, answers: list[NDArray]) -> NDArray:
        """T² and Q, side by side."""
        pairs = zip(self.function.outputs, answers, strict=True)
        return np.hstack([each for output, each in pairs if output.kind is Kind.STATISTIC])

    def _checks(self) -> Iterator[Check]:
        statuses = self._statuses()
        judges = {
            Kind.VALUE: self._values,
            Kind.STATISTIC: self._values,
            Kind.LABEL: self._labels,
            Kind.FLAGS: self._alarms,
        }
        for place, result in enumerate(self.results):
            yield judges[result.output.kind](place)
        if not statuses.ok:
            yield statuses

    def _note(self, rows: NDArray, describe: Callable[[int], str]) -> str:
        """Records wrong rows, and gives the advice for the first of the user's."""
        self._faults.append((rows, describe))
        given = rows & self.trial.is_given
        return self._sentence(int(given.argmax()), describe) if given.any() else ""

    def _sentence(self, row: int, describe: Callable[[int], str]) -> str:
        return f"On {self.trial.name(row)}, {self.name} {describe(row)}"

    def _count(self, rows: NDArray) -> int:
        return int((rows & self.trial.is_given).sum())

    def _most_differing(self, equal_share: float) -> int:
        return int((1 - equal_share) * len(self.trial.readings) + 1e-9)

    @property
    def _remedy(self) -> str:
        kind = self.trial.limits.name
        wider = {"fixed": "float32", "float32": "float64"}.get(kind)
        other = f" or {option('dtype', wider)}" if wider else ""
        return (
            f"Unless the files were changed, the model needs more than {kind} has: use fewer "
            f"components{other}, or accept more with {option('tolerance')}."
        )

    def _statuses(self) -> Check:
        status, raw = self.answers.status, self.answers.raw
        at_top, is_blank = np.zeros(len(status), bool), np.ones(len(status), bool)
        for result, values in zip(self.results, raw, strict=True):
            blank = -INT32_LIMIT - 1 if result.output.is_measured else result.output.refusal
            is_blank &= (np.isnan(values) if values.dtype.kind == "f" else values == blank).all(
                axis=1
            )
            if result.output.kind is Kind.STATISTIC and self.trial.limits.is_fixed:
                at_top |= (np.abs(values) == INT32_LIMIT).any(axis=1)
        allowed = allowed_statuses(self.trial, self.function, self.has_answer, at_top)
        wrong = ~np.any([rows & (status == each) for each, rows in allowed.items()], axis=0)

        def describe(row: int) -> str:
            due = " or ".join(_STATUS_NAMES[each] for each, rows in allowed.items() if rows[row])
            given, advice = _STATUS_NAMES.get(status[row], status[row]), _FAULT
            if status[row] < 0 and self.has_answer[row]:
                advice = "If the readings are very large or small, change their units, or use "
                advice += f"{option('dtype', 'float64')}."
            return f"gives the status {given}, not {due}. {advice}"

        advice = self._note(wrong, describe)
        unmarked = (status < 0) & ~is_blank
        unmarked_advice = self._note(unmarked, lambda _: f"refuses, yet leaves a value. {_FAULT}")
        count = self._count(wrong | unmarked)
        return Check.counting(f"{self.name}: wrong statuses", count, advice or unmarked_advice)

    def _values(self, place: int) -> Check:
        """Errors are shares of the spread; for T² and Q, of the larger of value and limit."""
        trial, result = self.trial, self.results[place]
        output, error_scale = result.output, result.error_scale
        tolerance, is_statistic = trial.limits.tolerance(output.kind), output.kind is Kind.STATISTIC
        actual, expected = self.actual[place], self.expected[place]
        allowed = _EDGE_ALLOWANCE * tolerance * trial.remoteness
        if is_statistic:
            size = np.fmax(np.abs(expected).sum(axis=1), error_scale[0])
            # The error of a square is that of its root times twice the root, plus its own square.
            slip = allowed * np.sqrt(error_scale[0] / size)
            allowed, error_scale = _EDGE_ALLOWANCE * tolerance + slip + slip**2, size[:, None]
            if scale := self.described[place]["scale"]:
                expected = expected.clip(-INT32_LIMIT * scale[0], INT32_LIMIT * scale[0])
        allowed = np.where(trial.is_given, tolerance, np.fmin(allowed, np.finfo(float).max))
        errors = np.where(self.compared[:, None], _shares(actual, expected, error_scale), 0)

        over = errors.max(axis=1) > allowed
        few = over.any() and self._count(over) <= self._most_differing(trial.limits.label_share)
        if few and trees_of(trial.model) and output.size in ("outputs", "classes"):
            nearby = nearby_values(trial.model, trial.X[over], self._reach[over])
            nearest = _shares(actual[over][:, None], nearby, error_scale).max(axis=2).min(axis=1)
            errors[over] = np.minimum(errors[over], nearest[:, None])
        worst = errors.max(axis=1)

        def describe(row: int) -> str:
            element = f"[{errors[row].argmax()}]" * (errors.shape[1] > 1)
            whole = "limit" if is_statistic else "spread"
            return (
                f"has {output.name}{element} off by {worst[row]:.1e} of its {whole}. {self._remedy}"
            )

        self._note(worst > allowed, describe)
        row = int(np.argmax(worst * trial.is_given))
        error, advice = float(worst[row]), self._sentence(row, describe)
        figures = f"{error:.1e}", f"{tolerance:.0e}", error <= tolerance
        return Check(self.subject(output), *figures, advice, None if is_statistic else error)

    @property
    def _reach(self) -> NDArray:
        return self.trial.limits.value_tolerance * self.trial.remoteness

    def _labels(self, place: int) -> Check:
        actual, expected = self.actual[place][:, 0].astype(int), self.expected[place][:, 0]
        differs = self.compared & (actual != expected)
        unexplained = differs.copy()
        if differs.any():
            rows = self.trial.X[differs], actual[differs], self._reach[differs]
            unexplained[differs] = ~is_near_boundary(self.trial.model, *rows)

        def describe(row: int) -> str:
            return f"gives class {actual[row]}, not {expected[row]}. {self._remedy}"

        allowed = self._most_differing(self.trial.limits.label_share)
        check = self._decisions(
            f"{self.name}: other labels", differs, unexplained, allowed, describe
        )
        return replace(check, label_mismatches=self._count(differs))

    def _alarms(self, place: int) -> Check:
        """The flag must follow from the code's own T² and Q, which are judged for themselves."""
        flag, limits = self.actual[place][:, 0], np.array(self.trial.model.limits_)
        found = self.statistics(self.actual)
        step = [
            each["scale"][0]
            for each in self.described
            if each["kind"] == Kind.STATISTIC and each["scale"]
        ]
        doubt = np.array(step) if step else np.finfo(found.dtype).eps * limits
        may, must = ((found > limits + side * doubt).any(axis=1) for side in (-1, 1))
        clipped = self.trial.is_clipped
        unexplained = self.compared & ~np.where(
            flag == 1, may | clipped, (flag == 0) & ~must & ~clipped
        )
        differs = unexplained | (self.compared & ~clipped & (flag != self.expected[place][:, 0]))

        def describe(row: int) -> str:
            t2, q = found[row] / limits
            advice = _FAULT if unexplained[row] else self._remedy
            figures = f"T2 at {t2:.4g} and Q at {q:.4g} times its limit"
            return f"has outlier {flag[row]:g}, with {figures}. {advice}"

        allowed = self._most_differing(max(self.trial.limits.label_share, _ALARM_SHARE))
        return self._decisions(
            f"{self.name}: other alarms", differs, unexplained, allowed, describe
        )

    def _decisions(
        self,
        subject: str,
        differs: NDArray,
        unexplained: NDArray,
        allowed: int,
        describe: Callable[[int], str],
    ) -> Check:
        """A few may differ, but only where rounding explains it."""
        advice = self._note(unexplained, describe)
        if not advice and self._count(differs) > allowed:
            advice = self._note(differs & self.trial.is_given, describe)
        return replace(
            Check.counting(subject, self._count(differs), advice, allowed), ok=not advice
        )


def _shares(actual: NDArray, expected: NDArray, error_scale: NDArray) -> NDArray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(actual - expected) / error_scale, nan=np.inf, posinf=np.inf)
