"""From the passes that steps declare: whether, and how often, a table is read in blocks."""

from itertools import zip_longest

from mvgen.data.blocks import NEEDS_ALL_ROWS, Held
from mvgen.data.chunks import read_again
from mvgen.errors import InputError
from mvgen.limits import MAX_STREAMED_CHANNELS
from mvgen.model.chain import Chain
from mvgen.model.heads import Heads
from mvgen.steps.base import Pass, Step


def require_streamable(heads: Heads, once: bool, and_transform: bool) -> None:
    """Refuse before any reading, which may take hours, and which uses an iterator up."""
    count = and_transform + (heads.classifies and not heads.chain.last.frozen)
    for run in (heads.shared, *heads.own.values()):
        raw = run is heads.shared or not any(step.computes for step in heads.shared)
        for step, following in zip_longest(run, run[1:]):
            if (passes := _passes(step, raw)) is None:
                option = f": {step.whole_table_option}" if step.whole_table_option else ""
                raise InputError(f"{step.describe()}{option} {NEEDS_ALL_ROWS}")
            count += len(passes) - shares_pass(step, following)
            raw = raw and not step.computes
    if once and count > 1:
        raise read_again(
            f"{heads.describe()} needs {count}{' to fit and transform' * and_transform}"
        )


def suits_blocks(step: Step, n_rows: int, width: int) -> bool:
    """Whether a step that could have all the rows at once is better fitted block by block."""
    return _passes(step) is not None and (is_tall(n_rows, width) or not is_square(step))


def spares_a_copy(chain: Chain, n_rows: int, width: int) -> bool:
    """Whether a large array in memory is best preprocessed block by block too.

    The steps may then run twice, which is worth it only if they are quick or the copy is huge.
    """
    first, *others = chain.steps
    if not others or first.projects or _passes(first) is None:
        return False
    one_pass = shares_pass(first, others[0]) and is_tall(n_rows, width)
    free = one_pass and others[0].prefers_moments(n_rows, width)
    return free or n_rows * width > Held.spare_cells


def shares_pass(step: Step, following: Step | None) -> bool:
    """The moments of standardized rows follow from those of the rows as they were."""
    if following is None or _passes(step) != (Pass.DEVIATIONS,):
        return False
    return (_passes(following) or ())[:1] == (Pass.MOMENTS,)


def is_square(step: Step) -> bool:
    return not {Pass.SQUARE, Pass.MOMENTS}.isdisjoint(_passes(step) or ())


def is_tall(n_rows: float, width: int) -> bool:
    return width < n_rows and width <= MAX_STREAMED_CHANNELS


def _passes(step: Step, raw: bool = True) -> tuple[Pass, ...] | None:
    return () if step.frozen else step.passes(raw)
