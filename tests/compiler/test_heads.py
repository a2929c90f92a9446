"""A model with several heads, in C."""

import numpy as np
import pytest

import mvgen
from mvgen import MSC, PCA, PLS, SNV, Linear, SavGol, Select
from mvgen.compiler.ir.reductions import RowScale
from mvgen.model.branched import Branched
from tests.compiler.programs import folded, of_type
from tests.support import dataset, tecator

SHAPES = {
    "shared": ([SNV()], [SavGol(15, 2, deriv=1), PLS(8)], [PCA(5), Linear()]),
    "own columns": ([], [Select("ch3..ch40"), PLS(4)], [Select("ch30..ch80"), MSC(), PLS(6)]),
}


def branched(shape, **settings):
    shared, fat, water = SHAPES[shape] if isinstance(shape, str) else shape
    model = Branched(shared, {"fat": fat, "water": water}, **settings)
    return model.fit(tecator()[0], dataset("tecator")[["fat", "water"]])


@pytest.mark.parametrize(
    "options", [{}, {"dtype": "fixed"}, {"target": "native"}, {"updatable": True}], ids=str
)
@pytest.mark.parametrize("shape", SHAPES)
def test_several_heads_verify(generate, shape, options):
    report = mvgen.verify(generate(branched(shape), **options), tecator()[0])
    assert report.ok, report


def test_each_column_is_that_heads_own_pipeline():
    X, shared, *own = tecator()[0], *SHAPES["shared"]
    found = mvgen.compile(branched("shared"), dtype="float64").predict(X)
    for column, steps, name in zip(found.T, own, ["fat", "water"], strict=True):
        alone = mvgen.Pipeline(*shared, *steps).fit(X, dataset("tecator")[name])
        assert np.allclose(column, alone.predict(X), rtol=1e-9)


def test_a_shared_step_is_computed_once():
    assert len(of_type(RowScale, folded(branched("shared")).nodes)) == 1


def test_gaps_beside_another_head_are_refused():
    with pytest.raises(mvgen.InputError, match="beside another head"):
        mvgen.compile(branched(([], (PLS(2),), (PLS(3),)), missing="project"))
