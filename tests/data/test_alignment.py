"""Rows and columns with labels are paired by them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import mvgen
import mvgen.plot
from mvgen import LDA, PCA, PLS, InputError
from tests.support import tecator, wine

WINE, CULTIVAR = (part.set_axis([f"w{i}" for i in range(178)]) for part in wine())
X, Y = WINE.iloc[:, 2:], WINE.iloc[:, :2]
y = Y.iloc[:, 0]
MIXED = X.sample(frac=1, random_state=0)
MODEL = PLS(3).fit(X.to_numpy(), y.to_numpy())


def split(table):
    return [table.iloc[start : start + 50] for start in range(0, len(table), 50)]


def lazy(table):
    return dd.from_pandas(table, npartitions=3, sort=False)


def reset(table):
    return table.reset_index(drop=True)


PAIRED = {
    "frame": lambda: (MIXED, y),
    "two levels": lambda: (pd.concat({"a": MIXED}), pd.concat({"a": y})),
    "arrow": lambda: (pa.table(MIXED), y),
    "list of chunks": lambda: (split(MIXED), y),
    "pairs": lambda: ([(c, y[c.index[::-1]]) for c in split(MIXED)], None),
    "y in chunks": lambda: (split(X), [part[::-1] for part in split(y)]),
    "dask": lambda: (lazy(MIXED), y),
    "dask y": lambda: (MIXED, lazy(y)),
    "both dask": lambda: (lazy(MIXED), lazy(y)),
    "one dask frame": lambda: ((both := lazy(WINE))[list(X)], both[y.name]),
    "X reset": lambda: (reset(MIXED), y[MIXED.index].set_axis(np.arange(178)[::-1] * 2)),
    "y reset": lambda: (X.set_axis(range(5, 183)), reset(y)),
    "chunks reset": lambda: (lambda: map(reset, split(X)), y.set_axis(range(5, 183))),
    "other labels": lambda: (X, y.rename(str.upper)),
    "equal repeats": lambda: (X.set_axis(CULTIVAR), y.set_axis(CULTIVAR)),
}


@pytest.mark.parametrize("name", PAIRED)
def test_rows_find_their_responses(name):
    assert_allclose(PLS(3).fit(*PAIRED[name]()).beta_, MODEL.beta_, rtol=1e-6)
    assert_allclose(MODEL.score(*PAIRED[name]()), MODEL.score(X.to_numpy(), y))


@pytest.mark.parametrize(
    ("rows", "responses", "message"),
    [
        (reset(X).sample(frac=1, random_state=0), reset(y), "may have been reset"),
        (X[:100], y[50:150], "share only some"),
        (X.set_axis(CULTIVAR), y.set_axis(CULTIVAR)[::-1], "repeated row labels"),
        (lambda: split(MIXED), y, "different orders"),
        (split(X[:100]), split(y[:100])[::-1], "different orders"),
    ],
)
def test_labels_that_leave_a_doubt_are_refused(rows, responses, message):
    for use in (PLS(3).fit, MODEL.evaluate):
        with pytest.raises(InputError, match=message):
            use(rows, responses)


def colours(by):
    ax = mvgen.plot.scores(MODEL, MIXED, by=by, ax=Figure().add_subplot())
    return ax.collections[0].get_array()


USES = {
    "fit_transform": lambda v: PLS(2).fit_transform(MIXED, v),
    "cross_validate": lambda v: mvgen.cross_validate(PLS(2), MIXED, v, cv=3).predictions,
    "groups": lambda v: mvgen.cross_validate(PLS(2), MIXED, y, 3, v.round()).predictions,
    "inner groups": lambda v: PLS("cv").fit(MIXED, y, groups=v.round()).cv_mse_,
    "weights": lambda v: PCA(2, weights=v).fit(MIXED).coeff_,
    "pca": lambda v: mvgen.pca(MIXED, weights=v).coeff,
    "plsregress": lambda v: mvgen.plsregress(MIXED, v, 2).beta,
    "by": colours,
}


@pytest.mark.parametrize("name", USES)
def test_whatever_describes_the_rows_is_aligned(name):
    assert_allclose(USES[name](y), USES[name](y[MIXED.index].to_numpy()))


def test_whatever_describes_the_columns_is_aligned():
    weights = 1 / X.var()
    found, wanted = (mvgen.pca(X, variable_weights=w) for w in (weights[::-1], weights.to_numpy()))
    assert_allclose(found.latent, wanted.latent)
    assert_allclose(mvgen.mahal(X.iloc[:, ::-1], X), mvgen.mahal(X, X))


FORMS = {
    "pandas": lambda table: table,
    "rows": lambda table: [row for _, row in table.iterrows()],
    "arrow": lambda table: pa.table(table),
    "polars": lambda table: pl.from_pandas(table),
}


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_columns_go_by_label(form, numbered):
    inputs, responses = (t.set_axis(range(t.shape[1]), axis=1) if numbered else t for t in (X, Y))
    model, wanted = PLS(3).fit(form(inputs), form(responses)), PLS(3).fit(X.values, Y.values)
    assert model.feature_names_in_ == tuple(map(str, inputs))
    assert model.response_names_ == tuple(map(str, responses))
    backwards = form(inputs.iloc[:, ::-1])
    assert_allclose(model.predict(backwards), wanted.predict(X))
    assert_allclose(model.diagnose(backwards).q, wanted.diagnose(X).q)
    assert_allclose(model.score(backwards, form(responses.iloc[:, ::-1])), wanted.score(X, Y))
    assert_allclose(
        mvgen.cross_validate(model, form(inputs), form(responses), cv=3).rmse,
        mvgen.cross_validate(wanted, X, Y, cv=3).rmse,
    )
    assert mvgen.plsregress(form(inputs), form(responses), 3).names == model.feature_names_in_


@pytest.mark.parametrize("form", [pa.table, pl.from_pandas])
def test_chunks_of_other_libraries_keep_their_names(form):
    chunks = [form(X[:90]), form(X[90:].iloc[:, ::-1])]
    assert_allclose(PLS(3).fit(chunks, y.to_numpy()).beta_, MODEL.beta_, rtol=1e-6)


def test_numbered_columns_go_by_position_only_against_other_labels():
    numbered, wanted = pd.DataFrame(X.to_numpy()), MODEL.predict(X)
    model = PLS(3).fit(numbered, y)
    assert_allclose(model.predict(X), wanted)
    assert_allclose(PLS(3).fit(X, y).predict(numbered), wanted)
    assert_allclose(PLS(3).fit(numbered.iloc[:, ::-1], y).predict(numbered), wanted)
    assert_allclose(model.predict([numbered.iloc[0, ::-1], X.values[1]]), wanted[:2])
    with pytest.raises(InputError, match=r"lacks .*'5'"):
        model.predict(numbered.rename(columns={5: "other"}))


def test_a_gap_among_text_labels_is_no_class():
    labels = [f"c{label}" for label in CULTIVAR]
    model = LDA().fit(X, labels)
    assert_array_equal(model.classes_, ["c1", "c2", "c3"])
    labels[7] = float("nan")
    for use in (
        lambda: LDA().fit(X, labels),
        lambda: LDA().fit(split(X), labels),
        lambda: LDA().fit(X, np.ma.array(CULTIVAR, mask=np.arange(178) == 7)),
        lambda: model.evaluate(X, labels),
        lambda: mvgen.cross_validate(PLS(2), X, y, cv=2, groups=labels),
    ):
        with pytest.raises(InputError, match="no usable label in row 7"):
            use()


def test_row_labels_that_were_read_as_text_still_pair():
    X, y = tecator()
    X, y = X.set_axis(X.index + 100), y.set_axis((y.index + 100).astype(str))
    shuffled = mvgen.PLS(5).fit(X.sample(frac=1, random_state=0), y)
    np.testing.assert_allclose(shuffled.predict(X), mvgen.PLS(5).fit(X, y).predict(X))


def test_an_empty_label_is_a_missing_one():
    with pytest.raises(mvgen.InputError, match="no label in row 1"):
        mvgen.Tree().fit([1, 2, 3], ["a", "", "b"])
