"""Bytes as text."""

from collections.abc import Iterable

import chardet

from mvgen.errors import InputError

# A few words among many numbers cannot tell one code page from another, so only one is offered.
_CODE_PAGE = "cp1252"
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", _CODE_PAGE]


def encoding_of(data: bytes, given: str | None) -> str | None:
    """None if the bytes are not text."""
    return (
        given
        or chardet.detect(
            data,
            max_bytes=len(data) + 1,
            include_encodings=_ENCODINGS,
            no_match_encoding="utf-8",
            compat_names=False,
        )["encoding"]
    )


def decode(source: str, data: bytes, given: str | None) -> tuple[str, list[str]]:
    """The text, and what the user should be told of it."""
    encoding = encoding_of(data, given)
    try:
        return data.decode(encoding or "").removeprefix("\ufeff"), encoding_notes([encoding], given)
    except (LookupError, ValueError):
        raise InputError(
            f"{source} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Give "
            "--encoding if it is text; mvgen also reads workbooks, .mat, .npy and .npz"
        ) from None


def encoding_notes(used: Iterable[str | None], given: str | None) -> list[str]:
    note = "not UTF-8, so read as Windows-1252. If names or labels look wrong, give --encoding"
    return [note] if not given and _CODE_PAGE in used else []
