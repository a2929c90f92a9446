"""Dask arrays and data frames. Dask only distributes the work: each task is the in-memory code."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial, reduce
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize

from mvgen.data.blocks import Block, Blocks, add, cut, rows_counted_from, visit
from mvgen.data.checks import as_numbers, require_table
from mvgen.data.frames import Names, column_names, in_row_order, match_columns
from mvgen.data.inputs import plain_y, query_rows, require_channels, require_y_for, response_names
from mvgen.errors import InputError
from mvgen.linalg.floats import Array

FAN_IN = 4  # summaries merged by one task


class DaskBlocks(Blocks):
    def __init__(self, X: Any) -> None:
        self.source = X

    def open(self, y: Any, with_y: bool) -> None:
        self.names = column_names(self.source)
        self.X = X = _in_whole_rows(_sized(_as_array(self.source)))
        require_table(X.shape, "X")
        require_channels(X.shape[1], self.names, "X")
        self.width, self.y = X.shape[1], None
        if with_y and y is not None:
            self.response_names = response_names(y)
            y = _in_row_order(y, self.source)
            y = _sized(_as_array(y)) if dask.is_dask_collection(y) else plain_y(y)
            require_y_for(X.shape[0], y)
            chunks, self.y_ndim = (X.chunks[0], -1)[: y.ndim], y.ndim
            lazy = isinstance(y, da.Array)
            self.y = y.rechunk(chunks) if lazy else da.from_array(y, chunks, name=False)

    def total(self, work: Callable[[Block], Any]) -> Any:
        return self._total(partial(_visit_rows, work), self.X, self.y)

    def total_of_y(self, work: Callable[[Any], Any]) -> Any:
        return self._total(partial(_visit_y, work), self.y)

    def _total(self, task: Callable[..., Any], *arrays: Any) -> Any:
        """A fixed tree of merges, so that the result does not depend on the schedule."""
        heights = self.X.chunks[0]
        pieces = [array.to_delayed().ravel() for array in arrays if array is not None]
        task = dask.delayed(task, traverse=False)
        sums = [
            task(first_row, *(each[place] for each in pieces))
            for place, first_row in enumerate(accumulate(heights[:-1], initial=0))
            if heights[place]
        ]
        while len(sums) > 1:
            groups = (sums[start : start + FAN_IN] for start in range(0, len(sums), FAN_IN))
            sums = [dask.delayed(reduce)(add, group) for group in groups]
        return sums[0].compute()

    def answer(self, formula: Callable[[Array], Array], width: int, names: Names | None) -> Any:
        X = _as_array(match_columns(self.source, names, "X") if names else self.source)
        if X.ndim == 1 and width > 1:
            return DaskBlocks(_sized(X)[None, :]).answer(formula, width, None)[0]
        X = _in_whole_rows(X)
        empty = formula(query_rows(np.empty((0, X.shape[1])), width, None)[0])
        formula = deepcopy(formula)  # the model may be refitted before this runs
        return X.map_blocks(
            lambda rows: formula(as_numbers(rows)),
            chunks=(X.chunks[0], *empty.shape[1:]),
            drop_axis=1 if empty.ndim == 1 else None,
            meta=empty,
            name=f"mvgen-{uuid4().hex}",
        )


def _in_row_order(y: Any, X: Any) -> Any:
    """y and the index of X are loaded, unless both have their index from one frame."""
    if isinstance(X, da.Array) or not (hasattr(y, "iloc") or hasattr(y, "to_dask_array")):
        return y
    if dask.is_dask_collection(y) and tokenize(X.index.simplify()) == tokenize(y.index.simplify()):
        return y
    y, rows = dask.compute(y, X.index)
    return in_row_order(y, rows, "y")


def _as_array(table: Any) -> da.Array:
    if not isinstance(table, da.Array) and not hasattr(table, "to_dask_array"):
        raise InputError(f"a Dask {type(table).__name__} is not a table: pass an array or a frame")
    return table if isinstance(table, da.Array) else table.to_dask_array()


def _sized(array: da.Array) -> da.Array:
    """Filtered arrays and data frames need a pass to learn the lengths of their chunks."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _in_whole_rows(X: da.Array) -> da.Array:
    if X.ndim not in (1, 2):
        raise InputError(f"X must be a table with rows and columns, but has shape {X.shape}")
    if X.ndim == 1:
        return X[:, None]
    if len(X.chunks[1]) == 1 and not np.isnan(X.shape[1]):
        return X
    return _sized(X).rechunk({0: -1 if X.dtype == object else "auto", 1: -1})


def _visit_rows(work: Callable[[Block], Any], first_row: int, X: Any, y: Any = None) -> Any:
    blocks = cut(X, None if y is None else plain_y(y), first_row)
    return reduce(add, (visit(work, block) for block in blocks))


def _visit_y(work: Callable[[Any], Any], first_row: int, y: Any) -> Any:
    with rows_counted_from(first_row):
        return work(plain_y(y))
