"""Fits from mapped arrays, chunks and Dask, against the fit in memory and against scikit-learn."""

import pickle

import dask.array as da
import dask.dataframe as frames
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.cross_decomposition import PLSRegression

import mvgen
from mvgen import (
    LDA,
    MSC,
    PCA,
    PLS,
    PLSDA,
    SNV,
    Absorbance,
    Detrend,
    InputError,
    Linear,
    Normalize,
    Pipeline,
    SavGol,
    Select,
    Standardize,
)
from mvgen.data import blocks
from mvgen.model import fit
from mvgen.steps.registry import public_steps
from tests.model.fitting.streams import (
    FORMS,
    N,
    assert_near,
    assert_same_model,
    mapped,
    pairs,
    pieces,
    table,
)
from tests.model.fitting.textbook import ANSWERS
from tests.pipelines import example_case
from tests.support import dataset, peak_bytes

CHAINS = {
    "pca": (lambda: [PCA(4)], None),
    "pca options": (lambda: [PCA(explained=90, centered=False, variable_weights="variance")], None),
    "scaled pca": (lambda: [Select(range(2, 20)), Standardize(), PCA(4)], None),
    "preprocessing": (lambda: [Absorbance(100), Detrend(), Normalize()], None),
    "pls": (lambda: [PLS(4)], "one"),
    "pls through zero": (lambda: [PLS(3, intercept=False)], "two"),
    "spectral pls": (lambda: [SavGol(5), MSC(), SNV(), Standardize(), PLS(4)], "two"),
    "pcr": (lambda: [PCA(5), Linear()], "two"),
    "plsda": (lambda: [Standardize(), PLSDA(3)], "labels"),
    "lda": (lambda: [PLS(4), LDA()], "labels"),
}


def assert_textbook_answers(model, name, X, y):
    wanted = ANSWERS[name](X, y)
    if model.classes_ is not None:
        assert_array_equal(model.predict(X), wanted)
    elif "predict" in model.functions:
        assert_near(model.predict(X), wanted)
    else:  # the sign of a component is a convention
        found = model.transform(X)
        signs = np.sign(np.vecdot(found, wanted, axis=0)) if model.latent else 1
        assert_near(found * signs, wanted)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CHAINS)
def test_same_model_as_in_memory(name, form, tmp_path, blocks_read):
    (X, Y, labels), (steps, kind) = table(), CHAINS[name]
    y = {None: None, "one": Y[:, 0], "two": Y, "labels": labels}[kind]
    wanted, (source, target) = Pipeline(*steps()).fit(X, y), FORMS[form](X, y, tmp_path)
    assert not blocks_read
    found = Pipeline(*steps()).fit(source, target)
    assert len(set(blocks_read)) > 3
    assert_same_model(found, wanted, X, source)
    assert_textbook_answers(found, name, X, y)
    if y is not None:
        assert found.score(source, target) == pytest.approx(wanted.score(X, y), rel=1e-9)


@pytest.mark.parametrize("spare", [0, 5 * N, 2**25])
@pytest.mark.parametrize("name", CHAINS)
def test_a_large_array_in_memory_gives_the_same_model_by_blocks(
    name, spare, monkeypatch, blocks_read
):
    """`spare` decides at which step the rows are gathered: at none, once narrow, or the second."""
    (X, Y, labels), (steps, kind) = table(), CHAINS[name]
    frame = pd.DataFrame(X).add_prefix("x")
    y = {"one": Y[:, 0], "two": Y, "labels": labels}.get(kind)
    wanted = Pipeline(*steps()).fit(frame, y)
    assert not blocks_read
    monkeypatch.setattr(fit, "SMALL_CELLS", 0)
    monkeypatch.setattr(fit, "spares_a_copy", lambda chain, n_rows, width: True)
    monkeypatch.setattr(blocks.Held, "spare_cells", spare)
    found = Pipeline(*steps()).fit(frame, y)
    assert len(set(blocks_read)) > 3
    assert_same_model(found, wanted, frame)
    assert_textbook_answers(found, name, X, y)


@pytest.mark.parametrize("name", public_steps())
def test_every_step_is_fitted_from_chunks_as_it_declares(name, blocks_read):
    model, X, y = example_case(name, N)
    wanted, chunks = model.unfitted().fit(X, y), pairs(X, y)
    if model[0].passes(raw=True) is None:
        with pytest.raises(InputError, match=f"^{name}.* needs all the rows at once"):
            model.fit(chunks)
        return
    assert_same_model(model.fit(chunks), wanted, X, chunks)
    assert len(set(blocks_read)) > 3
    blocks_read.clear()
    model[0].unfitted().fit(chunks)
    assert blocks_read.count(0) <= max(1, len(model[0].passes(raw=True)))


