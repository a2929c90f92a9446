"""The code's answers against the model's on the readings as given, their rounding included."""

from collections.abc import Iterator
from math import ceil

import numpy as np
from numpy.typing import NDArray

from mvgen.compiler.inputs import share_rounded_across_cuts, trees_of
from mvgen.compiler.ir.program import Result
from mvgen.errors import option
from mvgen.model.base import Model
from mvgen.model.functions import DIAGNOSE, Kind
from mvgen.verification.comparison import Comparison
from mvgen.verification.reference import expected_answers, scaling_of
from mvgen.verification.report import Check
from mvgen.verification.trial import Trial

_OF_OWN_ERROR = 0.2  # an independent error of this share adds 2% to it
_MOST_NOISE = 0.1  # of a score's spread: noise beyond that excuses no more
_CLEAR_ALARM = 1.5  # times the limit
_TAG = "input rounding included"


def end_to_end(comparison: Comparison) -> Iterator[Check]:
    """For the main result and the alarm. Late scores on the way magnify rounding, harmlessly."""
    trial, function, name = comparison.trial, comparison.function, comparison.name
    is_main = function is trial.program.procedures[0].function
    if not (is_main or function.has(Kind.FLAGS)):
        return
    expected, has_answer = expected_answers(trial.model, function, trial.readings)
    judge = _Judge(trial, name, has_answer & comparison.compared[trial.is_given])
    if is_main and (lost := has_answer & ~judge.compared).any():
        subject = f"{name}: rows refused, {_TAG}"
        yield judge.counting(subject, lost, "has no answer, though Python has")
    for result, found, due in zip(comparison.results, comparison.actual, expected, strict=True):
        found = found[trial.is_given]
        match result.output.kind:
            case Kind.FLAGS:
                yield from judge.alarms(
                    found[:, 0] == 1, due[:, 0], comparison.statistics(expected)
                )
            case Kind.LABEL:
                yield from judge.labels(found[:, 0], due[:, 0])
            case Kind.VALUE:
                errors = np.where(judge.compared[:, None], np.abs(found - due), 0)
                errors = np.nan_to_num(errors, nan=np.inf)
                yield judge.values(comparison.subject(result.output), errors, result)
    if is_main and trial.numbers is None and trees_of(trial.model):
        yield judge.cuts()


