"""A target is one record, and each of its fields decides one thing."""

from dataclasses import replace
from itertools import product

import pytest

import mvgen
from mvgen.targets.catalogue import CHIPS, TARGETS
from mvgen.targets.records import AVR8, DSP, SCALAR, Target, vectors
from tests.models import fitted
from tests.support import tool

SETS = {"vectors": vectors(16), "dsp": DSP, "avr": AVR8, "scalar": SCALAR}
CASES = list(product(["snv", "pca_tree", "forest"], ["float32", "fixed"]))
FIELDS = list(product([1, 4], ["branches", "table", "abreast"], [0, 4096]))


@pytest.mark.parametrize("number", range(len(SETS) * len(CASES)))
def test_any_mix_of_fields_verifies(generate, monkeypatch, number):
    (kind, dtype), isa = CASES[number // len(SETS)], list(SETS.values())[number % len(SETS)]
    rows, trees, room = FIELDS[number * 5 % len(FIELDS)]
    target = Target("mixed", isa, batch_rows=rows, trees=trees, buffer_bytes=room)
    monkeypatch.setitem(TARGETS, "mixed", target)
    model, X = fitted(kind)
    report = mvgen.verify(generate(model, dtype=dtype, target="mixed"), X[::4])
    assert report.ok, report


def test_one_record_adds_a_chip(generate, monkeypatch):
    tool("arm-none-eabi-gcc")
    core = {"core": "UC_CPU_ARM_CORTEX_M3", "gnu_flags": "-mcpu=cortex-m3 -mthumb"}
    chip = replace(CHIPS["cortex-m0"], name="cortex-m3", **core)
    for table in TARGETS, CHIPS:
        monkeypatch.setitem(table, chip.name, chip)
    model, X = fitted("pls")
    costs = [
        mvgen.verify(generate(model, dtype="fixed", target=name), X[:8], on=name)
        for name in ("cortex-m3", "cortex-m0")
    ]
    assert all(costs) and costs[0].instructions < costs[1].instructions
