"""The classes that users know as `mvgen.SNV` or `mvgen.PLS`: steps that are models too."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

from mvgen.data.inputs import as_target
from mvgen.data.subsample import Subsample
from mvgen.data.training import Training
from mvgen.model.base import BaseModel, Classifying, Monitoring, Predicting, Transforming
from mvgen.model.fitting.memory import InMemory
from mvgen.model.heads import Heads
from mvgen.model.limits.validated import validate_limits
from mvgen.model.profile import Record, Sample
from mvgen.steps.base import Step
from mvgen.steps.registry import known_steps


class Alone(Step, BaseModel):
    """A step that is the whole of its chain."""

    @property
    def missing(self) -> str:  # type: ignore[override]
        """A latent step that learns from rows with gaps also answers them."""
        return "project" if self.projects and self.fits_gaps else "reject"

    @property
    def heads(self) -> Heads:
        return Heads((), {"": (self,)}, self.missing)

    def _heads_to_fit(self) -> Heads:
        self.frozen = False
        return self._checked_heads()


class FromResult(Alone):
    """For a step whose `_of_result` gives it fitted, with rows that stand for the training rows,
    and a subsample of the real ones, whose y holds their responses or else their weights."""

    _of_result: ClassVar[Callable[[Any], tuple[Any, Training, Subsample]]]

    @classmethod
    def from_result(cls, result: Any) -> Self:
        """The fitted step that answers as this result of `pca`, `ppca` or `plsregress` does."""
        step, data, subsample = cls._of_result(result)
        # Under rows="pairwise", no row need be complete.
        sample = Sample.of(data) if len(data.X) > 1 else None
        step.with_arrays(data.X.shape[1], record=Record.of(data, sample))
        _, X, y = subsample.rows()
        rows = InMemory(X, None, as_target(y, len(X), False) if step.supervised else None)
        validate_limits(step.chain, rows, None if step.supervised else y, subsample.share)
        return step


@cache
def _usable_alone(name: str) -> Any:
    """The plain class with the methods that suit it. A PLSDA is still a PLS."""
    kind = known_steps()[name]
    suited = {
        FromResult: hasattr(kind, "_of_result"),
        Alone: True,
        Classifying: kind.classifies,
        Predicting: kind.predicts,
        Monitoring: kind.projects,
        Transforming: kind.projects or not kind.predicts,
    }
    parents = [_usable_alone(b.__name__) for b in kind.__bases__ if b in known_steps().values()]
    mixins = [mixin for mixin, suits in suited.items() if suits]
    body = {"__doc__": kind.__doc__, "__module__": __name__, "_plain": kind}
    return type(name, (kind, *parents, *mixins), body)


STEPS = {name: _usable_alone(name) for name in known_steps()}
globals().update(STEPS)  # where pickle looks for them


def fitted_copy(step: Step) -> Step:
    """For a model's own use: in the class that users know, and without a record of its own."""
    kind = type(step)
    twin = object.__new__(STEPS[kind.__name__] if kind in known_steps().values() else kind)
    vars(twin).update({name: value for name, value in vars(step).items() if name != "record"})
    return twin
