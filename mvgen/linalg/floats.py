"""Arrays, and the limits of float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.errors import InputError

Array = NDArray[Any]
EPS = float(np.finfo(np.float64).eps)
TINY = 1e-120  # the squares of the last digits of smaller numbers may vanish


def too_large(what: str) -> InputError:
    return InputError(f"{what} holds values so large that their squares overflow: rescale it")
