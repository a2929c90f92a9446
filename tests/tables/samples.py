"""A table of measurements as text, and limits under which it is large."""

import numpy as np
import pandas as pd

from mvgen.data import blocks
from mvgen.tables import mapped, pieces

N, P = 1200, 20


def count_as_large(patch, cells=2**12, piece=2**14):
    patch.setattr(mapped, "LARGE_FILE", 2**12)
    patch.setattr(pieces, "PIECE", piece)
    patch.setattr(pieces, "TAIL", 2**9)
    patch.setattr(blocks, "CELLS", cells)


def measurements(n=N, p=P):
    random = np.random.default_rng(0)
    factors = random.standard_normal((n, 4))
    X = 5 + factors @ random.standard_normal((4, p)) + 0.1 * random.standard_normal((n, p))
    frame = pd.DataFrame(X.round(4), columns=[f"ch{j}" for j in range(1, p + 1)])
    frame.insert(0, "sample", [f"é{row}" for row in range(n)])
    frame.insert(9, "fat", (factors[:, 0] + 0.1 * random.standard_normal(n)).round(3))
    frame["lot"] = np.arange(n) // 100
    frame["grade"] = np.where(factors[:, 1] > 0, "good", "poor")
    return frame


def csv(frame=None, **options):
    return (measurements() if frame is None else frame).to_csv(index=False, **options)


def with_cells(*changes):
    frame = measurements().astype(object)
    for row, column, value in changes:
        frame.loc[row, column] = value
    return csv(frame)


def with_line(text, line, at=700):
    lines = text.splitlines()
    return "\n".join([*lines[:at], line, *lines[at:], ""])
