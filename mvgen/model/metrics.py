"""How well a model predicts."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mvgen.data.frames import Names
from mvgen.data.inputs import MANY_CLASSES, Target
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.display import TextTable
from mvgen.model.heads import Heads

CROSS_VALIDATION = "cross-validation"
_MOST_SHOWN = 100  # classes, of a whole confusion table
_KINDS = {  # the start of the title, and the name of the error
    "test": ("Test set, ", "RMSEP"),
    CROSS_VALIDATION: ("Cross-validation, ", "RMSECV"),
    "training": ("Training set, which flatters the model, ", "RMSEC"),
    "unknown": ("", "RMSE"),
}


@dataclass(frozen=True, repr=False, eq=False)
class Metrics:
    kind: str
    """What the rows are to the model: one of `_KINDS`."""
    n_rows: int
    n_unanswered: int
    predictions: Array | None
    measured: Array | None
    """The rows behind the figures. A model keeps the figures only."""

    @property
    def merit(self) -> float:
        """One figure, of which more is better."""
        raise NotImplementedError

    def table(self) -> TextTable:
        raise NotImplementedError

    def suits(self, heads: Heads) -> bool:
        raise NotImplementedError

    def require_match(self, heads: Heads) -> None:
        counts = isinstance(self.n_rows, int) and 0 <= self.n_unanswered <= self.n_rows
        if not (self.kind in tuple(_KINDS) and counts and self.suits(heads)):
            raise InputError(f"these metrics are not those of a model like {heads.describe()}")

    def _title(self) -> str:
        title = f"{_KINDS[self.kind][0]}{self.n_rows:,} rows"
        return f"{title} ({self.n_unanswered:,} unanswered)" if self.n_unanswered else title

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


@dataclass(frozen=True, repr=False, eq=False)
class RegressionMetrics(Metrics):
    """Figures over the answered rows: numbers for a 1-D y, and otherwise one for each response."""

    names: Names | None
    rmse: Any
    bias: Any
    """The mean of predicted minus measured."""
    r2: Any

    @property
    def error_name(self) -> str:
        return _KINDS[self.kind][1]

    @property
    def merit(self) -> float:
        return float(np.mean(self.r2))

    def table(self) -> TextTable:
        figures = np.column_stack([self.rmse, self.bias, self.r2])
        names = self.names or (["y"] if len(figures) == 1 else range(1, len(figures) + 1))
        rows = [
            [str(name), f"{rmse:.4g}", f"{bias:.3g}", f"{r2:.4f}"]
            for name, (rmse, bias, r2) in zip(names, figures, strict=True)
        ]
        return TextTable(self._title(), ["response", self.error_name, "bias", "R²"], rows)

    def suits(self, heads: Heads) -> bool:
        n = 0 if heads.classifies else heads.n_values_
        figures = [np.atleast_1d(figure) for figure in (self.rmse, self.bias, self.r2)]
        sized = all(figure.shape == (n,) and figure.dtype == float for figure in figures)
        return sized and 0 < n == len(self.names or figures[0])


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationMetrics(Metrics):
    classes: Array
    confusion: Array
    """Rows of true class i that were given class j. Unanswered rows are in no cell."""

    @property
    def accuracy(self) -> float:
        """The share of all rows that got their own class."""
        return float(self.confusion.trace() / self.n_rows)

    merit = accuracy

    def table(self) -> TextTable:
        labels = [str(label) for label in self.classes]
        title = f"{self._title()}: accuracy {self.accuracy:.2%}"
        if len(labels) > _MOST_SHOWN:
            right = self.confusion.diagonal()
            wrong = self.confusion.sum(axis=1) - right
            worst = np.argsort(-wrong, kind="stable")[:10]
            rows = [[labels[i], str(right[i]), str(wrong[i])] for i in worst]
            return TextTable(title, [f"worst of {len(labels):,} classes", "right", "wrong"], rows)
        rows = [[label, *map(str, row)] for label, row in zip(labels, self.confusion, strict=True)]
        return TextTable(title, ["true \\ predicted", *labels], rows)

    def suits(self, heads: Heads) -> bool:
        return (
            heads.classes_ is not None
            and set(heads.classes_.tolist()) <= set(self.classes.tolist())
            and self.confusion.shape == 2 * self.classes.shape
            and self.confusion.dtype.kind == "i"
            and self.n_rows > 0
        )


def metrics_of(kind: str, predicted: Array, target: Target) -> Metrics:
    """`predicted` is shaped as the target's truth, with NaN or -1 in an unanswered row."""
    if target.classes is not None:
        return _class_metrics(kind, predicted, target.truth, target.classes)
    measured = target.truth
    answered = ~np.isnan(predicted[:, 0])
    if not answered.any():
        raise InputError("the model answers none of the rows, so it cannot be scored")
    errors, truth = (predicted - measured)[answered], measured[answered]
    with np.errstate(all="ignore"):
        rmse, deviation = np.sqrt(np.mean(errors**2, axis=0)), truth.std(axis=0)
        r2 = np.where(np.ptp(truth, axis=0) > 0, 1 - (rmse / deviation) ** 2, np.nan)
    figures: list[Any] = [rmse, errors.mean(axis=0), r2]
    if target.is_vector:
        predicted, measured = predicted[:, 0], measured[:, 0]
        figures = [figure.item() for figure in figures]
    counts = len(answered), int((~answered).sum())
    return RegressionMetrics(kind, *counts, predicted, measured.copy(), target.names, *figures)


def _class_metrics(kind: str, predicted: Array, true: Array, classes: Array) -> Metrics:
    answered = predicted >= 0
    smallest_type = np.min_scalar_type(-1 - np.bincount(true).max(initial=0))
    confusion = np.zeros(2 * classes.shape, smallest_type if len(classes) > MANY_CLASSES else int)
    np.add.at(confusion, (true[answered], predicted[answered]), 1)
    counts = len(true), int((~answered).sum())
    labels = labels_at(classes, predicted), classes[true]
    return ClassificationMetrics(kind, *counts, *labels, classes, confusion)


def labels_at(classes: Array, indices: Any) -> Any:
    """The labels of class indices; an object array with None, if any is -1 or may turn out so."""
    if hasattr(indices, "dask"):
        return indices.map_blocks(partial(_labels_or_none, classes), meta=np.empty(0, object))
    return classes[indices] if (indices >= 0).all() else _labels_or_none(classes, indices)


def _labels_or_none(classes: Array, indices: Array) -> Array:
    return np.array([*classes.tolist(), None], dtype=object)[indices]
