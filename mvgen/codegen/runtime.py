"""The pieces of runtime_c/ that a source file needs, ready to paste into it."""

import re
from functools import cache

from mvgen.files import shipped_folder

_FOLDER = shipped_folder("runtime_c")
_OWN_INCLUDE = re.compile(r'^#include "(\w+)\.h"\n', re.MULTILINE)


@cache
def _read(name: str) -> str:
    return (_FOLDER / f"{name}.h").read_text(encoding="utf-8").removeprefix("#pragma once\n")


def piece(name: str) -> str:
    return _OWN_INCLUDE.sub("", _read(name)).strip()


def pieces_called_by(code: str) -> list[str]:
    """Each piece is named after its function. They come after those that they call."""
    available = {path.stem for path in _FOLDER.glob("*.h")}
    found: dict[str, None] = {}

    def add(name: str) -> None:
        for needed in _OWN_INCLUDE.findall(_read(name)):
            if needed not in ("types", "flash"):
                add(needed)
        found[name] = None

    for name in sorted(available.intersection(re.findall(r"\b(\w+)\(", code))):
        add(name)
    return [piece(name) for name in found]
