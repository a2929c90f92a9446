"""A model's shape: steps that all its heads share, and then each head's own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from mvgen.model.chain import Chain
from mvgen.model.functions import FUNCTIONS, Function

if TYPE_CHECKING:
    from mvgen.steps.base import Step


class Heads:
    def __init__(
        self, shared: tuple[Step, ...], own: Mapping[str, tuple[Step, ...]], missing: str
    ) -> None:
        self.shared = shared
        self.chains = {name: Chain((*shared, *steps), missing) for name, steps in own.items()}
        """Each head's whole way from the input. Shared steps are the same objects in all."""

    @property
    def steps(self) -> tuple[Step, ...]:
        """Each once, after those that feed it."""
        return tuple(dict.fromkeys(step for chain in self.chains.values() for step in chain.steps))

    @property
    def functions(self) -> dict[str, Function]:
        return {f.name: f for f in FUNCTIONS if all(map(f.suits, self.chains.values()))}

    def inputs_of_steps(self, X):  # type: ignore
        (chain,) = self.chains.values()
        return chain.inputs_of_steps(X)
