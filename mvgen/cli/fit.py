"""`mvgen fit`, and the first part of `mvgen build`."""

from typing import Any

import numpy as np
import pandas as pd

import mvgen
from mvgen.cli import console, data, roles
from mvgen.cli.gaps import find_gaps
from mvgen.cli.options import Fitting, Reading
from mvgen.cli.pairing import note_dropped
from mvgen.cli.steps import parse_steps
from mvgen.data.names import abridged, among
from mvgen.errors import InputError, distinct_warnings
from mvgen.model.base import Model
from mvgen.model.display import limits_text
from mvgen.model.functions import CLASSIFY, DIAGNOSE
from mvgen.model.metrics import Metrics
from mvgen.model.pipeline import Pipeline
from mvgen.tables.mapped import take_rows
from mvgen.tables.table import Table, counted

Chosen = tuple[Table, list[str]]  # a table, and some of its columns


@distinct_warnings()
def fit(source: str, options: Fitting, reading: Reading) -> tuple[Model, np.ndarray]:
    """The model, and rows to verify its C with: the test set's, or else the training set's."""
    draft = _pipeline(options, reading, None)  # a mistake in the chain shows before any reading
    _check_options(draft, options)
    (table, inputs), responses = _read(source, draft, options, reading)
    model = _pipeline(options, reading, inputs)
    X, y, groups = _training_set(model, table, inputs, responses, options.groups)
    with console.working(f"Fitting {model.describe()}"):
        model.fit(X, y, groups=groups)
    if options.t2_limit is not None or options.q_limit is not None:
        model = model.with_limits(t2=options.t2_limit, q=options.q_limit)
    scores, rows = [], X.to_numpy()
    _describe(model, rows)
    if options.cv is not None:
        folds = options.cv, groups, options.seed
        with console.working("Cross-validating") as progress:
            scores.append(mvgen.cross_validate(model, X, y, *folds, progress))
    if options.test:
        asked = data.Query(options.test, model, reading, options.join)
        rows = asked.rows
        _count_alarms(model, rows, "test row")
        if model.chain.predictor is not None:
            scores.append(_test_scores(asked, options))
    if scores:
        console.section("The model's own error", "\n\n".join(map(str, scores)))
        model = model.with_validation(*scores)
    elif y is not None:
        console.section("The model's own error", model.evaluate(X, y, kind="training"))
    return model, rows


def _pipeline(options: Fitting, reading: Reading, inputs: list[str] | None) -> Model:
    def read_spectrum(source: str) -> Any:
        return data.spectrum(source, reading) if inputs else [0.0, 1.0]

    steps = parse_steps(options.steps, inputs or (), read_spectrum)
    missing = "project" if options.project_missing else "reject"
    return Pipeline(*steps, confidence=options.confidence, missing=missing, limits=options.limits)


def _is_supervised(model: Model) -> bool:
    return any(step.supervised for step in model.steps)


def _makes_folds(model: Model) -> bool:
    settings = (step.get_params() for step in model.steps)
    validates = model.latent is not None and model.limits == "validated"
    return validates or any(each.get("n_components") == "cv" or each.get("cv") for each in settings)


def _check_options(model: Model, options: Fitting) -> None:
    has_response = bool(options.response or options.responses)
    if _is_supervised(model) and not has_response:
        raise InputError(f"{model.describe()} needs something to predict: give --response COLUMN")
    if options.cv is not None and options.cv < 2:
        raise InputError(f"--cv needs at least 2 folds, not {options.cv}")
    if options.cv is not None and model.chain.predictor is None:
        raise InputError(f"--cv measures prediction error, but {model.describe()} predicts nothing")
    if model.latent is None and (options.t2_limit, options.q_limit) != (None, None):
        raise InputError("--t2-limit and --q-limit need a pca, ppca or pls step")
    if options.join and options.responses is None:
        raise InputError("--join needs --responses")
    if options.groups and not (options.cv or _makes_folds(model)):
        raise InputError("--groups needs --cv, pls(cv), or validated limits")
    if options.test_responses and options.test is None:
        raise InputError("--test-responses needs --test")
    if has_response and not _is_supervised(model):
        console.warn(
            f"{model.describe()} predicts nothing, so the response is only kept out of the inputs. "
            "To predict it, end the chain with linear, tree or lda"
        )


