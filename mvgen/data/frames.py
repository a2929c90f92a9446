"""What the labels of data frames say about which rows, and which columns, belong together."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mvgen.errors import InputError

Names = tuple[str, ...]


def listing(items: Sequence[object], most: int = 5) -> str:
    """The first few items, quoted, for an error message."""
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def as_frame(table: Any, what: str = "X", names: Names | None = None) -> Any:
    """An Arrow table, a polars frame or a list of Series as a pandas frame; the rest as it is.

    The columns of a list are `names`, or else those of its first Series.
    """
    if type(table) is np.ndarray:
        return table
    if isinstance(table, list | tuple):
        return _from_rows(table, what, names) if table and np.iterable(table[0]) else table
    if _is_arrow(table):
        return table.to_pandas()  # which puts a stored index back in its place
    if hasattr(type(table), "get_columns"):  # polars' own to_pandas needs pyarrow
        import pandas as pd

        return pd.DataFrame({column.name: column.to_numpy() for column in table.get_columns()})
    return table


def _is_arrow(table: Any) -> bool:
    return hasattr(type(table), "column_names") and hasattr(table, "to_pandas")


def _is_series(thing: Any) -> bool:
    return hasattr(thing, "iloc") and thing.ndim == 1


def _from_rows(rows: Sequence[Any], what: str, names: Names | None) -> Any:
    if names and set(names) <= set(getattr(rows[0], "_fields", ())):  # named tuples
        import pandas as pd

        return pd.DataFrame(rows)
    if (first := next(filter(_is_series, rows), None)) is None:
        return rows
    import pandas as pd

    names = names or _as_names(first.index)
    matched = [match_columns(row, names, f"row {i} of {what}") for i, row in enumerate(rows)]
    if any(np.shape(row) != (len(names),) for row in matched):
        raise InputError(f"the rows of {what} must each have {len(names)} values")
    return pd.DataFrame(np.array(matched), columns=names)


def column_names(table: Any) -> Names | None:
    """The labels of a pandas or Dask frame's columns, as text."""
    return _as_names(table.columns) if hasattr(table, "columns") else None


def _as_names(labels: Any) -> Names:
    return tuple(map(str, labels.tolist() if hasattr(labels, "tolist") else labels))


def are_numbered(names: Names) -> bool:
    """Whether these are the labels 0, 1, 2... that a frame gets when it is given none."""
    return all(name == str(position) for position, name in enumerate(names))


def match_columns(table: Any, names: Names, what: str) -> Any:
    """The named columns of a data frame, or of one of its rows. Other tables go by position."""
    table = as_frame(table, what, names)
    is_row = _is_series(table) and len(names) > 1
    columns = column_order(_as_names(table.index) if is_row else column_names(table), names, what)
    if isinstance(columns, slice):
        return table
    return table.iloc[columns] if is_row else getattr(table, "iloc", table)[:, columns]


def column_order(given: Names | None, names: Names | None, what: str) -> Any:
    """An index that picks the named columns; all of them, if labels cannot tell."""
    if not (given and names) or given == names:
        return slice(None)
    position = {name: column for column, name in enumerate(given)}
    columns = [position[name] for name in names if name in position]
    if len(columns) < len(names):
        labelled_since = are_numbered(names) and "0" not in position and columns == sorted(columns)
        if are_numbered(given) or labelled_since:
            return slice(None)
        absent = [name for name in names if name not in position]
        raise InputError(f"{what} lacks columns that the model was fitted on: {listing(absent)}")
    refuse_repeats(given, names, what)
    return columns


def refuse_repeats(given: Names, needed: Names, what: str) -> None:
    if len(set(given)) < len(given):
        counts = Counter(given)
        if repeated := [name for name in dict.fromkeys(needed) if counts[name] > 1]:
            raise InputError(f"{what} has more than one column named {listing(repeated)}")


def in_column_order(values: Any, names: Names | None, what: str) -> Any:
    """A frame or a Series with these labels, in this order. With other labels it is unchanged."""
    values = as_frame(values, what)
    given = _as_names(values.index) if _is_series(values) else column_names(values)
    same = names and given and sorted(given) == sorted(names)
    return match_columns(values, names, what) if names and same else values


def row_labels(table: Any) -> Any:
    """The index of a pandas object, of a list of frames, or that an Arrow table kept; or None."""
    if isinstance(table, list | tuple):
        if not all(hasattr(part, "iloc") and part.ndim == 2 for part in table):
            return None
        return joined_labels([part.index for part in table])
    if _is_arrow(table):
        kept = (table.schema.pandas_metadata or {}).get("index_columns")
        columns = [name for name in table.column_names if name in (kept or ())]
        return table.select(columns).to_pandas().index if columns else None
    return table.index if hasattr(table, "iloc") and not hasattr(table, "dask") else None


def joined_labels(parts: Sequence[Any]) -> Any:
    return parts[0].append(list(parts[1:])) if parts else None


def in_row_order(values: Any, rows: Any, what: str) -> Any:
    """`values` in the order of `rows`, which are the row labels of X if it has any."""
    if rows is None:
        return values
    if hasattr(type(values), "to_dask_array"):  # small beside an X whose labels are in memory
        values = values.compute()
    order = row_order(row_labels(values), rows, what)
    return values if order is None else as_frame(values, what).iloc[order]


def row_order(given: Any, rows: Any, what: str) -> Any:
    """Where each of the labels `rows` is among those `given`; None if they pair by position.

    An index that only counts its rows may have been reset, so it proves nothing by itself.
    """
    if given is None or len(given) != len(rows) or given.equals(rows):
        return None
    given, rows = given.to_flat_index(), rows.to_flat_index()
    counting = _only_counts(given) + _only_counts(rows)
    if (given.dtype.kind in "iu") != (rows.dtype.kind in "iu"):  # one may have been read as text
        given, rows = given.map(str), rows.map(str)
        if given.equals(rows):
            return None
    shared = rows.isin(given)
    same_labels = shared.all() and given.isin(rows).all()
    if not shared.any() or counting == 2 or (counting and not same_labels):
        return None
    if not same_labels:
        doubt = "share only some of their row labels"
    elif not rows.is_unique:
        doubt = "have repeated row labels, in different orders"
    elif counting:
        doubt = "have their row labels in different orders, but one index may have been reset"
    else:
        return given.get_indexer(rows)
    raise InputError(
        f"X and {what} {doubt}. To pair the rows by label, give both the same index, as with "
        f"{what}.loc[X.index]; to pair them by position, pass {what}.to_numpy()"
    )


def _only_counts(labels: Any) -> bool:
    """0, 1, 2..., perhaps starting again as it does in frames that were concatenated."""
    if labels.dtype.kind not in "iu" or labels.hasnans:
        return False
    numbers = labels.to_numpy(np.int64)
    return bool(numbers[0] == 0 and ((np.diff(numbers) == 1) | (numbers[1:] == 0)).all())
