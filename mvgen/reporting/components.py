"""Plots of what a latent model holds: variances, scores and loadings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvgen.data.frames import in_row_order, row_labels
from mvgen.errors import InputError
from mvgen.importers.convert import convert
from mvgen.reporting import canvas
from mvgen.reporting.canvas import BLUE, COLOURS, GREY, Axes
from mvgen.steps.latent import Latent

_MOST_CLASSES = 20


def scree(model: Any, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """The variance that each component explains, and the running total. Dropped ones are grey."""
    step = canvas.latent(model)
    explained = step.explained_
    if explained is None:
        raise InputError(f"{step.describe()} does not know its components' variances")
    explained = explained[: max(most, step.n_components_ if step.n_components_ <= 50 else 0)]
    ax, numbers = canvas.axes(ax), np.arange(1, len(explained) + 1)
    colours = np.where(numbers <= step.n_components_, BLUE, "#bbbbbb")
    bars = ax.bar(numbers, explained, color=colours)
    (total,) = ax.plot(numbers, explained.cumsum(), "o-", color=COLOURS[1], markersize=4)
    entries, xlim = [(bars, "Each"), (total, "Cumulative")], (0.4, len(numbers) + 0.6)
    return canvas.counting(ax, "Component", entries, xlim=xlim, **canvas.SHARES)


def scores(
    model: Any,
    X: Any = None,
    *,
    components: Sequence[int] = (1, 2),
    by: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows on two or three components, counted from 1. `by` colours them by class or value.

    A result of `pca`, `ppca` or `plsregress` needs no X.
    """
    step = canvas.latent(model)
    columns = _columns(components, step.n_components_, lengths=(2, 3))
    if (points := _scores(model, X)) is None:
        raise InputError("a model keeps no training rows, so this plot needs X")
    ax = canvas.axes(ax, len(columns))
    _coloured_dots(ax, points[:, columns], by, X)
    return _with_titles(ax, [_title(step, column) for column in columns])


