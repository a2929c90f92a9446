"""What is stored, in which order it is computed, and how loops cover a row."""

from dataclasses import replace

import numpy as np
import pytest

from mvgen.compiler.ir.decisions import Guard
from mvgen.compiler.ir.linear import Banded
from mvgen.compiler.options import Options
from mvgen.compiler.plan import plan
from mvgen.compiler.schedule.loops import Sweep, stretches
from mvgen.targets.records import Target, vectors
from tests.compiler.programs import FLOAT32, procedure
from tests.models import fitted


def scratch(kind, function, **target):
    planned = plan(fitted(kind)[0], replace(FLOAT32, target=Target("test", **target)))
    return [node.label.name for node in planned.scratch(procedure(planned.program, function))]


def test_a_row_that_is_read_again_is_stored_if_there_is_room():
    assert scratch("snv", "predict") == ["snv"]
    assert "snv_row_centred" in scratch("snv", "diagnose")
    assert scratch("snv", "diagnose", buffer_bytes=100) == ["snv", "scores"]


def test_a_guard_follows_its_source_at_once():
    planned = plan(fitted("preprocessing")[0], Options.named(updatable=True))
    order = planned.schedule(planned.program.procedures[0])
    for guard in (guards := [node for node in order if isinstance(node, Guard)]):
        assert guard.source not in order or order[order.index(guard) - 1] is guard.source
    assert guards


@pytest.mark.parametrize("size", [4, 5, 8, 11, 23])
def test_a_sweep_weights_each_element_once(size):
    sweep, weights, row = Sweep(size, 4, 2), np.arange(1.0, size + 1), np.sqrt(np.arange(size))
    firsts = np.minimum(4 * np.arange(sweep.steps), size - 4)
    read = row[firsts[:, None] + np.arange(4)]
    assert np.isclose((sweep.in_steps(weights) * read).sum(), weights @ row)


def test_vectors_take_each_run_of_a_filter_but_its_ends():
    band = Banded.sliding(np.ones((5, 5)), 40, [6, 20])
    found = stretches(band, replace(FLOAT32, target=Target("test", vectors(16))))
    assert [(start, sweep.size) for start, sweep in found] == [(8, 10), (22, 16)]
    assert stretches(band, FLOAT32) == []


def test_vectors_rebuild_a_block_of_rows_together(generate):
    code = generate(fitted("pls")[0], target="native")
    assert "compute_rebuilt_block(scores, rebuilt);" in code.source.read_text()
