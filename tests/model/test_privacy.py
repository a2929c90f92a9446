"""No training row can be read back from what a model keeps."""

import numpy as np
import pytest
from scipy.optimize import linprog

import mvgen
from tests.model.write_saved_models import FOLDER
from tests.support import tecator, wine


def nearest(candidates, X):
    """How near any candidate comes to any row in all its channels, in deviations."""
    return np.abs((candidates[:, None] - X) / X.std(axis=0)).max(axis=2).min()


def test_no_range_probe_or_integer_format_is_a_row(generate):
    X, y = (part.to_numpy()[:172] for part in tecator())
    model = mvgen.PLS(6).fit(X, y)
    profile, interface = model.profile_, generate(model, dtype="fixed").interface
    assert nearest(np.vstack([profile.low, profile.high, profile.probes]), X) > 0.01
    # Whatever multiple of the scales is added to the offsets.
    ends = np.array([interface["input_offset"], interface["input_scale"]]).T
    best_fits = ends @ np.linalg.lstsq(ends, X.T)[0]
    assert nearest(best_fits.T, X) > 0.01


def test_the_profile_is_that_of_other_rows_with_the_same_moments():
    X = tecator()[0].to_numpy()[:20]
    random, mean = np.random.default_rng(0), X.mean(axis=0)
    profile = mvgen.PCA(3).fit(X).profile_
    reaches = np.array([profile.high - mean, mean - profile.low]) / X.std(axis=0, ddof=1)
    assert 2 * np.log2(reaches) == pytest.approx(np.rint(2 * np.log2(reaches)), abs=1e-6)

    # Mixtures of a few rows would lie on faces of the rows' hull, and so lead to its corners.
    weights = np.linalg.lstsq(X.T, profile.probes.T)[0].T
    assert (weights.min(axis=1) < 0).all()
    assert all(len(np.unique(each.round(6))) == len(X) for each in weights)
    corners = []
    for row in X[random.choice(20, 5, replace=False)]:  # even knowing which way each row lies
        found = linprog(-profile.probes @ (row - mean), A_eq=np.ones((1, 64)), b_eq=[1])
        corners.append(found.x @ profile.probes)
    assert nearest(np.array(corners), X) > 0.01


def test_a_version_1_file_passes_no_row_on():
    X = wine()[0].iloc[:, :5].to_numpy()
    profile = mvgen.load(FOLDER.with_name("version1") / "lda.mvgen").profile_
    assert (profile.low < X.min(axis=0)).all() and (profile.high > X.max(axis=0)).all()