def loadings(
    model: Any,
    *,
    components: Sequence[int] | None = None,
    wavelengths: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each channel's loading: by default on the first three components, by column name."""
    model = convert(model)
    step = canvas.latent(model)
    k = step.n_components_
    columns = _columns(range(1, min(k, 3) + 1) if components is None else components, k)
    ax = canvas.axes(ax)
    handles = canvas.per_channel(ax, model, wavelengths, list(_unit_loadings(step).T[columns]))
    entries = [(handle, _title(step, c)) for handle, c in zip(handles, columns, strict=True)]
    canvas.legend(ax, entries, above=True)
    ax.set_ylabel("Loading")
    return ax


def biplot(
    model: Any,
    X: Any = None,
    *,
    components: Sequence[int] = (1, 2),
    by: Any = None,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Loadings as named lines from the origin, and scores scaled to fit among them.

    As in MATLAB, `biplot(coeff, score)` works too.
    """
    if isinstance(model, np.ndarray) and model.ndim == 2:
        vectors, points = model, None if X is None else np.asarray(X, dtype=float)
        titles = [f"Component {number}" for number in range(1, model.shape[1] + 1)]
        known = tuple(map(str, range(1, len(model) + 1)))
    else:
        fitted = convert(model)
        step, known = canvas.latent(fitted), canvas.channel_names(fitted)
        vectors = _unit_loadings(step)
        points = _scores(model, X)
        titles = [_title(step, column) for column in range(step.n_components_)]
    labels = known if names is None else list(names)
    if len(labels) != len(vectors):
        raise InputError(f"there are {len(labels)} names for {len(vectors)} channels")
    count = vectors.shape[1] if points is None else min(vectors.shape[1], points.shape[-1])
    columns = _columns(components, count, lengths=(2, 3))
    ax, vectors = canvas.axes(ax, len(columns)), vectors[:, columns]
    if points is not None:
        points, reach = points[:, columns], np.linalg.norm(vectors, axis=1).max()
        _coloured_dots(ax, points * reach / (np.nanmax(abs(points)) or 1), by, X)
    _draw_vectors(ax, vectors, labels)
    return _with_titles(ax, [titles[column] for column in columns])


def _draw_vectors(ax: Axes, vectors: np.ndarray, labels: Sequence[str]) -> None:
    """Longer vectors are named first. A name that would lie on another moves, or is left out."""
    lengths, few = np.linalg.norm(vectors, axis=1), len(vectors) <= canvas.FEW_CHANNELS
    gaps = np.full_like(vectors, np.nan)
    path = np.stack([np.zeros_like(vectors), vectors, gaps], axis=1).reshape(-1, vectors.shape[1])
    ax.plot(*path.T, color="#444444", linewidth=0.8, alpha=1 if few else 0.25)
    room = lengths.max() * np.array([0.5, 0.08, 0.15])[: vectors.shape[1]]
    up = room * (np.arange(len(room)) == 1) / 2
    backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
    named: list[np.ndarray] = []
    for row in np.argsort(-lengths)[:200]:
        places = (
            1.03 * vectors[row] + shift * up for shift in (0, 1, -1, 2, -2, 3, -3)[: 1 + 6 * few]
        )
        free = (place for place in places if not any((abs(place - o) < room).all() for o in named))
        if (place := next(free, None)) is not None:
            named.append(place)
            side, name = "left" if place[0] >= 0 else "right", canvas.literal(labels[row], 20)
            arguments: list[Any] = [*place, name]
            ax.text(*arguments, ha=side, va="center", size="small", bbox=backing)
    ax.margins(x=0.2)


def _coloured_dots(ax: Axes, points: np.ndarray, by: Any, X: Any) -> None:
    if (by := in_row_order(by, row_labels(X), "by")) is None:
        canvas.dots(ax, *points.T)
        return
    name, values = getattr(by, "name", None), np.asarray(by).ravel()
    title = None if name is None else canvas.literal(name)
    if len(values) != len(points):
        raise InputError(f"by has {len(values)} entries for {len(points)} rows")
    is_number = values.dtype.kind in "iuf"
    classes, codes = np.unique(values if is_number else values.astype(str), return_inverse=True)
    if is_number and (len(classes) > _MOST_CLASSES // 2 or (classes % 1 != 0).any()):
        ax.figure.colorbar(canvas.dots(ax, *points.T, c=values), ax=ax, label=title, shrink=0.85)
    elif len(classes) > _MOST_CLASSES:
        canvas.dots(ax, *points.T, c=codes % 20, cmap="tab20")
    else:
        groups = [canvas.dots(ax, *points[codes == i].T, series=i) for i in range(len(classes))]
        canvas.legend(ax, list(zip(groups, map(canvas.literal, classes), strict=True)), title)


def _with_titles(ax: Axes, titles: list[str]) -> Axes:
    ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), titles, strict=False)))
    if len(titles) == 2:
        ax.axhline(0, color=GREY, linewidth=0.6, zorder=0.9)
        ax.axvline(0, color=GREY, linewidth=0.6, zorder=0.9)
    return ax


def _columns(components: Sequence[int], count: int, lengths: tuple[int, ...] = ()) -> list[int]:
    numbers = np.atleast_1d(components)
    if not len(numbers) or (lengths and len(numbers) not in lengths):
        raise InputError(f"this plot cannot show {len(numbers)} components")
    if numbers.dtype.kind not in "iu" or numbers.min() < 1 or numbers.max() > count:
        raise InputError(f"components run from 1 to {count}, so {numbers.tolist()} cannot be shown")
    return (numbers - 1).tolist()


def _scores(model: Any, X: Any) -> np.ndarray | None:
    """Of X; without it, those that a function's result holds."""
    if X is not None:
        return np.atleast_2d(convert(model).transform(X))
    found = (getattr(model, name, None) for name in ("score", "xs"))
    return next((array for array in found if isinstance(array, np.ndarray)), None)


def _title(step: Latent, column: int) -> str:
    explained = step.explained_
    name = f"{'LV' if step.predicts else 'PC'} {column + 1}"
    return name if explained is None else f"{name} ({explained[column]:.3g}%)"


def _unit_loadings(step: Latent) -> np.ndarray:
    """SIMPLS puts a component's size in its loadings, which would flatten the later ones."""
    vectors = step.reconstruction_.T
    if not step.predicts:
        return vectors
    lengths = np.linalg.norm(vectors, axis=0)
    return vectors / np.where(lengths > 0, lengths, 1)
