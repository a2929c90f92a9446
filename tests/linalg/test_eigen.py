"""The few leading eigenvalues of a large matrix, on spectra that mislead Lanczos."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mvgen.linalg.eigen import PARTIAL_ORDER, Keep, eigen_spectrum

ORDER, K = PARTIAL_ORDER, 10


def repeated(copies):
    return np.r_[[5.0] * copies, np.linspace(4, 3, 10), np.linspace(1, 0, ORDER - 10 - copies)]


SPECTRA = {
    "twice": repeated(2),
    "eight times": repeated(8),
    "all equal": np.ones(ORDER),
    "rank three": np.r_[3, 2, 1, np.zeros(ORDER - 3)],
    "steep": 0.1 ** np.arange(ORDER),
    "even": np.linspace(1, 0, ORDER),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_the_leading_eigenvalues_are_all_found_and_repeatable(name):
    values = SPECTRA[name]
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((ORDER, ORDER)))[0]
    gram = basis * values @ basis.T
    found, again = (eigen_spectrum(gram, Keep(K), ORDER) for _ in range(2))
    assert_allclose(found.squares[:K], values[:K], rtol=0, atol=1e-13)
    assert_allclose(gram @ found.axes, found.axes * values[:K], rtol=0, atol=1e-13)
    assert_allclose(found.axes.T @ found.axes, np.eye(K), rtol=0, atol=1e-13)
    assert_array_equal(found.axes, again.axes)
