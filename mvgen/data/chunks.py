"""A table that comes as a series of smaller ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from mvgen.data.blocks import Block, Blocks, block_height, cut, first_row_of, rows_counted_from
from mvgen.data.checks import as_numbers
from mvgen.data.frames import (
    Names,
    as_frame,
    in_row_order,
    joined_labels,
    match_columns,
    row_labels,
    row_order,
)
from mvgen.data.inputs import plain_y, require_y_for, response_names, stack_y, training_rows
from mvgen.errors import InputError
from mvgen.linalg.floats import Array

NO_ROWS = "X holds no rows; if it is an iterator, it may be used up"


class Chunks(Blocks):
    """Tables or (X, y) pairs, one after another: an iterable, or a function that gives one."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._n_rows: int | None = None

    def is_iterator(self, y: Any) -> bool:
        return isinstance(self.source, Iterator) or isinstance(y, Iterator)

    def open(self, y: Any, with_y: bool) -> None:
        self._with_y, self._y = with_y, y if with_y else None
        self._y_labels = row_labels(self._y)
        if self._y is not None and not self._comes_in_chunks(y):
            self._y, self.response_names = plain_y(y), response_names(y)
        pairs = self._pairs()
        if (first := next(pairs, None)) is None:
            raise InputError(NO_ROWS)
        X, y = first
        self._begun: Iterator[tuple[Any, Any]] | None = chain([first], pairs)
        top, self.names = training_rows(first_row_of(X))
        self.width = top.shape[1]
        if y is not None:
            self.response_names = self.response_names or response_names(y)
            self._y_axes = plain_y(y).shape[1:]
            self.y_ndim = 1 + len(self._y_axes)

    def _comes_in_chunks(self, y: Any) -> bool:
        if not isinstance(y, Sequence):
            return _is_series_of_things(y)
        as_many = isinstance(self.source, Sequence) and len(y) == len(self.source)
        return as_many and all(map(_axes, y))

    def _pairs(self) -> Iterator[tuple[Any, Any]]:
        """The chunks that have rows, each with its part of y."""
        y, start = self._y, 0
        x_labels, y_labels = [], []
        in_chunks = y is not None and not isinstance(y, np.ndarray)
        both = zip_longest(_begin(self.source), _begin(y) if in_chunks else (), fillvalue=self)
        for number, (item, part) in enumerate(both):
            if item is self or (in_chunks and part is self):
                raise InputError("X and y do not have the same number of chunks")
            X, own = _table_and_y(item, number)
            if y is not None and own is not None:
                raise InputError("y is given twice: in the chunks, and beside them")
            if isinstance(y, np.ndarray):
                part = np.atleast_1d(y)[start : start + len(X)]
                if len(part) < len(X):
                    raise InputError(f"y has shape {y.shape}, but X has more rows than that")
            elif in_chunks:
                part = _in_order_of_chunk(part, X)
                y_labels.append(row_labels(part))
            elif self._with_y:
                part = in_row_order(own, row_labels(X), "y")
            if self._y_labels is not None or (in_chunks and y_labels[-1] is not None):
                x_labels.append(row_labels(X))
            start += len(X)
            if len(X):
                yield X, part if self._with_y else None
        if isinstance(y, np.ndarray):
            require_y_for(start, y)
        _require_paired(x_labels, y_labels if in_chunks else [self._y_labels])

    def __iter__(self) -> Iterator[Block]:
        if self._begun is None and self.is_iterator(self._y):
            raise read_again("these are too nearly dependent, or too extreme in size, for one")
        pairs, self._begun, n_rows = self._begun or self._pairs(), None, 0
        for block in _joined(self._pieces(pairs), block_height(self.width) // 2):
            n_rows += len(block.X)
            yield block
        if self._n_rows not in (None, n_rows):
            raise InputError(
                f"the chunks held {self._n_rows:,} rows when first read, and then {n_rows:,}: "
                "they must start afresh, and be the same, each time"
            )
        self._n_rows = n_rows

    def _pieces(self, pairs: Iterator[tuple[Any, Any]]) -> Iterator[Block]:
        start = 0
        for X, y in pairs:
            what = f"the chunk that starts at row {start}"
            if self.names:
                X = match_columns(X, self.names, what)
            if X.shape[1] != self.width:
                raise InputError(f"{what} has {X.shape[1]} columns, not {self.width}")
            with rows_counted_from(start):
                X = X if isinstance(X, np.ndarray) else as_numbers(X)
            yield from cut(X, self._part(y, X, what), start)
            start += len(X)

    def _part(self, y: Any, X: Any, what: str) -> Array | None:
        if self.y_ndim is None:
            return None
        if y is None:
            raise InputError(f"{what} has no y")
        if self.response_names and hasattr(y := as_frame(y, "y"), "columns"):
            y = match_columns(y, self.response_names, f"y of {what}")
        require_y_for(len(X), y := plain_y(y), what)
        if y.shape[1:] != self._y_axes:
            raise InputError(f"y has shape {y.shape} in {what}, unlike that of the first")
        return y

    def answer(self, formula: Callable[[Array], Array], width: int, names: Names | None) -> Array:
        self._with_y, self._y, self._y_labels = False, None, None
        self.width, self.names = width, names
        blocks = _joined(self._pieces(self._pairs()), block_height(width) // 2)
        answers = [formula(block.X) for block in blocks]
        if not answers and self.is_iterator(None):
            raise InputError(NO_ROWS)
        return np.concatenate(answers) if answers else formula(np.empty((0, width)))


def read_again(reason: str) -> InputError:
    return InputError(
        f"an iterator gives one pass over the rows, but {reason}: "
        "pass a list of chunks, or a function that returns a new iterator"
    )


def is_chunks(X: Any) -> bool:
    """A list of rows is a matrix, and not a series of chunks."""
    if isinstance(X, Sequence):
        return bool(len(X)) and _axes(_split(X[0])[0]) == 2
    return _is_series_of_things(X)


def _is_series_of_things(X: Any) -> bool:
    if hasattr(X, "shape") or hasattr(X, "__array__") or isinstance(X, Mapping | Set):
        return False
    return callable(X) or isinstance(X, Iterable)


def _begin(source: Any) -> Iterable[Any]:
    chunks = source if isinstance(source, Iterable) else source()
    if not isinstance(chunks, Iterable) or hasattr(chunks, "shape"):
        raise InputError(f"the function must return chunks, not {type(chunks).__name__}")
    return chunks


def _in_order_of_chunk(y: Any, X: Any) -> Any:
    """Labels that differ are judged at the end, since one chunk cannot show a reset index."""
    rows, given = row_labels(X), row_labels(y)
    if rows is None or given is None or given.equals(rows) or set(given) != set(rows):
        return y
    return in_row_order(y, rows, "y")


def _require_paired(x_labels: list[Any], y_labels: list[Any]) -> None:
    if not x_labels or any(part is None for part in x_labels + y_labels):
        return
    if row_order(joined_labels(y_labels), joined_labels(x_labels), "y") is not None:
        raise InputError(
            "the chunks of X and y have their row labels in different orders: "
            "give each chunk as the pair (X, y.loc[X.index])"
        )


def _axes(table: Any) -> int:
    return getattr(table, "ndim", None) or len(getattr(table, "shape", ()))


def _split(item: Any) -> tuple[Any, Any]:
    is_pair = isinstance(item, tuple | list) and len(item) == 2 and hasattr(item[0], "shape")
    return (item[0], item[1]) if is_pair else (item, None)


def _table_and_y(item: Any, number: int) -> tuple[Any, Any]:
    X, y = _split(item)
    X = as_frame(X, f"chunk {number}")
    if not hasattr(X, "iloc") and not isinstance(X, np.ndarray):
        X = as_numbers(X, f"chunk {number}")
    if X.ndim != 2:
        raise InputError(
            f"chunk {number} must be a table of rows or an (X, y) pair, but has shape {X.shape}"
        )
    return X, y


def _joined(blocks: Iterator[Block], least: int) -> Iterator[Block]:
    """Short blocks run together. They are copied, as their source may fill the same array again."""
    waiting: list[Block] = []
    for block in blocks:
        X, y, first_row = block
        if len(X) < least:
            block = Block(X.copy("K"), None if y is None else y.copy(), first_row)
        elif waiting:
            yield _stacked(waiting)
            waiting = []
        waiting.append(block)
        if first_row + len(X) - waiting[0].first_row >= least:
            yield _stacked(waiting)
            waiting = []
    if waiting:
        yield _stacked(waiting)


def _stacked(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    y = None if blocks[0].y is None else stack_y([block.y for block in blocks])
    return Block(np.concatenate([block.X for block in blocks]), y, blocks[0].first_row)
