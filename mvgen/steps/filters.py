"""Linear filters along a spectrum."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.polynomial import legendre

from mvgen.data.axis import named_places, run_starts
from mvgen.data.checks import column_label, require_between, require_choice, require_whole
from mvgen.data.frames import Names
from mvgen.data.training import TrainingRows
from mvgen.errors import InputError
from mvgen.limits import MAX_POLYNOMIAL_ORDER, MAX_SAVGOL_WINDOW
from mvgen.linalg.floats import Array
from mvgen.steps.base import Step


def places_of(step: Step, data: TrainingRows) -> Array:
    """Of the step's channels: the numbers in their names, or else those of their columns."""
    if named := named_places(data.names):
        return named[0]
    columns = data.input_columns
    return np.arange(step.n_features_in_, dtype=float) if columns is None else columns.astype(float)


class Detrend(Step):
    """Remove from each row its least-squares polynomial over the channel number.

    Where the channels jump, as between two selected ranges, the polynomial spans the gap.
    """

    example = "detrend(2)"
    learns_from_rows = False
    saved: ClassVar = {"places_": "p?"}

    places_: Array | None = None
    """From -1 to 1; None if the channels are evenly spaced."""

    def __init__(self, order: int = 1) -> None:
        self.order = order

    def check_options(self) -> None:
        require_whole("order", self.order, 0, MAX_POLYNOMIAL_ORDER)

    def learn(self, data: TrainingRows) -> None:
        places, self.places_ = places_of(self, data), None
        if len(run_starts(places)):
            self.places_ = 2 * (places - places.min()) / np.ptp(places) - 1
        self.check_arrays()

    def check_arrays(self) -> None:
        if self.places_ is not None and not (np.abs(self.places_) <= 1).all():
            raise InputError("the places of its channels must be from -1 to 1")
        if self.order + 1 >= self.n_features_in_:
            raise InputError(f"nothing would be left of a row of {self.n_features_in_} channels")

    def apply(self, Z: Array) -> Array:
        places = np.linspace(-1, 1, Z.shape[1]) if self.places_ is None else self.places_
        basis = _polynomial_basis(places.tobytes(), self.order)
        return Z - (Z @ basis) @ basis.T


@lru_cache(16)
def _polynomial_basis(places: bytes, order: int) -> Array:
    return np.linalg.qr(legendre.legvander(np.frombuffer(places), order))[0]


@dataclass(eq=False, repr=False)
class SavGol(Step):
    """The Savitzky-Golay filter, as `scipy.signal.savgol_filter` computes it.

    A polynomial of `order` is fitted around each channel, and its derivative number `deriv` taken,
    with channels `delta` apart. At the edges, "interp" uses the first and last whole window; the
    other modes extend the row with its end value, its mirror image or zeros. Where the channels
    jump, as between two selected ranges, each run is filtered alone.
    """

    example = "savgol(5, 2, deriv=1)"
    learns_from_rows = False
    positional_options = ("window", "order")
    saved: ClassVar = {"breaks_": "b:int64"}

    window: int
    order: int = 2
    deriv: int = 0
    delta: float = 1.0
    mode: str = "interp"

    breaks_ = np.empty(0, np.int64)
    """The first channel of each run but the first."""

    def check_options(self) -> None:
        require_whole("window", self.window, 1, MAX_SAVGOL_WINDOW)
        if self.window % 2 == 0:
            raise InputError(f"window must be odd, not {self.window}")
        require_whole("order", self.order, 0, min(self.window - 1, MAX_POLYNOMIAL_ORDER))
        require_whole("deriv", self.deriv, 0, self.order)
        require_between("delta", self.delta, -np.inf, np.inf)
        if self.delta == 0:
            raise InputError("delta must not be 0")
        require_choice("mode", self.mode, ("interp", "nearest", "mirror", "constant"))

    def learn(self, data: TrainingRows) -> None:
        self.breaks_ = run_starts(places_of(self, data))
        self.check_arrays(data.names)

    def check_arrays(self, names: Names | None = None) -> None:
        if self.window > self.n_features_in_:
            raise InputError(f"the window is longer than a row of {self.n_features_in_} channels")
        for start, end in pairwise([0, *self.breaks_.tolist(), self.n_features_in_]):
            if end - start < self.window:
                raise InputError(
                    f"the channels jump, and each run is filtered alone, but the window is longer "
                    f"than the run of {end - start} from {column_label(start, names)}: filter "
                    "before selecting, leave that run out, or shorten the window"
                )

    def apply(self, Z: Array) -> Array:
        runs = [self._filtered(run) for run in np.split(Z, self.breaks_, axis=1)]
        return np.hstack(runs) if runs[1:] else runs[0]

    def _filtered(self, Z: Array) -> Array:
        from scipy.ndimage import correlate1d

        window, half = self.window, self.window // 2
        fit, evaluate = _window_polynomial(window, self.order, self.deriv)
        weights = fit @ evaluate[:, half]
        # Exact symmetry, so that a slope at a mirrored edge is 0 and a tree finds no noise to cut.
        weights = (weights + (-1) ** self.deriv * weights[::-1]) / 2
        # SciPy takes weights that differ by less than 2e-16 for equal, so keep them near 1.
        size = np.abs(weights).max()
        mode = "constant" if self.mode == "interp" else self.mode
        filtered = correlate1d(Z, weights / size, mode=mode)
        if self.mode == "interp" and half:
            filtered[:, :half] = Z[:, :window] @ fit @ evaluate[:, :half] / size
            filtered[:, -half:] = Z[:, -window:] @ fit @ evaluate[:, -half:] / size
        filtered *= size / np.float64(self.delta) ** self.deriv
        return filtered


@lru_cache(16)
def _window_polynomial(window: int, order: int, deriv: int) -> tuple[Array, Array]:
    """Two maps: from a window to its polynomial, and from that to its derivative at each place."""
    half = max(window // 2, 1)
    places = (np.arange(window) - window // 2) / half
    fit = np.linalg.pinv(legendre.legvander(places, order)).T
    return fit, legendre.legval(places, legendre.legder(np.eye(order + 1), deriv, 1 / half))
