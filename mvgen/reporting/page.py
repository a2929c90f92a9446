"""The report: one HTML page that needs no other file, and runs no script."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mvgen.api import Code
from mvgen.codegen.templating import ENVIRONMENT
from mvgen.data.names import abridged
from mvgen.data.text import inert
from mvgen.model.base import Model
from mvgen.model.display import limits_text, steps_table
from mvgen.model.functions import DIAGNOSE
from mvgen.model.metrics import Metrics
from mvgen.reporting import gallery
from mvgen.verification.report import Report
from mvgen.version import __version__

SIGNATURE = b'<meta name="generator" content="mvgen '


def render(
    code: Code, reports: Sequence[Report], source: str | None, X: Any, scores: Metrics | None
) -> str:
    """`source` is the file of any rows X to show the model on, and `scores` its error there."""
    model = code.model
    escaping = ENVIRONMENT.overlay(
        autoescape=True, finalize=lambda value: inert(value) if type(value) is str else value
    )
    return escaping.get_template("report/report.html.j2").render(
        version=__version__,
        name=code.name,
        model=model,
        facts=_facts(model, code.manifest["interface"]),
        steps=steps_table(model.heads),
        model_plots=list(gallery.of_model(model)),
        source=source and Path(source).name,
        scores=scores,
        data_plots=source and list(gallery.of_data(model, X, scores)),
        reports=reports,
        files={p.name: p.read_bytes() for p in (code.file(".mvgen"), code.source, code.header)},
        sha256=hashlib.sha256,
    )


def _facts(model: Model, interface: dict[str, Any]) -> dict[str, str]:
    names, count = model.feature_names_in_, f"{model.n_features_in_:,}"
    facts = {"Inputs": f"{abridged(names, 200)} ({count})" if names else count}
    if model.response_names_:
        facts["Predicts"] = abridged(model.response_names_, 200)
    if model.classes_ is not None:
        facts["Classes"] = ", ".join(map(str, model.classes_))
    if fitted_on := getattr(model.latent, "n_samples_", None):
        facts["Fitted on"] = f"{fitted_on:,} rows"
    if model.heads.has(DIAGNOSE):
        facts["Alarm limits"] = limits_text(model)
    if model.missing == "project":
        facts["Dead channels"] = "estimated from the others"
    facts["C"] = f"{interface['dtype']}, {interface['target']}: {', '.join(model.functions)}"
    return facts
