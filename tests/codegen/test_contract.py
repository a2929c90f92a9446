"""What is promised of all generated C."""

import re
import sys

import numpy as np
import pytest

import mvgen
from tests.models import INTEGER_KINDS, KINDS, WARNINGS, fitted, run, run_program
from tests.support import tool, wine

FORMS = (
    [(kind, {}) for kind in KINDS]
    + [(kind, {"dtype": "float64", "updatable": True}) for kind in KINDS]
    + [(kind, {"target": "native"}) for kind in KINDS]
    + [(kind, {"dtype": "fixed"}) for kind in INTEGER_KINDS]
    + [(kind, {"dtype": "fixed", "target": "cortex-m4"}) for kind in ("snv", "lda")]
    + [(kind, {"target": "avr"}) for kind in ("snv", "tree", "gaps")]
)
every_form = pytest.mark.parametrize("kind, options", FORMS, ids=str)

# Buffers come from malloc at their exact sizes, so that the sanitizer sees any overrun.
EXERCISE = """
#include <string.h>
static const m_input_t special[] = {SPECIAL};
int main(void) {
    const size_t n = 37, width = M_N_INPUTS;
    m_input_t *x = malloc(n * width * sizeof *x);
    int8_t *status = malloc(n);
    FILE *file = fopen("ROWS", "rb");
    if (fread(x, sizeof *x, n * width, file) != n * width) return 2;
    fclose(file);
    for (size_t i = 0; i < sizeof special / sizeof *special; ++i)
        x[(20 + i) * width + i] = special[i];
    CALLS
    free(x);
    free(status);
    return m_selftest();
}
"""


@every_form
def test_no_warning_in_c99_or_cpp(generate, kind, options):
    code = generate(fitted(kind)[0], **options)
    example = code.folder / "m_example.c"
    common = [*WARNINGS, "-DM_FLOAT_HELPERS"]
    run(tool("gcc"), "-std=c99", "-O2", *common, "-c", code.source, "-o", code.folder / "m.o")
    run(tool("clang"), "-std=c99", *common, "-Wvla", "-fsyntax-only", code.source, example)
    for compiler in ("g++", "clang++"):
        run(tool(compiler), "-xc++", "-std=c++11", *common, "-fsyntax-only", code.source, example)

    symbols = [line.split()[-2:] for line in run("nm", code.folder / "m.o").splitlines()]
    assert {name for kind, name in symbols if kind == "U"} <= {
        "memcpy",
        "memset",
        "__stack_chk_fail",
    }
    assert all(name.startswith("m_") for kind, name in symbols if kind in "TR")
    sections = run("size", "-A", code.folder / "m.o")
    assert not re.search(r"^\.(data|bss) +[1-9]", sections, re.MULTILINE)


@every_form
def test_sanitizers_find_nothing(generate, kind, options):
    model, X = fitted(kind)
    code = generate(model, **options)
    interface = code.manifest["interface"]
    mvgen.codegen.wrapper.to_inputs(interface, X[:37])[0].tofile(code.folder / "rows")
    calls = ""
    for function in interface["functions"]:
        sizes = [t.itemsize for t in mvgen.codegen.wrapper.result_types(interface, function)]
        names = [f"r{i}" for i in range(len(sizes))]
        calls += "{" + "".join(f"void *r{i} = malloc(n * {size});" for i, size in enumerate(sizes))
        for status in ("status", "NULL"):
            calls += f"m_{function}_batch(x, n, {', '.join(names)}, {status});"
        calls += "".join(f"free({name});" for name in names) + "}\n"
    special = "-32768, 32767" if interface["dtype"] == "fixed" else "0.0 / 0.0, 1.0 / 0.0, 3e38"
    main = EXERCISE.replace("SPECIAL", special).replace("CALLS", calls)
    compiler = tool("clang" if KINDS.index(kind) % 2 else "gcc")
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    main = main.replace("ROWS", str(code.folder / "rows"))
    assert run_program(main, code, compiler=compiler, flags=flags) == ""


@pytest.mark.parametrize("compiler", ["gcc", "clang", f"{sys.executable} -m ziglang cc"])
@pytest.mark.parametrize("kind", ["pls", "snv", "pca_tree"])
def test_fast_math_keeps_the_checks(generate, kind, compiler):
    result = "int32_t" if kind == "pca_tree" else "float"
    main = f"""
    #include <string.h>
    int main(int argc, char **argv) {{
        const uint32_t bad[] = {{0x7FC00000u, 0x7F800000u, 0xFF800000u}};
        float x[M_N_INPUTS];
        {result} y;
        for (unsigned k = 0; k < 3 * M_N_INPUTS; ++k) {{
            for (unsigned j = 0; j < M_N_INPUTS; ++j) x[j] = (float)(j * j % 7 + argc);
            memcpy(&x[k / 3], &bad[k % 3], 4);
            if (m_predict(x, &y) >= 0) printf("answered %u\\n", k);
        }}
        for (unsigned j = 0; j < M_N_INPUTS; ++j) x[j] = 0.1f * (float)argc;
        printf("%d", m_predict(x, &y));
    }}"""
    flat = run_program(main, generate(fitted(kind)[0]), compiler=compiler, flags=["-ffast-math"])
    assert flat == ("-2" if kind == "snv" else "0")


