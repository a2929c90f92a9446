"""Decision trees as arrays."""

from dataclasses import dataclass

import numpy as np

from mvgen.linalg.floats import Array

LEAF = -1
NAN_STOPS, NAN_LEFT, NAN_RIGHT = 0, 1, 2


@dataclass(frozen=True)
class Nodes:
    """The nodes of one or more trees. `x[feature] < cut` goes left; children follow parents."""

    feature: Array  # int32; LEAF at a leaf, whose children are LEAF too
    cut: Array
    left: Array  # int32
    right: Array  # int32
    missing: Array  # int8: NAN_STOPS, NAN_LEFT or NAN_RIGHT
    value: Array  # a row of class shares or responses for each node
    size: Array  # int64: the training rows that reached the node
    roots: Array  # int32

    def __post_init__(self) -> None:
        for name, dtype in _NODE_DTYPES.items():
            array = np.asarray(getattr(self, name)).astype(dtype, "C", "same_kind", copy=False)
            object.__setattr__(self, name, array)


_NODE_DTYPES = {
    **dict.fromkeys(("feature", "left", "right", "roots"), np.int32),
    **dict.fromkeys(("cut", "value"), np.float64),
    "missing": np.int8,
    "size": np.int64,
}
