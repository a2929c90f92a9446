"""Rows that are read a block at a time: the protocol, and arrays that are mapped or in memory."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mvgen.data.checks import as_numbers
from mvgen.data.frames import Names, column_names, column_order
from mvgen.data.inputs import (
    Target,
    plain_y,
    query_rows,
    require_y_for,
    response_names,
    row_blocks,
    training_rows,
)
from mvgen.errors import LocatedError
from mvgen.linalg.floats import Array
from mvgen.linalg.threads import map_threads, serial_blas

CELLS = 2**21  # of a block; a mapped array no larger than this is used as any other array
MOST_CELLS = 2**22  # wide rows get larger blocks, because each merge costs their width squared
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
    except LocatedError as error:
        row = None if error.row is None else first_row + error.row
        raise LocatedError(error.before, row, error.after, error.step) from None


class Mapped(Blocks):
    """A matrix in a memory-mapped file, of any real type and in any order; or a frame of one."""

    def __init__(self, X: Any) -> None:
        self.table, self.whole, self.names = X, np.asarray(X), column_names(X)
        self.y: Array | None = None

    def open(self, y: Any, with_y: bool) -> None:
        self.width = training_rows(first_row_of(self.table))[0].shape[1]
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

    def __init__(self, X: Array, names: Names | None, target: Target | None) -> None:
        """It is open already, since its table and target have been checked."""
        super().__init__(X)
        self.names, self.width = names, X.shape[1]
        if target is not None:
            self.y, self.y_ndim = target.truth, target.truth.ndim
            self.classes = target.classes


def is_large_and_mapped(X: Any) -> bool:
    """Of an array or a pandas frame."""
    if X.size <= CELLS or X.ndim != 2 or isinstance(X, np.ma.MaskedArray):
        return False
    return is_mapped(X if isinstance(X, np.ndarray) else first_row_of(X).to_numpy())


def is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def first_row_of(table: Any) -> Any:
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


def map_blocks(formula: Callable[[Array], Array], X: Array, width: int = 0) -> Array:
    """A row-wise formula over X in float64, a block at a time so that each stays in cache."""

    def answer(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            return formula(np.ascontiguousarray(X[rows], np.float64))

    first, *others = row_blocks(len(X), max(X.shape[1], width))
    head = answer(first)
    if not others:
        return head
    result = np.empty((len(X), head.shape[1]))
    result[first] = head
    with serial_blas(len(others) > 1):
        map_threads(lambda rows: np.copyto(result[rows], answer(rows)), others)
    return result