def test_rows_without_an_answer(generate):
    model, X = fitted("snv")
    rows = np.tile(X[0], (5, 1))
    rows[1], rows[2, 7], rows[3, 99], rows[4, 3] = 0.1, np.nan, -np.inf, 1e20
    status, (y,) = generate(model).compile().run("predict", rows)
    assert status.tolist() == [0, -2, -1, -1, -1]
    assert np.isnan(y[1:]).all()
    assert np.isnan(model.predict(rows[1:4])).all()


def test_a_column_without_weight_is_still_checked_and_a_dropped_one_is_not(generate):
    beta = mvgen.Linear.from_arrays([1.0, 2.0, 0.0])
    model = mvgen.Pipeline(mvgen.Select([0, 1]), beta).fit(np.random.default_rng(0).random((9, 3)))
    main = """int main(int argc, char **argv) {
        const union { uint32_t bits; float value; } nan = {0x7FC00000u * (unsigned)argc};
        const float used[] = {1, nan.value, 1}, dropped[] = {1, 1, nan.value};
        float y;
        printf("%d ", m_predict(used, &y));
        printf("%d", m_predict(dropped, &y));
    }"""
    assert run_program(main, generate(model), flags=["-ffast-math"]) == "-1 0"


def test_two_models_link_together(generate):
    codes = generate(fitted("snv")[0], "fat"), generate(fitted("lda")[0], "wine", dtype="fixed")
    assert run_program("int main(void) { return fat_selftest() || wine_selftest(); }", *codes) == ""


def test_uncalled_functions_cost_no_flash(generate):
    code = generate(fitted("snv")[0])
    main = "int main(void) { static float x[100], y; return fat_status(x, &y); }"
    main = main.replace("fat_status(x, &y)", "m_predict(x, &y) != M_FLAT")
    run_program(main, code, flags=["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"])
    kept = run("nm", code.folder / "main")
    assert "response_weights" in kept
    assert not re.search("scores|rebuilt|test_rows|m_diagnose", kept)


def test_the_same_model_gives_the_same_bytes(generate):
    model = fitted("snv")[0]
    first = generate(model, arduino=True).folder
    second = generate(mvgen.load(first / "m.mvgen"), arduino=True).folder
    files = [path.relative_to(first) for path in first.rglob("*.*")]
    assert len(files) == 13
    assert all((first / path).read_bytes() == (second / path).read_bytes() for path in files)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_literals_are_exact(dtype):
    bits = np.random.default_rng(0).bytes(80_000)
    values = np.frombuffer(bits, dtype)
    values = values[np.isfinite(values)]
    text = mvgen.codegen.text.literals(values)
    assert np.array_equal(np.array([t.rstrip("f") for t in text]).astype(dtype), values)
    assert all(re.search("[.e]", each) for each in text)


def test_the_c_holds_no_training_row(generate):
    X, _ = wine()
    code = generate(fitted("lda")[0], dtype="float64")
    text = re.sub(r"\s+", " ", code.source.read_text() + (code.folder / "m_example.c").read_text())
    assert not any(", ".join(map(repr, row[:6])) in text for row in X.to_numpy().tolist())


HOSTILE = [
    "*/",
    '"; rm',
    "<script>",
    "=1+1",
    "温度",
    "??/",
    "a\nb\\",
    "/*",
    "'''\"\"\"",
    "%s",
    "\u202e7",
]


@pytest.mark.parametrize("dtype", ["float32", "fixed"])
def test_users_text_stays_text(generate, dtype):
    X, _ = wine()
    X = X.iloc[:, : len(HOSTILE)].set_axis(HOSTILE, axis=1)
    labels = np.array(HOSTILE)[X.iloc[:, 0].rank(method="first").astype(int) // 17]
    for model in (mvgen.Tree(min_parent_size=2).fit(X, labels), mvgen.PLS(2).fit(X, X.iloc[:, :7])):
        code = generate(model, dtype=dtype)
        run(tool("gcc"), "-std=c99", *WARNINGS, "-fsyntax-only", code.source)
        assert mvgen.verify(code, X).ok
        script = "import m; print(ascii(m.INTERFACE['input_names']), m.selftest())"
        assert run(sys.executable, "-c", script, cwd=code.folder) == f"{HOSTILE!a} 0\n"
        if model.classes_ is not None:
            library = code.compile()
            assert [library.class_name(i) for i in range(12)] == [*sorted(HOSTILE), None]


@pytest.mark.parametrize("name", ["int", "2x", "a-b", "class", "_x", "", "a\n", "math", "../m"])
def test_names_that_c_cannot_take(generate, name, tmp_path):
    with pytest.raises(mvgen.InputError, match=re.escape(repr(name))):
        generate(fitted("tree")[0], name)
    assert not list(tmp_path.iterdir())


def test_cmake_builds_the_example_and_a_project_that_uses_it(generate, tmp_path):
    code = generate(fitted("lda")[0])
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(firmware C)\nadd_subdirectory(code0)\n"
        "add_executable(m_example code0/m_example.c)\ntarget_link_libraries(m_example mvgen::m)\n"
    )
    for source in (code.folder, tmp_path):
        run(tool("cmake"), "-S", source, "-B", source / "build")
        run(tool("cmake"), "--build", source / "build")
        assert run(source / "build" / "m_example").startswith("self-test passed\nclass: ")
