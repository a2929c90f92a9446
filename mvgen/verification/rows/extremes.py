"""Rows of integer inputs that take T² and Q as high as they can go."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvgen.model.base import Model
from mvgen.verification.reference import row_sizes, scaling_of
from mvgen.verification.rows.boundaries import Named

_CORNER = 32766  # just short of the rails, whose own status would hide any other
_MOST_BANDS = 128  # of neighbouring channels, which move together
_CLIMBS = 5
_STRIDES = np.append(2.0 ** -np.arange(0, 8, 0.5), 1 - 2.0 ** -np.arange(2, 6))


def towards_saturation(model: Model, interface: dict[str, Any], start: NDArray) -> Named:
    """From these counts, each step is towards the corner to which the statistic rises."""

    def statistics(counts: NDArray) -> NDArray:
        rows = scaling_of(interface).to_real(counts)
        found = model.chain.monitor(rows)
        for (_, sizes), floor in zip(row_sizes(model, rows), interface["flat_below"], strict=True):
            found[sizes < 1.2 * floor] = 0
        return np.nan_to_num(found)

    band = np.arange(len(start)) * min(_MOST_BANDS, len(start)) // len(start)
    nudges = np.vstack([0 * band, np.arange(band[-1] + 1)[:, None] == band])
    for place, title in enumerate(("T2", "Q")):
        row = start.astype(float)
        for climb in range(_CLIMBS):
            here, *nudged = statistics(row + nudges)[:, place]
            corner = _CORNER * np.sign(np.array(nudged) - here)[band]
            line = np.rint(row + _STRIDES[:, None] * (corner - row))
            heights = statistics(line)[:, place]
            if heights.max() <= 1.1 * here:
                break
            row = line[heights.argmax()]
            yield f"on the way to the greatest {title}, at step {climb + 1}", row
