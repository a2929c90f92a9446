"""The `mvgen` command."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextvars import copy_context

from mvgen.cli import console
from mvgen.cli.commands import app
from mvgen.errors import MvgenError, MvgenWarning, spelling

BAD_INPUT = 2  # as for a usage error; 1 is a failed verification
_FLAGS = {"missing": "project-missing", "t2": "t2-limit", "q": "q-limit"}


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # Imports make a million objects that all stay. Searching them for garbage, on the way
        # and at exit, would take a quarter of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a terminal may not know every label's script
            stream.reconfigure(errors="backslashreplace")
    context = copy_context()
    context.run(spelling.set, _as_flag)
    with warnings.catch_warnings(action="default", category=MvgenWarning):
        warnings.showwarning = lambda message, *where, **more: console.warn(str(message))
        try:
            context.run(app, arguments, prog_name="mvgen")
        except (MvgenError, OSError, MemoryError) as error:
            console.error(_cause(error))
            sys.exit(BAD_INPUT)


def _as_flag(name: str, value: object) -> str:
    flag = _FLAGS.get(name, name.replace("_", "-"))
    return f"--{flag}" if value in (None, True, "project") else f"--{flag} {value}"


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{os.fsdecode(path)}: {error.strerror}" if path else error.strerror
    return str(error)


if __name__ == "__main__":
    main()
