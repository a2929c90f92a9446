"""Models with several heads, against a pipeline for each head."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor

import mvgen
from mvgen import LDA, MSC, PCA, PLS, SNV, InputError, Linear, Pipeline, SavGol, Select, Standardize
from mvgen.model.branched import Branched
from mvgen.model.file.read import from_bytes
from mvgen.model.functions import DIAGNOSE, REGRESS
from mvgen.steps import scatter
from tests.model.file.test_file import edited, unpack
from tests.model.fitting.streams import FORMS, Reader, assert_near, assert_same_model, pairs, table

X, Y, _ = table()
SHAPES = {
    "shared": ([SavGol(5), MSC()], [PLS(3)], [Standardize(), PCA(4), Linear()]),
    "nothing shared": ([], [Select(range(9)), PLS(2)], [SNV(), PLS(3)]),
    "shared scores": ([Standardize(), PCA(5)], [Linear()], [Select([0, 1]), Linear()]),
    "shared scaling": ([Standardize()], [PLS(2)], [PLS(4)]),
}


def branched(shape="shared", **settings):
    shared, fat, water = SHAPES[shape]
    return Branched(shared, {"fat": fat, "water": water}, **settings)


def pipelines(shape, rows=X, **settings):
    shared, *heads = SHAPES[shape]
    return [Pipeline(*shared, *h, **settings).fit(rows, y) for h, y in zip(heads, Y.T, strict=True)]


@pytest.mark.parametrize("shape", SHAPES)
def test_each_head_answers_as_its_own_pipeline(shape):
    model, singles = branched(shape).fit(X, Y), pipelines(shape)
    wanted = np.column_stack([single.predict(X) for single in singles])
    assert_near(model.predict(X), wanted)
    assert_near(model.predict(X[0]), wanted[0])
    assert_array_equal(model.answers(REGRESS, X), [model.predict(X)])
    assert_near(model.error_, [single.error_[0] for single in singles])
    assert_near(model.profile_.spreads["predict"], wanted.std(axis=0, ddof=1))
    assert_near(model.evaluate(X, Y).rmse, model.error_)
    assert np.isfinite(model.predict(model.profile_.probes)).all()


@pytest.mark.parametrize("form", ["mapped", "pairs", "dask"])
@pytest.mark.parametrize("shape", SHAPES)
def test_blocks_give_the_same_model(shape, form, tmp_path, blocks_read):
    source, y = FORMS[form](X, Y, tmp_path)
    found = branched(shape).fit(source, y)
    assert len(set(blocks_read)) > 3
    assert_same_model(found, branched(shape).fit(X, Y), X, source)


def test_a_head_that_needs_all_the_rows_gets_those_of_a_mapped_array(tmp_path):
    model = Branched([SNV()], {"a": [PLS(2)], "b": [PLS("cv", max_components=8)]})
    with pytest.raises(InputError, match="cross-validation needs all the rows at once"):
        model.fit(pairs(X, Y))
    assert_same_model(clone(model).fit(*FORMS["mapped"](X, Y, tmp_path)), model.fit(X, Y), X)


def test_shared_steps_are_fitted_and_run_once(monkeypatch):
    model = Branched([MSC()], {"a": [PLS(2)], "b": [PLS(3)]}).fit(reader := Reader(X), Y)
    assert reader.passes == 1 + 2 + 2
    with pytest.raises(InputError, match=r"one pass .* needs 5"):
        clone(model).fit(iter(pairs(X, Y)))
    calls, apply = [], scatter.MSC.apply
    monkeypatch.setattr(scatter.MSC, "apply", lambda *given: calls.append(1) or apply(*given))
    model.predict(X[:9])
    assert len(calls) == 1


def test_a_row_is_answered_by_all_heads_or_by_none():
    rows = np.array([X[0], np.full(24, 10.0), X[1]])
    rows[2, 20] = np.nan
    assert np.isfinite(pipelines("nothing shared")[0].predict(rows)).all()
    lost = np.isnan(branched("nothing shared").fit(X, Y).predict(rows))
    assert lost.tolist() == [[False, False], [True, True], [True, True]]


@pytest.mark.parametrize("shape", ["shared scores", "shared scaling"])
def test_gaps_are_filled_by_each_heads_latent_step(shape):
    rows = X[:20].copy()
    rows[::2, 3] = np.nan
    wanted = [single.predict(rows) for single in pipelines(shape, missing="project")]
    assert np.isfinite(wanted).all()
    assert_near(branched(shape, missing="project").fit(X, Y).predict(rows).T, wanted)


def test_margins_follow_the_order_of_the_steps():
    model = Branched([MSC()], {"a": [PLS(2)], "b": [Select(range(9)), SNV(), PLS(2)]}).fit(X, Y)
    inputs = list(model.heads.inputs_of_steps(X))
    assert tuple(step for step, _ in inputs) == model.heads.steps == model.steps
    assert [Z.shape[1] for _, Z in inputs] == [24, 24, 24, 9, 9]
    assert [m is not None for m in model.profile_.margins] == [True, False, False, True, False]
    weakest = inputs[3][1].std(axis=1, ddof=1).min()
    assert weakest / 2**0.5 < model.profile_.margins[3][0] <= weakest


def test_it_survives_a_file_a_pickle_and_convert():
    model = branched().fit(X, pd.DataFrame(Y, columns=["fat", "water"]))
    model = model.with_validation(mvgen.cross_validate(model, X, Y, cv=3))
    content = model.to_bytes()
    assert json.loads(unpack(content)["model.json"])["heads"] == {"fat": 1, "water": 3}
    for twin in from_bytes(content), pickle.loads(pickle.dumps(model)), mvgen.convert(model):
        assert type(twin) is Branched and twin.to_bytes() == content
        assert_array_equal(twin.predict(X), model.predict(X))
    assert model.describe() == (
        "SavGol(5, 2), MSC, {fat: PLS(3); water: Standardize, PCA(4), Linear}"
    )
    assert_allclose(mvgen.convert(model, sample=X[:50]).profile_.mean, X[:50].mean(axis=0))
    assert is_regressor(model) and "RMSECV" in model._repr_html_()


@pytest.mark.parametrize(
    "heads",
    [{}, {"a": 4}, {"a": 0, "b": 4}, {"a": 2, "b": 2}, {"a": -1, "b": 3}, {"a": 9, "b": 3}, [1, 3]],
    ids=str,
)
def test_a_file_with_other_heads_is_refused(heads):
    content = edited(branched().fit(X, Y), lambda description, _: description.update(heads=heads))
    with pytest.raises(InputError, match="corrupt"):
        from_bytes(content)


def test_it_only_predicts():
    model = branched().fit(X, Y)
    assert model.functions == ("predict",) and model.limits_ == (np.inf, np.inf)
    for use in model.transform, model.diagnose, model.impute, lambda X: model.answers(DIAGNOSE, X):
        with pytest.raises(InputError, match="several heads"):
            use(X)
    with pytest.raises(InputError, match="not one chain"):
        _ = model.chain


def test_what_makes_no_tree():
    for heads, cause in [
        ({"a": [PLS(2)]}, "two heads or more"),
        ({"a": [PLS(2)], "b": []}, "steps of its own"),
        ({"a": [PLS(2)], "b": [LDA()]}, "'b' must end in a regression"),
        ({"a": [PCA(2)], "b": [Linear()]}, "'a' must end in a regression"),
    ]:
        with pytest.raises(InputError, match=cause):
            Branched([SNV()], heads)
    for source, y, cause in [
        (X, Y[:, 0], "y has 1 columns, but the model has 2 heads"),
        (pairs(X, np.hstack([Y, Y])), None, "y has 4 columns"),
        (X, pd.DataFrame(Y, columns=["water", "fat"]), "in the order of the heads"),
        (X, None, "needs y"),
    ]:
        with pytest.raises(InputError, match=cause):
            branched().fit(source, y)
    with pytest.raises(InputError, match="one response"):
        Branched([], {"a": [Linear.from_arrays(np.ones((25, 2)))], "b": [Linear()]}).fit(X, Y)