@pytest.mark.parametrize("latent", [PCA(3), PLS(3)], ids=repr)
def test_standardizing_a_large_array_makes_no_copy(latent):
    X, Y, _ = table(100_000, 50)
    model = Pipeline(Standardize(), latent).fit(X, Y[:, 0])
    assert peak_bytes(model.fit, X, Y[:, 0]) < X.nbytes / 4


def test_a_large_array_takes_y_and_groups_as_a_small_one_does():
    X, Y, labels = table(12_000)
    model = Pipeline(Standardize(), PCA(3), LDA())
    assert model.fit(X, np.ma.array(labels)).classes_.tolist() == ["aaa", "bb", "c"]
    with pytest.raises(InputError, match="groups has shape"):
        Pipeline(Standardize(), PCA(3)).fit(X, groups=np.arange(5))
    Y[9000, 0] = np.nan
    with pytest.raises(InputError, match=r"^y holds NaN in row 9000"):
        Pipeline(Standardize(), PCA(3), Linear()).fit(X, Y)


@pytest.mark.parametrize("size", [1e-170, 1e-130, 1e170])
@pytest.mark.parametrize("options", [{}, {"center": False}])
def test_standardizing_copes_with_columns_whose_squares_do_not(size, options):
    X, _, _ = table()
    model = Pipeline(Standardize(**options), PCA(4))
    wanted = model.fit(X).transform(X)
    X[:, 5] *= size
    assert_near(model.fit(pieces(X)).transform(X), wanted)


def test_an_iterator_with_gaps_serves_to_standardize_and_project():
    X, _, _ = table(offset=1e6)
    X[:1000, 3], X[:, 8] = np.nan, 7.0
    model = Pipeline(Standardize(), PCA(4), missing="project")
    assert_same_model(model.unfitted().fit(iter(pieces(X))), model.fit(X), X)


@pytest.mark.parametrize("form", ["mapped", "reader", "dask"])
def test_against_scikit_learn_with_a_large_offset(form, tmp_path):
    X, Y, _ = table(20_000, offset=1e6)
    source, y = FORMS[form](X, Y[:, 0], tmp_path)
    centred = X - X[0]  # exact
    theirs = decomposition.PCA(5, svd_solver="full").fit(centred)
    ours = PCA(5).fit(source)
    assert_allclose(ours.latent_[:5], theirs.explained_variance_, rtol=1e-11)
    assert_allclose(ours.coeff_.T, theirs.components_, atol=1e-11)
    assert_allclose(Standardize().fit(source).scale_, centred.std(axis=0, ddof=1), rtol=1e-12)
    regression = PLSRegression(5, scale=False).fit(centred, Y[:, 0])
    assert_near(PLS(5).fit(source, y).weights_[:, 0], regression.coef_[0])
    assert_same_model(ours, PCA(5).fit(X), X[:50])  # here the profile has only some of the rows


@pytest.mark.parametrize("form", ["pairs", "dask"])
def test_ill_conditioned_spectra_keep_their_digits(form, tmp_path):
    meat = dataset("tecator")
    X, y = meat.filter(like="ch").to_numpy(), meat["fat"].to_numpy()
    source, target = FORMS[form](X, y, tmp_path)
    exact = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / (len(X) - 1)
    assert_allclose(PCA(20).fit(source).latent_[:20], exact[:20], rtol=1e-9)
    assert_near(PLS(20).fit(source, target).predict(X), PLS(20).fit(X, y).predict(X))


def test_fewer_rows_than_columns():
    X, Y, _ = table(120, 200)
    assert_same_model(PCA(5).fit(pieces(X)), PCA(5).fit(X), X)
    assert_same_model(PLS(5).fit(pairs(X, Y)), PLS(5).fit(X, Y), X)


@pytest.mark.parametrize("dtype", ["float32", "uint16", ">f8"])
@pytest.mark.parametrize("form", ["mapped", "reader", "dask"])
def test_other_number_types(form, dtype, tmp_path):
    X, Y, _ = table()
    X = (100 * X).astype(dtype)
    source, y = FORMS[form](X, Y, tmp_path)
    assert_same_model(PLS(4).fit(source, y), PLS(4).fit(X, Y), X, source)


@pytest.mark.parametrize("form", ["mapped", "pairs", "dask"])
@pytest.mark.parametrize("options", [{}, {"variable_weights": "variance"}, {"centered": False}])
def test_gaps_follow_the_rule_for_complete_rows(form, options, tmp_path):
    X, Y, _ = table()
    X[:1000, 3] = X[2000:2050:7, 9] = np.nan  # whole blocks have no complete row
    source, y = FORMS[form](X, Y, tmp_path)
    assert_same_model(PCA(4, **options).fit(source), PCA(4, **options).fit(X), X, source)
    model = Pipeline(Standardize(), PCA(4, **options), Linear(), missing="project")
    found, wanted = model.unfitted().fit(source, y), model.fit(X, Y)
    assert_same_model(found, wanted, X, source)
    assert_near(found.impute(source), wanted.impute(X))


