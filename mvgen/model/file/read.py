"""Reading the model file. Whatever is wrong with one, the error says why it cannot be loaded."""

import io
import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

from mvgen.errors import InputError
from mvgen.files import StrPath
from mvgen.limits import MAX_STEPS
from mvgen.model.base import Model
from mvgen.model.file.codec import Decoder
from mvgen.model.file.consistency import check_model, check_step
from mvgen.model.file.migration import VERSION, concealed, migrate
from mvgen.model.file.write import DESCRIPTION, FORMAT, Refusal, require_size
from mvgen.model.pipeline import assemble
from mvgen.steps.base import Step
from mvgen.steps.registry import known_steps

MAX_MEMBERS = 50 * MAX_STEPS

# What zipfile, json, NumPy and the constructors raise when bytes are not what they should be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def load(path: StrPath) -> Model:
    """Read a model that `save` wrote. The file is data only: loading it runs none of its text."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        return _read(file, str(path))


def from_bytes(content: bytes) -> Model:
    """The model whose `to_bytes` gave these."""
    return _read(io.BytesIO(content), "the model file")


def _read(file: io.BufferedIOBase, name: str) -> Model:
    try:
        if file.read(2) != b"PK":
            raise Refusal("it is not an mvgen model file")
        with zipfile.ZipFile(file) as archive:
            return _build(_read_description(archive), Decoder(archive))
    except Refusal as error:
        raise InputError(f"cannot load {name}: {error}") from None
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"cannot load {name}: it is truncated or corrupt ({cause:.200})") from None


def _read_description(archive: zipfile.ZipFile) -> dict[str, Any]:
    members = archive.infolist()
    sizes = {member.filename: member.file_size for member in members}
    if DESCRIPTION not in sizes or len(members) > MAX_MEMBERS:
        raise Refusal("it is not an mvgen model file")
    require_size(sizes)
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("unknown compression")
    with archive.open(DESCRIPTION) as member:
        description = json.loads(member.read(sizes[DESCRIPTION] + 1))
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise Refusal("it is not an mvgen model file")
    version = description["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"the format version is {version!r}")
    if version > VERSION:
        raise Refusal(
            f"it has format version {version}, which is newer than this mvgen reads ({VERSION}): "
            "upgrade mvgen"
        )
    return description


def _build(description: dict[str, Any], decoder: Decoder) -> Model:
    if len(description["steps"]) > MAX_STEPS:
        raise ValueError(f"it has more than {MAX_STEPS} steps")
    migrate(description)
    steps = tuple(_build_step(entry, decoder) for entry in description["steps"])
    record, lengths = decoder.decode(description["record"]), description.get("heads", {})
    model = assemble(steps, lengths, record, **decoder.each(description["options"]))
    check_model(model)
    if description["version"] == 1:
        model.record = replace(model.record, profile=concealed(model.heads, model.profile_))
    return model


def _build_step(entry: dict[str, Any], decoder: Decoder) -> Step:
    if (kind := entry["kind"]) not in known_steps():
        raise Refusal(f"it has a step that this mvgen does not know, {kind!r:.60}")
    step = known_steps()[kind](**decoder.each(entry["options"]))
    for name in step.saved_attributes():
        setattr(step, name, decoder.decode(entry["fitted"][name]))
    step.frozen = entry["given"] is True
    check_step(step)
    return step
