"""Models fitted elsewhere, as pipelines with the same answers. Nothing is refitted."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from mvgen.data.blocks import map_blocks
from mvgen.data.inputs import query_rows
from mvgen.data.subsample import Subsample, for_limits
from mvgen.data.training import Training
from mvgen.errors import InputError, NotFittedError
from mvgen.importers import from_chemotools, from_sklearn
from mvgen.importers.agreement import require_same_answers
from mvgen.linalg.floats import Array
from mvgen.linalg.moments import moments_of
from mvgen.model.alone import STEPS
from mvgen.model.base import BaseModel, Model
from mvgen.model.chain import Chain
from mvgen.model.file.consistency import check_step
from mvgen.model.fitting.memory import InMemory
from mvgen.model.foreign import identity, stages
from mvgen.model.limits.validated import validate_on_sample
from mvgen.model.pipeline import as_pipeline, assemble
from mvgen.model.profile import Record
from mvgen.steps.alarms import q_shape_from_rows, q_shape_from_total
from mvgen.steps.base import Step
from mvgen.steps.latent import Latent
from mvgen.steps.scatter import RowScaler

FEWEST_ROWS_FOR_Q = 30
_TRANSFORMERS = {"sklearn": from_sklearn.TRANSFORMERS, "chemotools": from_chemotools.TRANSFORMERS}


def convert(obj: Any, sample: Any = None) -> Model:
    """A fitted Pipeline from an mvgen model, from a result of `pca`, `ppca` or `plsregress`, or
    from a fitted scikit-learn or chemotools object.

    `sample` holds typical, good rows. They set the ranges, spreads and self-test rows that the C is
    planned and checked with; without them, rows are made up from the model's own arrays. They also
    give validated alarm limits to a model that has none yet.
    """
    model = obj if isinstance(obj, BaseModel) else _imported(obj, sample)
    pipeline = as_pipeline(model, sample)
    latent = None if sample is None or pipeline.heads.are_several else pipeline.latent
    if latent is not None and pipeline.limits == "validated" and latent.limit_table_ is None:
        size = for_limits(latent.n_components_)
        _, rows, _ = Subsample.of(_sample_rows(model, sample), None, size).rows()
        validate_on_sample(pipeline.chain, InMemory(rows))
    return pipeline


def _imported(obj: Any, sample: Any) -> BaseModel:
    package, name = identity(obj)
    if package == "mvgen" and name in ("PCAResult", "PPCAResult", "PLSResult"):
        return STEPS[name.removesuffix("Result")].from_result(obj)
    model, rows = _from_foreign(obj), None
    if sample is not None:
        _learn_from_sample(model.chain, rows := _sample_rows(model, sample))
    require_same_answers(model, rows)
    if model.latent is not None and _lacks_q_limit(model.latent):
        _bound_q(model.latent)
    return model


def _sample_rows(model: BaseModel, sample: Any) -> Array:
    return query_rows(sample, model.n_features_in_, model.feature_names_in_, "sample")[0]


def _from_foreign(obj: Any) -> Model:
    parts = stages(obj)
    if not parts:
        raise InputError("the pipeline has no steps to convert")
    steps: list[Step] = []
    options: dict[str, Any] = {}
    record = Record(original=obj)
    for position, stage in enumerate(parts, start=1):
        if isinstance(stage, BaseModel):
            own = as_pipeline(stage)
            if own.latent is not None and not any(step.projects for step in steps):
                missing = own.missing if all(step.channelwise for step in steps) else "reject"
                options = own.settings | {"missing": missing}
                record = replace(record, limits=own.record.limits)
            steps += own.steps
            record = replace(record, y_is_vector=own.record.y_is_vector)
        else:
            steps.append(_convert_stage(stage, is_last=position == len(parts)))
            record = replace(record, y_is_vector=None)
    names = getattr(parts[0], "feature_names_in_", None)
    record = replace(record, feature_names=None if names is None else tuple(map(str, names)))
    return assemble(tuple(steps), {}, record, **options)


def _convert_stage(stage: Any, is_last: bool) -> Step:
    package, name = identity(stage)
    converter = _TRANSFORMERS.get(package, {}).get(name)
    if is_last and package == "sklearn":
        converter = from_sklearn.PREDICTORS.get(name, converter)
    if converter is None:
        raise InputError(
            f"cannot convert {name}: it is not among the fitted scikit-learn and "
            "chemotools classes, mvgen models and function results that mvgen can turn into C"
        )
    if not hasattr(stage, "n_features_in_"):
        raise NotFittedError(f"{name} is not fitted yet: call its fit first")
    try:
        step = converter(stage)
        check_step(step)
    except InputError as error:
        raise InputError(f"cannot convert {name}: {error}") from None
    return step


def _learn_from_sample(chain: Chain, X: Array) -> None:
    """What other libraries keep no record of: how large a real row is, and how large its Q."""
    raw = True
    for step, rows in chain.inputs_of_steps(X):
        if step.frozen and isinstance(step, RowScaler):
            step.learn_floor(Training(rows, raw=raw))
        if step.frozen and isinstance(step, Latent) and _lacks_q_limit(step):
            _learn_q_limit(step, rows)
        raw = raw and not step.computes


def _lacks_q_limit(step: Latent) -> bool:
    return step.q_shape_ is None and step.score_variance_ is not None and step.has_residual_


def _component_variances(step: Latent) -> Array:
    """In the units of Q."""
    scale = 1.0 if step.residual_scale_ is None else step.residual_scale_
    variances = np.nan_to_num(cast("Array", step.score_variance_), posinf=0.0)
    return variances * ((step.reconstruction_ * scale) ** 2).sum(axis=1)


def _learn_q_limit(step: Latent, rows: Array) -> None:
    q = map_blocks(lambda Z: step.statistics(Z)[1][:, None], rows)
    q = q[np.isfinite(q[:, 0])]
    if len(q) >= FEWEST_ROWS_FOR_Q and (total := _component_variances(step).sum() + q.mean()) > 0:
        step.q_shape_ = q_shape_from_rows(moments_of(q / total), total)


def _bound_q(step: Latent) -> None:
    """Without rows, the total variance still tells the mean of Q, if the original kept it."""
    modelled, explained = _component_variances(step).sum(), getattr(step, "explained_", None)
    if explained is not None:
        total = modelled * 100 / explained.sum()
    elif step.residual_scale_ is not None:  # each column was scaled to a variance of 1
        total = step.n_features_in_
    else:
        return
    step.q_shape_ = q_shape_from_total(total, modelled, step.n_components_, step.n_samples_)
