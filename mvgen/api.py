"""generate, compile and verify: the stages, joined."""

import os
import struct
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mvgen.codegen.code import SavedCode, compiled
from mvgen.codegen.text import default_name
from mvgen.codegen.wrapper import Library
from mvgen.compiler.options import Options
from mvgen.data.checks import require_choice
from mvgen.errors import InputError, option
from mvgen.files import StrPath, write_atomically
from mvgen.importers.convert import convert

if TYPE_CHECKING:
    from mvgen.verification.report import Report


class Code(SavedCode):
    """One model's files in a folder, as `generate` wrote them."""

    def export_params(
        self,
        model: Any,
        path: StrPath | None = None,
        *,
        X: Any = None,
        tolerance: float | None = None,
        byteorder: str = "little",
    ) -> bytes:
        """A refitted model as a parameter block for this code. It is also written to `path`.

        The block must first pass `verify` in this code, on X or on the model's probes.
        """
        from mvgen.verification.verify import verify_refit

        require_choice(option("byteorder"), byteorder, ("little", "big"))
        refit = self.refit(convert(model))
        if not (report := verify_refit(self, refit, X, tolerance)):
            raise InputError(f"the refit does not verify in {self.name}.c:\n\n{report}")
        block = refit.block.to_bytes(byteorder)
        if path is not None:
            _write_block(Path(path), block)
        return block


def _write_block(path: Path, block: bytes) -> None:
    if path.exists():
        old = path.read_bytes()
        is_namesake = len(old) == len(block) and old[:4] in (block[:4], block[3::-1])
        if not (is_namesake or old[4:8] == struct.pack("<I", zlib.crc32(old[8:]))):
            raise InputError(f"{path} exists and is not a parameter block; choose another name")
    write_atomically({path: block})


def generate(
    model: Any,
    folder: StrPath,
    name: str | None = None,
    *,
    dtype: Any = "float32",
    target: str = "portable",
    sample: Any = None,
    updatable: bool = False,
    arduino: bool = False,
    input_range: tuple[ArrayLike, ArrayLike] | None = None,
    input_scale: ArrayLike | None = None,
    input_offset: ArrayLike | str | None = None,
) -> Code:
    """Write a fitted model as NAME.c and NAME.h, with a wrapper, an example and the model file.

    `model` is a pipeline, a step, or anything that `convert` takes; `sample` supplies typical
    rows for a model that came without any. `name` defaults to the folder's.
    """
    options = Options.named(
        dtype,
        target,
        updatable=updatable,
        input_range=input_range,
        input_scale=input_scale,
        input_offset=input_offset,
    )
    folder = Path(folder)
    name = default_name(folder.resolve().name) if name is None else name
    return Code.write(convert(model, sample=sample), folder, name, options, arduino)


def compile(model: Any, *, dtype: Any = None, sample: Any = None) -> Library:
    """The model as machine code for this computer, with the model's own methods.

    It is in float32, unless that would lose too many of the model's digits; then in float64.
    What is built is kept in $MVGEN_CACHE, by default ~/.cache/mvgen, and may be deleted at will.
    """
    return compiled(convert(model, sample=sample), dtype, _cache())


def _cache() -> Path | None:
    try:
        root = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        cache = Path(os.environ.get("MVGEN_CACHE") or Path(root, "mvgen")).expanduser()
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # no home, or one that cannot be written
        return None
    return cache


def verify(
    code: Code | StrPath,
    X: Any = None,
    *,
    on: str = "host",
    tolerance: float | None = None,
    toolchain: str | None = None,
) -> "Report":
    """Build the files that are on disk, run them, and compare every function with Python.

    The rows are X, or the model's probes, and always some edge rows. `on` is "host" or a chip.
    `tolerance` replaces the default for values, as a share of their spread.
    """
    from mvgen.verification.verify import verify_code

    code = code if isinstance(code, Code) else Code.open(code)
    return verify_code(code, X, on, tolerance, toolchain)
