"""Fitting a chain to rows that are read a block at a time, by merging the blocks' summaries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from mvgen.data.blocks import NEEDS_ALL_ROWS, Blocks, Held, block_height, read_again
from mvgen.data.checks import column_label, require_finite
from mvgen.data.training import Training
from mvgen.errors import InputError
from mvgen.limits import MAX_STREAMED_CHANNELS
from mvgen.linalg.blas import serial_blas
from mvgen.linalg.floats import Array, too_large
from mvgen.linalg.passes import Rows
from mvgen.model.chain import Chain, in_step
from mvgen.model.profile import Sample
from mvgen.model.stream import Stream
from mvgen.model.summary import Summary, all_rows, complete_rows
from mvgen.steps.base import Step
from mvgen.steps.channelwise import Standardize
from mvgen.steps.pca import PCA
from mvgen.steps.pls import PLS

NARROW = 300  # up to so many columns, PLS works from cross-products even when it has the rows


def require_streamable(chain: Chain, once: bool, more_passes: int) -> None:
    """Refuse before any reading, which may take hours, and which uses an iterator up."""
    raw, passes = True, more_passes + (chain.steps[-1].classifies and not chain.steps[-1].frozen)
    for step, following in zip_longest(chain.steps, chain.steps[1:]):
        if (needed := _passes(step, raw)) is None:
            raise InputError(f"{_culprit(step)} {NEEDS_ALL_ROWS}")
        raw, passes = raw and not step.computes, passes + needed - _shares_pass(step, following)
    if once and passes > 1:
        described = ", ".join(step.describe() for step in chain.steps)
        raise read_again(f"{described} needs {passes}{' to fit and transform' * more_passes}")


def suits_stream(step: Step, raw: bool, n_rows: int, width: int) -> bool:
    """Whether a step of a mapped array's chain is best fitted block by block."""
    wide = _multiplies_columns(step) and not _is_tall(n_rows, width)
    return _passes(step, raw) is not None and not wide


def spares_a_copy(chain: Chain, n_rows: int, width: int) -> bool:
    """Whether a large array in memory is best preprocessed block by block too.

    The steps may then run twice, which is worth it only if they are quick or the copy is huge.
    """
    first, *others = chain.steps
    if not others or first.projects:
        return False
    if _shares_pass(first, others[0]) and _is_tall(n_rows, width):
        several_narrow_blocks = width <= NARROW and n_rows > block_height(width)
        if isinstance(others[0], PCA) or several_narrow_blocks:
            return True
    return n_rows * width > Held.spare_cells


def fit_blocks(chain: Chain, blocks: Blocks, as_training: Callable[[Array], Training]) -> Sample:
    """A step that needs all the rows of a mapped array gets them from the steps before it."""
    classifies = blocks.y_ndim is not None and chain.steps[-1].classifies
    stream = Stream(blocks, chain, classifies)
    n_rows = np.inf if blocks.whole is None else len(blocks.whole)
    summary = None  # of this step's input, if the pass of the step before has found it already
    for position, (step, following) in enumerate(zip_longest(chain.steps, chain.steps[1:])):
        if position:
            stream.advance()
        if position and summary is None and _gathers(step, stream):
            rows = stream.gathered(as_training(blocks.whole))
            chain.fit(rows, output_wanted=False, start=position)
            break
        if not chain.introduce(step, stream.width, stream.classes):
            continue
        if _shares_pass(step, following) and _is_tall(n_rows, stream.width):
            summary = in_step(step, _learn_scaling, step, following, stream)
        else:
            in_step(step, _learn, step, stream, summary)
            summary = None
    return stream.sample()


def _gathers(step: Step, stream: Stream) -> bool:
    if (whole := stream.blocks.whole) is None:
        return False
    small = len(whole) * stream.width <= stream.blocks.spare_cells
    return small or not suits_stream(step, stream.raw, len(whole), stream.width)


def _is_tall(n_rows: float, width: int) -> bool:
    return width < n_rows and width <= MAX_STREAMED_CHANNELS


def _passes(step: Step, raw: bool) -> int | None:
    if step.frozen:
        return 0
    if isinstance(step, PCA | PLS):
        return None if _whole_table_option(step) else 1 if isinstance(step, PCA) else 2
    return step.passes(raw)


