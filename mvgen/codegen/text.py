"""Numbers, names and users' words as C text."""

import keyword
import re
import textwrap
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvgen.errors import InputError

LINE_WIDTH = 100
_LONGEST_NAME = 64

_TOKEN = re.compile(
    r"""
      /\*.*?\*/ | //[^\n]* | __attribute__\s*\(\(.*?\)\)+    # passed over
    | ( "(?:\\.|[^"\\])*" | [\w.]+ | \+\+ | -- | \S )
    """,
    re.DOTALL | re.VERBOSE,
)
_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
char16_t char32_t class co_await co_return co_yield compl concept const const_cast consteval
constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit
export extern false float for friend goto if inline int long mutable namespace new noexcept not
not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
restrict return short signed sizeof static static_assert static_cast struct switch template this
thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
volatile wchar_t while xor xor_eq"""
_HEADERS = """alloca arduino assert complex ctype endian errno features fenv inttypes iso646 limits
locale math setjmp signal stdarg stdbool stddef stdint stdio stdlib string strings tgmath time
wchar wctype"""
# What NAME.py itself loads, and so would hide.
_MODULES = """abc ast atexit bisect builtins bz2 cffi codecs collections contextlib contextvars copy
copyreg ctypes dataclasses datetime dis encodings enum faulthandler fcntl fnmatch functools gc
genericpath glob grp hashlib importlib inspect io ipaddress itertools keyword linecache lzma marshal
mvgen ntpath numbers numpy opcode operator os pathlib pickle platform posix posixpath pwd pycparser
random re reprlib select selectors shlex shutil site stat subprocess sys tempfile textwrap threading
token tokenize types typing urllib warnings weakref zipimport zlib"""


def check_name(name: str) -> str:
    """A model's name starts every identifier and file name, so it must suit both."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        reason = "is not a C identifier: use letters, digits and _, and start with a letter"
    elif name in _KEYWORDS.split():
        reason = "is a keyword of C or C++, not an identifier"
    elif name.lower() in _HEADERS.split():
        reason = f"would hide the system's header <{name.lower()}.h>"
    elif name in _MODULES.split() or keyword.iskeyword(name):
        reason = f"is taken in Python, so {name}.py could not be imported"
    elif len(name) > _LONGEST_NAME:
        reason = f"is longer than {_LONGEST_NAME} characters"
    else:
        return name
    raise InputError(f"the name {name!r} {reason}; choose another")


def default_name(folder_name: str) -> str:
    """The folder's own name if that will do."""
    try:
        return check_name(folder_name)
    except InputError:
        return "model"


def c_type(dtype: np.dtype) -> str:
    return "real_t" if dtype.kind == "f" else f"{dtype.name}_t"


def literals(values: NDArray) -> list[str]:
    """The shortest text that reads back as exactly each value."""
    flat = np.ravel(values)
    assert np.isfinite(flat).all()
    if flat.dtype == np.float32:
        with np.printoptions(legacy=False):
            return [f"{text}f" for text in flat.astype(str).tolist()]
    return list(map(repr, flat.tolist()))


def literal(value: np.generic) -> str:
    return literals(np.asarray(value))[0]


def initialiser(values: NDArray, indent: int = 0) -> str:
    """Nested braces, with short rows several to a line."""
    items = literals(values)
    if not values.ndim:
        return items[0]
    axes = list(values.shape)
    room = LINE_WIDTH - indent
    while len(axes) > 1 and (max(map(len, items)) + 2) * axes[-1] <= room - 4 * len(axes):
        size = axes.pop()
        items = ["{" + ", ".join(items[i : i + size]) + "}" for i in range(0, len(items), size)]
    if len(axes) == 1 and sum(map(len, items)) + 2 * len(items) <= 40:
        return "{" + ", ".join(items) + "}"
    return _braced(items, axes, indent, max(map(len, items)) + 2)


