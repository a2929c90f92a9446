"""Small tables for a terminal and a notebook. Every cell is users' text, and stays text."""

import math
from dataclasses import dataclass
from html import escape
from typing import Any

from mvgen.data.text import inert
from mvgen.model.heads import Heads


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]

    def lines(self, figures_end: int | None = None) -> list[str]:
        """The first column, and any from `figures_end` on, are words and stand to the left."""
        rows = [list(map(inert, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        figures = range(1, figures_end or len(widths))
        layout = "  ".join(f"{{:{'>' if i in figures else '<'}{w}}}" for i, w in enumerate(widths))
        return [layout.format(*row).rstrip() for row in rows]

    def text(self) -> str:
        return "\n".join([inert(self.title), *self.lines()])

    def html(self) -> str:
        rows = "".join(_html_row("td", row) for row in self.rows)
        return (
            f'<table><caption style="text-align:left;white-space:nowrap">{escape(self.title)}'
            f"</caption><thead>{_html_row('th', self.header)}</thead><tbody>{rows}</tbody></table>"
        )


def _html_row(tag: str, cells: list[str]) -> str:
    name, *figures = map(escape, cells)
    aligned = "".join(f'<{tag} style="text-align:right">{figure}</{tag}>' for figure in figures)
    return f'<tr><{tag} style="text-align:left">{name}</{tag}>{aligned}</tr>'


def steps_table(heads: Heads) -> TextTable:
    """Of fitted steps, with their widths."""
    outputs = {step: f"{step.n_features_out_:,}" for step in heads.steps}
    components = {step: count for step, count in outputs.items() if step.projects}
    for chain in heads.chains.values():
        if last := chain.predictor:
            outputs[last] = f"{last.n_values_:,}{' classes' * last.classifies}"
    rows = [
        [step.describe(), f"{step.n_features_in_:,}", components.get(step, ""), count]
        for step, count in outputs.items()
    ]
    return TextTable(", ".join(heads.functions), ["step", "inputs", "components", "outputs"], rows)


def limit_sources(model: Any) -> list[str]:
    """In words, where the limits of T² and of Q come from."""
    confidence = f"{100 * model.confidence:g}% confidence"
    words = {"own": "set by the user", "none": "unknown without a sample of rows"}
    sources = [words.get(kind, f"{kind}, {confidence}") for kind in model.limit_kinds_]
    if model.limit_kinds_[1] == "none" and not getattr(model.chain.latent, "has_residual_", True):
        sources[1] = "every component is kept"
    return sources


def limits_text(model: Any, names: tuple[str, str] = ("T²", "Q")) -> str:
    figures = (f"{limit:.6g}" if limit < math.inf else "none" for limit in model.limits_)
    t2, q = limit_sources(model)
    source = t2 if t2 == q else f"{names[0]}: {t2}; {names[1]}: {q}"
    return f"{', '.join(map('{} {}'.format, names, figures))} ({source})"
