"""Users' tables and responses as plain arrays, or an error that says what is wrong with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mvgen.data.checks import as_matrix, as_numbers, require_finite, require_room
from mvgen.data.frames import Names, as_frame, column_names, match_columns, refuse_repeats
from mvgen.errors import InputError, LocatedError
from mvgen.limits import MAX_CHANNELS, MAX_CLASSES
from mvgen.linalg.floats import Array

BLOCK_CELLS = 2**16  # a few float64 blocks of this size fit in a core's own cache
MANY_CLASSES = 1000  # beyond this, a table with a column for each class dwarfs the data
MOST_CLASS_CELLS = 2**26


def row_blocks(n_rows: int, width: int, *, cells: int = BLOCK_CELLS) -> list[slice]:
    """Consecutive runs of rows with about `cells` cells each; one empty run if there are none."""
    rows = max(16, cells // width)
    return [slice(start, start + rows) for start in range(0, max(n_rows, 1), rows)]


def training_rows(table: Any, what: str = "X") -> tuple[Array, Names | None]:
    """The matrix to fit to, and its column names."""
    X, names = as_matrix(table, what)
    require_channels(X.shape[1], names, what)
    return X, names


def require_channels(width: int, names: Names | None, what: str) -> None:
    if width > MAX_CHANNELS:
        raise InputError(f"{what} has {width:,} columns; the limit is {MAX_CHANNELS:,}")
    if names:
        refuse_repeats(names, names, what)


def query_rows(table: Any, width: int, names: Names | None, what: str = "X") -> tuple[Array, bool]:
    """Rows in the model's column order, and whether they came as one row without a row axis."""
    if names and type(table) is not np.ndarray:
        table = match_columns(table, names, what)
    X = as_numbers(table, what)
    single = X.ndim == 1 and width > 1
    if X.ndim == 1:
        X = X[None, :] if single else X[:, None]
    if X.ndim != 2:
        raise InputError(f"{what} must be one row or a table of rows, but has shape {X.shape}")
    if X.shape[1] != width:
        raise InputError(f"{what} has {X.shape[1]} columns, but the model takes {width}")
    return X, single


def per_channel(values: Any, width: int, names: Names | None, what: str) -> Array:
    """An option that is one number or a spectrum, as a finite float64 vector of its own."""
    spectrum = as_numbers(match_columns(values, names, what) if names else values, what)
    if spectrum.ndim and spectrum.shape not in ((width,), (1, width)):
        raise InputError(f"{what} has shape {spectrum.shape}, but a row has {width} channels")
    if not np.isfinite(spectrum).all():
        raise InputError(f"{what} holds NaN or infinity")
    return np.full(width, spectrum.ravel(), np.float64)


@dataclass(frozen=True)
class Target:
    """What is known of each row: its class, or else its measured values."""

    classes: Array | None
    truth: Array
    """Each row's place in `classes`; or finite float64, with a column for each response."""
    names: Names | None = None
    is_vector: bool | None = None
    """Whether measured values came without an axis of responses."""

    def pick(self, rows: Array) -> Self:
        return replace(self, truth=self.truth[rows])

    def among(self, known: Array) -> Self:
        """With places in these classes. Any that they lack are added after them."""
        assert self.classes is not None
        own = self.classes.tolist()
        place = {label: code for code, label in enumerate(dict.fromkeys(known.tolist() + own))}
        classes = np.array(list(place), dtype=object) if len(place) > len(known) else known
        return replace(self, classes=classes, truth=np.array([place[c] for c in own])[self.truth])

    @cached_property
    def Y(self) -> Array:
        """The responses; or a column for each class, 1 in its rows and 0 elsewhere."""
        if self.classes is None:
            return self.truth
        n, m = len(self.truth), len(self.classes)
        if m > MANY_CLASSES and n * m > MOST_CLASS_CELLS:
            raise InputError(
                f"{m:,} classes are too many: a column for each takes {n * m:,} numbers. Use LDA"
            )
        require_room(n * m, f"a column for each of {m:,} classes")
        return (self.truth[:, None] == np.arange(m)).astype(np.float64)


