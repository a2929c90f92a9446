"""Plots of how well a model predicts, and of what a PLS model rests on."""

from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.importers.convert import convert
from mvgen.model.functions import REGRESS
from mvgen.model.metrics import RegressionMetrics
from mvgen.reporting import canvas
from mvgen.reporting.canvas import ALARM, BLUE, COLOURS, GREY, Axes


def pls_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """The variance of the inputs and of the responses that the first components explain."""
    shares = 100 * canvas.pls(model).pctvar_.cumsum(axis=1)
    ax, numbers = canvas.axes(ax), np.arange(1, shares.shape[1] + 1)
    (x,) = ax.plot(numbers, shares[0], "s-", color=COLOURS[1], markersize=4)
    (y,) = ax.plot(numbers, shares[1], "o-", color=BLUE, markersize=4)
    return canvas.counting(ax, "Components", [(x, "Inputs"), (y, "Responses")], **canvas.SHARES)


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The cross-validated error for each number of components, with the number in use marked."""
    step = canvas.pls(model)
    if step.cv_mse_ is None:
        raise InputError(f'{step.describe()} was not cross-validated: use PLS("cv"), or give cv=')
    errors, used = np.sqrt(step.cv_mse_[1] / step.n_values_), step.n_components_
    ax = canvas.axes(ax)
    ax.plot(np.arange(len(errors)), errors, "o-", color=BLUE, markersize=4)
    (mark,) = ax.plot(used, errors[used], "o", color=ALARM, markersize=10, fillstyle="none")
    entry = mark, f"In use: {used}, RMSECV {errors[used]:.4g}"
    return canvas.counting(ax, "Components", [entry], ylabel="RMSECV", ylim=(0, None))


def vip(model: Any, *, wavelengths: Any = None, ax: Axes | None = None) -> Axes:
    """Each channel's importance in the projection. Above 1 is more than average."""
    model = convert(model)
    step, ax = canvas.pls(model), canvas.axes(ax)
    canvas.per_channel(ax, model, wavelengths, [step.vip_])
    ax.axhline(1, color=ALARM, linestyle="--", linewidth=1)
    ax.set(ylabel="VIP", ylim=(0, None))
    return ax


def predicted(
    model: Any, X: Any = None, y: Any = None, *, response: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Predicted against measured values of one response, given by name or by position from 0.

    The result of `cross_validate` or `evaluate` needs no X and y.
    """
    measured, estimates, name, summary = _pairs(model, X, y, response)
    ax = canvas.axes(ax)
    canvas.legend(ax, [(canvas.dots(ax, measured, estimates), summary)])
    ax.axline((measured.mean(),) * 2, slope=1, color=GREY, linewidth=0.8, zorder=0.9)
    ax.set(xlabel=f"Measured {name}".strip(), ylabel=f"Predicted {name}".strip())
    return ax


def residuals(
    model: Any, X: Any = None, y: Any = None, *, response: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Measured minus predicted, against predicted. The arguments are those of `predicted`."""
    measured, estimates, name, _ = _pairs(model, X, y, response)
    ax = canvas.axes(ax)
    canvas.dots(ax, estimates, measured - estimates)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0.9)
    ax.set(xlabel=f"Predicted {name}".strip(), ylabel="Measured minus predicted")
    return ax


def _pairs(
    model: Any, X: Any, y: Any, response: int | str
) -> tuple[np.ndarray, np.ndarray, str, str]:
    scores = model
    if not isinstance(model, RegressionMetrics):
        if X is None or y is None:
            raise InputError("this plot needs a regression model with X and y, or its scores")
        model = convert(model)
        if not model.heads.has(REGRESS):
            raise InputError(f"{model.describe()} does not predict values")
        scores = model.evaluate(X, y, kind="unknown")
    if scores.predictions is None:
        raise InputError("a model keeps its figures but not their rows: pass the model, X and y")
    names, rmse, r2 = scores.names or (), np.atleast_1d(scores.rmse), np.atleast_1d(scores.r2)
    column = names.index(response) if response in names else response
    if not isinstance(column, int | np.integer) or not 0 <= column < len(rmse):
        raise InputError(f"there is no response {response!r} among {list(names) or len(rmse)}")
    measured, estimates = (
        values.reshape(len(values), -1)[:, column]
        for values in (scores.measured, scores.predictions)
    )
    summary = f"{scores.error_name} {rmse[column]:.4g}, R² {r2[column]:.3f}"
    return measured, estimates, canvas.literal(names[column]) if names else "", summary
