"""Gaps among numbers: NaN, and codes such as -999 that a model would take for readings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.model.base import Model
from mvgen.tables.mapped import row_runs
from mvgen.tables.table import Table, number_text

_CODES = (-99, -200, -999, -999.25, -9999, -99999, -32768)


def _refuse_codes(table: Table, names: Sequence[str], lowest: np.ndarray) -> None:
    """Stop if a column's lowest value is a code, and far from its other values."""
    if "nan" in map(str.lower, table.options.missing):
        return
    for column in np.flatnonzero(np.isin(lowest, _CODES)).tolist():
        values = table.numbers([names[column]])[:, 0]
        is_code = values == lowest[column]
        if not (values[~is_code] < lowest[column] / 2).any():
            code = number_text(float(lowest[column]))
            raise InputError(
                f"{table.source}: {names[column]!r} is {code} in {is_code.sum():,} of its rows, "
                f"far from the rest. If that marks a gap, give --missing {code}; "
                "if it is a reading, give --missing NaN"
            )


def refuse_unseen_codes(table: Table, names: Sequence[str], X: np.ndarray, model: Model) -> None:
    """The same for new rows, in the inputs whose training values were nowhere near the code."""
    lowest = np.fmin.reduce([np.fmin.reduce(block) for _, block in row_runs(X)])
    if np.isin(lowest, _CODES).any():
        _refuse_codes(table, names, np.where(model.profile_.low > lowest / 2, lowest, np.nan))


def find_gaps(
    table: Table, names: Sequence[str], values: np.ndarray, columns: Any = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """The NaN in each row and in each of these named columns. Refuses infinity, and codes."""
    in_row, in_column = np.zeros(len(values), np.int32), np.zeros(len(names), np.int64)
    lowest = np.full(len(names), np.nan)
    for rows, block in row_runs(values):
        block = block[:, columns]
        np.fmin(lowest, np.fmin.reduce(block), out=lowest)
        if np.isfinite(block).all():
            continue
        if np.isinf(block).any():
            row, column = np.argwhere(np.isinf(block))[0]
            raise InputError(
                f"{table.place(rows.start + row, names[column])} is infinite. If that marks a "
                f"gap, give --missing={block[row, column]}"
            )
        in_row[rows] = np.isnan(block).sum(axis=1)
        in_column += np.isnan(block).sum(axis=0)
    _refuse_codes(table, names, lowest)
    return in_row, in_column
