"""The text of `--steps`, such as "snv, savgol(15, 2, deriv=1), pls(10)". It is never evaluated."""

import difflib
import inspect
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from mvgen.errors import InputError
from mvgen.model.alone import STEPS
from mvgen.steps.base import Step
from mvgen.steps.registry import public_steps

MAX_LENGTH = 1_000_000

_CONSTANTS = {"true": True, "false": False, "none": None}
_TOKEN = re.compile(r"""[()\[\],=]|"[^"]*"|'[^']*'|[^\s()\[\],="']+|["']""")
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_REAL = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Word:
    """A value as typed. What it means depends on the option that it is given to."""

    text: str
    quoted: bool

    def value(self) -> object:
        if self.quoted:
            return self.text
        if _WHOLE.fullmatch(self.text):
            return int(self.text)
        if _REAL.fullmatch(self.text):
            return float(self.text)
        return _CONSTANTS.get(self.text.lower(), self.text)


_Value = _Word | list[_Word]


@dataclass
class _Call:
    name: str
    arguments: list[_Value] = field(default_factory=list)
    keywords: dict[str, _Value] = field(default_factory=dict)


def parse_steps(
    text: str, columns: Collection[str] = (), read_spectrum: Callable[[str], Any] | None = None
) -> list[Step]:
    """Unfitted steps. In `select`, a number that is one of `columns` is a name, not a position.

    `read_spectrum` loads a file that is given as a reference or dark spectrum.
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"--steps has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    return [_step(call, columns, read_spectrum) for call in _Parser(text).calls()]


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_TOKEN.finditer(text))
        self.position = 0

    def calls(self) -> list[_Call]:
        calls = [self._call()]
        while self._accept(",") and self._peek():
            calls.append(self._call())
        if self._peek():
            self._fail("a comma between steps")
        return calls

    def _call(self) -> _Call:
        call = _Call(self._word("the name of a step").text)
        for _ in self._items(")") if self._accept("(") else ():
            if self._peek(1) == "=":
                if self._peek().lower() in call.keywords:
                    self._fail("an option that is not given already")
                name = self._word("the name of an option").text.lower()
                self._accept("=")
                call.keywords[name] = self._value()
            elif call.keywords:
                self._fail("name=value, since an earlier option is named")
            else:
                call.arguments.append(self._value())
        return call

    def _items(self, closing: str) -> Iterator[None]:
        """Stops at each item of a list, for the caller to read it."""
        while not self._accept(closing):
            yield
            if not self._accept(",") and self._peek() != closing:
                self._fail(f"',' or {closing!r}")

    def _value(self) -> _Value:
        if not self._accept("["):
            return self._word("a value")
        return [self._word("a value") for _ in self._items("]")]

    def _word(self, expected: str) -> _Word:
        token = self._peek()
        if token in ('"', "'"):
            self._fail("a closing quote")
        if token in "()[],=":  # also at the end, where the token is empty
            self._fail(expected)
        self.position += 1
        return _Word(token[1:-1], True) if token[0] in "\"'" else _Word(token, False)

    def _peek(self, ahead: int = 0) -> str:
        position = self.position + ahead
        return self.tokens[position][0] if position < len(self.tokens) else ""

    def _accept(self, token: str) -> bool:
        found = self._peek() == token
        self.position += found
        return found

    def _fail(self, expected: str) -> NoReturn:
        offset = self.tokens[self.position].start() if self._peek() else len(self.text)
        before = self.text[:offset].strip()[-30:]
        place = f"after {before!r}" if before else "at the start"
        found = repr(self._peek()[:30]) if self._peek() else "nothing"
        raise InputError(f"--steps: expected {expected} {place}, but found {found}")


def _step(
    call: _Call, columns: Collection[str], read_spectrum: Callable[[str], Any] | None
) -> Step:
    kind = STEPS[_step_name(call.name)]
    if kind.columns_option:
        return kind(**{kind.columns_option: _selection(kind, call, columns)})
    options = {}
    for name, given in _bound(kind, call).items():
        value = [word.value() for word in given] if isinstance(given, list) else given.value()
        if isinstance(value, str):
            is_file = name in kind.spectrum_options
            value = read_spectrum(value) if is_file and read_spectrum else value.lower()
        options[name] = value
    return kind(**options)


def _step_name(typed: str) -> str:
    known = {name.lower(): name for name in public_steps()}
    plain = re.sub("[-_]", "", typed.lower()[:100]).replace("ise", "ize")
    if plain in known:
        return known[plain]
    close = difflib.get_close_matches(plain, known, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    examples = ", ".join(kind.example for kind in public_steps().values())
    raise InputError(f"--steps: there is no step {typed[:60]!r}. {hint}The steps are: {examples}")


def _bound(kind: type, call: _Call) -> dict[str, _Value]:
    signature = inspect.signature(kind)
    try:
        return signature.bind(*call.arguments, **call.keywords).arguments
    except TypeError as error:
        raise InputError(
            f"--steps: {kind.__name__}: {error}. Its options are: {', '.join(signature.parameters)}"
        ) from None


def _selection(kind: type[Step], call: _Call, columns: Collection[str]) -> list[object]:
    """`select(a, b..c)` needs no brackets."""
    if set(call.keywords) - {kind.columns_option} or not (call.arguments or call.keywords):
        raise InputError(f"--steps: {kind.__name__} takes names and ranges, as in {kind.example}")
    given = [*call.arguments, *call.keywords.values()]
    words = [word for value in given for word in (value if isinstance(value, list) else [value])]
    names = set(columns)
    return [
        word.value() if isinstance(word.value(), int) and word.text not in names else word.text
        for word in words
    ]
