"""What cannot be fitted a block at a time, and what the user is told."""

import pickle
import re

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mvgen
from mvgen import (
    MSC,
    PCA,
    PLS,
    PLSDA,
    PPCA,
    SNV,
    InputError,
    Pipeline,
    SavGol,
    Select,
    Standardize,
    Tree,
)
from tests.model.fitting.streams import (
    FORMS,
    N,
    Reader,
    assert_near,
    assert_same_model,
    mapped,
    pairs,
    pieces,
    table,
)
from tests.support import dataset


def test_an_iterator_serves_for_one_pass():
    X, Y, _ = table()
    model = Pipeline(SNV(), SavGol(5), PCA(4))
    assert_same_model(model.unfitted().fit(iter(Reader(X))), model.fit(X), X)
    assert_near(model.transform(iter(Reader(X))), model.transform(X))
    chunks = iter(pairs(X, Y))
    strict = Pipeline(Standardize(), PCA(4, rows="all"))
    for fit in (strict.fit, PLS(3).fit, PCA(3).fit_transform):
        with pytest.raises(InputError, match=r"one pass .* needs 2.*function that returns"):
            fit(chunks)
    assert PCA(3).fit(chunks).n_samples_ == N  # the refusals took nothing from it
    for method in (PCA(3).fit, model.transform):
        with pytest.raises(InputError, match="used up"):
            method(chunks)
    with pytest.raises(InputError, match="too nearly dependent"):
        PCA(20).fit(iter(pieces(dataset("tecator").filter(like="ch"))))


@pytest.mark.parametrize(
    ("steps", "passes"),
    [
        ([SNV()], 1),
        ([SNV(), PCA(3)], 1),
        ([MSC(), Standardize(), PCA(3)], 2),
        ([PLS(3)], 2),
        ([Standardize(), PLS(3)], 2),
    ],
)
def test_the_number_of_passes(steps, passes):
    X, Y, _ = table()
    Pipeline(*steps).fit(reader := Reader(X), Y).to_bytes()
    assert reader.passes == passes


NEED_ALL_ROWS = {
    "als": [PCA(2, algorithm="als")],
    "weights": [Standardize(), PCA(2, weights=np.linspace(1, 2, N))],
    "pairwise": [PCA(2, rows="pairwise")],
    "cross-validation": [SNV(), PLSDA("cv", max_components=4)],
    "PPCA": [Select(range(9)), PPCA(2)],
    "Tree": [Standardize(), PCA(3), Tree(max_depth=3)],
}


@pytest.mark.parametrize("name", NEED_ALL_ROWS)
def test_what_needs_all_the_rows_says_so_or_gets_them(name, tmp_path):
    (X, _, y), model = table(), Pipeline(*NEED_ALL_ROWS[name])
    for source in (reader := Reader(X), da.from_array(X)):
        with pytest.raises(InputError, match=f"{name}.* needs all the rows at once"):
            model.fit(source, y)
    assert reader.passes == 0
    assert_same_model(model.unfitted().fit(mapped(X, tmp_path), y), model.fit(X, y), X)


def test_cross_validation_needs_all_the_rows(tmp_path):
    X, Y, _ = table()
    with pytest.raises(InputError, match="all the rows at once"):
        mvgen.cross_validate(PLS(2), da.from_array(X), Y)
    found = mvgen.cross_validate(PLS(2), mapped(X, tmp_path), Y, cv=3)
    assert_array_equal(found.rmse, mvgen.cross_validate(PLS(2), X, Y, cv=3).rmse)


@pytest.mark.parametrize("form", ["mapped", "pairs", "dask"])
@pytest.mark.parametrize(
    ("steps", "cell", "value"),
    [
        ([PCA(2)], (2500, 7), np.inf),
        ([PCA(2, rows="all")], (2500, 7), np.nan),
        ([PCA(2)], (slice(None), 7), np.nan),
        ([PCA(2)], (2500, 7), 1e200),
        ([PLS(2)], (2500, 7), np.nan),
        ([Standardize(), PLS(2)], (slice(None), 7), np.nan),
        ([Standardize(), PLS(2)], (2500, 7), np.nan),
        ([Standardize(), PCA(2, rows="all")], (2500, 7), np.nan),
        ([Standardize(), PCA(2)], (2500, 7), np.inf),
        ([SNV(), PLS(2)], (2500, 7), np.nan),
        ([SNV(), SavGol(5), PCA(2)], 2500, 0.5),
        ([Standardize(), SavGol(5)], (2500, 7), np.nan),
        ([PLS(2)], None, np.nan),
        ([PCA(25)], (0, 0), 1.0),
    ],
)
def test_bad_values_get_the_same_error_as_in_memory(steps, cell, value, form, tmp_path):
    X, Y, _ = table()
    if cell is None:
        Y[2500, 1] = value
    else:
        X[cell] = value
    with pytest.raises(InputError) as wanted:
        Pipeline(*steps).fit(X, Y)
    with pytest.raises(InputError, match=re.escape(str(wanted.value))):
        Pipeline(*steps).fit(*FORMS[form](X, Y, tmp_path))


def test_chunks_that_do_not_fit_together():
    X, Y, _ = table()
    same = iter(pairs(X, Y))
    words = X.astype(object)
    words[4, 2] = "dry"
    for source, y, message in [
        ([X, X[:, :5]], np.zeros(2 * N), "row 3000 has 5 columns, not 24"),
        ([X, X[0]], np.zeros(N + 1), "chunk 1 must be a table"),
        ([X, words], np.zeros(2 * N), "row 3004, column 2 is 'dry'"),
        ([(X, Y), X], None, "row 3000 has no y"),
        ([(X, Y), (X, Y[:5])], None, "3000 rows, but y has shape"),
        ([(X, Y), (X, Y[:, 0])], None, "unlike that of the first"),
        ([(X, Y)], Y, "given twice"),
        (pieces(X), None, "needs y"),
        (pieces(X), Y[:-1], "X has more rows"),
        (pieces(X)[:-1], Y, "X has 2997 rows"),
        (pieces(X), lambda: pieces(Y)[:-1], "same number of chunks"),
        (lambda: same, None, "3,000 rows when first read, and then 0"),
        (lambda: X, Y, "must return chunks"),
        (da.from_array(X), Y[1:], "X has 3000 rows"),
        (da.zeros((4, 5, 6)), Y, "rows and columns"),
        ([np.zeros((3, 10_001))], Y[:3], "10,001 columns"),
    ]:
        with pytest.raises(InputError, match=message):
            PLS(2).fit(source, y)
    with pytest.raises(InputError, match="labels of one kind"):
        PLSDA(2).fit([(X[:9], np.arange(9) % 2), (X[:9], np.repeat(["0", "1", "2"], 3))])


@pytest.mark.parametrize("form", ["pairs", "dask"])
def test_an_error_carries_its_row_and_step_even_through_a_pickle(form, tmp_path):
    X, Y, _ = table()
    X[2500, 7] = np.nan
    with pytest.raises(InputError) as caught:
        Pipeline(Select(range(9)), SNV(), PLS(2)).fit(*FORMS[form](X, Y, tmp_path))
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.step, error.row) == ("SNV", 2500)
        assert str(error) == "SNV: X holds NaN in row 2500, column 7"
