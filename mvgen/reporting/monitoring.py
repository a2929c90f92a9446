"""Plots of T² and Q."""

from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.importers.convert import convert
from mvgen.reporting import canvas
from mvgen.reporting.canvas import ALARM, BLUE, Axes

_TITLES = {"t2": "T²", "q": "Q"}


def t2_chart(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each row's distance within the model, against its limit."""
    found = convert(model).diagnose(X)
    return _chart(canvas.axes(ax), np.atleast_1d(found.t2), found.t2_limit, "T²")


def q_chart(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each row's distance from the model, against its limit."""
    found = convert(model).diagnose(X)
    return _chart(canvas.axes(ax), np.atleast_1d(found.q), found.q_limit, "Q")


def _chart(ax: Axes, values: np.ndarray, limit: float, title: str) -> Axes:
    rows, many = np.arange(1, len(values) + 1), len(values) > canvas.MANY_POINTS
    ax.plot(rows, values, "-" if many else ".-", color=BLUE, linewidth=0.8, ms=2, rasterized=many)
    entries: list[tuple[Any, str]] = []
    if np.isfinite(limit):
        over = values > limit
        line = ax.axhline(limit, color=ALARM, linestyle="--", linewidth=1)
        (marks,) = ax.plot(rows[over], values[over], "o", color=ALARM, ms=3, rasterized=many)
        entries += [(line, f"Limit {limit:.4g}"), (marks, f"{over.sum():,} of {len(rows):,} above")]
    if (lost := np.isnan(values)).any():
        floor = ax.get_xaxis_transform()
        (crosses,) = ax.plot(rows[lost], np.full(lost.sum(), 0.02), "kx", ms=4, transform=floor)
        entries.append((crosses, f"{lost.sum():,} unanswered"))
    if np.nanmax(values, initial=0) > 20 * limit:  # a fault would squash the normal rows flat
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=0)
    return canvas.counting(ax, "Row", entries, above=True, ylabel=title)


def contributions(
    model: Any, X: Any, *, statistic: str = "q", wavelengths: Any = None, ax: Axes | None = None
) -> Axes:
    """Each channel's part in one row's "q" or "t2"; for several rows, its mean part."""
    if statistic not in _TITLES:
        raise InputError(f"statistic must be 'q' or 't2', not {statistic!r}")
    model = convert(model)
    parts = np.atleast_2d(getattr(model.contributions(X), statistic))
    parts = parts[~np.isnan(parts[:, 0])]
    if not len(parts):
        raise InputError("the model answers none of these rows, so they have no contributions")
    ax = canvas.axes(ax)
    mean, names = parts.mean(axis=0), canvas.channel_names(model)
    canvas.per_channel(ax, model, wavelengths, [mean])
    if wavelengths is not None or len(names) > canvas.FEW_CHANNELS:  # the axis does not name each
        largest = ", ".join(canvas.literal(names[i], 16) for i in np.argsort(-mean)[:3])
        ax.set_title(f"Largest: {largest}", size="small")
    ax.set_ylabel(f"{'Mean c' if len(parts) > 1 else 'C'}ontribution to {_TITLES[statistic]}")
    return ax
