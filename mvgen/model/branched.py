"""A model with several heads."""

from collections.abc import Mapping, Sequence
from itertools import islice

from mvgen.errors import InputError
from mvgen.model.base import Model
from mvgen.model.heads import Heads
from mvgen.steps.base import Step


class Branched(Model):
    """Shared steps, which are fitted and run once, and then named regressions.

    Each head takes its own column of y, in order, and gives that column of `predict`.
    """

    def __init__(
        self,
        shared_steps: Sequence[Step],
        own_steps: Mapping[str, Sequence[Step]],
        *,
        confidence: float = 0.99,
        missing: str = "reject",
        limits: str = "validated",
    ) -> None:
        if len(own_steps) < 2 or not all(isinstance(n, str) and own_steps[n] for n in own_steps):
            raise InputError("it takes two heads or more, each with a name and steps of its own")
        self.shared_steps = tuple(shared_steps)
        self.own_steps = {name: tuple(steps) for name, steps in own_steps.items()}
        self.confidence, self.missing, self.limits = confidence, missing, limits
        self._checked_heads()

    @property
    def heads(self) -> Heads:
        return Heads(self.shared_steps, self.own_steps, self.missing)

    @property
    def steps(self) -> tuple[Step, ...]:
        return sum(self.own_steps.values(), self.shared_steps)

    @steps.setter
    def steps(self, steps: tuple[Step, ...]) -> None:
        self.shared_steps, self.own_steps = split(steps, self.heads.lengths)

    def __repr__(self) -> str:
        return f"<Branched {self.describe()}>"


def split(
    steps: tuple[Step, ...], lengths: Mapping[str, int]
) -> tuple[tuple[Step, ...], dict[str, tuple[Step, ...]]]:
    """The shared steps and each head's own, given how many those are."""
    rest = iter(steps)
    shared = tuple(islice(rest, len(steps) - sum(lengths.values())))
    return shared, {name: tuple(islice(rest, length)) for name, length in lengths.items()}
