"""The options that ALS and PPCA share, and how they report their progress."""

from dataclasses import dataclass

from mvgen.algorithms.checks import require_choice, require_positive, require_whole, warn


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

    def settled(self, method: str, step: int, cost: float, gain: float, change: float) -> bool:
        """Whether the relative gain in the cost and the relative change in the fit are both small."""
        if self.display == "iter":
            print(f"{method} iteration {step}: cost {cost:.10g}, change {change:.3g}")
        return bool(abs(gain) <= self.tol_fun and change <= self.tol_x)

    def finish(self, method: str, steps: int, cost: float, converged: bool) -> None:
        if self.display != "off":
            verb = "converged" if converged else "stopped"
            print(f"{method} {verb} after {steps} iterations: cost {cost:.10g}")
        if not converged:
            warn(f"{method} did not converge in max_iter={self.max_iter} iterations")


DEFAULT_ITERATION = Iteration()
