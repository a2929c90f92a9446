"""A name or a number as people write it, and as it is safe to show."""

import re
import unicodedata

_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\u2009"
_ACTING = ("Cc", "Cs", "Cn", "Zl", "Zp")
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
OTHER_MARK = {".": ",", ",": "."}


def number_pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[decimal]}{_SPACERS}]\d{{3}})+"
    digits = rf"(?:\d++|{grouped})(?:[{decimal}]\d*+)?|[{decimal}]\d++"
    return rf"[-+\N{{MINUS SIGN}}]?(?:(?:{digits})(?:e[-+]?\d++)?|inf|infinity)"


NUMBER = {mark: re.compile(number_pattern(mark), re.IGNORECASE) for mark in ".,"}
_TO_PLAIN = {
    mark: str.maketrans(mark + "\N{MINUS SIGN}", ".-", other + _SPACERS)
    for mark, other in OTHER_MARK.items()
}


def to_number(cell: str, decimal: str) -> float | None:
    return float(cell.translate(_TO_PLAIN[decimal])) if NUMBER[decimal].fullmatch(cell) else None


def tidy(cell: str) -> str:
    """Without padding, and with each accented letter in one spelling."""
    return unicodedata.normalize("NFC", cell.strip().strip("\0\ufeff\u200b"))


def inert(text: str) -> str:
    """One line, with control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _ACTING or c in _DIRECTION_MARKS else c
        for c in text
    )