def test_frames_are_matched_by_name():
    X, Y, _ = table()
    X, Y = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y, columns=["fat", "water"])
    chunks = pairs(X, Y)
    chunks[4] = tuple(frame.iloc[:, ::-1] for frame in chunks[4])
    model = Pipeline(Select("x2..x20"), Standardize(), PLS(3))
    found, wanted = model.unfitted().fit(chunks), model.fit(X, Y)
    assert_same_model(found, wanted, X, chunks)
    turned = pairs(X.iloc[:, ::-1], Y.iloc[:, ::-1])
    assert_near(found.evaluate(turned).rmse, wanted.evaluate(X, Y).rmse)
    with pytest.raises(InputError, match=r"chunk that starts at row 3000 lacks .*'x5'"):
        model.fit([*chunks, (X.drop(columns="x5"), Y)])


def test_dask_frames_and_filtered_arrays():
    X, Y, _ = table()
    X, y = pd.DataFrame(X).add_prefix("x"), pd.Series(Y[:, 0], name="fat")
    lazy = frames.from_pandas(X, npartitions=4)
    found = PLS(3).fit(lazy, frames.from_pandas(y, npartitions=3))
    assert_same_model(found, PLS(3).fit(X, y), X, lazy[lazy.columns[::-1]])
    rows = da.from_array(X.to_numpy(), (300, -1))
    rows = rows[da.arange(N, chunks=300) > 700]
    assert_same_model(PCA(3).fit(rows), PCA(3).fit(X.to_numpy()[701:]), rows.compute(), rows)


def test_dask_answers_are_lazy_and_outlast_a_refit():
    X, _, labels = table()
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    rows = X.copy()
    rows[2000] = np.nan
    lazy = da.from_array(rows, (500, -1)).map_blocks(read, meta=X[:0])
    model = PLSDA(3).fit(X, labels)
    wanted, flags = model.predict(rows), model.diagnose(rows).outlier
    answers, diagnosis = model.predict(lazy), model.diagnose(lazy)
    assert "not computed" in repr(diagnosis) and not reads
    model.fit(X[:, :5], labels[::-1])
    assert wanted[2000] is None
    assert_array_equal(answers.compute(), wanted)
    assert_array_equal(diagnosis.outlier.compute(), flags)


def test_a_cluster_of_processes():
    from dask.distributed import Client, LocalCluster

    X, Y, _ = table(offset=1e6)
    lazy, model = da.from_array(X, (500, -1)), Pipeline(Standardize(), PCA(4), Linear())
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        assert_same_model(model.unfitted().fit(lazy, Y), model.fit(X, Y), X, lazy)
        step = PLS(4).fit(X[:, :6], Y)
        assert_near(step.fit(lazy, Y).weights_, PLS(4).fit(X, Y).weights_)


def test_a_list_of_rows_is_still_a_matrix():
    X, _, _ = table(30, 2)
    wanted = PCA(1).fit(X).transform(X)
    for rows in (X.tolist(), list(X), [tuple(row) for row in X]):
        assert_array_equal(PCA(1).fit(rows).transform(rows), wanted)


@pytest.mark.parametrize("mode", ["c", "r+"])
def test_changes_to_a_mapped_array_survive(mode, tmp_path):
    X, _, _ = table()
    source = mapped(X, tmp_path, mode)
    source *= 2
    assert_same_model(PCA(3).fit(source[5:, 1:]), PCA(3).fit(2 * X[5:, 1:]), X[:, 1:])
    assert_array_equal(source, 2 * X)


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "CELLS", 2**17)
    X, Y, _ = table(100_000, 50)
    source, y = mapped((100 * X).astype(np.int16), tmp_path), Y[:, 0]
    model = Pipeline(MSC(), Standardize(), PLS(3)).fit(source[:9000], y[:9000])
    assert peak_bytes(lambda: model.fit(source, y).predict(source)) < X.nbytes / 3


def test_the_model_saves_and_verifies(tmp_path):
    X, Y, _ = table()
    model = Pipeline(SNV(), Standardize(), PLS(4)).fit(da.from_array(X, (500, -1)), Y)
    model.save(tmp_path / "model.mvgen")
    for twin in (mvgen.load(tmp_path / "model.mvgen"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(X), model.predict(X))
    assert mvgen.verify(mvgen.generate(model, tmp_path / "code", name="large")).ok
