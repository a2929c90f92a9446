"""The definitions in runtime_c/ that a source file needs, ready to paste into it."""

import re
from functools import cache

from mvgen.compiler.options import Options
from mvgen.files import shipped_folder

_FOLDER = shipped_folder("runtime_c")
_CHOSEN_APART = ("types", "float32", "float64")
_OWN_INCLUDE = re.compile(r'^#include "(\w+)\.h"\n', re.MULTILINE)
_NO_CODE = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', re.DOTALL)
_DEFINED = re.compile(
    r"^#define (\w+)|^typedef \w+ (\w+)[;\n]|^\} (\w+);|^static [\w ]*?(\w+\()|^enum \{ (.*) \}",
    re.MULTILINE,
)


def definitions_for(code: str, options: Options) -> list[str]:
    """Those that the code uses, each after those that it uses in turn."""
    real = [] if options.format.is_fixed else [options.format.name]
    headers = *real, *(f"isa/{name}" for name in options.target.isa.headers)
    used, kept = _words(code), []
    for text, names, needs in reversed(_definitions(headers)):
        if names & used:
            kept.append(text)
            used |= needs
    return kept[::-1]


@cache
def _definitions(headers: tuple[str, ...]) -> list[tuple[str, set[str], set[str]]]:
    """Each paragraph of these headers and of the common ones: what it defines, and what it uses."""
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        text = (_FOLDER / f"{name}.h").read_text(encoding="utf-8").removeprefix("#pragma once\n")
        for needed in _OWN_INCLUDE.findall(text):
            if needed not in (*texts, *_CHOSEN_APART):
                add(needed)
        texts[name] = _OWN_INCLUDE.sub("", text).strip()

    common = sorted({path.stem for path in _FOLDER.glob("*.h")}.difference(_CHOSEN_APART))
    for name in (*headers, *common):
        add(name)
    paragraphs = [part for text in texts.values() for part in re.split(r"\n\n(?=[^\s}])", text)]
    return [(text, _names_defined(text), _words(text)) for text in paragraphs]


def _names_defined(paragraph: str) -> set[str]:
    return {name for found in _DEFINED.findall(paragraph) for name in "".join(found).split(", ")}


def _words(code: str) -> set[str]:
    """A call is there with its bracket too, so that no variable is taken for a function."""
    words = set(re.findall(r"[A-Za-z_]\w*\(?", _NO_CODE.sub("", code)))
    return words | {word.rstrip("(") for word in words}
