"""A model's shape: steps that all its heads share, and then each head's own."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from itertools import pairwise, takewhile
from typing import Any

import numpy as np

from mvgen.data.blocks import map_blocks
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain, Passage, require_width
from mvgen.model.functions import FUNCTIONS, REGRESS, Function
from mvgen.steps.base import Step
from mvgen.steps.latent import Latent


class Heads:
    """Several heads each predict one response, and have no other function."""

    def __init__(
        self, shared: tuple[Step, ...], own: Mapping[str, tuple[Step, ...]], missing: str
    ) -> None:
        self.shared, self.own, self.are_several = shared, own, len(own) > 1
        self.chains: dict[str, Chain] = {}
        """Each head's whole way from the input. Shared steps are the same objects in all."""
        self.steps = shared
        """Each once, after those that feed it."""
        self.fillers: tuple[Latent, ...] = ()
        for name, steps in own.items():
            self.chains[name] = chain = Chain(shared + steps, missing)
            self.steps += steps
            self.fillers += chain.fillers
        self.classifies = chain.last.classifies

    @property
    def chain(self) -> Chain:
        if self.are_several:
            raise InputError(f"{self.describe()} has several heads, so it is not one chain")
        return next(iter(self.chains.values()))

    @property
    def lengths(self) -> dict[str, int]:
        """How many steps each of several heads has of its own."""
        return {name: len(steps) for name, steps in self.own.items() if self.are_several}

    @property
    def classes_(self) -> Any:
        return self.chain.last.classes_ if self.classifies else None

    @property
    def n_values_(self) -> int:
        """The number of responses or classes; 0 if nothing is predicted."""
        return sum(c.predictor.n_values_ for c in self.chains.values() if c.predictor)

    @property
    def leading(self) -> tuple[Step, ...]:
        """The steps that every head starts with, up to the first that mixes the channels."""
        common = self.shared if self.are_several else self.steps
        return tuple(takewhile(lambda step: step.channelwise, common))

    @property
    def functions(self) -> dict[str, Function]:
        return {function.name: function for function in FUNCTIONS if self.has(function)}

    def has(self, function: Function) -> bool:
        return function is REGRESS if self.are_several else function.suits(self.chain)

    def describe(self) -> str:
        """In one line: "SNV, PLS(10)", or "SNV, {fat: PLS(10); water: PCA(4), Linear}"."""
        if not self.are_several:
            return _described(self.steps)
        heads = "; ".join(f"{name}: {_described(steps)}" for name, steps in self.own.items())
        return f"{_described(self.shared)}, {{{heads}}}".removeprefix(", ")

    def check(self) -> None:
        """Refuse options and orders that make no sense, whatever the data."""
        for name, chain in self.chains.items():
            chain.check()
            if self.are_several and not REGRESS.suits(chain):
                raise InputError(f"the head {name!r} must end in a regression")

    def check_widths(self) -> None:
        """Of fitted steps."""
        for chain in self.chains.values():
            require_width(chain.steps[0], self.steps[0].n_features_in_)
            for before, step in pairwise(chain.steps):
                require_width(step, before.n_features_out_)
        if self.are_several and self.n_values_ != len(self.chains):
            raise InputError("each of several heads must predict one response")

    def inputs_of_steps(self, X: Array) -> Iterator[tuple[Step, Array]]:
        """Each of `steps`, with complete rows as it receives them."""
        for step in self.shared:
            yield step, X
            X = map_blocks(step.apply, X)
        for steps in self.own.values():
            yield from Chain(steps, "reject").inputs_of_steps(X)

    def run(self, formula: Callable[[Chain, Array], Array], X: Array) -> Array:
        """The formula of one of `functions`. A row that one head cannot answer gets only NaN."""
        if self.are_several and formula is REGRESS.formula:
            return map_blocks(self._responses, X)
        return formula(self.chain, X)

    def _responses(self, Z: Array) -> Array:
        passage, columns = Passage(self.fillers), []
        Z = passage.through(self.shared, Z)
        for chain in self.chains.values():
            assert chain.predictor is not None
            branch, own = copy(passage), chain.before_last[len(self.shared) :]
            columns.append(branch.finished(chain.predictor.values(branch.to(chain.last, own, Z))))
        return passage.finished(np.hstack(columns))


def _described(steps: tuple[Step, ...]) -> str:
    return ", ".join(step.describe() for step in steps)
