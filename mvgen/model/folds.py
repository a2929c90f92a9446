"""Splits of the rows that keep each group, such as the replicates of a sample, on one side."""

from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.model.inputs import Array, factorize


def group_numbers(groups: Any, n_rows: int) -> Array | None:
    """Each row's group, counted from 0."""
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"X has {n_rows} rows, but groups has shape {groups.shape}")
    if groups.dtype.kind == "M":  # batches are often known by their day
        groups = groups.astype(str)
    return factorize(groups.ravel(), "groups")[1]
