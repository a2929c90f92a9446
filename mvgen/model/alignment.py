"""All that a fit is told about its rows, put in the order of those rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mvgen.data.frames import as_frame, in_row_order, row_labels
from mvgen.data.inputs import plain_labels

_ROW_OPTIONS = ("weights", "score0")


def aligned(X: Any, y: Any, groups: Any) -> tuple[Any, Any, Any]:
    rows = row_labels(X)
    if groups is not None:
        groups = plain_labels(in_row_order(groups, rows, "groups"), "groups")
    return as_frame(X), in_row_order(y, rows, "y"), groups


@contextmanager
def aligned_options(steps: Sequence[Any], X: Any) -> Iterator[None]:
    """The steps get their own options back, because the next fit may have another order."""
    given = [
        (step, name, vars(step)[name])
        for step in steps
        for name in _ROW_OPTIONS
        if vars(step).get(name) is not None
    ]
    try:
        for step, name, values in given:
            setattr(step, name, in_row_order(values, row_labels(X), name))
        yield
    finally:
        for step, name, values in given:
            setattr(step, name, values)