def _whole_table_option(step: Step) -> str | None:
    options = step.get_params()
    in_force = {
        "weights": options.get("weights") is not None,
        'algorithm="als"': options.get("algorithm") == "als",
        'rows="pairwise"': options.get("rows") == "pairwise",
        "cross-validation": options.get("n_components") == "cv" or options.get("cv") is not None,
    }
    return next((option for option, given in in_force.items() if given), None)


def _culprit(step: Step) -> str:
    option = _whole_table_option(step)
    return f"{step.describe()}: {option}" if option else step.describe()


def _multiplies_columns(step: Step) -> bool:
    return (step.projects or step.predicts) and not step.frozen


def _shares_pass(step: Step, following: Step | None) -> bool:
    """The cross-products of standardized rows follow from those of the rows as they were."""
    if not (isinstance(step, Standardize) and isinstance(following, PCA | PLS)):
        return False
    refuses_gaps = isinstance(following, PCA) and following.rows == "all"
    return not (step.frozen or following.frozen or refuses_gaps or _whole_table_option(following))


def _learn_scaling(step: Standardize, latent: Step, stream: Stream) -> Summary | None:
    """Returns the summary that the latent step needs, unless it must see the rows for itself."""
    summary = stream.total(partial(_summary, None, latent.supervised))
    if not summary.is_scalable:
        step.learn(stream)
        return None
    step.learn_columns(summary.columns, stream)
    if summary.has_gaps and _gap_refusal(latent):
        return None  # its own pass names the cell
    return summary.standardized(step.mean_, step.scale_)


def _learn(step: Any, stream: Stream, summary: Summary | None) -> None:
    if _multiplies_columns(step) and stream.width > MAX_STREAMED_CHANNELS:
        raise InputError(
            f"with {stream.width:,} columns, over {MAX_STREAMED_CHANNELS:,}, it {NEEDS_ALL_ROWS}"
        )
    with serial_blas(stream.width < 1200):  # as in memory: only a large decomposition gains
        if isinstance(step, PCA | PLS):
            work = partial(_summary, _gap_refusal(step), step.supervised)
            _learn_latent(step, stream, summary or stream.total(work))
        else:
            step.learn(stream)


def _gap_refusal(step: Step) -> str | None:
    """What an error calls X, if the step refuses NaN."""
    if isinstance(step, PCA) and step.rows == "all":
        return 'X, under rows="all",'
    return "X" if isinstance(step, PLS) else None


def _summary(refusal: str | None, with_y: bool, data: Training) -> Summary:
    if summary := Summary.of_finite(data, with_y):
        return summary
    if refusal:
        require_finite(data.X, refusal, data.names)
    return Summary.with_gaps(data, with_y)


def _learn_latent(step: PCA | PLS, stream: Stream, summary: Summary) -> None:
    moments, columns = summary.moments, summary.columns
    if not columns.count.all():
        empty = column_label(int(columns.count.argmin()), stream.names)
        raise InputError(f"X has no value in {empty}")
    if moments is None:
        raise InputError("X has too few complete rows for PCA: 0")
    if not moments.finite:
        raise too_large("X or Y" if step.supervised else "X")
    rows_of = complete_rows if summary.has_gaps else all_rows
    source = _Revisit(stream, partial(rows_of, with_y=step.supervised))
    if isinstance(step, PLS):
        step.learn_moments(moments, source, summary.precision)
    else:
        observed = (columns.mean, columns.deviation**2) if summary.has_gaps else None
        step.learn_moments(moments, source, stream.names, observed)


@dataclass(frozen=True)
class _Revisit:
    """The algorithms' `Source`. Their results are summaries, which come back already merged."""

    stream: Stream
    rows_of: Callable[[Training], Rows]

    def map(self, work: Callable[[Rows], Any]) -> list[Any]:
        return [self.stream.total(partial(_on_rows, work, self.rows_of))]


def _on_rows(
    work: Callable[[Rows], Any], rows_of: Callable[[Training], Rows], data: Training
) -> Any:
    rows = rows_of(data)
    return work(rows) if len(rows) else None
