"""What the text of a cell means: a number, a gap or a label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from mvgen.data.text import NUMBER, OTHER_MARK, number_pattern, to_number

# "NA" and "None" can be labels, so they are gaps only among numbers.
TEXT_GAPS = frozenset(["", "NaN", "nan", "#N/A"])
NUMBER_GAPS = TEXT_GAPS.union(
    ["NA", "N/A", "n/a", "na", "n.a.", "NAN", "-nan", "<NA>", "NULL", "null", "None"],
    ["-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "."],
)

_CODE = re.compile(r"^(?:0\d+|\d{19,})$", re.MULTILINE)

names_an_id = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|index|idx|no|nr|number|#)|sample|sampleid|row|unnamed.*)\.?|.*[a-z]I[dD]"
).fullmatch

_ANY_NUMBER = f"{number_pattern('.')}|{number_pattern(',')}"
looks_like_number = re.compile(_ANY_NUMBER, re.IGNORECASE).fullmatch

_A_NUMBER_LINE = re.compile(rf"\n(?:{_ANY_NUMBER})\n", re.IGNORECASE)
_AN_UNTIDY_LINE = re.compile(r'\n(?:[\0- "]|(?<=[\0- ]\n))')


def are_plain_labels(cells: Sequence[str], even_numbers: bool) -> bool:
    """A quick way to be sure that each cell is text that stays as it is written."""
    lines = "\n".join(["", *cells, ""])
    if not lines.isascii() or lines.count("\n") != len(cells) + 1 or _AN_UNTIDY_LINE.search(lines):
        return False
    return NUMBER_GAPS.isdisjoint(cells) and (even_numbers or not _A_NUMBER_LINE.search(lines))


def plain_label(label: str) -> str:
    """What the spellings of one class share: "Class A", "class_a" and "CLASS A."."""
    return re.sub(r"\.0*$|[\s_]+", "", unicodedata.normalize("NFKC", label).casefold())


def to_numbers(cells: Sequence[str], decimal: str) -> tuple[np.ndarray, list[int]]:
    """The cells' values, NaN for gaps, and the positions of cells that are neither."""
    joined = "".join(cells)
    if OTHER_MARK[decimal] not in joined and "_" not in joined:  # float() would take 1_0
        plain = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
        with suppress(ValueError):
            return np.array(plain, dtype=np.float64), []
    known = {cell: np.nan if cell in NUMBER_GAPS else to_number(cell, decimal) for cell in {*cells}}
    values = [known[cell] for cell in cells]
    return np.array(values, dtype=np.float64), [i for i, v in enumerate(values) if v is None]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first telling cells show. 1,234 and 1.234 tell nothing."""
    votes: Counter[str] = Counter()
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, number in NUMBER.items() if number.fullmatch(cell)]
            if len(marks) == 1:
                votes[marks[0]] += 1
                if votes[marks[0]] == 5:
                    break
    return votes.most_common(1)[0][0] if votes else None


def doubtful_group(cells: Sequence[str], decimal: str) -> int | None:
    """The position of a cell such as 25.125 among decimal commas, unless its column has thousands.

    It has if a cell can mean nothing else, or if all are whole and grouped as thousands would be.
    """
    other = OTHER_MARK[decimal]
    if other not in "".join(cells):
        return None
    numbers = [(i, cell) for i, cell in enumerate(cells) if NUMBER[decimal].fullmatch(cell)]
    grouped = [(i, cell) for i, cell in numbers if other in cell]
    if not grouped or not all(NUMBER[other].fullmatch(cell) for _, cell in grouped):
        return None
    plain = [cell.lstrip("+-\N{MINUS SIGN}") for _, cell in numbers if other not in cell]
    are_counts = all(cell.isdigit() and len(cell) <= 3 for cell in plain)
    reach_thousands = len(plain) < len(grouped) or 3 in map(len, plain)
    return None if are_counts and reach_thousands else grouped[0][0]


def are_whole(cells: Sequence[str]) -> bool:
    """Whether no cell has a decimal mark or an exponent."""
    joined = "".join(cells)
    return not any(mark in joined for mark in ".,eE")


def are_codes(cells: Sequence[str]) -> bool:
    """Whether reading these as numbers would lose something, as with 007 or a long barcode."""
    joined = "\n".join(cells)
    return "." not in joined and "," not in joined and _CODE.search(joined) is not None


def are_damaged_numbers(cells: Sequence[str], values: np.ndarray, unread: list[int]) -> bool:
    """Whether these are numbers with some bad cells, and not labels such as 1, 2, other."""
    numbers = values[~np.isnan(values)]
    if len(numbers) < len(unread):
        return False
    words = Counter(cells[i] for i in unread)
    repeated = 2 * len(np.unique(numbers)) <= len(numbers) and min(words.values()) > 1
    spreadsheet_error = any(word.startswith("#") for word in words)
    return spreadsheet_error or not (repeated and (numbers == np.round(numbers)).all())
