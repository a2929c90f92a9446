import re
from dataclasses import replace

import numpy as np
import pytest

import mvgen
from mvgen.codegen.wrapper import result_types
from mvgen.compiler.ir.linear import Linear
from mvgen.compiler.ir.validation import validate
from mvgen.compiler.options import Options
from mvgen.compiler.plan import plan
from tests.models import INTEGER_KINDS, fitted, plant_monitor, run, run_program, run_raw
from tests.pipelines import random_case
from tests.support import dataset, tecator, tool


@pytest.mark.parametrize("kind", INTEGER_KINDS)
def test_no_floating_point_in_the_object(generate, kind):
    code = generate(fitted(kind)[0], dtype="fixed")
    target = code.folder / "m.o"
    run(tool("arm-none-eabi-gcc"), "-mcpu=cortex-m0", "-O0", "-c", code.source, "-o", target)
    called = run("arm-none-eabi-nm", "-u", target).split()[1::2]
    assert all(re.fullmatch(r"__aeabi_l(mul|lsl|lsr|asr)|mem(cpy|set)", name) for name in called)


def worst_rows(model, width, random):
    """Every input at a rail, with the signs that drive each output furthest; and random signs."""
    centre, step = model.profile_.mean, 1e-3 * (model.profile_.high - model.profile_.low)
    signs = [np.ones(width), *random.choice([-1, 1], (20, width))]
    for function in {"predict", "transform"} & set(model.functions):
        if function == "transform" or model.classes_ is None:
            base = model.profile_.probes[0] if len(centre) > 1 else centre[None]
            answer = getattr(model, function)
            slopes = np.reshape(answer(base + np.diag(step)) - answer(base), (width, -1))
            signs += list(slopes.T)
    rails = np.where(np.vstack([signs, np.negative(signs)]) > 0, 32767, -32768)
    spikes = np.eye(width)[:4] * [[1], [-32768], [32767], [2]][:width]
    return np.vstack([rails, spikes, np.zeros(width)]).astype(np.int16)


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_worst_inputs_overflow_nothing(generate, seed):
    model, _ = random_case(seed, integers=True)
    code = generate(model, dtype="fixed", target=["portable", "cortex-m4", "avr"][seed % 3])
    interface = code.manifest["interface"]
    rows = worst_rows(model, model.n_features_in_, np.random.default_rng(seed))
    calls = ""
    for function in interface["functions"]:
        results = ", ".join(
            f"malloc({len(rows) * t.itemsize})" for t in result_types(interface, function)
        )
        calls += f"m_{function}_batch(x, {len(rows)}, {results}, NULL);"
    values = ", ".join(map(str, rows.ravel()))
    main = f"static const int16_t x[] = {{{values}}}; int main(void) {{ {calls} }}"
    checks = "-fsanitize=undefined,implicit-conversion"
    run_program(
        main, code, compiler=tool("clang"), flags=["-O1", checks, "-fno-sanitize-recover=all"]
    )

    # A narrowing cast wraps in silence, so the answers must be right as well.
    if model.functions[0] == "transform" or model.classes_ is None:
        function, library = model.functions[0], code.compile()
        real = np.array(interface["input_offset"]) + np.array(interface["input_scale"]) * rows
        status, (answers,) = library.run(function, real)
        expected = np.reshape(getattr(model, function)(real), answers.shape)[status == 0]
        size = np.maximum(np.abs(expected).max(axis=0, initial=0), model.profile_.spreads[function])
        assert (np.abs(answers[status == 0] - expected) < 1e-2 * size).all()


def test_the_proof_notices_a_format_that_is_too_narrow():
    program = plan(fitted("pls")[0], Options.named("fixed")).program
    validate(program)

    def with_less_shift(node):
        return replace(node, shift=node.shift - 2) if isinstance(node, Linear) else node

    with pytest.raises(OverflowError):
        validate(program.rewrite(with_less_shift))


def test_raw_adc_counts_go_straight_in(generate):
    X, y = tecator()
    counts = np.rint((X.to_numpy() - 2) * 8000)
    model = mvgen.Pipeline(mvgen.SNV(), mvgen.PLS(6)).fit(2 + counts / 8000, y)
    code = generate(model, dtype="fixed", input_scale=1 / 8000, input_offset=2)
    status, (answers,) = run_raw(code.compile(), "predict", counts.astype(np.int16))
    scale = code.manifest["interface"]["functions"]["predict"]["outputs"][0]["scale"]
    assert not status.any()
    assert (answers * scale)[:, 0] == pytest.approx(model.predict(2 + counts / 8000), abs=1e-2)
    assert repr(scale[0]) in code.header.read_text()


