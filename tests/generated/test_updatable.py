import re

import numpy as np
import pytest

import mvgen
from mvgen import PLS, SNV, Pipeline, SavGol
from tests.generated.models import KINDS, fitted, run_program
from tests.support import spectra, tecator, wine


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
        re.search("(?s)-- Helpers.*-- Self-test", c.source.read_text())[0] for c in (code, other)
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