def as_target(y: Any, n_rows: int, classifies: bool) -> Target:
    if classifies:
        return _as_labels(y, n_rows)
    Y, names = as_numbers(y, "y"), response_names(y)
    if Y.ndim not in (1, 2) or len(Y) != n_rows or Y.size == 0:
        raise InputError(f"X has {n_rows} rows, but y has shape {Y.shape}")
    is_vector = Y.ndim == 1
    Y = Y.reshape(n_rows, -1).astype(np.float64, copy=False)
    if not np.isfinite(Y).all():
        require_finite(Y, "y", names)
    return Target(None, Y, names, is_vector)


def plain_labels(y: Any, what: str = "y") -> Array:
    """An array in which a gap is still a gap: NumPy makes "nan" of one among text."""
    if np.ma.is_masked(y):
        return np.where(y.mask, np.array(None), y.data)
    try:
        labels = np.asarray(as_frame(y, what))
    except ValueError:
        raise InputError(f"the rows of {what} differ in length") from None
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray) and (labels == "nan").any():
        return np.array(y, dtype=object)
    return labels


def plain_y(y: Any) -> Array:
    return as_numbers(y, "y") if isinstance(y, np.ma.MaskedArray) else plain_labels(y)


def require_y_for(n_rows: int, y: Any, what: str = "X") -> None:
    if y.ndim not in (1, 2) or y.shape[0] != n_rows:
        raise InputError(f"{what} has {n_rows} rows, but y has shape {y.shape}")


def stack_y(parts: Sequence[Any]) -> Array:
    """NumPy alone would turn numbers beside text into text."""
    mixed = len({part.dtype.kind in "biuf" for part in parts}) > 1
    return np.concatenate(parts, dtype=object if mixed else None)


def _as_labels(y: Any, n_rows: int) -> Target:
    labels = plain_labels(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"y must hold a label for each of {n_rows} rows, not shape {labels.shape}")
    classes, codes = factorize(labels.ravel(), "y")
    if len(classes) and classes[0] == "":
        raise LocatedError("y has no label in ", int(codes.argmin()))
    require_classes(classes, n_rows)
    return Target(classes, codes, response_names(y))


def require_classes(classes: Array, n_rows: int | None = None) -> None:
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    many = n_rows is not None and len(classes) > max(10, n_rows // 4)
    if many and classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError("y looks like measured values, but a classifier needs class labels")


def factorize(labels: Array, what: str) -> tuple[Array, Array]:
    """The distinct labels in order, and each row's place among them."""
    if labels.dtype.kind not in "biufUOT":
        raise InputError(f"{what} must hold text, numbers or booleans, not {labels.dtype}")
    if labels.dtype.kind in "biufU":
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise LocatedError(f"{what} has no label in ", int(np.isfinite(labels).argmin()))
        return np.unique(labels, return_inverse=True)
    items = labels.tolist()
    try:
        distinct = set(items)
        for label in distinct:
            if not isinstance(label, str | int | float | np.number | np.bool_) or label != label:
                row = next(row for row, item in enumerate(items) if item is label)
                raise LocatedError(f"{what} has no usable label in ", row, f": {label!r:.60}")
        code_of = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError:
        raise InputError(f"{what} must hold labels of one kind, all text or all numbers") from None
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return np.array(list(code_of), dtype=object), codes


def response_names(y: Any) -> Names | None:
    is_series = getattr(y, "ndim", None) == 1 or hasattr(type(y), "alias")  # pandas, or polars
    is_named = is_series and not hasattr(y, "numblocks")  # Dask names its tasks
    name = getattr(y, "name", None) if is_named else None
    return column_names(as_frame(y, "y")) if name is None or name == "" else (str(name),)
