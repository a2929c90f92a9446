"""Decision trees as arrays."""

from dataclasses import dataclass, fields
from typing import Annotated, get_args

import numpy as np

from mvgen.linalg.floats import Array

LEAF = -1
NAN_STOPS, NAN_LEFT, NAN_RIGHT = 0, 1, 2


@dataclass(frozen=True)
class Nodes:
    """The nodes of one or more trees. `x[feature] < cut` goes left; children follow parents."""

    feature: Annotated[Array, np.int32]  # LEAF at a leaf, whose children are LEAF too
    cut: Annotated[Array, np.float64]
    left: Annotated[Array, np.int32]
    right: Annotated[Array, np.int32]
    missing: Annotated[Array, np.int8]  # NAN_STOPS, NAN_LEFT or NAN_RIGHT
    value: Annotated[Array, np.float64]  # a row of class shares or responses for each node
    size: Annotated[Array, np.int64]  # the training rows that reached the node
    roots: Annotated[Array, np.int32]

    def __post_init__(self) -> None:
        for field in fields(self):
            array, (_, dtype) = np.asarray(getattr(self, field.name)), get_args(field.type)
            object.__setattr__(self, field.name, array.astype(dtype, "C", "same_kind", copy=False))
