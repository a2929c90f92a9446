"""The Jinja environment for an output folder and a report."""

from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mvgen.codegen import text
from mvgen.files import shipped_folder
from mvgen.version import __version__

ENVIRONMENT = Environment(
    loader=FileSystemLoader(shipped_folder("templates")),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
ENVIRONMENT.globals.update(version=__version__, Index=text.Index, zip=zip)
ENVIRONMENT.filters.update(
    array=np.array,
    c_type=text.c_type,
    initialiser=text.initialiser,
    literal=text.literal,
    remark=text.remark,
    sentence=text.sentence,
    c_string=text.string,
    wrapped=text.wrapped,
)


def render(template: str, **context: Any) -> str:
    return ENVIRONMENT.get_template(f"{template}.j2").render(context)
