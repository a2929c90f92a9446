"""Generated code on disk."""

import struct
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mvgen.compiler.options import Options
from mvgen.compiler.plan import plan
from mvgen.emit import wrapper
from mvgen.emit.constants import constants_digest
from mvgen.emit.folder import MANIFEST, manifests, read_manifest, write_folder
from mvgen.emit.text import check_name
from mvgen.emit.unit import Unit
from mvgen.errors import InputError, ToolchainError
from mvgen.files import StrPath, write_atomically
from mvgen.io.convert import convert
from mvgen.model.file import load
from mvgen.model.pipeline import Pipeline, as_pipeline
from mvgen.version import __version__


class _Library(wrapper.Library):
    input_error = InputError


@dataclass
class Code:
    """One model's files in a folder. What it tells is read from there, at the time of asking."""

    folder: Path
    name: str
    original: Any = None  # the scikit-learn object behind the model, which no file can hold

    @classmethod
    def write(
        cls, model: Pipeline, folder: Path, name: str, options: Options, arduino: bool = False
    ) -> "Code":
        unit = Unit(plan(model, options), check_name(name))
        files = {path: text.encode() for path, text in unit.files(arduino).items()}
        manifest = {
            "mvgen": __version__,
            "interface": unit.interface,
            "constants": constants_digest(unit.header + unit.source),
        }
        write_folder(folder, manifest, files | {f"{name}.mvgen": model.to_bytes()})
        return cls(folder.absolute(), name, model.original)

    @classmethod
    def open(cls, path: StrPath) -> "Code":
        """From the folder; or, if it holds several models, from any one model's file."""
        if not isinstance(path, str | PathLike):
            raise InputError(f"expected generated code or its folder, not {type(path).__name__}")
        path = Path(path).absolute()
        if path.is_file():
            folder, names = path.parent, [path.name.partition(".")[0]]
        else:
            folder, names = path, list(manifests(path))
        if len(names) > 1:
            raise InputError(
                f"{folder} holds the models {', '.join(names)}; give one's .c file instead"
            )
        if not names or not (folder / f"{names[0]}{MANIFEST}").exists():
            raise InputError(f"{path} is not generated code: there is no readable *{MANIFEST}")
        return cls(folder, check_name(names[0]))

    def file(self, suffix: str) -> Path:
        path = self.folder / f"{self.name}{suffix}"
        if not path.is_file():
            raise InputError(f"{path} is missing; generate the code again")
        return path

    @property
    def source(self) -> Path:
        return self.file(".c")

    @property
    def header(self) -> Path:
        return self.file(".h")

    @property
    def manifest(self) -> dict[str, Any]:
        return read_manifest(self.file(MANIFEST))

    @property
    def model(self) -> Pipeline:
        model = as_pipeline(load(self.file(".mvgen")))
        return model if self.original is None else model._with(original=self.original)

    def __fspath__(self) -> str:
        return str(self.folder)

    def compile(self) -> wrapper.Library:
        """Build the C for this computer and load it. The result has the model's methods."""
        return _library(self.manifest["interface"], self.source, None)

    def export_params(self, model: Any, path: StrPath | None = None) -> bytes:
        """A refitted model as a parameter block for this code. It is also written to `path`."""
        interface = self.manifest["interface"]
        if interface["params"] is None:
            raise InputError(f"{self.name} takes no parameters: generate it with updatable=True")
        options = Options.named(
            interface["dtype"],
            interface["target"],
            updatable=True,
            tree_capacity=interface["params"]["tree_capacity"],
        )
        refit = Unit(plan(convert(model), options), self.name)
        assert refit.params is not None
        _require_same_shape(interface, refit.interface)
        block = refit.params.to_bytes()
        if path is not None:
            _write_block(Path(path), block)
        return block


def compiled(model: Pipeline, options: Options, cache: Path) -> wrapper.Library:
    """Only the built library is kept, so that the same model is compiled once."""
    unit = Unit(plan(model, options), "model")
    with TemporaryDirectory(prefix="mvgen-") as folder:
        source = Path(folder, "model.c")
        source.write_bytes(unit.source.encode())
        source.with_suffix(".h").write_bytes(unit.header.encode())
        return _library(unit.interface, source, cache)


def _library(interface: dict[str, Any], source: Path, cache: Path | None) -> wrapper.Library:
    try:
        return _Library(interface, source, cache)
    except wrapper.BuildError as error:
        raise ToolchainError(str(error)) from error


def _require_same_shape(code: dict[str, Any], refit: dict[str, Any]) -> None:
    for key in ("input_names", "response_names", "classes"):
        if code[key] and refit[key] and code[key] != refit[key]:
            raise InputError(
                f"the model's {key.replace('_', ' ')} are not those of {code['name']}, "
                "or not in the same order"
            )
    if code["params"]["layout"] != refit["params"]["layout"]:
        raise InputError(
            f"{refit['chain']} on {refit['n_inputs']} inputs does not fit the layout of "
            f"{code['name']}, which is {code['chain']} on {code['n_inputs']}; a refit must keep "
            "the steps, the selected columns, and the numbers of components and classes"
        )


def _write_block(path: Path, block: bytes) -> None:
    if path.exists():
        old = path.read_bytes()
        if len(old) < 8 or struct.unpack_from("<I", old, 4)[0] != zlib.crc32(old[8:]):
            raise InputError(f"{path} exists and is not a parameter block; choose another name")
    write_atomically({path: block})
