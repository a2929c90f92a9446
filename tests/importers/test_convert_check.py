"""`convert` asks the original, since a library's attributes change their meaning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mvgen
from tests.support import tecator

X, FAT = (part.to_numpy() for part in tecator())
LEAN = FAT < 15


def test_pls_of_scikit_learn_1_4():
    pls = PLSRegression(5).fit(X, FAT)
    wanted = pls.predict(X)
    pls.coef_ *= pls._x_std
    pls.predict = lambda X: (X - pls._x_mean) / pls._x_std @ pls.coef_[0] + pls.intercept_
    assert_allclose(mvgen.convert(pls).predict(X), wanted)


def test_two_class_multinomial_of_scikit_learn_1_7():
    model = LogisticRegression().fit(X, LEAN)
    model.multi_class = "multinomial"
    model.predict_proba = lambda X: softmax(np.outer(model.decision_function(X), [-1, 1]), axis=1)
    assert_allclose(mvgen.convert(model).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("sample", [None, X])
@pytest.mark.parametrize(
    ("model", "y", "function", "change"),
    [
        (Ridge(), FAT, "predict", lambda values: 1.01 * values),
        (PCA(3), None, "transform", np.negative),
        (RidgeClassifier(), LEAN, "predict", np.logical_not),
        (LogisticRegression(), LEAN, "predict_proba", np.sqrt),
    ],
)
def test_a_difference_is_refused(model, y, function, change, sample, monkeypatch):
    usual = getattr(model.fit(X, y), function)
    monkeypatch.setattr(model, function, lambda X: change(usual(X)))
    with pytest.raises(mvgen.InputError, match=f"{type(model).__name__}: its {function} gives"):
        mvgen.convert(model, sample)


@pytest.mark.parametrize("sample", [None, X])
def test_a_fit_in_float32_is_sound(sample):
    original = make_pipeline(StandardScaler(), PCA(30, whiten=True), Ridge())
    original.fit(X.astype(np.float32), FAT.astype(np.float32))
    assert_allclose(mvgen.convert(original, sample).predict(X), original.predict(X), atol=1e-3)
