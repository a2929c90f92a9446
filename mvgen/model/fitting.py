"""From whatever `fit` was given to a fitted chain."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mvgen.data.blocks import Block, Blocks, Held, as_blocks
from mvgen.data.checks import as_vector
from mvgen.data.folds import group_numbers
from mvgen.data.frames import Names
from mvgen.data.inputs import Labels, Responses, as_labels, as_responses, factorize, training_rows
from mvgen.data.subsample import Subsample
from mvgen.data.training import SMALL_CELLS, Training
from mvgen.errors import InputError
from mvgen.limits import MAX_CHANNELS
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.model.profile import Record, Sample
from mvgen.model.validated import validate_limits


def fit_chain(
    chain: Chain, X: Any, y: Any, groups: Any, output_wanted: bool, validated: bool
) -> tuple[Record, Array | None]:
    """Fit the steps in place. Also gives the last one's output, if that is wanted and to hand.

    `validated` says that the latent step is to have limits from left-out rows.
    """
    if (latent := chain.latent) is not None and not latent.frozen:
        latent.limit_table_ = None
    validated = validated and latent is not None
    if (blocks := as_blocks(X)) is not None and _streams(chain, blocks, output_wanted, y):
        return _fit_blocks(chain, blocks, y, groups, validated), None
    rows, names = training_rows(X)
    data = _training(chain, y, groups, names, rows)
    (sample, output), target = _fit_in_memory(chain, data, output_wanted), data.target
    if validated:
        numbers = target.codes if isinstance(target, Labels) else getattr(target, "Y", None)
        _validate(chain, Subsample.of(rows, numbers, _most_components(chain)), data.groups)
    response_names = target.names if target else None
    return Record(names, response_names, getattr(target, "is_vector", None), sample), output


def _most_components(chain: Chain) -> int:
    """As far as the options tell, since a stream's subsample is drawn before the fit."""
    count = getattr(chain.latent, "n_components", None)
    if isinstance(count, str):
        count = getattr(chain.latent, "max_components", None)
    return int(count or MAX_CHANNELS)


def _validate(chain: Chain, subsample: Subsample, groups: Array | None) -> None:
    latent, (places, X, y) = chain.latent, subsample.rows()
    assert latent is not None
    data = Training(X, groups=None if groups is None else groups[places])
    if latent.frozen:
        from mvgen.model.stand_in import validate_on_sample

        return validate_on_sample(chain, data)
    if y is not None and chain.steps[-1].classifies:
        data.target = Labels(*factorize(y.ravel(), "y"), None)
    elif y is not None:
        data.target = as_responses(y, len(y))
    if (weights := getattr(latent, "weights", None)) is not None:
        weights = as_vector(weights, "weights")[places]
    return validate_limits(chain, data, weights, subsample.share)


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


def _fit_blocks(chain: Chain, blocks: Blocks, y: Any, groups: Any, validated: bool) -> Record:
    from mvgen.model.streaming import fit_blocks

    blocks.open(y, with_y=_learner(chain) is not None)
    if blocks.y_ndim is None:
        _require_no_learner(chain)
    source = _Subsampled(blocks, _most_components(chain)) if validated else blocks
    sample = fit_blocks(chain, source, partial(_training, chain, y, groups, blocks.names))
    if isinstance(source, _Subsampled) and (subsample := source.subsample):
        _validate(chain, subsample, group_numbers(groups, subsample.n_rows))
    measured = blocks.y_ndim is not None and not chain.steps[-1].classifies
    is_vector = blocks.y_ndim == 1 if measured else None
    return Record(blocks.names, blocks.response_names, is_vector, sample)


class _Subsampled(Blocks):
    """Open blocks, whose first pass also gathers a subsample. An iterator allows no other."""

    def __init__(self, blocks: Blocks, components: int) -> None:
        vars(self).update(vars(blocks))
        self.blocks, self.components = blocks, components
        self.subsample: Subsample | None = None

    def total(self, work: Callable[[Block], Any]) -> Any:
        if self.subsample is not None:
            return self.blocks.total(work)
        result, self.subsample = self.blocks.total(partial(_with_subsample, work, self.components))
        return result

    def total_of_y(self, work: Callable[[Any], Any]) -> Any:
        return self.blocks.total_of_y(work)


def _with_subsample(
    work: Callable[[Block], Any], components: int, block: Block
) -> tuple[Any, Subsample]:
    return work(block), Subsample.of(block.X, block.y, components, block.first_row)


def _training(chain: Chain, y: Any, groups: Any, names: Names | None, rows: Array) -> Training:
    target = _target(chain, y, len(rows))
    return Training(rows, names, target, groups=group_numbers(groups, len(rows)))


def _learner(chain: Chain) -> Any:
    return next((step for step in chain.steps if step.supervised and not step.frozen), None)


def _require_no_learner(chain: Chain) -> None:
    if (learner := _learner(chain)) is not None:
        raise InputError(f"{learner.describe()} needs y: call fit(X, y)")


def _target(chain: Chain, y: Any, n_rows: int) -> Responses | Labels | None:
    if y is None or _learner(chain) is None:
        _require_no_learner(chain)
        return None
    return (as_labels if chain.steps[-1].classifies else as_responses)(y, n_rows)
