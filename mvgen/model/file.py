"""The model file: a zip of `model.json` and the `.npy` arrays that it refers to. No pickle."""

import io
import json
import zipfile
import zlib
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tokenize import TokenError
from typing import Any

from mvgen.errors import InputError
from mvgen.files import StrPath, write_atomically
from mvgen.limits import MAX_DESCRIPTION_BYTES, MAX_MODEL_BYTES, MAX_STEPS
from mvgen.model.base import Model
from mvgen.model.codec import Decoder, Encoder
from mvgen.model.consistency import check_model, check_step, saved_attributes
from mvgen.model.migration import VERSION, conceal_rows, migrate
from mvgen.model.pipeline import Pipeline, as_pipeline
from mvgen.steps.base import Step

FORMAT = "mvgen model"
DESCRIPTION = "model.json"
MAX_MEMBERS = 50 * MAX_STEPS

_STEP_MODULES = {
    "channelwise": ("Select", "Standardize", "Absorbance"),
    "scatter": ("SNV", "MSC", "Normalize"),
    "filters": ("Detrend", "SavGol"),
    "pca": ("PCA", "PPCA"),
    "pls": ("PLS", "PLSDA"),
    "linear": ("Linear", "LDA", "LinearClassifier"),
    "imported": ("Projection", "LatentRegression"),
    "trees": ("Tree", "ClassificationTrees", "RegressionTrees"),
}
STEP_HOMES = {
    kind: f"mvgen.steps.{module}" for module, kinds in _STEP_MODULES.items() for kind in kinds
}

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


class _Refusal(InputError):
    """A file that may well be whole, but that cannot be read here."""


def to_bytes(model: Model) -> bytes:
    model = as_pipeline(model)
    record = replace(model.record, profile=model.profile_, original=None)
    encoder = Encoder()
    description = {
        "format": FORMAT,
        "version": VERSION,
        "options": encoder.each(model.settings),
        "steps": [_describe_step(step, encoder) for step in model.steps],
        "record": encoder.encode(replace(record, y_is_vector=model.y_is_vector_)),
    }
    members = {DESCRIPTION: json.dumps(description, indent=1).encode(), **encoder.members}
    _require_size({name: len(content) for name, content in members.items()})
    packed = io.BytesIO()
    # Stored, not deflated: the bytes then do not depend on the zlib at hand.
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o644 << 16
            archive.writestr(member, content)
    return packed.getvalue()


def _describe_step(step: Step, encoder: Encoder) -> dict[str, Any]:
    kind = type(step).__name__
    if STEP_HOMES.get(kind) != type(step).__module__:
        raise InputError(f"{kind} is not one of mvgen's own steps, so it cannot be saved")
    return {
        "kind": kind,
        "given": step.frozen,
        "options": encoder.each(step.saved_options()),
        "fitted": encoder.each({name: getattr(step, name) for name in saved_attributes(step)}),
    }


def save(model: Model, path: StrPath) -> None:
    path = Path(path)
    require_replaceable(path)
    write_atomically({path: to_bytes(model)})


def require_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but a model file, or an empty file."""
    if not path.exists():
        return
    if path.is_file():
        # The first member's header suffices, so a truncated model file can be replaced too.
        with path.open("rb") as file:
            head = file.read(256)
        if not head or (head[30:].startswith(DESCRIPTION.encode()) and FORMAT.encode() in head):
            return
    raise InputError(f"{path} exists and is not an mvgen model file: choose another name")


def load(path: StrPath) -> Pipeline:
    """Read a model that `save` wrote. The file is data only: loading it runs none of its text."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        return _read(file, str(path))


def from_bytes(content: bytes) -> Pipeline:
    """The model whose `to_bytes` gave these."""
    return _read(io.BytesIO(content), "the model file")


def _read(file: io.BufferedIOBase, name: str) -> Pipeline:
    try:
        if file.read(2) != b"PK":
            raise _Refusal("it is not an mvgen model file")
        with zipfile.ZipFile(file) as archive:
            return _build(_read_description(archive), Decoder(archive))
    except _Refusal as error:
        raise InputError(f"cannot load {name}: {error}") from None
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"cannot load {name}: it is truncated or corrupt ({cause:.200})") from None


def _read_description(archive: zipfile.ZipFile) -> dict[str, Any]:
    members = archive.infolist()
    sizes = {member.filename: member.file_size for member in members}
    if DESCRIPTION not in sizes or len(members) > MAX_MEMBERS:
        raise _Refusal("it is not an mvgen model file")
    _require_size(sizes)
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("unknown compression")
    with archive.open(DESCRIPTION) as member:
        description = json.loads(member.read(sizes[DESCRIPTION] + 1))
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise _Refusal("it is not an mvgen model file")
    version = description["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"the format version is {version!r}")
    if version > VERSION:
        raise _Refusal(
            f"it has format version {version}, which is newer than this mvgen reads ({VERSION}): "
            "upgrade mvgen"
        )
    return description


def _require_size(sizes: dict[str, int]) -> None:
    for what, size, limit in (
        ("the model", sum(sizes.values()), MAX_MODEL_BYTES),
        ("the model's description", sizes[DESCRIPTION], MAX_DESCRIPTION_BYTES),
    ):
        if size > limit:
            raise _Refusal(f"{what} is too large: {size:,} bytes unpacked; the limit is {limit:,}")


def _build(description: dict[str, Any], decoder: Decoder) -> Pipeline:
    if len(description["steps"]) > MAX_STEPS:
        raise ValueError(f"it has more than {MAX_STEPS} steps")
    migrate(description, decoder)
    steps = tuple(_build_step(entry, decoder) for entry in description["steps"])
    record = decoder.decode(description["record"])
    model = Pipeline.of_fitted(steps, record, **decoder.each(description["options"]))
    check_model(model)
    if description["version"] == 1:
        conceal_rows(model)
    return model


def step_class(kind: str) -> type[Step]:
    if kind not in STEP_HOMES:
        raise _Refusal(f"it has a step that this mvgen does not know, {kind!r:.60}")
    return getattr(import_module(STEP_HOMES[kind]), kind)


def _build_step(entry: dict[str, Any], decoder: Decoder) -> Step:
    step = step_class(entry["kind"])(**decoder.each(entry["options"]))
    for name in saved_attributes(step):
        setattr(step, name, decoder.decode(entry["fitted"][name]))
    step.frozen = entry["given"] is True
    check_step(step)
    return step
