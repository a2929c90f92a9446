"""Fewer, wider channels."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from mvgen.data.axis import named_places, run_starts
from mvgen.data.checks import require_whole
from mvgen.data.frames import Names
from mvgen.data.training import TrainingRows
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.steps.base import Step
from mvgen.steps.filters import places_of


class Bin(Step):
    """The mean of each `width` neighbouring channels. A last bin takes those that are left.

    Where the channels jump, as between two selected ranges, each run is binned alone.
    """

    example = "bin(4)"
    learns_from_rows = False
    positional_options = ("width",)
    saved: ClassVar = {"sizes_": "k:int64", "places_": "k"}
    sizes_: Array
    """The number of channels in each bin."""
    places_: Array
    """Each bin's mean wavelength, or else column number, by which later steps find the jumps."""

    def __init__(self, width: int) -> None:
        self.width = width

    def check_options(self) -> None:
        require_whole("width", self.width, 1)

    def learn(self, data: TrainingRows) -> None:
        if self.width > self.n_features_in_:
            raise InputError(f"a bin is wider than a row of {self.n_features_in_} channels")
        places = places_of(self, data)
        runs = pairwise([0, *run_starts(places), len(places)])
        starts = np.concatenate([np.arange(start, end, self.width) for start, end in runs])
        self.sizes_ = np.diff(starts, append=len(places)).astype(np.int64)
        self.places_ = self.apply(places[None])[0]

    def check_arrays(self) -> None:
        sizes = self.sizes_
        if not (0 < sizes.min() <= sizes.max() <= self.n_features_in_ == sizes.sum()):
            raise InputError("its bins do not cover the channels")

    def apply(self, Z: Array) -> Array:
        return np.add.reduceat(Z, self.sizes_.cumsum() - self.sizes_, axis=1) / self.sizes_

    @property
    def n_features_out_(self) -> int:
        return len(self.sizes_)

    def columns_out(self, columns: Array | None) -> Array:
        return self.places_

    def names_out(self, names: Names | None) -> Names | None:
        found = named_places(names)
        return found and tuple(f"{place:.10g}{found[1]}" for place in self.apply(found[0][None])[0])