def _braced(items: list[str], axes: list[int], indent: int, item_width: int) -> str:
    margin = " " * (indent + 4)
    per_line = max(1, (LINE_WIDTH - len(margin) - len(axes) + 1) // item_width)

    def parts(items: list[str], axes: list[int], margin: str) -> str:
        size = per_line if len(axes) == 1 else len(items) // axes[0]
        groups = (items[i : i + size] for i in range(0, len(items), size))
        if len(axes) == 1:
            return f",\n{margin}".join(map(", ".join, groups))
        return f",\n{margin}".join(f"{{{parts(g, axes[1:], margin + ' ')}}}" for g in groups)

    return f"{{\n{margin}{parts(items, axes, margin)}\n{margin[4:]}}}"


def string(text: str) -> str:
    """A literal of the text's UTF-8 bytes. Escaping ? rules out trigraphs, and / comments."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?/' else f"\\{byte:03o}"
        for byte in text.encode(errors="backslashreplace")
    )
    # MISRA wants an octal escape to end its literal, unless another escape follows.
    return '"' + re.sub(r"(\\[0-7]{3})(?=[^\\])", r'\1" "', "".join(escaped)) + '"'


def remark(text: str) -> str:
    """Text that cannot end, nest or continue a comment, nor hide anything from a reader."""
    shown = "".join(c if c.isprintable() and c != "\\" else ascii(c)[1:-1] for c in text)
    return re.sub(r"(?<=/)(?=[*/])|(?<=\*)(?=/)|(?<=\?)(?=\?)", " ", shown)


def sentence(*clauses: str) -> str:
    text = ", ".join(filter(None, clauses))
    return f"{text[0].upper()}{text[1:]}."


def wrapped(text: str, prefix: str = " * ") -> str:
    """For a place that already has the first line's prefix."""
    lines = textwrap.wrap(text, LINE_WIDTH - len(prefix) - 3, break_on_hyphens=False)
    return f"\n{prefix}".join(lines)


def folded(code: str) -> str:
    """Break over-long lines of code after a comma or an operator."""
    return re.sub(rf"(?m)^.{{{LINE_WIDTH + 1},}}$", lambda line: _folded_line(line[0]), code)


def _folded_line(line: str) -> str:
    if line.lstrip().startswith(("#", "* ", "/*")) or '"' in line or line.endswith("\\"):
        return line
    margin = " " * (len(line) - len(line.lstrip()) + 8)
    lines = []
    while len(line) > LINE_WIDTH:
        breaks = list(
            re.compile(r"(,|&&|\|\|| [-+*?:]|[-+]?=) ").finditer(line, len(margin), LINE_WIDTH)
        )
        if not breaks:
            break
        # Outside the most brackets, and of those places the last.
        depths = [line.count("(", 0, b.end()) - line.count(")", 0, b.end()) for b in breaks]
        inside = [line.count("[", 0, b.end()) - line.count("]", 0, b.end()) for b in breaks]
        place = min((i, d, -b.end()) for i, d, b in zip(inside, depths, breaks, strict=True))
        lines.append(line[: -place[2]].rstrip())
        line = margin + line[-place[2] :]
    return "\n".join([*lines, line])


@dataclass(frozen=True)
class Index:
    """stride * variable + offset, which prints as simply as it can."""

    variable: str = ""
    offset: int = 0
    stride: int = 1

    def __add__(self, offset: int) -> "Index":
        return Index(self.variable, self.offset + offset, self.stride)

    def __mul__(self, factor: int) -> "Index":
        return Index(self.variable, self.offset * factor, self.stride * factor)

    def __str__(self) -> str:
        if not self.variable:
            return str(self.offset)
        if self.stride == 1:
            return f"{self.variable} + {self.offset}u" if self.offset else self.variable
        factor = self.variable if self.variable.isidentifier() else f"({self.variable})"
        product = f"{self.stride}u * {factor}"
        return f"({product}) + {self.offset}u" if self.offset else product


def tokens_of(text: str) -> str:
    """C as its compiler sees it, without comments, layout and attributes, and one space apart."""
    return " ".join(filter(None, _TOKEN.findall(text)))
