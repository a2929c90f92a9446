"""`mvgen fit`, and the first part of `mvgen build`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mvgen
from mvgen.cli import console, data, gap_codes, roles
from mvgen.cli.options import Columns, Fitting, Measured, Reading
from mvgen.cli.steps import parse_steps
from mvgen.errors import InputError, distinct_warnings
from mvgen.model.display import limits_text
from mvgen.model.file.write import require_replaceable
from mvgen.model.pipeline import Pipeline
from mvgen.tables.columns import abridged
from mvgen.tables.mapped import take_rows
from mvgen.tables.table import Table, counted


@dataclass(frozen=True)
class TrainingSet:
    X: pd.DataFrame
    y: pd.Series | pd.DataFrame | None
    groups: np.ndarray | None


def fit_and_save(out: Path | None, *arguments: Any) -> None:
    if out:
        require_replaceable(out)
    model, _ = fit(*arguments)
    if out:
        model.save(out)
        console.section("Wrote", out)
    else:
        console.note("the model was not saved: give --out NAME.mvgen")


@distinct_warnings()
def fit(
    source: str, columns: Columns, measured: Measured, fitting: Fitting, reading: Reading
) -> tuple[Pipeline, np.ndarray]:
    """The model, and rows to verify its C with: the test set's, or else the training set's."""
    draft = _pipeline(fitting, reading, None)  # a mistake in the chain shows before any reading
    _check_options(draft, columns, measured, fitting)
    model, training = _prepare(source, draft, columns, measured, fitting, reading)
    with console.working(f"Fitting {model.describe()}"):
        model.fit(training.X, training.y, groups=training.groups)
    if fitting.t2_limit is not None or fitting.q_limit is not None:
        model = model.with_limits(t2=fitting.t2_limit, q=fitting.q_limit)
    _describe(model, training)
    scores, rows = [], training.X.to_numpy()
    if fitting.cv is not None:
        folds = fitting.cv, training.groups, fitting.seed
        with console.working("Cross-validating") as progress:
            scores.append(mvgen.cross_validate(model, training.X, training.y, *folds, progress))
    if fitting.test:
        rows, test_scores = _test(fitting.test, model, measured, fitting, reading)
        scores += test_scores
    if scores:
        console.section("The model's own error", "\n\n".join(map(str, scores)))
        model = model.with_validation(*scores)
    elif training.y is not None:
        console.section(
            "The model's own error", model.evaluate(training.X, training.y, kind="training")
        )
    return model, rows


def _pipeline(fitting: Fitting, reading: Reading, inputs: list[str] | None) -> Pipeline:
    def read_spectrum(source: str) -> Any:
        return data.spectrum(source, reading) if inputs else [0.0, 1.0]

    steps = parse_steps(fitting.steps, inputs or (), read_spectrum)
    missing = "project" if fitting.project_missing else "reject"
    return Pipeline(*steps, confidence=fitting.confidence, missing=missing, limits=fitting.limits)


def _is_supervised(model: Pipeline) -> bool:
    return any(step.supervised for step in model.steps)


def _makes_folds(model: Pipeline) -> bool:
    options = (step.get_params() for step in model.steps)
    validates = model.latent is not None and model.limits == "validated"
    return validates or any(each.get("n_components") == "cv" or each.get("cv") for each in options)


def _check_options(model: Pipeline, columns: Columns, measured: Measured, fitting: Fitting) -> None:
    has_response = bool(columns.response or measured.responses)
    if _is_supervised(model) and not has_response:
        raise InputError(f"{model.describe()} needs something to predict: give --response COLUMN")
    if fitting.cv is not None and fitting.cv < 2:
        raise InputError(f"--cv needs at least 2 folds, not {fitting.cv}")
    if fitting.cv is not None and model.chain.predictor is None:
        raise InputError(f"--cv measures prediction error, but {model.describe()} predicts nothing")
    if model.latent is None and (fitting.t2_limit, fitting.q_limit) != (None, None):
        raise InputError("--t2-limit and --q-limit need a pca, ppca or pls step")
    for option, given, needed, present in (
        ("--join", measured.join, "--responses", measured.responses),
        (
            "--groups",
            fitting.groups,
            "--cv, pls(cv), or validated limits",
            fitting.cv or _makes_folds(model) or None,
        ),
        ("--test-responses", fitting.test_responses, "--test", fitting.test),
    ):
        if given and present is None:
            raise InputError(f"{option} needs {needed}")
    if has_response and not _is_supervised(model):
        console.warn(
            f"{model.describe()} predicts nothing, so the response is only kept out of the inputs. "
            "To predict it, end the chain with linear, tree or lda"
        )


def _prepare(
    source: str,
    draft: Pipeline,
    columns: Columns,
    measured: Measured,
    fitting: Fitting,
    reading: Reading,
) -> tuple[Pipeline, TrainingSet]:
    classifies, keys = draft.steps[-1].classifies, [measured.join, fitting.groups]
    is_text = data.among([*keys, *(columns.response or () if classifies else ())])
    table = other = data.read(source, reading, is_text)
    console.fact("Data", f"{table.source} ({counted(len(table.rows), 'row')})")
    if measured.responses:
        is_label = (lambda name: True) if classifies else is_text
        other = data.read_responses(measured.responses, len(table.rows), reading, is_label)
        table, other = data.paired(table, other, measured.join)
    responses = []
    if columns.response or measured.responses:
        responses = roles.responses(other, columns, keys, classifies)
    if _is_supervised(draft) and (not responses or (classifies and len(responses) > 1)):
        raise InputError(f"give --response with one of {other.source}'s {abridged(other.names)}")

    reserved = {measured.join: "the column of --join", fitting.groups: "the column of --groups"}
    inputs = roles.inputs(table, columns, reserved | dict.fromkeys(responses, "a response"))
    model = _pipeline(fitting, reading, inputs)
    responses = responses if _is_supervised(model) else []
    return model, _training_set(model, table, inputs, other, responses, fitting.groups)


def _training_set(
    model: Pipeline,
    table: Table,
    inputs: list[str],
    other: Table,
    responses: list[str],
    group_column: str | None,
) -> TrainingSet:
    X, classifies = table.numbers(inputs), model.steps[-1].classifies
    read = data.inputs_read(model.steps, len(inputs), tuple(inputs))
    names, in_order = [inputs[i] for i in read], np.array_equal(read, range(len(inputs)))
    gaps = data.find_gaps(table, names, X, slice(None) if in_order else read)
    gap_codes.refuse(table, names, gaps.lowest)
    keep = np.ones(len(X), dtype=bool)

    def drop(rows: np.ndarray, reason: str) -> None:
        if (rows & keep).any():
            data.note_dropped(table, rows & keep, reason)
            keep[rows] = False

    y: Any = None
    if responses:
        y, absent = data.measured_values(other, responses, classifies)
        drop(absent, f"with no {abridged(responses)}")
    if _fits_gaps(model):
        drop(gaps.in_row == len(names), "with no inputs")
        if model.latent is not None and model.missing == "reject" and gaps.in_row[keep].any():
            console.note(
                "the model learns from rows with gaps. To answer them too, give --project-missing"
            )
    else:
        worst, most = names[gaps.in_column.argmax()], int(gaps.in_column.max())
        drop(gaps.in_row > 0, f"with gaps, {most:,} of them in {worst!r}")
    groups = None
    if group_column:
        holder = other if data.names_of(table).get(group_column) is None else table
        name = holder.names[data.names_of(holder).position(group_column)]
        groups = holder.labels(name)
        drop(groups == "", f"with no {name}")
    if not keep.any():
        raise InputError("no row is left to fit. Drop the columns with gaps, or use ppca")
    X = X if keep.all() else take_rows(X, np.flatnonzero(keep))
    frame = pd.DataFrame(X, columns=inputs, copy=False)
    if y is not None and not classifies:
        gap_codes.refuse(other, responses, np.fmin.reduce(y[keep]))
    target = None if y is None else _target(y[keep], responses, classifies)
    return TrainingSet(frame, target, None if groups is None else groups[keep])


def _fits_gaps(model: Pipeline) -> bool:
    """Under `rows="all"` the user has asked for a gap to be an error, so none is dropped."""
    first = next((step for step in model.steps if not step.channelwise), model.steps[-1])
    return first.fits_gaps or first.get_params().get("rows") == "all"


def _target(y: np.ndarray, names: list[str], classifies: bool) -> pd.Series | pd.DataFrame:
    if classifies:
        roles.check_labels(names[0], y)
        labels = pd.Series(data.as_classes(y), name=names[0])
        counts = labels.value_counts().sort_index()
        listed = [f"{label} ({count:,})" for label, count in counts.iloc[:12].items()]
        more = f", ... ({len(counts):,} classes)" if len(counts) > 12 else ""
        console.fact("Response", f"{names[0]}: {', '.join(listed)}{more}")
        return labels
    console.fact("Response", abridged(names, limit=None))
    return pd.Series(y[:, 0], name=names[0]) if len(names) == 1 else pd.DataFrame(y, columns=names)


def _describe(model: Pipeline, training: TrainingSet) -> None:
    console.fact("Model", f"{model.describe()}, fitted on {counted(len(training.X), 'row')}")
    if (latent := model.latent) is not None:
        k = latent.n_features_out_
        shares = getattr(latent, "explained_", None)
        if shares is None:
            shares = 100 * vars(latent)["pctvar_"][0]
        console.fact("", f"{counted(k, 'component')}, with {shares[:k].sum():.4g}% of the variance")
    if "diagnose" in model.functions:
        console.fact("Limits", limits_text(model, ("T2", "Q")))
        console.fact("", _alarms(model, training.X.to_numpy(), "training row"))


def _alarms(model: Pipeline, rows: np.ndarray, noun: str) -> str:
    found = model.diagnose(rows)
    answered = ~np.isnan(found.t2)
    count = int(found.outlier[answered].sum())
    return f"{count:,} of {counted(int(answered.sum()), noun)} beyond a limit"


def _test(
    source: str, model: Pipeline, measured: Measured, fitting: Fitting, reading: Reading
) -> tuple[np.ndarray, list[Any]]:
    asked = data.query(source, model, reading, measured.join)
    rows = np.asarray(asked.inputs)
    if "diagnose" in model.functions:
        console.fact("", _alarms(model, rows, "test row"))
    if "predict" not in model.functions:
        return rows, []
    pairs = data.labelled(asked, model, fitting.test_responses, measured.join, reading)
    if pairs is None and measured.join and not fitting.test_responses:
        pairs = data.labelled(asked, model, measured.responses, measured.join, reading)
    if pairs is None:
        raise InputError(
            f"the test set {source} has no {abridged(model.response_names_ or ())}. "
            "If that is in another file, give --test-responses"
        )
    return rows, [model.evaluate(*pairs)]