class _Judge:
    def __init__(self, trial: Trial, name: str, compared: NDArray) -> None:
        self.trial, self.name, self.compared = trial, name, compared
        self.most = ceil(trial.limits.changed_share * len(compared))

    @property
    def changed_share(self) -> float:
        """Of the labels: more, for a classifier that is often wrong itself."""
        model, trees = self.trial.model, trees_of(self.trial.model)
        tested = model.validation_.get("test") or model.validation_.get("cross-validation")
        own = trees.expected_misses if trees else 0
        if tested is not None and model.classes_ is not None:
            own = 1 - tested.merit
        return max(self.trial.limits.changed_share, _OF_OWN_ERROR * own)

    def advice(self, row: int, what: str) -> str:
        hint = " Real rows may fare better than probes." * (self.trial.numbers is None)
        return f"On {self.trial.name(row)}, {self.name} {what}. {self.remedy(row)}{hint}"

    def remedy(self, row: int) -> str:
        trial = self.trial
        wider = option("dtype", "float32" if trial.limits.is_fixed else "float64")
        if trial.is_clipped[row]:
            return f"It was clipped: give an {option('input_range')} that holds it, or use {wider}."
        if trial.limits.is_fixed:
            return (
                f"The readings lose too much as 16-bit integers. Give an {option('input_range')} "
                f"that holds them and no more; or use fewer components, or {wider}."
            )
        offset = f"If they lie far from zero, give {option('input_offset', 'mean')}"
        if trial.interface["input_offset"] is not None:
            offset = f"Give an {option('input_offset')} that is nearer to them"
        return f"The readings lose too much as floats. {offset}; or use {wider}."

    def counting(self, subject: str, rows: NDArray, what: str, most: int | None = None) -> Check:
        advice = self.advice(int(rows.argmax()), what)
        return Check.counting(subject, int(rows.sum()), advice, self.most if most is None else most)

    def values(self, subject: str, errors: NDArray, result: Result) -> Check:
        """Each output must be near in every row, or else small beside the model's own error."""
        model, allowed = self.trial.model, self.trial.limits.end_to_end_tolerance
        spread = result.error_scale
        shares = errors / spread
        worst = shares.max(axis=0)
        if trees_of(model):  # rounding takes a few rows across a cut
            worst = np.sort(shares, axis=0)[max(-self.most - 1, -len(shares))]
        own = _noise_in_scores(model, spread) if result.output.size == "scores" else model.error_
        with np.errstate(all="ignore"):
            rms = np.sqrt(np.square(errors).sum(axis=0) / max(self.compared.sum(), 1))
            of_own = np.nan_to_num(rms / (0 if own is None else own), nan=np.inf, posinf=np.inf)
        column = int(np.minimum(worst / allowed, of_own / _OF_OWN_ERROR).argmax())
        found, limit = f"{worst[column]:.1e}", f"{allowed:.0e}"
        row, element = int(shares[:, column].argmax()), f" in output {column}" * (len(spread) > 1)
        what = f"is off by {shares[row, column]:.1e} of the spread{element}"
        if worst[column] > allowed and own is not None:
            subject = f"{subject}, RMS over the model's own"
            found, limit = f"{of_own[column]:.2g}", f"{_OF_OWN_ERROR:g}"
        ok = bool(worst[column] <= allowed or of_own[column] <= _OF_OWN_ERROR)
        return Check(f"{subject}, {_TAG}", found, limit, ok, self.advice(row, what))

    def labels(self, actual: NDArray, expected: NDArray) -> Iterator[Check]:
        differs = self.compared & (actual != expected)
        most = ceil(self.changed_share * len(differs))
        yield self.counting(
            f"{self.name}: other labels, {_TAG}", differs, "gives another label", most
        )
        if (vanished := self.compared & ~np.isin(expected, actual)).any():
            label = self.trial.model.classes_.tolist()[expected[vanished.argmax()]]
            what = f"misses the class {label!r}, which it gives to no row"
            yield self.counting(f"{self.name}: rows of classes that vanish", vanished, what, 0)

    def cuts(self) -> Check:
        """Probes do not crowd where the training rows did, but the profile tells how those did."""
        trial, probes = self.trial, self.trial.model.profile_.probes
        rounded = trial.X[trial.is_given]
        if trial.limits.is_fixed:  # clipping is another matter
            scaling = scaling_of(trial.interface)
            rounded = scaling.to_real(np.rint(scaling.to_counts(probes)))
        share = share_rounded_across_cuts(trial.model, rounded)
        allowed = self.changed_share
        advice = f"The cuts seem finer than the inputs; real rows would tell. {self.remedy(0)}"
        subject = f"{self.name}: rows rounded across a cut, estimated"
        return Check(subject, f"{min(share, 1):.1%}", f"{allowed:.0%}", share <= allowed, advice)

    def alarms(self, raised: NDArray, due: NDArray, statistics: NDArray) -> Iterator[Check]:
        moved = int(raised.sum() - due.sum())
        what = "raises an alarm that Python does not" if moved > 0 else "misses an alarm"
        advice = self.advice(int(np.argmax(raised & ~due if moved > 0 else due & ~raised)), what)
        yield Check.counting(
            f"{self.name}: change in alarms, {_TAG}", abs(moved), advice, self.most
        )
        is_clear = (statistics > _CLEAR_ALARM * np.array(self.trial.model.limits_)).any(axis=1)
        check = self.counting(
            f"{self.name}: clear alarms lost", is_clear & ~raised, "misses an alarm", 0
        )
        if not check.ok:
            yield check


def _noise_in_scores(model: Model, spread: NDArray) -> NDArray | None:
    """The own error of a model that predicts nothing: what its residuals put into each score."""
    if (latent := model.latent) is None or latent is not model.chain.transformers[-1]:
        return None
    if model.profile_.invented or not (latent.has_residual_ and model.heads.has(DIAGNOSE)):
        return None
    (p, k), scale = latent.projection_.shape, latent.residual_scale_
    noise = np.sqrt(model.chain.monitor(model.profile_.probes)[:, 1].mean() / (p - k))
    weights = latent.projection_.T / (1 if scale is None else scale)
    return np.minimum(noise * np.linalg.norm(weights, axis=1), _MOST_NOISE * spread)
