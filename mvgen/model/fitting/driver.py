"""Fitting each step to the output of the one before."""

from itertools import pairwise, zip_longest

from mvgen.linalg.floats import Array
from mvgen.model.chain import require_width
from mvgen.model.fitting.memory import InMemory
from mvgen.model.fitting.stream import Stream
from mvgen.model.heads import Heads
from mvgen.steps.base import Step, in_step

Data = InMemory | Stream


def fit_heads(heads: Heads, data: Data, output_wanted: bool = False) -> Array | None:
    """In place. Returns the last step's output, if that is wanted and to hand."""

    def past(data: Data, step: Step, following: Step | None) -> Data:
        data = data.for_step(step, following)
        return data.after(step, _fit_step(step, data, output_wanted=True), heads.fillers)

    for step, following in zip_longest(heads.shared, heads.shared[1:]):
        data = past(data, step, following)
    for column, (name, chain) in enumerate(heads.chains.items()):
        own = data.for_response(column, len(heads.chains)) if heads.are_several else data
        for step, following in pairwise(heads.own[name]):
            own = past(own, step, following)
        own = own.for_step(chain.last, None)
        output = _fit_step(chain.last, own, output_wanted)
        own.finish()
    return output


def _fit_step(step: Step, data: Data, output_wanted: bool) -> Array | None:
    if step.frozen:
        require_width(step, data.width)
        return None
    step.n_features_in_ = data.width
    if step.classifies:
        step.classes_ = data.classes
    return in_step(step, data.teach, step, output_wanted)
