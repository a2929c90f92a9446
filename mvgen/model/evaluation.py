"""A model's metrics on a table, which may come in blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvgen.data.blocks import Block, Blocks, stack_y
from mvgen.data.frames import as_frame, column_order, in_row_order, match_columns, row_labels
from mvgen.data.inputs import as_labels, as_responses, query_rows
from mvgen.data.sources import as_blocks
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.functions import CLASSIFY, REGRESS
from mvgen.model.heads import Heads
from mvgen.model.metrics import (
    ClassificationMetrics,
    Metrics,
    classification_metrics,
    regression_metrics,
)
from mvgen.model.profile import Record


def evaluate(heads: Heads, record: Record, X: Any, y: Any, kind: str) -> Metrics:
    names = record.response_names
    formula = partial(heads.run, (CLASSIFY if heads.classifies else REGRESS).formula)
    y = in_row_order(y, row_labels(X), "y")
    blocks = as_blocks(X)
    if blocks is None:
        y = as_frame(y, "y", None if heads.classifies else names)
    if not heads.classifies and names and hasattr(y, "columns"):
        y = match_columns(y, names, "y")
    if blocks is None:
        predicted = formula(query_rows(X, heads.steps[0].n_features_in_, record.feature_names)[0])
    else:
        predicted, y = _answers_and_y(heads, record, formula, blocks, y)
    if y is None:
        raise InputError("scoring needs y")
    if heads.classifies:
        return _label_metrics(kind, heads.classes_, predicted, y)
    measured = as_responses(y, len(predicted))
    if measured.Y.shape != predicted.shape:
        raise InputError(
            f"y has {measured.Y.shape[1]} columns, but the model predicts {predicted.shape[1]}"
        )
    is_vector = record.answers_are_vectors(heads)
    return regression_metrics(kind, predicted, measured.Y, names or measured.names, is_vector)


def _answers_and_y(
    heads: Heads, record: Record, formula: Callable[[Array], Array], blocks: Blocks, y: Any
) -> tuple[Array, Array | None]:
    """Both in one pass, with the columns of each in the model's order."""
    blocks.open(y, with_y=True)
    if blocks.y_ndim is None:
        return np.empty(0), None
    columns = column_order(blocks.names, record.feature_names, "X")
    by_name = blocks.y_ndim == 2 and not heads.classifies
    responses = column_order(blocks.response_names, record.response_names if by_name else None, "y")
    width = heads.steps[0].n_features_in_

    def answer(block: Block) -> tuple[list[Array], list[Array]]:
        rows, _ = query_rows(block.X[:, columns], width, None)
        return [formula(rows)], [np.array(block.y)[..., responses]]

    answers, measured = blocks.total(answer)
    return np.concatenate(answers), stack_y(measured)


def _label_metrics(kind: str, classes: Array, predicted: Array, y: Any) -> ClassificationMetrics:
    """A class that the model never saw gets a row of its own in the confusion table."""
    labels = as_labels(y, len(predicted))
    known, given = classes.tolist(), labels.classes.tolist()
    if not given or isinstance(known[0], str) != isinstance(given[0], str):
        raise InputError(f"the model's labels are like {known[0]!r}, but y holds {given[:1]}")
    place = {label: index for index, label in enumerate(dict.fromkeys(known + given))}
    if len(place) > len(known):
        classes = np.array(list(place), dtype=object)
    true = np.array([place[label] for label in given])[labels.codes]
    return classification_metrics(kind, predicted, true, classes)