def _read(source: str, draft: Model, options: Fitting, reading: Reading) -> tuple[Chosen, Chosen]:
    """The inputs, and the responses."""
    classifies, keys = CLASSIFY.suits(draft.chain), [options.join, options.groups]
    is_text = among([*keys, *(options.response or () if classifies else ())])
    table = other = data.read(source, reading, is_text=is_text)
    console.fact("Data", f"{table.source} ({counted(len(table.rows), 'row')})")
    if second := options.responses:
        is_label = (lambda name: True) if classifies else is_text
        table, other = data.with_responses(table, second, options.join, reading, is_label)
    responses = []
    if options.response or options.responses:
        responses = roles.responses(other, options, keys, classifies)
    if _is_supervised(draft) and (not responses or (classifies and len(responses) > 1)):
        raise InputError(f"give --response with one of {other.source}'s {abridged(other.names)}")

    reserved = {options.join: "the column of --join", options.groups: "the column of --groups"}
    inputs = roles.inputs(table, options, reserved | dict.fromkeys(responses, "a response"))
    return (table, inputs), (other, responses if _is_supervised(draft) else [])


def _training_set(
    model: Model, table: Table, inputs: list[str], measured: Chosen, by: str | None
) -> tuple[pd.DataFrame, Any, np.ndarray | None]:
    """X and y, and the groups from the column `by`, without the rows that cannot be fitted."""
    X, classifies = table.numbers(inputs), CLASSIFY.suits(model.chain)
    read = _inputs_to_be_read(model, inputs)
    names, in_order = [inputs[i] for i in read], np.array_equal(read, range(len(inputs)))
    in_row, in_column = find_gaps(table, names, X, slice(None) if in_order else read)
    keep = np.ones(len(X), dtype=bool)

    def drop(rows: np.ndarray, reason: str) -> None:
        note_dropped(table, rows & keep, reason)
        keep[rows] = False

    y: Any = None
    other, responses = measured
    if responses:
        y, absent = data.measured_values(other, responses, classifies)
        drop(absent, f"with no {abridged(responses)}")
    if _fits_gaps(model):
        drop(in_row == len(names), "with no inputs")
        if model.latent is not None and model.missing == "reject" and in_row[keep].any():
            console.note(
                "the model learns from rows with gaps. To answer them too, give --project-missing"
            )
    else:
        worst, most = names[in_column.argmax()], int(in_column.max())
        drop(in_row > 0, f"with gaps, {most:,} of them in {worst!r}")
    groups = None
    if by:
        holder = other if table.columns.get(by) is None else table
        name = holder.columns.find(by)
        groups = holder.labels(name)
        drop(groups == "", f"with no {name}")
    if not keep.any():
        raise InputError("no row is left to fit. Drop the columns with gaps, or use ppca")
    X = X if keep.all() else take_rows(X, np.flatnonzero(keep))
    frame = pd.DataFrame(X, columns=inputs, copy=False)
    target = None if y is None else _target(y[keep], responses, classifies)
    return frame, target, None if groups is None else groups[keep]


def _inputs_to_be_read(model: Model, inputs: list[str]) -> np.ndarray:
    """Steps that only choose among the columns need no more than their names to be fitted."""
    if not (choosing := [step for step in model.chain.leading if not step.computes]):
        return np.arange(len(inputs))
    any_rows = pd.DataFrame(np.eye(2, len(inputs)), columns=inputs)
    return data.inputs_read(Pipeline(*choosing).fit(any_rows))


def _fits_gaps(model: Model) -> bool:
    """Under `rows="all"` the user has asked for a gap to be an error, so none is dropped."""
    first_to_mix = model.steps[len(model.chain.leading) :][:1]
    return any(step.fits_gaps or step.get_params().get("rows") == "all" for step in first_to_mix)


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


def _describe(model: Model, rows: np.ndarray) -> None:
    console.fact("Model", f"{model.describe()}, fitted on {counted(len(rows), 'row')}")
    if (latent := model.latent) is not None and (shares := latent.explained_) is not None:
        k = latent.n_features_out_
        console.fact("", f"{counted(k, 'component')}, with {shares[:k].sum():.4g}% of the variance")
    if model.heads.has(DIAGNOSE):
        console.fact("Limits", limits_text(model, ("T2", "Q")))
    _count_alarms(model, rows, "training row")


def _count_alarms(model: Model, rows: np.ndarray, noun: str) -> None:
    if model.heads.has(DIAGNOSE):
        found = model.diagnose(rows)
        alarms = found.outlier[~np.isnan(found.t2)]  # of the rows that are answered
        console.fact("", f"{alarms.sum():,} of {counted(len(alarms), noun)} beyond a limit")


def _test_scores(asked: data.Query, options: Fitting) -> Metrics:
    scores = asked.evaluate(options.test_responses)
    if scores is None and options.join and not options.test_responses:
        scores = asked.evaluate(options.responses)
    if scores is None:
        raise InputError(
            f"the test set {options.test} has no {abridged(asked.model.response_names_ or ())}. "
            "If that is in another file, give --test-responses"
        )
    return scores
