"""Fitting a chain to rows that are read a block at a time, by merging the blocks' summaries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mvgen.algorithms.blas import serial_blas
from mvgen.algorithms.checks import column_label, require_finite, too_large
from mvgen.algorithms.moments import Moments
from mvgen.algorithms.rows import Rows
from mvgen.errors import InputError
from mvgen.model.blocks import NEEDS_ALL_ROWS, Blocks, read_again
from mvgen.model.chain import Chain, in_step, introduce
from mvgen.model.deviations import Deviations
from mvgen.model.inputs import Array
from mvgen.model.limits import MAX_STREAMED_CHANNELS
from mvgen.model.pca import PCA
from mvgen.model.pls import PLS
from mvgen.model.profile import Sample
from mvgen.model.step import Step
from mvgen.model.stream import Stream
from mvgen.model.training import ColumnSummary, Training


def require_streamable(chain: Chain, once: bool, more_passes: int) -> None:
    """Refuse before any reading, which may take hours, and which uses an iterator up."""
    raw, passes = True, more_passes + (chain.steps[-1].classifies and not chain.steps[-1].given)
    for step in chain.steps:
        if (needed := _passes(step, raw)) is None:
            raise InputError(f"{_culprit(step)} {NEEDS_ALL_ROWS}")
        raw, passes = raw and not step.computes, passes + needed
    if once and passes > 1:
        described = ", ".join(step.describe() for step in chain.steps)
        raise read_again(f"{described} needs {passes}{' to fit and transform' * more_passes}")


def suits_stream(step: Step, raw: bool, n_rows: int, width: int) -> bool:
    """Whether a step of a mapped array's chain is best fitted block by block."""
    wide = _multiplies_columns(step) and width >= min(n_rows, MAX_STREAMED_CHANNELS + 1)
    return _passes(step, raw) is not None and not wide


def fit_blocks(chain: Chain, blocks: Blocks, as_training: Callable[[Array], Training]) -> Sample:
    """A step that needs all the rows of a mapped array gets them from the steps before it."""
    classifies = blocks.y_ndim is not None and chain.steps[-1].classifies
    stream = Stream(blocks, chain, classifies)
    for position, step in enumerate(chain.steps):
        if position:
            stream.advance()
        whole = blocks.whole
        if whole is not None and not suits_stream(step, stream.raw, len(whole), stream.width):
            chain.fit(stream.gathered(as_training(whole)), output_wanted=False, start=position)
            break
        if introduce(step, stream.width, stream.classes):
            in_step(step, _learn, step, stream)
    return stream.sample()


def _passes(step: Step, raw: bool) -> int | None:
    if step.given:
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
    return (step.projects or step.predicts) and not step.given


def _learn(step: Any, stream: Stream) -> None:
    if _multiplies_columns(step) and stream.width > MAX_STREAMED_CHANNELS:
        raise InputError(
            f"with {stream.width:,} columns, over {MAX_STREAMED_CHANNELS:,}, it {NEEDS_ALL_ROWS}"
        )
    with serial_blas(stream.width < 1200):  # as in memory: only a large decomposition gains
        if isinstance(step, PCA):
            _learn_pca(step, stream)
        elif isinstance(step, PLS):
            _learn_pls(step, stream)
        else:
            step.learn(stream)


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


def _finite_moments(rows: Rows, data: Training) -> Moments | None:
    if not (moments := rows.moments()).finite:
        return None
    if moments.bounds is not None:
        p = data.X.shape[1]
        data.summary = ColumnSummary(moments.mean[:p], *moments.bounds[:, :p])
    return moments


def _learn_pca(step: PCA, stream: Stream) -> None:
    moments, columns, n_rows = stream.total(partial(_pca_summary, step.rows))
    if not columns.count.all():
        raise InputError(f"X has no value in {column_label(columns.count.argmin(), stream.names)}")
    if moments is None:
        raise InputError("X has too few complete rows for PCA: 0")
    if not moments.finite:
        raise too_large("X")
    if moments.count == n_rows:
        step.learn_moments(moments, _Revisit(stream, _all_rows), stream.names)
    else:
        observed = columns.mean, columns.deviation**2
        step.learn_moments(moments, _Revisit(stream, _complete_rows), stream.names, observed)


def _pca_summary(rule: str, data: Training) -> tuple[Moments | None, Deviations, int]:
    """The moments of the complete rows, the deviations over all observed cells, and the height."""
    n = len(data.X)
    if (moments := _finite_moments(Rows(data.X), data)) is not None:
        return moments, Deviations.of_moments(moments), n
    strict = rule == "all"
    require_finite(data.X, 'X, under rows="all",' if strict else "X", data.names, not strict)
    moments = _on_rows(Rows.moments, _complete_rows, data)
    if moments is not None and not moments.finite:
        raise too_large("X")
    return moments, Deviations.of(data), n


def _all_rows(data: Training) -> Rows:
    return Rows(data.X)


def _complete_rows(data: Training) -> Rows:
    return Rows(data.X, index=np.flatnonzero(~np.isnan(data.X).any(axis=1)))


def _learn_pls(step: PLS, stream: Stream) -> None:
    moments, precisions = stream.total(_pls_summary)
    if not moments.finite:
        raise too_large("X or Y")
    step.learn_moments(moments, _Revisit(stream, _rows_with_y), max(precisions))


def _pls_summary(data: Training) -> tuple[Moments, list[float]]:
    rows = _rows_with_y(data)
    if (moments := _finite_moments(rows, data)) is None:
        require_finite(data.X, "X", data.names)
        raise too_large("X or Y")
    return moments, [rows.precision]


def _rows_with_y(data: Training) -> Rows:
    return Rows(data.X, np.ascontiguousarray(data.Y))
