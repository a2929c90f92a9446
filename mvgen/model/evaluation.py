"""A model's metrics on a table, which may come in blocks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvgen.data.blocks import Block, Blocks
from mvgen.data.frames import as_frame, column_order, in_row_order, match_columns, row_labels
from mvgen.data.inputs import as_target, query_rows, stack_y
from mvgen.data.sources import as_blocks
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.functions import CLASSIFY, REGRESS
from mvgen.model.heads import Heads
from mvgen.model.metrics import Metrics, metrics_of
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
    measured: Any = as_target(y, len(predicted), heads.classifies)
    if heads.classifies:
        (known,), given = heads.classes_[:1].tolist(), measured.classes[:1].tolist()
        if not given or isinstance(known, str) != isinstance(given[0], str):
            raise InputError(f"the model's labels are like {known!r}, but y holds {given}")
        # A class that the model never saw gets a row of its own in the confusion table.
        return metrics_of(kind, predicted, measured.among(heads.classes_))
    if measured.Y.shape != predicted.shape:
        raise InputError(
            f"y has {measured.Y.shape[1]} columns, but the model predicts {predicted.shape[1]}"
        )
    names, is_vector = names or measured.names, record.answers_are_vectors(heads)
    return metrics_of(kind, predicted, replace(measured, names=names, is_vector=is_vector))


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
