"""Thousands of classes take little memory, or are refused at once."""

import numpy as np
import pytest

import mvgen
from tests.support import peak_bytes

y = np.arange(18_000) % 9000
X = np.random.default_rng(0).normal(size=(9000, 5))[y] + 1e-4 * np.sin(np.c_[:18_000] * np.r_[1:6])
LITTLE = 2**29  # a number for each row and class would take over 2**30


@pytest.mark.parametrize(
    ("model", "advice"), [(mvgen.PLSDA(2), "Use LDA"), (mvgen.Tree(), "max_splits to at most 931")]
)
def test_refusals(model, advice):
    def fit():
        with pytest.raises(mvgen.InputError, match=advice):
            model.fit(X, y)

    assert peak_bytes(fit) < LITTLE


def test_lda():
    def use():
        model = mvgen.LDA().fit(X, y)
        scores = model.evaluate(X, y)
        assert scores.accuracy == 1 and scores.confusion[8999, 8999] == 2
        assert "worst of 9,000 classes" in str(scores)
        model.to_bytes()

    assert peak_bytes(use) < LITTLE
