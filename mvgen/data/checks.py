"""Arguments as plain arrays and numbers, or an error that names the argument and the column."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from mvgen.data.frames import as_frame, column_names
from mvgen.errors import InputError
from mvgen.linalg.floats import Array

Names = tuple[str, ...] | None

_PLAIN = (str, int, np.bool_, type(None))
MAX_WORKING_CELLS = 500_000_000


def as_matrix(table: Any, what: str) -> tuple[Array, Names]:
    """A float32 or float64 matrix, not copied if it is one already. A vector is one column."""
    table = as_frame(table, what)
    try:
        matrix = np.asarray(table)
        if matrix.dtype.kind not in "biufO":
            raise TypeError(f"it holds {matrix.dtype}")
        if matrix.dtype == object and hasattr(table, "isna"):
            matrix = np.where(table.isna(), np.nan, matrix)
        if matrix.dtype not in (np.float32, np.float64):
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be a dense table of real numbers: {error}") from None
    if isinstance(table, np.ma.MaskedArray):
        matrix = np.where(np.ma.getmaskarray(table), np.nan, matrix)
    if matrix.ndim not in (1, 2) or matrix.size == 0:
        raise InputError(f"{what} must have rows and columns, but has shape {matrix.shape}")
    return matrix.reshape(len(matrix), -1), column_names(table)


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


def column_label(column: int, names: Names) -> str:
    return f"column {names[column]!r}" if names else f"column {column}"


def require_finite(X: Array, what: str, names: Names, allow_nan: bool = False) -> None:
    step = max(1, 2**18 // max(1, X.shape[1]))
    for start in range(0, len(X), step):
        block = X[start : start + step]
        bad = np.isinf(block) if allow_nan else ~np.isfinite(block)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            value = "NaN" if np.isnan(block[row, column]) else "infinity"
            place = f"row {start + row}, {column_label(column, names)}"
            raise InputError(f"{what} holds {value} in {place}")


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


def require_positive(name: str, value: Any) -> None:
    real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not real or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a positive number, not {value!r:.60}")


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, _PLAIN) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise InputError(f"{name} must be one of {listed}, not {value!r:.60}")
