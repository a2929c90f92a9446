import re

import numpy as np
import pytest

import mvgen
from mvgen import PLS, SNV, Pipeline, SavGol
from tests.models import KINDS, fitted, run, run_program
from tests.support import dataset, spectra, tecator, tool, wine


def test_corn_moves_to_another_instrument(generate):
    chain = Pipeline(SNV(), SavGol(15, 2, deriv=1), PLS(8))
    code = generate(chain.fit(*spectra("corn_m5")[:2]), updatable=True)
    X, y, _ = spectra("corn_mp5")
    stale = chain.predict(X)
    code.export_params(chain.fit(X, y), code.folder / "mp5.bin")
    X.to_numpy(np.float32).tofile(code.folder / "rows.bin")
    main = """
    static m_params params;
    static float x[80][M_N_INPUTS], y[80];
    int main(void) {
        if (!fread(&params, sizeof params, 1, fopen("FOLDER/mp5.bin", "rb"))) return 1;
        if (!fread(x, sizeof x, 1, fopen("FOLDER/rows.bin", "rb"))) return 1;
        if (m_params_check(&params) || m_predict_batch_with(&params, x[0], 80, y, NULL)) return 2;
        for (int i = 0; i < 80; ++i) printf("%.9g ", y[i]);
    }"""
    answers = np.array(run_program(main.replace("FOLDER", str(code.folder)), code).split(), float)
    assert answers == pytest.approx(chain.predict(X.astype(np.float32)), abs=1e-4 * y.std())
    assert np.abs(answers - stale).mean() > y.std() / 2


@pytest.mark.parametrize("target", ["portable", "native"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "forest" not in kind])
def test_no_code_depends_on_the_first_models_values(generate, kind, target):
    first, rows = fitted(kind)
    X, y = tecator() if rows.shape[1] == 100 else wine()
    refit = first.unfitted().fit(X[::2] * 0.9, y[::2])
    options = {"dtype": "float64", "target": target, "updatable": True}
    code, other = generate(first, **options), generate(refit, **options)
    logic = [
        re.search("(?s)- The model -.*- Self-test", c.source.read_text())[0] for c in (code, other)
    ]
    assert logic[0] == logic[1]

    library = code.compile().with_params(code.export_params(refit))
    for function in refit.functions:
        ours, theirs = (getattr(each, function)(rows * 0.9) for each in (library, refit))
        pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
        for a, b in pairs:
            np.testing.assert_allclose(a, b, 1e-7, 1e-9)


def test_a_functions_result_can_be_exported(generate):
    X = wine()[0].to_numpy()
    code = generate(mvgen.pca(X[::2], num_components=2), updatable=True)
    refit = mvgen.pca(X, num_components=2)
    scores = code.compile().with_params(code.export_params(refit)).transform(X)
    assert scores == pytest.approx(refit.score, abs=1e-3)


