"""C text as its compiler sees it: without comments, layout and attributes."""

import hashlib
import re

_TOKEN = re.compile(
    r"""
      /\*.*?\*/ | //[^\n]* | __attribute__\s*\(\(.*?\)\)+    # passed over
    | ( "(?:\\.|[^"\\])*" | [\w.]+ | \+\+ | -- | \S )
    """,
    re.DOTALL | re.VERBOSE,
)


def tokens_of(text: str) -> str:
    """With one space between them."""
    return " ".join(filter(None, _TOKEN.findall(text)))


def fingerprint(text: str) -> str:
    return hashlib.sha256(tokens_of(text).encode(errors="replace")).hexdigest()
