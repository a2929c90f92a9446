"""From whatever `fit` was given to a fitted chain."""

from functools import partial
from typing import Any

from mvgen.errors import InputError
from mvgen.model.blocks import Blocks, Held, as_blocks
from mvgen.model.chain import Chain
from mvgen.model.folds import group_numbers
from mvgen.model.inputs import (
    Array,
    Labels,
    Names,
    Responses,
    as_labels,
    as_responses,
    training_rows,
)
from mvgen.model.profile import Record, Sample
from mvgen.model.training import SMALL_CELLS, Training


def fit_chain(
    chain: Chain, X: Any, y: Any, groups: Any, output_wanted: bool
) -> tuple[Record, Array | None]:
    """Fit the steps in place. Also gives the last one's output, if that is wanted and to hand."""
    if (blocks := as_blocks(X)) is not None and _streams(chain, blocks, output_wanted, y):
        return _fit_blocks(chain, blocks, y, groups), None
    rows, names = training_rows(X)
    data = _training(chain, y, groups, names, rows)
    (sample, output), target = _fit_in_memory(chain, data, output_wanted), data.target
    response_names = target.names if target else None
    return Record(names, response_names, getattr(target, "is_vector", None), sample), output


def _fit_in_memory(
    chain: Chain, data: Training, output_wanted: bool
) -> tuple[Sample, Array | None]:
    if data.X.size > SMALL_CELLS:
        from mvgen.model.streaming import fit_blocks, spares_a_copy

        if spares_a_copy(chain, *data.X.shape):
            blocks = Held(data.X, data.names, data.target)
            return fit_blocks(chain, blocks, lambda rows: data), None
    output = chain.fit(data, output_wanted)
    return Sample(data), output


def _streams(chain: Chain, blocks: Blocks, output_wanted: bool, y: Any) -> bool:
    from mvgen.model.streaming import require_streamable, suits_stream

    if blocks.whole is not None:
        return suits_stream(chain.steps[0], True, *blocks.whole.shape)
    require_streamable(chain, blocks.is_iterator(y), more_passes=output_wanted)
    return True


def _fit_blocks(chain: Chain, blocks: Blocks, y: Any, groups: Any) -> Record:
    from mvgen.model.streaming import fit_blocks

    blocks.open(y, with_y=_learner(chain) is not None)
    if blocks.y_ndim is None:
        _require_no_learner(chain)
    sample = fit_blocks(chain, blocks, partial(_training, chain, y, groups, blocks.names))
    measured = blocks.y_ndim is not None and not chain.steps[-1].classifies
    is_vector = blocks.y_ndim == 1 if measured else None
    return Record(blocks.names, blocks.response_names, is_vector, sample)


def _training(chain: Chain, y: Any, groups: Any, names: Names | None, rows: Array) -> Training:
    target = _target(chain, y, len(rows))
    return Training(rows, names, target, groups=group_numbers(groups, len(rows)))


def _learner(chain: Chain) -> Any:
    return next((step for step in chain.steps if step.supervised and not step.given), None)


def _require_no_learner(chain: Chain) -> None:
    if (learner := _learner(chain)) is not None:
        raise InputError(f"{learner.describe()} needs y: call fit(X, y)")


def _target(chain: Chain, y: Any, n_rows: int) -> Responses | Labels | None:
    if y is None or _learner(chain) is None:
        _require_no_learner(chain)
        return None
    return (as_labels if chain.steps[-1].classifies else as_responses)(y, n_rows)
