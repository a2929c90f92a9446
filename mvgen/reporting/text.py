"""Users' text, made safe to show."""

import unicodedata

_ACTING = ("Cc", "Cs", "Cn", "Zl", "Zp")
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def inert(text: str) -> str:
    """One line, with control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _ACTING or c in _DIRECTION_MARKS else c
        for c in text
    )
