"""Steps in a row, fitted and used as one model."""

from collections import Counter
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from mvgen.data.checks import require_choice
from mvgen.data.frames import listing
from mvgen.data.inputs import query_rows, training_rows
from mvgen.data.training import Training
from mvgen.errors import InputError, NotFittedError
from mvgen.limits import MAX_STEPS
from mvgen.linalg.floats import Array
from mvgen.model.base import Model
from mvgen.model.chain import Chain, in_step, require_width
from mvgen.model.foreign import original_answers
from mvgen.model.profile import Record, Sample
from mvgen.steps.base import Projector, Step
from mvgen.steps.estimator import require_between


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
        self.confidence = confidence
        self.missing = missing
        self.limits = limits
        self._check()
        if any(step.frozen for step in steps):
            self._complete_given_steps()

    @classmethod
    def of_fitted(cls, steps: tuple[Step, ...], record: Record, **options: Any) -> Self:
        """A fitted pipeline from steps that are fitted already."""
        model = cls(*steps, **options)
        model._adopt(steps)
        model.record = record
        return model

    @property
    def chain(self) -> Chain:
        return Chain(self.steps, self.missing)

    @property
    def transformers(self) -> tuple[Step, ...]:
        """The steps that `transform` runs."""
        return self.chain.transformers

    @property
    def latent(self) -> Projector | None:
        """The step that `diagnose`, `contributions` and `missing="project"` are about."""
        return self.chain.latent

    @property
    def original(self) -> Any:
        """The object that this pipeline was converted from, or None."""
        return self.record.original

    def original_answers(self, function: str, X: Any) -> Array | None:
        """What `original` itself gives, shaped as this pipeline's answer, with class indices for
        labels; None if it has no such function. It is asked only about finite rows that this
        pipeline answers: the others get NaN or -1."""
        return original_answers(self, function, X)

    def _check(self) -> None:
        if not 1 <= len(self.steps) <= MAX_STEPS:
            raise InputError(f"a Pipeline takes 1 to {MAX_STEPS} steps, not {len(self.steps)}")
        for position, step in enumerate(self.steps, start=1):
            if not isinstance(step, Step):
                raise InputError(
                    f"step {position} is {step!r:.80}, not an mvgen step: write "
                    "Pipeline(SNV(), PLS(6)), or use mvgen.convert for another library's model"
                )
        require_between("confidence", self.confidence, 0, 1)
        require_choice("missing", self.missing, ("reject", "project"))
        require_choice("limits", self.limits, ("validated", "classical"))
        self.chain.check()

    def _chain_to_fit(self) -> Chain:
        self._check()
        self.steps = tuple(copy(step) if step.frozen else step.unfitted() for step in self.steps)
        return self.chain

    def _complete_given_steps(self) -> None:
        """`Pipeline(SNV(), Linear.from_arrays(beta))` has nothing to learn, so it needs no fit."""
        if any(step.learns_from_rows and not step.frozen for step in self.steps):
            return
        width = next(step.n_features_in_ for step in self.steps if step.frozen)
        steps = tuple(copy(step) if step.frozen else step.unfitted() for step in self.steps)
        for step in steps:
            if not step.frozen:
                step.n_features_in_ = width
                in_step(step, step.learn, Training(np.empty((0, width))))
            width = step.n_features_out_
        self._adopt(steps)

    def _adopt(self, steps: tuple[Step, ...]) -> None:
        for before, step in pairwise(steps):
            require_width(step, before.n_features_out_)
        self.steps = steps
        self.n_features_in_, self.classes_ = steps[0].n_features_in_, steps[-1].classes_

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
        twin._check()
        self.__dict__ = vars(twin if twin.steps == self.steps else twin.unfitted())
        return self

    def unfitted(self) -> Self:
        steps = (step if step.frozen else step.unfitted() for step in self.steps)
        return type(self)(*steps, **self.settings)

    def describe(self) -> str:
        """The chain in one line: "SNV, SavGol(15, 2, deriv=1), PLS(10)"."""
        return ", ".join(step.describe() for step in self.steps)

    def __repr__(self) -> str:
        options = [
            f"{name}={value!r}"
            for name, value in self.settings.items()
            if value != getattr(Model, name)
        ]
        return f"Pipeline({', '.join([*map(repr, self.steps), *options])})"


def as_pipeline(model: Model, sample: Any = None) -> Pipeline:
    """A fitted step or pipeline as a Pipeline of its own, with `sample` as its typical rows."""
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(f"{model.describe()} is not fitted yet: call fit first")
    record = model.record
    if sample is not None:
        rows, _ = query_rows(sample, model.n_features_in_, record.feature_names, "sample")
        training_rows(rows, "sample")
        profile = Sample(Training(rows)).profile(model.chain)
        if record.profile is not None:
            profile = replace(profile, training_rmse=model.profile_.training_rmse)
        names = record.feature_names or training_rows(sample, "sample")[1]
        record = replace(record, profile=profile, feature_names=names or None)
    steps = tuple(step._with(profile=None) for step in model.chain.steps)
    return Pipeline.of_fitted(steps, record, **model.settings)
