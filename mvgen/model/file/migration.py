"""The description in an earlier version of the model file, brought up to date."""

from dataclasses import replace
from typing import Any

import numpy as np

from mvgen.model.heads import Heads
from mvgen.model.probes import coarse_range, deviations_of, draw_probes
from mvgen.model.profile import Profile

Description = dict[str, Any]

_MIXTURE_SPREAD = 0.56  # of version 1's probes, beside that of the rows that they were mixed from


def _keep_classical_limits(description: Description) -> None:
    description["options"]["limits"] = "classical"
    for step in description["steps"]:
        if "q_shape_" in step["fitted"]:
            step["fitted"]["limit_table_"] = None


def _keep_one_run_of_channels(description: Description) -> None:
    unaware_of_jumps = {"SavGol": {"breaks_": np.empty(0, np.int64)}, "Detrend": {"places_": None}}
    for step in description["steps"]:
        step["fitted"] |= unaware_of_jumps.get(step["kind"], {})


# What makes each version of the one before. A change edits `model.json` in place, before any of it
# is decoded. It may put plain arrays there.
CHANGES = {2: [_keep_classical_limits, _keep_one_run_of_channels]}
VERSION = max(CHANGES)


def migrate(description: Description) -> None:
    for version in range(description["version"] + 1, VERSION + 1):
        for change in CHANGES[version]:
            change(description)


def concealed(heads: Heads, old: Profile) -> Profile:
    """Version 1's ranges and probes could give a training row away, so no copy or C gets them."""
    deviations = deviations_of(old.probes) / _MIXTURE_SPREAD
    low, high = coarse_range(old.mean, old.low, old.high, deviations)
    probes = draw_probes(heads, old.probes, low, high, old.probes)
    return replace(old, probes=probes, low=low, high=high)
