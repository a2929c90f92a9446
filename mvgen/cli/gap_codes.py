"""Numbers such as -999, which loggers write for a gap and a model would take for a reading."""

from collections.abc import Sequence

import numpy as np

from mvgen.errors import InputError
from mvgen.model.pipeline import Pipeline
from mvgen.tables.mapped import row_runs
from mvgen.tables.table import Table, number_text

_CODES = (-99, -200, -999, -999.25, -9999, -99999, -32768)


def refuse(table: Table, names: Sequence[str], lowest: np.ndarray) -> None:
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


def refuse_unseen(table: Table, names: Sequence[str], X: np.ndarray, model: Pipeline) -> None:
    """The same for new rows, in the inputs whose training values were nowhere near the code."""
    lowest = np.fmin.reduce([np.fmin.reduce(block) for _, block in row_runs(X)])
    if np.isin(lowest, _CODES).any():
        refuse(table, names, np.where(model.profile_.low > lowest / 2, lowest, np.nan))
