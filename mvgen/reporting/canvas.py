"""What all plots share: their axes, their colours, and the names of a model's channels."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from mvgen.data.axis import named_places, run_starts
from mvgen.data.text import inert
from mvgen.errors import InputError, ToolchainError
from mvgen.importers.convert import convert
from mvgen.model.base import Model
from mvgen.steps.latent import Latent
from mvgen.steps.pls import PLS

try:
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ImportError:
    raise ToolchainError("plots need Matplotlib: pip install 'mvgen[plot]'") from None

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
BLUE, ALARM, GREY = COLOURS[0], COLOURS[5], "#777777"
MARKERS = "os^DvP"
MANY_POINTS = 2000  # beyond this, vector files hold the points as an image
FEW_CHANNELS = 30  # up to this, each channel is named on the axis
SHARES: Any = {"ylabel": "Variance explained (%)", "ylim": (0, 104)}

Entries = Sequence[tuple[Any, str]]  # of a legend: what was drawn, and its label


def axes(ax: Axes | None, dimensions: int = 2) -> Axes:
    """The caller's axes as they are, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        return new_axes(pyplot.figure(layout="constrained"), dimensions)
    if (ax.name == "3d") != (dimensions == 3):
        raise InputError(f"this plot needs {dimensions}-D axes")
    return ax


def new_axes(figure: Any, dimensions: int = 2) -> Axes:
    if dimensions == 3:
        ax = figure.add_subplot(projection="3d")
        ax.set_box_aspect(None, zoom=0.88)  # leaves room for the third label
        return ax
    ax = figure.add_subplot(axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8")
    return ax


def literal(text: object, longest: int = 32) -> str:
    """A label that Matplotlib shows as it is, and does not read as mathematics."""
    shown = inert(str(text))
    return (shown if len(shown) <= longest else shown[: longest - 1] + "…").replace("$", r"\$")


def legend(ax: Axes, entries: Entries, title: str | None = None, above: bool = False) -> None:
    """Given explicitly, because Matplotlib hides a label that starts with an underscore."""
    handles, labels = zip(*entries, strict=True)
    place: dict[str, Any] = {"ncols": 1 + len(labels) // 9}
    if above:
        place = {"ncols": 3, "loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
    ax.legend(handles, labels, title=title, fontsize="small", **place)


def dots(ax: Axes, *coordinates: np.ndarray, series: int = 0, **style: Any) -> Any:
    many = len(coordinates[0]) > MANY_POINTS
    if "c" not in style:
        style["color"] = COLOURS[series % len(COLOURS)]
    marker = MARKERS[series % len(MARKERS)]
    style |= {"s": 5 if many else 22, "alpha": 0.8, "linewidths": 0, "rasterized": many}
    return ax.scatter(*coordinates, marker=marker, **style)


def counting(ax: Axes, what: str, entries: Entries, above: bool = False, **settings: Any) -> Axes:
    """Finish a plot whose x axis counts something."""
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel=what, **settings)
    if entries:
        legend(ax, entries, above=above)
    return ax


def latent(model: Any) -> Latent:
    if (model := convert(model)).latent is None:
        raise InputError(f"{model.describe()} has no PCA, PPCA or PLS step to plot")
    return model.latent


def pls(model: Any) -> PLS:
    if not hasattr((model := convert(model)).latent, "vip_"):
        raise InputError(f"{model.describe()} has no PLS step to plot")
    return cast("PLS", model.latent)


def channel_names(model: Model) -> tuple[str, ...]:
    """Of the latent step's inputs; their positions from 1 if they have no names."""
    width = latent(model).n_features_in_
    names: Any = model.feature_names_in_ or tuple(map(str, range(1, model.n_features_in_ + 1)))
    for step in model.chain.before_latent:
        names = step.names_out(names)
    return names or tuple(map(str, range(1, width + 1)))


def _channel_axis(ax: Axes, names: Sequence[str], wavelengths: Any) -> tuple[np.ndarray, bool]:
    """Label the x axis. Gives each channel's place, and whether they form a spectrum."""
    if wavelengths is not None:
        places = np.asarray(wavelengths, dtype=float).ravel()
        if len(places) != len(names):
            raise InputError(f"there are {len(places)} wavelengths for {len(names)} channels")
        ax.set_xlabel("Wavelength")
        return places, True
    if len(names) > FEW_CHANNELS and (spectrum := _spectral_axis(names)):
        ax.set_xlabel(spectrum[1])
        return spectrum[0], True
    places = np.arange(len(names))
    stride = -(-len(names) // (2 * FEW_CHANNELS))
    labels = [literal(name, 20) for name in names[::stride]]
    ax.set_xticks(places[::stride], labels, fontsize=6.5 if len(labels) > 30 else "small")
    if sum(map(len, labels)) > 50:
        ax.tick_params(axis="x", labelrotation=90)
    ax.xaxis.grid(False)
    return places, False


def _spectral_axis(names: Sequence[str]) -> tuple[np.ndarray, str] | None:
    """The numbers in names such as 1100, nm900 or 602nm, if they only rise or only fall."""
    if (named := named_places(names)) is None:
        return None
    places, unit = named[0], named[1].lower()
    if abs(np.sign(np.diff(places)).sum()) != len(places) - 1:
        return None
    titles = {"nm": "Wavelength (nm)", "wn": "Wavenumber", "cm-1": "Wavenumber (1/cm)"}
    return places, titles.get(unit, "Channel" if unit or places[0] <= 1 else "Wavelength")


def per_channel(ax: Axes, model: Model, wavelengths: Any, series: Sequence[np.ndarray]) -> list:
    """Lines across a spectrum, broken where channels are left out; else bars side by side."""
    places, is_spectrum = _channel_axis(ax, channel_names(model), wavelengths)
    handles: list[Any] = []
    breaks = run_starts(places)
    for index, values in enumerate(series):
        colour, width = COLOURS[index % len(COLOURS)], 0.8 / len(series)
        if is_spectrum or len(places) > 10 * FEW_CHANNELS:
            x, y = (np.insert(np.asarray(v, float), breaks, np.nan) for v in (places, values))
            handles += ax.plot(x, y, color=colour, linewidth=1.3)
        else:
            middles = places - 0.4 + (index + 0.5) * width
            handles.append(ax.bar(middles, values, width, color=colour))
    ax.axhline(0, color=GREY, linewidth=0.6)
    return handles
