"""Rows that are read a block at a time: memory-mapped arrays and chunks. Dask is in `lazy`."""

from __future__ import annotations

import mmap
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from mvgen.data.frames import (
    Names,
    as_frame,
    column_names,
    column_order,
    in_row_order,
    joined_labels,
    match_columns,
    row_labels,
    row_order,
)
from mvgen.data.inputs import (
    Labels,
    Responses,
    as_numbers,
    plain_labels,
    query_rows,
    response_names,
    row_blocks,
    training_rows,
)
from mvgen.errors import InputError
from mvgen.linalg.floats import Array

CELLS = 2**21  # of a block; a mapped array no larger than this is used as any other array
MOST_CELLS = 2**22  # wide rows get larger blocks, because each merge costs their width squared
NO_ROWS = "X holds no rows; if it is an iterator, it may be used up"
NEEDS_ALL_ROWS = "needs all the rows at once: load them, or put them in a memory-mapped array"


class Block(NamedTuple):
    """Consecutive rows. X is float32 or float64; y is an array of any type, or None."""

    X: Array
    y: Array | None
    first_row: int


class Blocks:
    """A table too large to hold, with its responses if there are any."""

    whole: Any = None
    """The table as one array, if it has that form too."""
    spare_cells = 0
    """A step's input this small is then kept in memory, and not computed again for each pass."""

    width: int
    names: Names | None = None
    response_names: Names | None = None
    y_ndim: int | None = None
    """None if there is no y."""
    classes: Array | None = None
    """Those of the labels, if they are known already. y then holds each row's place among them."""

    def is_iterator(self, y: Any) -> bool:
        """Whether the rows, with this y, can be read only once."""
        return False

    def open(self, y: Any, with_y: bool) -> None:
        """Set the attributes above, reading as little as possible. `total` needs this first."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Block]:
        raise NotImplementedError

    def total(self, work: Callable[[Block], Any]) -> Any:
        """One pass: the sum, as `add` takes it, of `work` on each block."""
        return reduce(add, (visit(work, block) for block in self))

    def total_of_y(self, work: Callable[[Any], Any]) -> Any:
        """The same for `work` on each block of y, without reading X if that can be avoided."""
        return self.total(lambda block: work(block.y))

    def answer(self, formula: Callable[[Array], Array], width: int, names: Names | None) -> Any:
        """A row-wise formula on all the rows, for a model that takes these columns."""
        raise NotImplementedError


def as_blocks(X: Any) -> Blocks | None:
    """None for a table that is simply in memory."""
    if type(X) is np.ndarray and X.size <= CELLS:
        return None
    if isinstance(X, np.ndarray):
        plain = X.ndim == 2 and X.size > CELLS and not isinstance(X, np.ma.MaskedArray)
        return Mapped(X) if plain and is_mapped(X) else None
    if hasattr(X, "iloc") and not hasattr(X, "dask"):
        large = X.ndim == 2 and X.size > CELLS
        return Mapped(X) if large and is_mapped(X.iloc[:1].to_numpy()) else None
    if type(X).__module__.partition(".")[0] == "dask":
        from mvgen.data.dask_blocks import Lazy

        return Lazy(X)
    if isinstance(X, Sequence):
        return Chunks(X) if len(X) and _axes(_split(X[0])[0]) == 2 else None
    return Chunks(X) if _is_series_of_things(X) else None


def add(first: Any, second: Any) -> Any:
    """`first + second`, where None is nothing and plain tuples add item by item."""
    if first is None or second is None:
        return second if first is None else first
    if type(first) is tuple:
        return tuple(map(add, first, second))
    with np.errstate(all="ignore"):  # whoever asked for the sum checks that it is finite
        return first + second


def block_height(width: int) -> int:
    return max(CELLS // width, min(4 * width, MOST_CELLS // width))


def visit(work: Callable[[Block], Any], block: Block) -> Any:
    with rows_counted_from(block.first_row):
        return work(block)


@contextmanager
def rows_counted_from(first_row: int) -> Iterator[None]:
    """A complaint about a block names the row's place in the whole table."""
    try:
        yield
    except InputError as error:
        shifted = re.sub(
            r"(?<=\brow )\d+", lambda n: str(int(n[0]) + first_row), str(error), count=1
        )
        error.args = (shifted,)
        raise