def test_every_corruption_of_a_block_is_noticed(generate):
    model = fitted("lda")[0]
    code = generate(model, updatable=True)
    library, block, random = code.compile(), code.export_params(model), np.random.default_rng(0)
    assert library.params_check(block) == 0
    for bit in range(8 * len(block)):
        damaged = bytearray(block)
        damaged[bit // 8] ^= 1 << bit % 8
        assert library.params_check(bytes(damaged)) == -4
    others = [block[:-8], block + bytes(8), bytes(len(block))]
    others += [block[:4] + random.bytes(len(block) - 4) for _ in range(500)]
    assert all(library.params_check(other) == -4 for other in others)
    with pytest.raises(ValueError, match="corrupt"):
        library.with_params(others[-1])


def test_a_block_of_the_same_size_for_other_columns_is_refused(generate):
    X, y = tecator()
    first, second = (Pipeline(mvgen.Select(range(i, i + 9)), PLS(2)).fit(X, y) for i in (0, 1))
    code = generate(first, updatable=True)
    foreign = generate(second, updatable=True).export_params(second)
    assert len(foreign) == len(code.export_params(first))
    assert code.compile().params_check(foreign) == -4
    with pytest.raises(mvgen.InputError, match="layout"):
        code.export_params(second)


def test_refits_that_do_not_fit(generate, tmp_path):
    X, y = wine()
    code = generate(mvgen.Tree(max_depth=1).fit(X, y), updatable=True)
    noise = np.random.default_rng(0).integers(1, 4, len(X))
    with pytest.raises(mvgen.InputError, match="room for 32"):
        code.export_params(mvgen.Tree(min_parent_size=2).fit(X, noise))
    with pytest.raises(mvgen.InputError, match="classes"):
        code.export_params(mvgen.Tree().fit(X, y + 1))
    with pytest.raises(mvgen.InputError, match="input names"):
        code.export_params(mvgen.Tree().fit(X.iloc[:, ::-1], y))
    with pytest.raises(mvgen.InputError, match="updatable=True"):
        generate(code.model).export_params(code.model)
    (tmp_path / "notes").write_text("not a block")
    with pytest.raises(mvgen.InputError, match="not a parameter block"):
        code.export_params(code.model, tmp_path / "notes")


@pytest.mark.parametrize("named", [True, False])
def test_a_block_for_another_response_is_refused(generate, named):
    X, table = tecator()[0], dataset("tecator")
    codes = [
        generate(
            PLS(5).fit(X, table[y] if named else table[y].values),
            "m" if named else y,
            updatable=True,
        )
        for y in ("fat", "water")
    ]
    own, other = (code.export_params(code.model) for code in codes)
    assert [codes[0].compile().params_check(block) for block in (own, other)] == [0, -4]


@pytest.mark.parametrize(
    "steps", [[PLS(13)], [mvgen.Absorbance(), SNV(), PLS(10)], [SNV(), PLS(15)]], ids=str
)
def test_a_refit_keeps_the_forms_that_late_components_need(generate, steps):
    X, y = tecator()
    code = generate(Pipeline(*steps).fit(X[:120], y[:120]), updatable=True)
    assert mvgen.verify(code, X).ok
    refit = Pipeline(*steps).fit(X, y)
    scores = code.compile().with_params(code.export_params(refit, X=X)).transform(X)
    error = np.abs(scores - refit.transform(X.astype(np.float32)))
    assert (error < 1e-4 * refit.profile_.spreads["transform"]).all()


def test_a_refit_that_would_not_verify_is_not_exported(generate, tmp_path):
    X = np.random.default_rng(0).standard_normal((200, 8))
    code = generate(PLS(3).fit(X, X[:, 0]), updatable=True)
    with pytest.raises(mvgen.InputError, match=r"(?s)does not verify.*input_offset"):
        code.export_params(PLS(3).fit(X + 1e7, X[:, 0]), tmp_path / "refit.bin")
    assert not (tmp_path / "refit.bin").exists()


@pytest.mark.parametrize("kind, dtype", [("pca_tree", "float32"), ("tied_forest", "float64")])
def test_a_big_endian_chip(generate, kind, dtype):
    model, X = fitted(kind)
    code = generate(model, dtype=dtype, updatable=True)
    big, little = (list(code.export_params(model, byteorder=order)) for order in ("big", "little"))
    (code.folder / "main.c").write_text(f"""#include "m.h"
    static const union {{ uint8_t bytes[sizeof(m_params)]; m_params params; }}
        big = {{{{{str(big)[1:-1]}}}}}, little = {{{{{str(little)[1:-1]}}}}};
    static const m_input_t x[] = {{{str(X[0].tolist())[1:-1]}}};
    int main(void) {{
        int32_t label;
        return m_selftest() || m_params_check(&big.params) || !m_params_check(&little.params) ||
               m_predict_with(&big.params, x, &label) || label != {model.class_indices(X[0])};
    }}""")
    program = code.folder / "main"
    run(
        tool("powerpc-linux-gnu-gcc"), "-static", code.source, code.folder / "main.c", "-o", program
    )
    run(tool("qemu-ppc"), program)