def test_input_range_spans_the_integers(generate):
    interface = generate(fitted("pls")[0], dtype="fixed", input_range=(0, 8)).manifest["interface"]
    assert interface["input_offset"] == [4] * 100
    assert interface["input_scale"] == pytest.approx([4 / 32766] * 100)


def test_saturation_gives_a_status_and_still_alarms(generate):
    library = generate(fitted("pls")[0], dtype="fixed").compile()
    jagged = np.resize(np.array([30000, -30000], np.int16), (1, 100))
    status, (_, q, outlier) = run_raw(library, "diagnose", jagged)
    assert (status[0], q[0, 0], outlier[0, 0]) == (2, 2**31 - 1, 1)

    library = generate(plant_monitor(), dtype="fixed").compile()
    with pytest.warns(UserWarning, match="saturated"):
        assert library.diagnose(plant_monitor().profile_.mean * 1000).outlier


@pytest.mark.parametrize("steps", [[], [mvgen.SavGol(9, 2, deriv=1)]])
def test_a_flat_row_is_refused(generate, steps):
    model = mvgen.Pipeline(*steps, mvgen.SNV(), mvgen.PLS(4)).fit(*tecator())
    library = generate(model, dtype="fixed", input_range=(0, 6)).compile()
    status, (y,) = run_raw(library, "predict", np.full((1, 100), 1234, np.int16))
    assert (status[0], y[0, 0]) == (-2, -(2**31))


def test_a_clipped_fault_is_never_lost(generate):
    train, fault = dataset("tep_d00_train"), dataset("tep_d04_test")
    model = mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(9), mvgen.Tree())
    model.fit(train, np.arange(len(train)) % 2)
    library = generate(model, dtype="fixed").compile()
    alarms = library.run("diagnose", fault)[1][2][:, 0] == 1
    assert (alarms & model.diagnose(fault).outlier).sum() >= model.diagnose(fault).outlier.sum() - 1
    status, (_, _, outlier) = run_raw(library, "diagnose", np.eye(52, dtype=np.int16) * 32767)
    assert (status == 2).all() and outlier.all()


def test_a_range_that_ruins_the_labels_fails(generate):
    model, X = fitted("lda")
    report = mvgen.verify(generate(model, dtype="fixed", input_range=(0, 1)), X)
    assert not report.ok and "input_range" in str(report)


def test_the_self_test_passes_though_the_range_clips_the_probes(generate):
    code = generate(fitted("pls")[0], dtype="fixed", input_range=(3, 3.1))
    assert code.compile().selftest() == 0


def test_a_lone_ppca_has_an_integer_form(generate):
    X = fitted("lda")[1]
    assert mvgen.verify(generate(mvgen.PPCA(2).fit(X), dtype="fixed"), X).ok


def test_a_range_is_never_invented_from_weights_alone(generate):
    with pytest.raises(mvgen.InputError, match="input_range"):
        generate(mvgen.Linear.from_arrays([1.0, 2.0, 3.0]), dtype="fixed")


def test_the_float_helpers(generate):
    model, X = fitted("snv")
    main = f"""int main(void) {{
        float readings[] = {{{", ".join(map(str, X[0]))}}};
        m_input_t x[M_N_INPUTS];
        m_output_t y[1];
        if (m_from_float(readings, x) || m_predict(x, y)) return 1;
        readings[3] = 100;
        printf("%g %d ", m_y_to_float(y, 0), m_from_float(readings, x));
        readings[2] = 0.0f / 0.0f;
        printf("%d", m_from_float(readings, x));
    }}"""
    printed = run_program(main, generate(model, dtype="fixed"), flags=["-DM_FLOAT_HELPERS"]).split()
    assert list(map(float, printed)) == pytest.approx([model.predict(X[0]), 2, -1], abs=0.1)


def test_the_float_helpers_pass_over_unused_readings(generate):
    X = np.random.default_rng(0).normal(size=(50, 4))
    model = mvgen.Pipeline(mvgen.Select([3, 1]), mvgen.Linear()).fit(X, X[:, 1] - X[:, 3])
    main = """int main(void) {
        float readings[] = {0.0f / 0.0f, 1.5f, 1e9f, 0.5f};
        m_input_t x[M_N_INPUTS];
        m_output_t y[1];
        if (m_from_float(readings, x) || m_predict(x, y)) return 1;
        readings[3] = readings[0];
        printf("%g %d", m_y_to_float(y, 0), m_from_float(readings, x));
    }"""
    printed = run_program(main, generate(model, dtype="fixed"), flags=["-DM_FLOAT_HELPERS"]).split()
    assert list(map(float, printed)) == pytest.approx([1, -1], abs=1e-2)
