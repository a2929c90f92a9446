"""What mvgen raises. Each message names its cause, and is fit to show without a traceback."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path


class MvgenError(Exception):
    """The base of every error that mvgen raises on purpose."""


class InputError(MvgenError, ValueError):
    """Data, an option or a file that mvgen cannot use."""


class LocatedError(InputError):
    """One that names a row or a step. A caller that knows more raises it again with new fields."""

    def __init__(
        self, before: str, row: int | None = None, after: str = "", step: str | None = None
    ) -> None:
        self.before, self.row, self.after, self.step = before, row, after, step
        message = before + ("" if row is None else f"row {row}") + after
        super().__init__(message if step is None else f"{step}: {message}")


class NotFittedError(InputError, AttributeError):
    """A model was used before `fit`."""


class ToolchainError(MvgenError, RuntimeError):
    """A compiler, emulator or optional package is missing, or failed."""


class CompilerError(MvgenError):
    """The compiler met something that it does not know: a fault of mvgen's own."""


class MvgenWarning(UserWarning):
    """A result that is usable, but not quite what was asked for."""


def _as_keyword(name: str, value: object) -> str:
    return name if value is None else f"{name}={value!r}".replace("'", '"')


spelling = ContextVar("how users write an option", default=_as_keyword)


def option(name: str, value: object = None) -> str:
    """For a message: `dtype="fixed"` in Python, and `--dtype fixed` on the command line."""
    return spelling.get()(name, value)


_held: ContextVar[list[str] | None] = ContextVar("held warnings", default=None)


@contextlib.contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect what `warn` would say. Unlike a warnings filter, this leaves other threads alone."""
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)


@contextlib.contextmanager
def distinct_warnings() -> Iterator[None]:
    """For work that fits many times: each warning is given once, at the end."""
    with held_warnings() as messages:
        yield
    for message in dict.fromkeys(messages):
        warn(message)


def warn(message: str) -> None:
    """A warning that points at the user's own line."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    ours = str(Path(__file__).parent), contextlib.__file__
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MvgenWarning, stacklevel=level)
