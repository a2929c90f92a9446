"""One table in each of the forms that are read a block at a time."""

from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

N, P = 3000, 24


def table(n=N, p=P, offset=10.0, seed=0):
    """Rows that drift, so that the blocks' means differ; two responses; and labels in runs."""
    random = np.random.default_rng(seed)
    factors = random.standard_normal((n, 6)) * np.geomspace(2, 0.5, 6)
    factors[:, 0] += np.linspace(-2, 2, n)
    X = 0.3 * factors @ random.standard_normal((6, p)) + 0.05 * random.standard_normal((n, p))
    Y = factors[:, :4] @ random.standard_normal((4, 2)) + 0.1 * random.standard_normal((n, 2))
    labels = np.array(["c", "bb", "aaa"])[np.arange(n) * 3 // n]
    return X + offset + np.sin(np.arange(p)), Y, labels


def mapped(X, folder, mode="r"):
    np.save(path := folder / f"{len(list(folder.iterdir()))}.npy", X)
    return np.load(path, mmap_mode=mode)


def pieces(array):
    """Uneven, with a single row and an empty chunk among them."""
    n = len(array)
    edges = [0, 1, 1, n // 50, n // 40, n // 2, n - 3, n]
    return [getattr(array, "iloc", array)[a:b] for a, b in pairwise(edges)]


class Reader:
    """Can be iterated again, and fills the same array each time, as a reader of files may."""

    def __init__(self, X):
        self.X, self.passes = X, 0

    def __iter__(self):
        self.passes += 1
        buffer = np.empty((70, self.X.shape[1]), self.X.dtype)
        for start in range(0, len(self.X), len(buffer)):
            part = self.X[start : start + len(buffer)]
            buffer[: len(part)] = part
            yield buffer[: len(part)]


def pairs(X, y):
    return pieces(X) if y is None else list(zip(pieces(X), pieces(y), strict=True))


FORMS = {
    "mapped": lambda X, y, folder: (mapped(X, folder), y),
    "mapped by columns": lambda X, y, folder: (mapped(np.asfortranarray(X), folder), y),
    "pairs": lambda X, y, folder: (pairs(X, y), None),
    "two lists": lambda X, y, folder: (pieces(X), None if y is None else pieces(y)),
    "function": lambda X, y, folder: (lambda: iter(pairs(X, y)), None),
    "reader": lambda X, y, folder: (Reader(X), y),
    "dask": lambda X, y, folder: (
        da.from_array(X, (450, 10)),
        None if y is None else da.from_array(y, 700),
    ),
}


def assert_near(found, wanted):
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert found.shape == wanted.shape
    scale = np.nanmax(np.abs(wanted), where=np.isfinite(wanted), initial=0)
    assert_allclose(found, wanted, rtol=0, atol=1e-9 * scale)


def assert_same_model(found, wanted, X, source=None):
    source = X if source is None else source
    assert found.functions == wanted.functions
    for function in wanted.functions:
        ours, theirs = getattr(found, function)(source), getattr(wanted, function)(X)
        if function == "predict" and wanted.classes_ is not None:
            assert_array_equal(np.asarray(ours), theirs)
        elif isinstance(theirs, tuple):
            assert_near(ours.t2, theirs.t2)
            assert_near(ours.q, theirs.q)
        else:
            assert_near(ours, theirs)
    assert_allclose(found.limits_, wanted.limits_, rtol=1e-9)
    for name in ("probes", "mean", "low", "high"):
        assert_near(getattr(found.profile_, name), getattr(wanted.profile_, name))
    for function, spread in wanted.profile_.spreads.items():
        assert_near(found.profile_.spreads[function], spread)
    for ours, theirs in zip(found.heads.steps, wanted.heads.steps, strict=True):
        assert getattr(ours, "floor_", 0) == pytest.approx(getattr(theirs, "floor_", 0), rel=1e-9)
    assert found.feature_names_in_ == wanted.feature_names_in_
    assert found.record.response_names == wanted.record.response_names
