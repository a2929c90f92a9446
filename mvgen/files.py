"""Safe writing, and the folders that ship with mvgen."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

StrPath = str | os.PathLike[str]


def shipped_folder(name: str) -> Path:
    """`templates` or `runtime_c`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write every file in full before replacing any, so that a failure leaves the old ones."""
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}") for path in contents}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(contents[path])
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
