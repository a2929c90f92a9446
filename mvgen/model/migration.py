"""The description in an earlier version of the model file, brought up to date."""

from collections.abc import Callable
from typing import Any

from mvgen.model.codec import Decoder

Description = dict[str, Any]


def _keep_classical_limits(description: Description, decoder: Decoder) -> None:
    description["options"]["limits"] = "classical"
    for step in description["steps"]:
        if "q_shape_" in step["fitted"]:
            step["fitted"]["limit_table_"] = None


# What makes each version of the one before. A change edits `model.json` in place, before any of it
# is decoded. It may put plain arrays there, and must do so for any that it has had decoded.
CHANGES: dict[int, list[Callable[[Description, Decoder], None]]] = {
    2: [_keep_classical_limits],
}
VERSION = max(CHANGES)


def migrate(description: Description, decoder: Decoder) -> None:
    for version in range(description["version"] + 1, VERSION + 1):
        for change in CHANGES[version]:
            change(description, decoder)
