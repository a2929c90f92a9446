"""CSV that a spreadsheet shows as it is, and never runs."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\s]')  # a semicolon separates cells in much of Europe


def to_csv(columns: Sequence[tuple[str, np.ndarray]], with_header: bool = True) -> str:
    """Named columns as text. Numbers read back exactly; NaN and None are empty cells."""
    header = ",".join(text_cell(name) for name, _ in columns)
    rows = map(",".join, zip(*(_cells(values) for _, values in columns), strict=True))
    return "\n".join([*[header] * with_header, *rows, ""])


def text_cell(text: str) -> str:
    if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "f":
        written = list(map(repr, values.tolist()))
        for gap in np.flatnonzero(np.isnan(values)):
            written[gap] = ""
        return written
    codes, distinct = pd.factorize(values)
    labels = [*(text_cell(str(label)) for label in distinct.tolist()), ""]  # None has the code -1
    return np.array(labels, dtype=object)[codes].tolist()