def plain_y(y: Any) -> Array:
    return as_numbers(y, "y") if isinstance(y, np.ma.MaskedArray) else plain_labels(y)


def require_y_for(n_rows: int, y: Any, what: str = "X") -> None:
    if y.ndim not in (1, 2) or y.shape[0] != n_rows:
        raise InputError(f"{what} has {n_rows} rows, but y has shape {y.shape}")


class Mapped(Blocks):
    """A matrix in a memory-mapped file, of any real type and in any order; or a frame of one."""

    def __init__(self, X: Any) -> None:
        self.table, self.whole, self.names = X, np.asarray(X), column_names(X)
        self.y: Array | None = None

    def open(self, y: Any, with_y: bool) -> None:
        self.width = training_rows(_first_row(self.table))[0].shape[1]
        if with_y and y is not None:
            self.y = y = plain_y(given := y)
            require_y_for(len(self.whole), y)
            self.response_names, self.y_ndim = response_names(given), y.ndim

    def __iter__(self) -> Iterator[Block]:
        return cut(self.whole, self.y, 0)

    def total_of_y(self, work: Callable[[Any], Any]) -> Any:
        return work(self.y)

    def answer(self, formula: Callable[[Array], Array], width: int, names: Names | None) -> Array:
        columns = column_order(self.names, names, "X")
        empty = formula(query_rows(self.whole[:0, columns], width, None)[0])
        answers = np.empty((len(self.whole), *empty.shape[1:]), empty.dtype)
        for block in self:
            answers[block.first_row :][: len(block.X)] = formula(block.X[:, columns])
        return answers


class Held(Mapped):
    """A matrix in memory that is better read in blocks than copied by each step."""

    spare_cells = 2**25

    def __init__(self, X: Array, names: Names | None, target: Responses | Labels | None) -> None:
        """It is open already, since its table and target have been checked."""
        super().__init__(X)
        self.names, self.width = names, X.shape[1]
        if isinstance(target, Labels):
            self.y, self.y_ndim, self.classes = target.codes, 1, target.classes
        elif target is not None:
            self.y, self.y_ndim = target.Y, 2


def is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def _first_row(table: Any) -> Any:
    return getattr(table, "iloc", table)[:1]


def _release(X: Any) -> None:
    """Hand the pages that were read back to the system's cache, so that the process stays small."""
    while isinstance(X, np.ndarray) and isinstance(X.base, np.ndarray):
        X = X.base
    # The changes to a copy-on-write mapping exist only in its pages.
    shared = isinstance(X, np.memmap) and X.mode != "c"
    if shared and isinstance(X.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        with suppress(OSError):  # locked pages stay
            X.base.madvise(mmap.MADV_DONTNEED)


def cut(X: Any, y: Array | None, first_row: int) -> Iterator[Block]:
    """Only a block at a time is converted to floating point."""
    n, width = X.shape
    for rows in row_blocks(n, width, cells=block_height(width) * width):
        with rows_counted_from(first_row + rows.start):
            numbers = as_numbers(X[rows])
        yield Block(numbers, None if y is None else y[rows], first_row + rows.start)
        _release(X)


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
        top, self.names = training_rows(_first_row(X))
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
            yield from cut(
                _aligned(X, self.width, self.names, start), self._part(y, X, what), start
            )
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


def _aligned(X: Any, width: int, names: Names | None, first_row: int) -> Array:
    what = f"the chunk that starts at row {first_row}"
    if names:
        X = match_columns(X, names, what)
    if X.shape[1] != width:
        raise InputError(f"{what} has {X.shape[1]} columns, not {width}")
    with rows_counted_from(first_row):
        return X if isinstance(X, np.ndarray) else as_numbers(X)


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


def stack_y(parts: Sequence[Any]) -> Array:
    """NumPy alone would turn numbers beside text into text."""
    mixed = len({part.dtype.kind in "biuf" for part in parts}) > 1
    return np.concatenate(parts, dtype=object if mixed else None)
