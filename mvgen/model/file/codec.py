"""Options and fitted values as JSON, with their arrays set aside as `.npy` members."""

import io
import math
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.lib import format as npy

from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.metrics import ClassificationMetrics, RegressionMetrics
from mvgen.model.profile import Profile, Record
from mvgen.solvers.nodes import Nodes

_RECORDS = {
    "Nodes": Nodes,
    "Profile": Profile,
    "Record": Record,
    "RegressionScores": RegressionMetrics,
    "ClassificationScores": ClassificationMetrics,
}
_TAGS = {kind: tag for tag, kind in _RECORDS.items()}
_PLAIN_KINDS = "biufU"


class Encoder:
    """What JSON lacks becomes an object with one key, its tag: `{"array": "arrays/3.npy"}`."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def each(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if isinstance(value, bool | int | float | str | None):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, slice | range):
            return {type(value).__name__: self.encode([value.start, value.stop, value.step])}
        if isinstance(value, dict):
            return {"dict": self.each(value)}
        if tag := _TAGS.get(type(value)):
            return {tag: self.each({f.name: getattr(value, f.name) for f in fields(value)})}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        raise InputError(f"a model file cannot hold {value!r:.60}")

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.kind not in _PLAIN_KINDS:
            return {"objects": self.encode(array.ravel().tolist())}
        content = io.BytesIO()
        portable = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
        npy.write_array(content, portable, version=(1, 0), allow_pickle=False)
        name = f"arrays/{len(self.members)}.npy"
        self.members[name] = content.getvalue()
        return {"array": name}


class Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.infolist()}

    def each(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in values.items()}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        match tag:
            case "float":
                return float(content)
            case "tuple":
                return tuple(self.decode(list(content)))
            case "slice":
                return slice(*content)
            case "range":
                return range(*content)
            case "dict":
                return self.each(content)
            case "objects":
                return np.fromiter(self.decode(list(content)), object)
            case "array":
                return self._array(content)
        return _RECORDS[tag](**self.each(content))

    def _array(self, name: str) -> Array:
        # A member is read once, and no further than its stated size: that bounds the memory.
        member = self.unread.pop(name)
        with self.archive.open(member) as file:
            content = io.BytesIO(file.read(member.file_size + 1))
        if npy.read_magic(content) != (1, 0):
            raise ValueError(f"{name} is not a version 1.0 array")
        shape, fortran_order, dtype = npy.read_array_header_1_0(content)
        if dtype.kind not in _PLAIN_KINDS or fortran_order:
            raise ValueError(f"{name} is not a plain array")
        array = np.frombuffer(content.getvalue(), dtype, offset=content.tell()).reshape(shape)
        array = array.astype(dtype.newbyteorder("="))
        if dtype.kind == "U" and array.ravel().view(np.uint32).max(initial=0) > 0x10FFFF:
            raise ValueError(f"{name} is not text")
        return array
