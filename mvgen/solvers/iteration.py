"""Iterating to a fixed point, and the options for it that ALS and PPCA share."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvgen.data.checks import require_choice, require_positive, require_whole
from mvgen.errors import warn
from mvgen.linalg.floats import Array

MEMORY = 12
ROUNDING = 1e-13


class Outcome(NamedTuple):
    point: Array
    steps: int
    converged: bool


@dataclass(frozen=True)
class Iteration:
    max_iter: int = 1000
    tol_fun: float = 1e-6
    tol_x: float = 1e-6
    display: str = "off"

    def __post_init__(self) -> None:
        require_whole("max_iter", self.max_iter, 1)
        require_positive("tol_fun", self.tol_fun)
        require_positive("tol_x", self.tol_x)
        require_choice("display", self.display, ("off", "final", "iter"))

    def minimise(
        self, method: str | None, improve: Callable[[Array], tuple[float, Array]], point: Array
    ) -> Outcome:
        """`improve` gives a point's cost and a better point, both scaled to be about 1.

        Anderson's extrapolation takes the last few steps to their limit. A leap that raises the
        cost is taken back, so the cost never rises. A method without a name reports nothing.
        """
        history: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
        least, best, converged, step = np.inf, point, False, 0
        stride = 1.0
        while step < self.max_iter and not converged:
            step += 1
            cost, better = improve(point)
            if point is not best and not cost <= least + ROUNDING * (1 + abs(least)):
                point, stride = best, 1.0
                history.clear()
                continue
            history.append((better, better - point))
            leap = _extrapolated(history)
            if (leap - better) @ (better - point) < 0 and len(history) > 2:
                stride *= 2
                leap = better + stride * (better - point)
            change = max(np.abs(leap - point).max(), np.abs(better - point).max())
            converged = bool(least - cost <= self.tol_fun and change <= self.tol_x)
            least, best, point = cost, better, leap
            if self.display == "iter":
                print(f"{method} iteration {step}: cost {cost:.10g}, change {change:.3g}")
        if method is not None:
            self.report(method, step, converged)
        return Outcome(best, step, converged)

    def report(self, method: str, steps: int, converged: bool) -> None:
        if self.display != "off":
            print(f"{method} {'converged' if converged else 'stopped'} after {steps} iterations")
        if not converged:
            warn(f"{method} did not converge in max_iter={self.max_iter} iterations")


def _extrapolated(history: deque[tuple[Array, Array]]) -> Array:
    """The mixture of the last points whose steps come closest to cancelling."""
    if len(history) == 1:
        return history[0][0]
    points, steps = (np.array(part) for part in zip(*history, strict=True))
    differences = np.diff(steps, axis=0)
    lengths = np.linalg.norm(differences, axis=1) + 1e-300
    differences /= lengths[:, None]
    mixture = np.linalg.lstsq(differences @ differences.T, differences @ steps[-1], rcond=1e-12)[0]
    return np.asarray(points[-1] - (mixture / lengths) @ np.diff(points, axis=0))
