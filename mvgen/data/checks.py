"""Arguments as plain arrays and numbers, or an error that names the argument and the column."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from mvgen.data.frames import Names, as_frame, column_names
from mvgen.errors import InputError, LocatedError
from mvgen.linalg.floats import Array

_PLAIN = (str, int, np.bool_, type(None))
MAX_WORKING_CELLS = 500_000_000


def as_numbers(table: Any, what: str = "X") -> Array:
    """A float32 or float64 array, which is the caller's own memory wherever that is possible."""
    if type(table) is np.ndarray and table.dtype in (np.float64, np.float32):
        return table
    table = as_frame(table, what)
    if hasattr(table, "toarray"):
        raise InputError(f"{what} is a sparse matrix: pass {what}.toarray()")
    if isinstance(table, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(table), np.nan, as_numbers(table.data, what))
    try:
        array = np.asarray(table)
    except ValueError:
        raise InputError(f"the rows of {what} differ in length") from None
    if array.dtype in (np.float64, np.float32):
        return array
    if array.dtype.kind not in "biufOUST":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}")
    if array.dtype == object and hasattr(table, "isna"):
        array = np.where(table.isna(), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise _first_non_number(array, column_names(table), what) from None


def _first_non_number(array: Array, names: Names | None, what: str) -> InputError:
    if array.ndim:
        for (row, column), cell in np.ndenumerate(array.reshape(len(array), -1).astype(object)):
            try:
                np.array([cell], dtype=object).astype(np.float64)
            except (TypeError, ValueError, OverflowError):
                rest = f", {column_label(column, names)} is {cell!r:.60}"
                return LocatedError(f"{what} must hold numbers, but ", row, rest)
    return InputError(f"{what} must be a table of numbers, not {type(array.item()).__name__}")


def as_matrix(table: Any, what: str) -> tuple[Array, Names | None]:
    """`as_numbers` as a matrix, and its column names. A vector is one column."""
    table = as_frame(table, what)
    X = as_numbers(table, what)
    X = X[:, None] if X.ndim == 1 else X
    require_table(X.shape, what)
    return X, column_names(table)


def require_table(shape: tuple[int, ...], what: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{what} must be a table with rows and columns, but has shape {shape}")


def as_finite(table: Any, what: str, shape: tuple[int | None, int | None] = (None, None)) -> Array:
    """A float64 copy of a matrix of the given shape, where None is any length."""
    matrix, names = as_matrix(table, what)
    wanted = tuple(
        have if want is None else want for have, want in zip(matrix.shape, shape, strict=True)
    )
    if matrix.shape != wanted:
        raise InputError(f"{what} must have shape {wanted}, not {matrix.shape}")
    require_finite(matrix, what, names)
    return np.array(matrix, np.float64, order="C")


def as_vector(values: Any, what: str, length: int | None = None, positive: bool = False) -> Array:
    """A float64 copy of a row or a column."""
    matrix = as_matrix(np.reshape(values, 1) if np.isscalar(values) else values, what)[0]
    if min(matrix.shape) > 1 or matrix.size != (length or matrix.size):
        count = f"{length} values" if length else "values"
        raise InputError(f"{what} must be a vector of {count}, not shape {np.shape(values)}")
    vector = matrix.astype(np.float64).ravel()
    good = np.isfinite(vector) & ((vector > 0) | (not positive))
    if not good.all():
        kind, first = "positive and finite" if positive else "finite", np.argmin(good)
        raise InputError(f"{what} must be {kind}, but entry {first} is {vector[first]}")
    return vector


def column_label(column: int, names: Names | None) -> str:
    return f"column {names[column]!r}" if names else f"column {column}"


def require_finite(X: Array, what: str, names: Names | None, allow_nan: bool = False) -> None:
    step = max(1, 2**18 // max(1, X.shape[1]))
    for start in range(0, len(X), step):
        block = X[start : start + step]
        bad = np.isinf(block) if allow_nan else ~np.isfinite(block)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            value = "NaN" if np.isnan(block[row, column]) else "infinity"
            rest = f", {column_label(column, names)}"
            raise LocatedError(f"{what} holds {value} in ", start + int(row), rest)


def require_room(cells: int, purpose: str) -> None:
    """Refuse at once a working array that grows much faster than the data do."""
    if cells > MAX_WORKING_CELLS:
        raise InputError(
            f"{purpose} needs an array of {cells:,} numbers; the limit is {MAX_WORKING_CELLS:,}"
        )


def require_whole(name: str, value: Any, least: int, most: int | None = None) -> None:
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or value < least or (most is not None and value > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r:.60}")


def require_between(name: str, value: Any, low: float, high: float) -> None:
    """The bounds themselves are refused."""
    real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not real or not low < float(value) < high:
        positive = (low, high) == (0, np.inf)
        kind = "a positive number" if positive else f"a number between {low} and {high}"
        shown = value.item() if isinstance(value, np.generic) else value
        raise InputError(f"{name} must be {kind}, not {shown!r:.60}")


def require_positive(name: str, value: Any) -> None:
    require_between(name, value, 0, np.inf)


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, _PLAIN) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise InputError(f"{name} must be one of {listed}, not {value!r:.60}")
