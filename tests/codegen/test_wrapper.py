import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mvgen
from tests.models import KINDS, fitted, run
from tests.support import ROOT, tecator, wine


def parts(answer):
    return answer if isinstance(answer, tuple) else (answer,)


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_methods_and_shapes_as_the_model(kind):
    model, X = fitted(kind)
    library = mvgen.compile(model, dtype="float64")
    X = X[:40].copy()
    X[3] = np.inf
    assert library.functions == model.functions
    for function in model.functions:
        for rows in (X, X[:1], X[0], X[3], X[3:4], X[:0], X[:2].tolist()):
            answers = (parts(getattr(each, function)(rows)) for each in (library, model))
            for ours, theirs in zip(*answers, strict=True):
                assert np.shape(ours) == np.shape(theirs)
                assert np.asarray(ours).dtype == np.asarray(theirs).dtype
                if np.asarray(theirs).dtype == float:
                    np.testing.assert_allclose(ours, theirs, 1e-7, 1e-9)
                else:
                    assert np.array_equal(ours, theirs)


def test_any_type_and_layout_of_rows():
    model, X = fitted("snv")
    predict = mvgen.compile(model).predict
    rows = np.tile(X.astype(np.float32), (8, 1))
    expected = predict(rows)
    frozen = rows.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + rows.tobytes(), np.float32, offset=1).reshape(rows.shape)
    strided = np.repeat(rows, 2, axis=1)[:, ::2]
    others = rows.astype(float), rows.astype(">f4"), np.asfortranarray(rows)
    for form in (*others, frozen, unaligned, strided):
        assert np.array_equal(predict(form), expected)
        assert predict(form[5]) == pytest.approx(expected[5], abs=1e-4)
    assert predict((X[0] * 1000).astype(int)) == pytest.approx(model.predict(X[0] * 1000 // 1))


def test_columns_are_matched_by_name():
    X, _ = wine()
    library = mvgen.compile(fitted("lda")[0])
    shuffled = X.iloc[:, ::-1].assign(note="text")
    assert (library.predict(shuffled) == library.predict(X.to_numpy())).all()
    assert library.predict(shuffled.iloc[100]) == library.predict(X)[100]
    with pytest.raises(ValueError, match="alcohol"):
        library.predict(X.drop(columns="alcohol"))
    with pytest.raises(ValueError, match="13 columns"):
        library.predict(np.ones((2, 12)))


def test_missing_values_and_bad_rows_as_the_model_takes_them():
    model, X = fitted("pls")
    library = mvgen.compile(model)
    masked = np.ma.masked_array(X[:2], np.arange(200).reshape(2, 100) == 7)
    nullable = tecator()[0][:2].astype("Float64").mask(masked.mask)
    for rows in (masked, nullable):
        assert np.isnan(library.predict(rows)).tolist() == [True, False]
    for rows in (X[:2].astype(str), X[:2].astype(complex), np.zeros((2, 100), "M8[s]"), [[1], []]):
        with pytest.raises(mvgen.InputError, match="X must"):
            library.predict(rows)


@pytest.mark.parametrize("labels", [np.uint64([2**63, 2**63 + 1]), np.int8([1, 2]), [True, False]])
def test_labels_keep_their_type(labels):
    X = np.array([[0.0, 0], [1, 1]])
    found = mvgen.compile(mvgen.Tree(min_parent_size=2).fit(X, labels)).predict(X)
    assert found.dtype == np.asarray(labels).dtype and (found == labels).all()


def test_a_refit_in_the_same_folder_is_loaded_afresh(tmp_path):
    X, y = tecator()
    for scale in (1, 2):
        model = mvgen.PLS(3).fit(X, scale * y)
        for library in (mvgen.generate(model, tmp_path, "m").compile(), mvgen.compile(model)):
            assert library.predict(X) == pytest.approx(model.predict(X), abs=1e-2)


def test_threads_share_a_library():
    model, X = fitted("snv")
    predict = mvgen.compile(model).predict
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predict, X)) == pytest.approx(predict(X), abs=1e-4)


def test_the_generated_module_needs_no_mvgen(generate):
    model, X = fitted("pls")
    script = (
        "import sys; sys.modules.update(mvgen=None, scipy=None, pandas=None); import m;"
        f"print(m.predict({X[0].tolist()}))"
    )
    printed = run(sys.executable, "-c", script, cwd=generate(model).folder)
    assert float(printed) == pytest.approx(model.predict(X[0]), abs=1e-3)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_compiled_model_can_be_copied(generate, duplicate):
    model, X = fitted("snv")
    refit = model.unfitted().fit(X[100:], tecator()[1][100:])
    code = generate(model, updatable=True)
    for library in (mvgen.compile(model), code.compile().with_params(code.export_params(refit))):
        assert (duplicate(library).predict(X) == library.predict(X)).all()


def test_a_damaged_or_impossible_cache_costs_only_time(tmp_path, monkeypatch):
    model, X = fitted("lda")
    model.save(tmp_path / "model.mvgen")
    script = f"import mvgen; mvgen.compile(mvgen.load({str(tmp_path / 'model.mvgen')!r}))"
    run(sys.executable, "-c", script, cwd=ROOT)
    (library,) = (tmp_path / "cache").iterdir()
    library.write_bytes(library.read_bytes()[:5000])
    run(sys.executable, "-c", script, cwd=ROOT)
    for cache in (tmp_path / "model.mvgen" / "cache", "/proc"):
        monkeypatch.setenv("MVGEN_CACHE", str(cache))
        assert (mvgen.compile(model).predict(X) == model.predict(X)).all()


def test_no_model_may_take_the_name_of_a_module_that_its_wrapper_loads(generate):
    code = generate(fitted("lda")[0])
    script = "import sys, m; m.load(); print(*sys.modules)"
    loaded = {
        name.partition(".")[0]
        for name in run(sys.executable, "-c", script, cwd=code.folder).split()
    }
    for name in {"numpy", "cffi", "lambda"} | (loaded & sys.stdlib_module_names):
        with pytest.raises(mvgen.InputError, match=f"the name '{name}'"):
            generate(fitted("lda")[0], name)


def test_columns_go_by_label_as_in_python(generate):
    X = pd.DataFrame(fitted("lda")[1])
    model = mvgen.PCA(3).fit(X)
    library, turned = generate(model, dtype="float64").compile(), X.iloc[:, ::-1]
    named = turned.rename(columns=str)
    tables = [turned, [turned.iloc[0], X.iloc[1]], turned.iloc[0], X.add_prefix("x")]
    rows = list(X.add_prefix("x").iloc[:, ::-1].itertuples())
    for each in (by_name := mvgen.PCA(3).fit(X.add_prefix("x")), mvgen.compile(by_name)):
        np.testing.assert_allclose(each.transform(rows), model.transform(X), atol=1e-3)
    for table in [*tables, pa.table(named), pl.from_pandas(named)]:
        np.testing.assert_allclose(library.transform(table), model.transform(table), atol=1e-9)
