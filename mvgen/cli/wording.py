"""The library's messages name Python's keywords. Here they get the names of the options."""

import re

_OPTIONS = {
    r'input_offset="mean"': "--input-offset mean",
    r"input_(range|scale|offset)": r"--input-\1",
    r'dtype(\s)"(\w+)" or "(\w+)"': r"--dtype\1\2 or \3",
    r'(dtype|target)(\s)"(\w+)"': r"--\1\2\3",  # advice is wrapped, so a space may be a newline
    r"(?<=wider\s)dtype|(?:(?<=with\s)|(?<=larger\s))tolerance": r"--\g<0>",
    r"^(?:dtype|target|toolchain|tolerance|on|confidence|seed)(?= must| chooses)": r"--\g<0>",
    r"^(?:limits|byteorder)(?= must)": r"--\g<0>",
    r"^cv(?=, with)": "--cv",
    r"^the limit (t2|q)(?= must)": r"--\1-limit",
    r"updatable=True": "--updatable",
    r'missing="project"': "--project-missing",
    r"sample=": "--sample",
}
_QUOTED = r"((?<!\w)'[^'\n]*'(?!\w))"  # users' own names, which stay as they are


def with_option_names(message: str) -> str:
    parts = re.split(_QUOTED, message)
    for keyword, option in _OPTIONS.items():
        whole_word = re.compile(rf"(?<![\w/-])(?:{keyword})(?![\w/]|\.\w)")
        parts[::2] = [whole_word.sub(option, part) for part in parts[::2]]
    return "".join(parts)
