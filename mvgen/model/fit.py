"""From whatever `fit` was given to fitted steps, and the record of their rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from mvgen.data.blocks import Held
from mvgen.data.checks import as_vector
from mvgen.data.folds import group_numbers
from mvgen.data.frames import Names, as_frame, in_row_order, listing, row_labels
from mvgen.data.inputs import Target, as_target, factorize, plain_labels, training_rows
from mvgen.data.sources import as_blocks
from mvgen.data.subsample import Size, Subsample, for_limits, for_profile
from mvgen.data.training import SMALL_CELLS
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.model.fitting.driver import Data, fit_heads
from mvgen.model.fitting.memory import InMemory
from mvgen.model.fitting.passes import require_streamable, spares_a_copy, suits_blocks
from mvgen.model.fitting.stream import Stream
from mvgen.model.heads import Heads
from mvgen.model.limits.validated import validate_limits, validate_on_sample
from mvgen.model.profile import Record, Sample
from mvgen.steps.base import Step


def fit_model(
    heads: Heads, X: Any, y: Any, groups: Any, output_wanted: bool, validated: bool
) -> tuple[Record, Array | None]:
    """Fit the steps in place. Also gives the last one's output, if that is wanted and to hand.

    `validated` says that the latent step is to have limits from left-out rows.
    """
    latent = None if heads.are_several else heads.chain.latent
    if latent is not None and not latent.frozen:
        latent.limit_table_ = None
    sizes = [for_limits(latent.most_components)] if latent and validated else []
    with _row_options_aligned(heads.steps, X):
        X, y, groups = aligned(X, y, groups)
        data, record = _open(heads, X, y, groups, [for_profile, *sizes], output_wanted)
        if heads.are_several:
            _require_order(tuple(heads.chains), record.response_names or ())
        output = fit_heads(heads, data, output_wanted)
        if isinstance(data, Stream):
            sample, subsamples = Sample(*data.survey[:2]), data.survey[2:]
        else:
            sample = Sample.of(data)
            subsamples = [Subsample.of(data.X, data.truth, size) for size in sizes]
        for subsample in subsamples:
            _validate(heads.chain, subsample, group_numbers(groups, subsample.n_rows))
    return replace(record, profile=sample), output


def aligned(X: Any, y: Any, groups: Any) -> tuple[Any, Any, Any]:
    """With y and the groups in the order of the rows of X."""
    rows = row_labels(X)
    if groups is not None:
        groups = plain_labels(in_row_order(groups, rows, "groups"), "groups")
    return as_frame(X), in_row_order(y, rows, "y"), groups


@contextmanager
def _row_options_aligned(steps: tuple[Step, ...], X: Any) -> Iterator[None]:
    """The steps get their own options back, because the next fit may have another order."""
    given = [(step, name, getattr(step, name)) for step in steps for name in step.row_options]
    try:
        for step, name, values in given:
            if values is not None:
                setattr(step, name, in_row_order(values, row_labels(X), name))
        yield
    finally:
        for step, name, values in given:
            setattr(step, name, values)


def _open(
    heads: Heads, X: Any, y: Any, groups: Any, sizes: list[Size], output_wanted: bool
) -> tuple[Data, Record]:
    """The rows in the form that suits the steps, and what they are called."""
    chains, blocks = heads.chains.values(), as_blocks(X)
    if blocks is not None and blocks.whole is None:
        require_streamable(heads, blocks.is_iterator(y), output_wanted)
    elif blocks is None or not all(suits_blocks(c.steps[0], *blocks.whole.shape) for c in chains):
        rows, names = training_rows(X)
        data = _in_memory(heads, y, groups, names, rows)
        record = Record.of(data)
        if rows.size > SMALL_CELLS and all(spares_a_copy(c, *rows.shape) for c in chains):
            return Stream.of(Held(rows, names, data.target), heads, sizes, lambda: data), record
        return data, record
    blocks.open(y, with_y=_wants_y(heads, given=True))
    is_measured = _wants_y(heads, given=blocks.y_ndim is not None) and not heads.classifies
    record = Record(
        blocks.names, blocks.response_names, blocks.y_ndim == 1 if is_measured else None
    )
    whole = partial(_in_memory, heads, y, groups, blocks.names, blocks.whole)
    return Stream.of(blocks, heads, sizes, whole), record


def _in_memory(heads: Heads, y: Any, groups: Any, names: Names | None, X: Array) -> InMemory:
    target = as_target(y, len(X), heads.classifies) if _wants_y(heads, y is not None) else None
    return InMemory(X, names, target, groups=group_numbers(groups, len(X)))


def _wants_y(heads: Heads, given: bool) -> bool:
    learner = next((step for step in heads.steps if step.supervised and not step.frozen), None)
    if learner and not given:
        raise InputError(f"{learner.describe()} needs y: call fit(X, y)")
    return learner is not None


def _require_order(heads: Names, responses: Names) -> None:
    """Heads take the columns of y by position, so a column must not be named after another head."""
    if any(name in set(heads) - {head} for head, name in zip(heads, responses, strict=False)):
        raise InputError(f"the columns of y must be in the order of the heads: {listing(heads)}")


def _validate(chain: Chain, subsample: Subsample, groups: Array | None) -> None:
    latent, (places, X, y) = chain.latent, subsample.rows()
    assert latent is not None
    data = InMemory(X, groups=None if groups is None else groups[places])
    if latent.frozen:
        return validate_on_sample(chain, data)
    if y is not None:
        data.target = Target(*factorize(y, "y")) if chain.last.classifies else Target(None, y)
    weights = None if latent.weights is None else as_vector(latent.weights, "weights")[places]
    return validate_limits(chain, data, weights, subsample.share)
