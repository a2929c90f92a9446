"""Wrong operators and conditions in generated C, such as a faulty compiler would write."""

import json
import random
import re
from contextlib import contextmanager
from typing import NamedTuple

from mvgen.codegen.text import tokens_of
from mvgen.codegen.wrapper import digest

_OPERAND = r"(?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*"
# Each kind of fault: patterns, and what may take the place of each.
FAULTS = {
    "arithmetic": {
        r" \+ ": [" - "],
        r" - ": [" + "],
        r"(?<=[\w)\]]) \* ": [" + "],
        r" / ": [" * "],
        r" \+= ": [" -= "],
        r" -= ": [" += "],
        r"(?<== )-(?=[(a-z])": [""],
        r" << ": [" >> "],
        r" >> ": [" << "],
        r" \|= ": [" &= "],
    },
    "logic": {r" &&(?=\s)": [" ||"], r" \|\|(?=\s)": [" &&"], r"!(?=[a-z(])": [""]},
    "comparison": {
        r" < ": [" > "],
        r" > ": [" < "],
        r" <= ": [" > "],
        r" >= ": [" < "],
        r" == ": [" != "],
        r" != ": [" == "],
    },
    "boundary": {r" < ": [" <= "], r" <= ": [" < "], r" > ": [" >= "], r" >= ": [" > "]},
    "condition": {rf"(?<=\bif \(){_OPERAND}(?=\) \{{)": ["0", "1"]},
    "clamp": {rf"(?<!int32_t )clamped\(({_OPERAND}), \w+\)(?=;)": [r"(int32_t)(\1)"]},
    "status": {r"\bM_(IMPUTED|SATURATED|NOT_FINITE|FLAT|TOO_FEW|BAD_PARAMS)\b": ["M_OK"]},
    "block": {r"params->(?!crc|layout)": ["m_default_params."]},
}
# Between them they have every operation, number type and form of loop.
SUBJECTS = [
    ("pls", {}),
    ("snv", {}),
    ("preprocessing", {}),
    ("runs", {"target": "native"}),
    ("lda", {"dtype": "float64"}),
    ("gaps", {"updatable": True}),
    ("tree", {}),
    ("tied_forest", {}),
    ("pls", {"dtype": "fixed"}),
    ("snv", {"dtype": "fixed", "target": "cortex-m4"}),
    ("msc", {"dtype": "fixed"}),
    ("pca_tree", {"dtype": "fixed"}),
]
_INERT = re.compile(r'/\*.*?\*/|^#[^\n]*|^typedef[^\n]*|"[^"\n]*"', re.DOTALL | re.MULTILINE)


class Mutant(NamedTuple):
    kind: str
    suffix: str  # of the file
    start: int
    end: int
    replacement: str


def mutants_of(code):
    """Every one, in all but the self-test, which only checks the rest."""
    found = []
    for suffix in (".c", ".h"):
        text = code.file(suffix).read_text().partition("/* ---- Self-test")[0]
        live = _INERT.sub(lambda match: "#" * len(match[0]), text)
        for kind, patterns in FAULTS.items():
            for pattern, replacements in patterns.items():
                for match in re.finditer(pattern, live):
                    found += [
                        Mutant(kind, suffix, *match.span(), match.expand(each))
                        for each in replacements
                    ]
    return found


def sample_of(code, count):
    return random.Random(0).sample(mutants_of(code), count)


def describe(code, mutant):
    text = code.file(mutant.suffix).read_text()
    before, after = text[: mutant.start].rpartition("\n")[2], text[mutant.end :].partition("\n")[0]
    return f"{before}[{text[mutant.start : mutant.end]} -> {mutant.replacement}]{after}".strip()


@contextmanager
def as_if_generated(code, suffix, text):
    """The file has this text, and the manifest vouches for it, so that only running it can tell."""
    paths = code.file(suffix), code.file(".manifest.json")
    originals = [path.read_bytes() for path in paths]
    try:
        paths[0].write_text(text)
        fingerprint = digest(tokens_of(code.header.read_text() + code.source.read_text()).encode())
        paths[1].write_text(json.dumps(code.manifest | {"fingerprint": fingerprint}))
        yield
    finally:
        for path, content in zip(paths, originals, strict=True):
            path.write_bytes(content)


def mutated(code, mutant):
    text = code.file(mutant.suffix).read_text()
    changed = text[: mutant.start] + mutant.replacement + text[mutant.end :]
    return as_if_generated(code, mutant.suffix, changed)
