"""Steps in a row, fitted and used as one model."""

from collections import Counter
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from itertools import takewhile
from typing import Any, Self

import numpy as np

from mvgen.data.frames import listing
from mvgen.data.inputs import query_rows, training_rows
from mvgen.data.training import Training
from mvgen.errors import InputError
from mvgen.model.alone import fitted_copy
from mvgen.model.base import BaseModel, Model
from mvgen.model.branched import Branched, split
from mvgen.model.fitting.driver import fit_heads
from mvgen.model.fitting.memory import InMemory
from mvgen.model.heads import Heads
from mvgen.model.profile import Record, Sample
from mvgen.steps.base import Step


class Pipeline(Model):
    """A chain such as `Pipeline(SNV(), SavGol(15, 2, deriv=1), PLS(6))`.

    `fit` works on copies of the steps, which are then in `steps`. Steps made by `from_arrays` keep
    their arrays. `confidence` is the share of good new rows that raise no alarm, under limits of T²
    and Q from rows left out of the fit; `limits="classical"` gives each its textbook limit instead.
    With `missing="project"`, a row with NaN in some channels is answered from the others.
    """

    def __init__(
        self,
        *steps: Step,
        confidence: float = 0.99,
        missing: str = "reject",
        limits: str = "validated",
    ) -> None:
        self.steps = steps
        self.confidence, self.missing, self.limits = confidence, missing, limits
        self._checked_heads()
        if any(step.frozen for step in steps):
            self._complete_frozen_steps()

    @property
    def heads(self) -> Heads:
        return Heads((), {"": self.steps}, self.missing)

    def _complete_frozen_steps(self) -> None:
        """`Pipeline(SNV(), Linear.from_arrays(beta))` has nothing to learn, so it needs no fit."""
        before = tuple(takewhile(lambda step: not step.frozen, self.steps))
        width_is_known = all(step.keeps_channels for step in before)
        if width_is_known and all(step.frozen or not step.learns_from_rows for step in self.steps):
            width = self.steps[len(before)].n_features_in_
            fit_heads(heads := self._heads_to_fit(), InMemory(np.empty((0, width))))
            self._mark_fitted(heads)

    @property
    def named_steps(self) -> dict[str, Step]:
        """The steps under scikit-learn's names: "pls", or "savgol-1" and "savgol-2"."""
        kinds = [type(step).__name__.lower() for step in self.steps]
        totals = Counter(kinds)
        return {
            kind if totals[kind] == 1 else f"{kind}-{kinds[: position + 1].count(kind)}": step
            for position, (kind, step) in enumerate(zip(kinds, self.steps, strict=True))
        }

    def __getitem__(self, which: int | str) -> Step:
        return self.named_steps[which] if isinstance(which, str) else self.steps[which]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        options = {"steps": self.steps, **super().get_params()}
        if deep:
            for name, step in self.named_steps.items():
                options[name] = step
                options |= {f"{name}__{key}": value for key, value in step.get_params().items()}
        return options

    def set_params(self, **options: Any) -> Self:
        """Takes `pls__n_components=5`, or `snv=MSC()`. A changed step needs a new fit."""
        twin = copy(self)
        twin.steps = tuple(options.pop("steps", self.steps))
        steps = twin.named_steps
        for key in sorted(options, key=lambda key: "__" in key):
            name, _, option = key.partition("__")
            if key in self.settings:
                setattr(twin, key, options[key])
            elif name not in steps:
                raise InputError(f"Pipeline has no step {name!r}; it has {listing(list(steps))}")
            elif option:
                steps[name] = steps[name].unfitted().set_params(**{option: options[key]})
            else:
                steps[name] = options[key]
        twin.steps = tuple(steps.values())
        twin._checked_heads()
        self.__dict__ = vars(twin if twin.steps == self.steps else twin.unfitted())
        return self

    def unfitted(self) -> Self:
        steps = (step if step.frozen else step.unfitted() for step in self.steps)
        return type(self)(*steps, **self.settings)

    def __repr__(self) -> str:
        return self._call_text(self.settings, *map(repr, self.steps))


def assemble(
    steps: tuple[Step, ...], lengths: Mapping[str, int], record: Record, **settings: Any
) -> Model:
    """A fitted model from copies of fitted steps. `lengths` are as `Heads.lengths`."""
    unfitted = tuple(step.unfitted() for step in steps)
    model: Model
    if lengths:
        model = Branched(*split(unfitted, lengths), **settings)
    else:
        model = Pipeline(*unfitted, **settings)
    model.steps, model.record = tuple(map(fitted_copy, steps)), record
    model._mark_fitted(model.heads)
    return model


def as_pipeline(model: BaseModel, sample: Any = None) -> Model:
    """A copy of a fitted model, with `sample` as its typical rows. A step becomes a Pipeline."""
    heads, record = model._heads_for(), model.record
    if sample is not None:
        rows, _ = query_rows(sample, model.n_features_in_, record.feature_names, "sample")
        training_rows(rows, "sample")
        profile = Sample.of(Training(rows)).profile(heads)
        if record.profile is not None:
            profile = replace(profile, training_rmse=model.profile_.training_rmse)
        names = record.feature_names or training_rows(sample, "sample")[1]
        record = replace(record, profile=profile, feature_names=names or None)
    return assemble(heads.steps, heads.lengths, record, **model.settings)
