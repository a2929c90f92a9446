"""Writing the model file."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvgen.errors import InputError
from mvgen.files import require_own
from mvgen.limits import MAX_DESCRIPTION_BYTES, MAX_MODEL_BYTES
from mvgen.model.file.codec import Encoder
from mvgen.model.file.migration import VERSION
from mvgen.model.heads import Heads
from mvgen.model.profile import Record
from mvgen.steps.base import Step
from mvgen.steps.registry import known_steps

FORMAT = "mvgen model"
DESCRIPTION = "model.json"


class Refusal(InputError):
    """A file that may well be whole, but that cannot be read here."""


def to_bytes(heads: Heads, record: Record, settings: dict[str, Any]) -> bytes:
    record = replace(record, y_is_vector=record.answers_are_vectors(heads), original=None)
    encoder = Encoder()
    description = {
        "format": FORMAT,
        "version": VERSION,
        "options": encoder.each(settings),
        "steps": [_describe_step(step, encoder) for step in heads.steps],
        **({"heads": heads.lengths} if heads.are_several else {}),
        "record": encoder.encode(record),
    }
    members = {DESCRIPTION: json.dumps(description, indent=1).encode(), **encoder.members}
    require_size({name: len(content) for name, content in members.items()})
    packed = io.BytesIO()
    # Stored, not deflated: the bytes then do not depend on the zlib at hand.
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o644 << 16
            archive.writestr(member, content)
    return packed.getvalue()


def _describe_step(step: Step, encoder: Encoder) -> dict[str, Any]:
    kind, plain = type(step).__name__, vars(type(step)).get("_plain", type(step))
    if known_steps().get(kind) is not plain:
        raise InputError(f"{kind} is not one of mvgen's own steps, so it cannot be saved")
    return {
        "kind": kind,
        "given": step.frozen,
        "options": encoder.each(step.saved_options()),
        "fitted": encoder.each({name: getattr(step, name) for name in step.saved_attributes()}),
    }


def require_replaceable(path: Path) -> None:
    """The first member's start suffices, so a truncated model file can be replaced too."""
    signature = f'{DESCRIPTION}{{\n "format": "{FORMAT}"'  # its name in the zip, and then its text
    require_own(path, signature.encode(), 256, "an mvgen model file")


def require_size(sizes: dict[str, int]) -> None:
    for what, size, limit in (
        ("the model", sum(sizes.values()), MAX_MODEL_BYTES),
        ("the model's description", sizes[DESCRIPTION], MAX_DESCRIPTION_BYTES),
    ):
        if size > limit:
            raise Refusal(f"{what} is too large: {size:,} bytes unpacked; the limit is {limit:,}")
