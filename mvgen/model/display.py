"""Small tables for a terminal and a notebook. Every cell is users' text, and stays text."""

from __future__ import annotations

import math
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mvgen.model.base import Model
    from mvgen.steps.base import Step


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        lines = [[_printable(cell) for cell in row] for row in (self.header, *self.rows)]
        first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
        aligned = (
            "  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in lines
        )
        return "\n".join([_printable(self.title), *aligned])

    def html(self) -> str:
        rows = "".join(_html_row("td", row) for row in self.rows)
        return (
            f'<table><caption style="text-align:left;white-space:nowrap">{escape(self.title)}'
            f"</caption><thead>{_html_row('th', self.header)}</thead><tbody>{rows}</tbody></table>"
        )


def _printable(cell: str) -> str:
    return cell if cell.isprintable() else repr(cell)


def _html_row(tag: str, cells: list[str]) -> str:
    name, *figures = map(escape, cells)
    aligned = "".join(f'<{tag} style="text-align:right">{figure}</{tag}>' for figure in figures)
    return f'<tr><{tag} style="text-align:left">{name}</{tag}>{aligned}</tr>'


def model_html(model: Model) -> str:
    """The steps with their widths, the alarm limits, and any validation that the model keeps."""
    steps = model.chain.steps
    if not model.__sklearn_is_fitted__():
        return TextTable("Not fitted", ["step"], [[step.describe()] for step in steps]).html()
    rows = [[step.describe(), str(step.n_features_in_), _outputs(step, model)] for step in steps]
    tables = [TextTable(", ".join(model.functions), ["step", "inputs", "outputs"], rows)]
    if "diagnose" in model.functions:
        limits = [f"{limit:.6g}" for limit in model.limits_]
        rows = [["limit", *limits], ["kind", *limit_sources(model)]]
        tables.append(TextTable("Alarm limits", ["", "T²", "Q"], rows))
    tables += [scores.table() for scores in model.validation_.values()]
    return "".join(table.html() for table in tables)


def limit_sources(model: Model) -> list[str]:
    """In words, where the limits of T² and of Q come from."""
    confidence = f"{100 * model.confidence:g}% confidence"
    words = {"own": "set by the user", "none": "unknown without a sample of rows"}
    sources = [words.get(kind, f"{kind}, {confidence}") for kind in model.limit_kinds_]
    if model.limit_kinds_[1] == "none" and not getattr(model.chain.latent, "has_residual_", True):
        sources[1] = "every component is kept"
    return sources


def limits_text(model: Model, names: tuple[str, str] = ("T²", "Q")) -> str:
    figures = (f"{limit:.6g}" if limit < math.inf else "none" for limit in model.limits_)
    t2, q = limit_sources(model)
    source = t2 if t2 == q else f"{names[0]}: {t2}; {names[1]}: {q}"
    return f"{', '.join(map('{} {}'.format, names, figures))} ({source})"


def _outputs(step: Step, model: Model) -> str:
    predictor = model.chain.predictor
    if predictor is None or step is not predictor:
        return str(step.n_features_out_)
    return f"{predictor.n_values_} classes" if step.classifies else str(predictor.n_values_)
