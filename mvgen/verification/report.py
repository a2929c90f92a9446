"""What a verification found."""

import html
import textwrap
from dataclasses import astuple, dataclass, field
from typing import Any

from mvgen.model.display import TextTable

_MOST_ADVICE = 2  # later failures mostly follow from the first


@dataclass(frozen=True)
class Check:
    subject: str
    found: str
    allowed: str
    ok: bool
    advice: str = ""  # what to do if it is not ok
    error: float | None = None  # of values or scores, as a share of their spread
    label_mismatches: int = 0

    @classmethod
    def counting(cls, subject: str, count: int, advice: str, allowed: int = 0) -> "Check":
        return cls(subject, f"{count:,}", f"{allowed:,}", bool(count <= allowed), advice)


@dataclass(frozen=True)
class Cost:
    """Of one entry point on a chip, linked alone. Instructions are per row, and not cycles."""

    function: str
    instructions: int
    most_instructions: int
    flash_bytes: int
    ram_bytes: int
    stack_bytes: int


def _of_first(figure: str) -> Any:
    return property(lambda report: getattr(report.costs[0], figure) if report.costs else None)


@dataclass(frozen=True, repr=False)
class Report:
    """`ok` says whether every check passed. The chip's figures are those of the first function."""

    name: str
    on: str
    setting: str
    checks: list[Check]
    costs: list[Cost] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def max_error(self) -> float:
        """The largest error of any value or score, as a share of its spread."""
        errors = [check.error for check in self.checks if check.error is not None]
        return max(errors, default=0.0 if self.ok else float("inf"))

    @property
    def label_mismatches(self) -> int:
        return sum(check.label_mismatches for check in self.checks)

    instructions, flash_bytes = _of_first("instructions"), _of_first("flash_bytes")
    ram_bytes, stack_bytes = _of_first("ram_bytes"), _of_first("stack_bytes")

    def cost_table(self) -> TextTable:
        header = ["function", "instructions", "at most", "flash", "static RAM", "stack"]
        rows = [[name, *(f"{n:,}" for n in figures)] for name, *figures in map(astuple, self.costs)]
        return TextTable("", header, rows)

    def __str__(self) -> str:
        checks = [[c.subject, c.found, c.allowed, "ok" if c.ok else "FAILED"] for c in self.checks]
        tables = TextTable("", ["check", "found", "allowed", ""], checks).lines(figures_end=3)
        if self.costs:
            tables += ["", *self.cost_table().lines()]
            tables.append("Instructions are for one row, and are not cycles. Sizes are in bytes.")
        lines = [f"{self.name} on {self.on}: {self.setting}", "", *(t and f"  {t}" for t in tables)]
        failures = dict.fromkeys(check.advice for check in self.checks if not check.ok)
        for text in [*self.notes, *list(failures)[:_MOST_ADVICE]]:
            lines += ["", text if "\n" in text else textwrap.fill(text, 96)]
        verdict = "Verified: the C gives Python's answers." if self.ok else "Verification FAILED."
        return "\n".join([*lines, "", verdict])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
