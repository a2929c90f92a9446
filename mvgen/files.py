"""Safe writing, and the folders that ship with mvgen."""

import os
import secrets
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mvgen.errors import InputError

StrPath = str | os.PathLike[str]

_ANYONE_WRITES = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH  # os.access lets root write anything


def shipped_folder(name: str) -> Path:
    """`templates` or `runtime_c`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def require_writable(path: Path) -> None:
    """Replacing a file needs no leave from the file itself, so its mode must be asked."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is not a file, so it cannot be replaced")
    if not (path.stat().st_mode & _ANYONE_WRITES and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only: make it writable, or choose another name")


def require_own(path: Path, signature: bytes, within: int, what: str) -> None:
    """Refuse to replace anything but an empty file, or one signed within its first bytes."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(within)
        if not start or signature in start:
            require_writable(path)
            return
    if path.exists():
        raise InputError(f"{path} exists and is not {what}: choose another name")


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write every file in full before replacing any, so that a failure leaves the old ones.

    A file keeps its mode, and a symbolic link keeps pointing at the file that is written.
    """
    for path in contents:
        require_writable(path)
    targets = {Path(os.path.realpath(path)): content for path, content in contents.items()}
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}") for path in targets}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(0o600 if path.exists() else 0o666)  # the old file may be private
            draft.write_bytes(targets[path])
            if path.exists():
                _copy_access(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def _copy_access(path: Path, draft: Path) -> None:
    old = path.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # only root may give a file away
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    draft.chmod(stat.S_IMODE(old.st_mode))
