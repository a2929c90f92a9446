"""What mvgen raises. Each message names its cause, and is fit to show without a traceback."""


class MvgenError(Exception):
    """The base of every error that mvgen raises on purpose."""


class InputError(MvgenError, ValueError):
    """Data, an option or a file that mvgen cannot use."""


class NotFittedError(InputError, AttributeError):
    """A model was used before `fit`."""


class ToolchainError(MvgenError, RuntimeError):
    """A compiler, emulator or optional package is missing, or failed."""


class MvgenWarning(UserWarning):
    """A result that is usable, but not quite what was asked for."""
