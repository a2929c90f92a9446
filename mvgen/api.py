"""generate, compile and verify: the stages, joined."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mvgen.codegen.code import Code, compiled
from mvgen.codegen.text import default_name
from mvgen.codegen.wrapper import Library
from mvgen.compiler.options import Options
from mvgen.files import StrPath
from mvgen.importers.convert import convert

if TYPE_CHECKING:
    from mvgen.verification.report import Report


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
