"""The functions that a model can have. The C, its wrapper and `verify` all follow from these."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np

from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain


class Kind(StrEnum):
    VALUE = "value"  # judged against its spread on the training rows
    STATISTIC = "statistic"  # T² or Q, or their parts: judged against the limit
    LABEL = "label"  # a place in `classes_`
    FLAGS = "flags"  # 1 if one of the function's statistics is over its limit


@dataclass(frozen=True)
class Output:
    name: str
    kind: Kind
    about: str
    size: str | None = None
    """What its elements are: "outputs", "classes", "scores" or "channels". None if there is one."""

    @property
    def is_measured(self) -> bool:
        return self.kind in (Kind.VALUE, Kind.STATISTIC)

    @property
    def refusal(self) -> float:
        """What a row without an answer gets."""
        return np.nan if self.is_measured else {Kind.LABEL: -1, Kind.FLAGS: 1}[self.kind]


@dataclass(frozen=True)
class Function:
    name: str
    outputs: tuple[Output, ...]
    formula: Callable[[Chain, Array], Array]
    """The reference: all the outputs but the flags, side by side."""
    suits: Callable[[Chain], bool]
    needs: str
    """What to tell a user whose model it does not suit."""
    struct: str | None = None
    """In C, the type that holds all its outputs, if they are not parameters of their own."""
    profiled: Callable[[Chain, Array], Array] | None = None
    """The numbers behind its outputs, if the profile keeps their spread."""

    def has(self, kind: Kind) -> bool:
        return any(output.kind is kind for output in self.outputs)

    @property
    def is_breakdown(self) -> bool:
        """Whether it only divides another function's statistics among the channels."""
        return all(output.kind is Kind.STATISTIC and output.size for output in self.outputs)


def _regresses(chain: Chain) -> bool:
    return chain.predictor is not None and not chain.predictor.classifies


def _classifies(chain: Chain) -> bool:
    return chain.predictor is not None and chain.predictor.classifies


def _gives_probabilities(chain: Chain) -> bool:
    return chain.predictor is not None and chain.predictor.has_probabilities


def _transforms(chain: Chain) -> bool:
    return chain.latent is not None or chain.predictor is None


def _monitors(chain: Chain) -> bool:
    return chain.latent is not None and chain.latent.score_variance_ is not None


_A_PREDICTOR = "it must end in PLS, PLSDA, Linear, LDA or Tree"
_A_MONITOR = "it needs a PCA, PPCA or PLS step whose score variances are known"

REGRESS = Function(
    "predict",
    (Output("y", Kind.VALUE, "the predicted responses", "outputs"),),
    Chain.values,
    _regresses,
    _A_PREDICTOR,
    profiled=Chain.values,
)
CLASSIFY = Function(
    "predict",
    (Output("class_index", Kind.LABEL, "the row's class, as an index"),),
    Chain.class_indices,
    _classifies,
    _A_PREDICTOR,
    profiled=Chain.values,
)
PROBABILITIES = Function(
    "predict_proba",
    (Output("p", Kind.VALUE, "the probability of each class", "classes"),),
    Chain.probabilities,
    _gives_probabilities,
    "it must end in a classifier that gives probabilities, such as LDA or Tree",
)
TRANSFORM = Function(
    "transform",
    (Output("scores", Kind.VALUE, "the scores, or else the preprocessed row", "scores"),),
    Chain.transform,
    _transforms,
    "it has no PCA, PPCA or PLS step",
    profiled=Chain.transform,
)
DIAGNOSE = Function(
    "diagnose",
    (
        Output("t2", Kind.STATISTIC, "the distance within the model (T2)"),
        Output("q", Kind.STATISTIC, "the squared distance from it (Q)"),
        Output("outlier", Kind.FLAGS, "1 if either is over its limit"),
    ),
    Chain.monitor,
    _monitors,
    _A_MONITOR,
    struct="diagnostics",
)
CONTRIBUTIONS = Function(
    "contributions",
    (
        Output("t2", Kind.STATISTIC, "each channel's part of T2", "channels"),
        Output("q", Kind.STATISTIC, "its part of Q", "channels"),
    ),
    partial(Chain.monitor, by_channel=True),
    _monitors,
    _A_MONITOR,
)
FUNCTIONS = (REGRESS, CLASSIFY, PROBABILITIES, TRANSFORM, DIAGNOSE, CONTRIBUTIONS)
