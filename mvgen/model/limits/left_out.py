"""What a fitted chain would have said of each of its training rows, had it never seen the row."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mvgen.data.folds import group_folds, row_folds
from mvgen.errors import InputError, held_warnings
from mvgen.linalg.floats import Array
from mvgen.linalg.passes import Rows, in_row_space
from mvgen.model.chain import Chain
from mvgen.model.fitting.driver import fit_heads
from mvgen.model.fitting.memory import InMemory
from mvgen.model.heads import Heads
from mvgen.steps.base import Step
from mvgen.steps.latent import Latent

FOLDS = 8
WIDE = 4  # channels for each row, from which the folds are cheaper in the rows' own space
AMPLE_ROWS = 25  # for each component: two folds of a large table's subsample then suffice


@dataclass(frozen=True)
class LeftOut:
    """A fitted chain with its own copy of the training rows, or of a large table's subsample."""

    chain: Chain
    latent: Latent
    data: InMemory
    weights: Array | None = None
    share: float = 1.0
    """Of the training rows, that `data` holds."""

    def past_fixed_steps(self) -> "LeftOut":
        """The same without the leading steps that no fold would change, which then run once."""
        steps, data = list(self.chain.steps), self.data
        while len(steps) > 1 and _is_fixed(steps[0]):
            data = data.after(steps.pop(0), None, ())
        return replace(self, chain=Chain(tuple(steps), self.chain.missing), data=data)

    @cached_property
    def observed_channels(self) -> Array:
        """How many of the latent step's inputs each row has."""
        if self.chain.missing == "reject":  # only complete rows are answered
            return np.full(len(self.data.X), self.latent.n_features_in_)
        return np.isfinite(latent_input(self.chain, self.data.X)).sum(axis=1)

    @cached_property
    def fitted(self) -> Array:
        """Each row's T² and Q under the chain itself."""
        return self.chain.monitor(self.data.X)

    def answers(self, formula: Callable[[Chain, Array], Array]) -> Array:
        """Each row's T² and Q by `formula`, under the chain as refitted without the row's fold.

        NaN for a row that the chain itself does not answer, or whose fold cannot be fitted.
        """
        usable = ~np.isnan(self.fitted[:, 0])
        answers, folds = np.full_like(self.fitted, np.nan), np.full(len(usable), -1)
        if usable.sum() < 2:
            return answers
        complete = self.observed_channels == self.latent.n_features_in_
        learnt_from = usable if self.latent.fits_gaps else complete & usable
        folds[usable] = self._folds(np.flatnonzero(usable))
        data = self._shortened() if learnt_from.all() else self.data
        for fold in np.unique(folds[usable]):
            test = folds == fold
            if refit := self._refit(data, np.flatnonzero(~test), int(learnt_from[~test].sum())):
                answers[test] = formula(refit, data.X[test])
        return answers

    def _shortened(self) -> InMemory:
        """Wide rows in fewer coordinates, if the chain answers alike for any rotation of them."""
        (n, p), latent = self.data.X.shape, self.latent
        plain = len(self.chain.steps) == 1 and latent.residual_scale_ is None
        if p < WIDE * n or not plain or latent.fits_gaps:
            return self.data
        X = in_row_space(Rows(self.data.X), intercept=bool(latent.mean_.any()))
        return self.data if X is None else replace(self.data, X=X)

    def _folds(self, rows: Array) -> Array:
        data = self.data if len(rows) == len(self.data.X) else self.data.pick(rows)
        units = len(rows) if data.groups is None else len(np.unique(data.groups))
        ample = self.share < 0.5 and units >= AMPLE_ROWS * self.latent.n_features_out_
        n_folds = 2 if ample else FOLDS
        if data.groups is not None and units > 1:
            return group_folds(data.groups, n_folds)
        Z, scale = latent_input(self.chain, data.X), self.latent.residual_scale_
        classes = None if data.classes is None else data.truth
        return row_folds(Z if scale is None else Z * scale, self.fitted[rows, 1], classes, n_folds)

    def _refit(self, data: InMemory, rows: Array, n_usable: int) -> Chain | None:
        if n_usable < 2:
            return None
        weights = None if self.weights is None else self.weights[rows]
        steps = tuple(
            copy(step).with_arrays(step.n_features_in_)
            if _is_fixed(step)
            else step.for_fold(n_usable, weights)
            for step in self.chain.steps
        )
        return fitted_chain(steps, self.chain.missing, data.pick(rows))


def fitted_chain(steps: tuple[Step, ...], missing: str, data: InMemory) -> Chain | None:
    """None if these rows do not allow a fit."""
    heads = Heads((), {"": steps}, missing)
    try:
        with held_warnings():  # the user's own fit has said what there is to say
            fit_heads(heads, data)
    except InputError:
        return None
    return heads.chain


def latent_input(chain: Chain, X: Array) -> Array:
    return next(Z for step, Z in chain.inputs_of_steps(X) if step is chain.latent)


def _is_fixed(step: Step) -> bool:
    """Such a step is not fitted again, also because its options may be the user's own arrays."""
    return not step.projects and (step.frozen or step.passes(raw=True) == ())
