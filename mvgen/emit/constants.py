"""A fingerprint of the numbers and strings in C text."""

import hashlib
import re

_TOKEN = re.compile(
    r"""
      /\*.*?\*/ | //[^\n]* | __attribute__\s*\(\(.*?\)\)+    # passed over
    | ( "(?:\\.|[^"\\])*"                                   # a string
      | -?\b\d[\w.]* (?:(?<=e)[-+]\d\w*)? )                 # a number
    """,
    re.DOTALL | re.VERBOSE,
)


def constants_digest(source: str) -> str:
    """Comments, layout and attributes do not change it, so users may add their own."""
    constants = " ".join(filter(None, _TOKEN.findall(source)))
    return hashlib.sha256(constants.encode(errors="replace")).hexdigest()
