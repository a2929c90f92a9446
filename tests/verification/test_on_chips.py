"""Generated code on emulated chips."""

import re
from functools import cache

import numpy as np
import pytest

import mvgen
from mvgen import PCA, PLS, SNV, Pipeline, SavGol, Standardize, Tree
from mvgen.codegen.wrapper import result_types, to_inputs
from mvgen.verification.emulators.calls import Calls
from mvgen.verification.emulators.runner import run_on_chip
from tests.models import fitted, plant_monitor, run, run_raw
from tests.support import credit, dataset, plant_runs, spectra, tool
from tests.verification.firmware import boot_in_qemu

COMPILERS = {
    "cortex-m0": "arm-none-eabi-gcc",
    "cortex-m4": "arm-none-eabi-gcc",
    "rv32imc": "riscv64-unknown-elf-gcc",
    "avr": "avr-gcc",
}


def case(kind):
    if kind == "plant":
        return plant_monitor(), plant_runs().to_numpy()[::130]
    model, X = fitted(kind)
    return model, X[::8]


@pytest.mark.parametrize("toolchain", ["gnu", "zig"])
@pytest.mark.parametrize("chip", ["cortex-m0", "cortex-m4", "rv32imc"])
@pytest.mark.parametrize("kind", ["snv", "pca_tree", "plant"])
def test_models_verify_on_32_bit_chips(generate, kind, chip, toolchain):
    tool(COMPILERS[chip])
    model, X = case(kind)
    report = mvgen.verify(generate(model, target=chip), X, on=chip, toolchain=toolchain)
    assert report.ok, report
    assert all(cost.ram_bytes == 0 for cost in report.costs)
    assert report.stack_bytes < 256 and report.flash_bytes > 400 and report.instructions > 100


@pytest.mark.parametrize(
    "kind, options",
    [
        ("gaps", {}),
        ("preprocessing", {}),
        ("forest", {}),
        ("lda", {"dtype": "float64", "updatable": True}),
        ("msc", {"dtype": "fixed", "target": "cortex-m4"}),
    ],
)
def test_the_other_operations_on_a_chip(generate, kind, options):
    model, X = case(kind)
    report = mvgen.verify(generate(model, **options), X, on="cortex-m4")
    assert report.ok, report
    assert all(cost.ram_bytes == 0 for cost in report.costs)


@pytest.mark.parametrize(
    "kind, chip",
    [
        ("snv", "avr"),
        ("pca_tree", "avr"),
        ("plant", "avr"),
        ("lda", "avr"),
        ("gaps", "avr"),
        ("forest", "atmega2560"),
    ],
)
def test_models_verify_on_avr(generate, kind, chip):
    tool("simavr")
    model, X = case(kind)
    report = mvgen.verify(generate(model, target="avr"), X, on=chip)
    assert report.ok, report


def test_weights_beyond_an_avrs_ram_run_from_flash(generate):
    tool("simavr")
    model = PCA(5).fit(np.random.default_rng(0).standard_normal((50, 128)))
    report = mvgen.verify(generate(model, target="avr"), on="avr")
    assert report.ok and report.ram_bytes == 0, report
    assert re.search(r"RAM", str(mvgen.verify(generate(model), on="avr")))


@pytest.mark.parametrize("shape", [(400, 15), (400, 40)])
def test_a_model_too_big_for_the_chip_says_so(generate, shape):
    tool("simavr")
    model = PCA(shape[1]).fit(np.random.default_rng(0).standard_normal((50, shape[0])))
    report = mvgen.verify(generate(model, target="avr"), on="avr")
    assert not report.ok
    assert re.search(r"\d,\d{3}\s.*32,768", str(report), re.DOTALL)


def test_float64_is_refused_on_avr(generate):
    with pytest.raises(mvgen.InputError, match="32 bits"):
        mvgen.verify(generate(fitted("tree")[0], dtype="float64"), on="avr")


@pytest.mark.parametrize("kind", ["pls", "snv", "msc", "pca_tree", "plant"])
def test_integer_code_gives_the_same_bits_everywhere(generate, kind):
    model, X = case(kind)
    portable = generate(model, dtype="fixed")
    interface, library = portable.manifest["interface"], portable.compile()
    rails = np.random.default_rng(0).choice([-32768, 32767], (4, X.shape[1])).astype(np.int16)
    rows = np.vstack([to_inputs(interface, X)[0], rails, np.zeros_like(rails[:1])])
    calls = [
        Calls(f"m_{name}", rows, tuple(dtype.itemsize for dtype in result_types(interface, name)))
        for name in library.functions
    ]
    for target, compiler in COMPILERS.items():
        tool(compiler)
        source = generate(model, dtype="fixed", target=target).source
        outcomes = run_on_chip(
            "atmega2560" if target == "avr" else target, [source], calls
        ).outcomes
        for name, outcome in zip(library.functions, outcomes, strict=True):
            status, outputs = run_raw(library, name, rows)
            assert (outcome.status == status).all()
            assert (np.hstack(outcome.outputs).view("<i4") == np.hstack(outputs)).all(), target


@pytest.mark.parametrize("steps", [[], [mvgen.Absorbance(100), SNV(), SavGol(15, 2, deriv=1)]])
def test_2048_channels_need_under_1_kb_of_stack(generate, steps):
    random = np.random.default_rng(0)
    X = 50 + random.standard_normal((40, 2048)).cumsum(axis=1) / 10
    code = generate(Pipeline(*steps, PLS(5)).fit(X, X[:, 700]))
    calls = Calls("m_predict", X[:2].astype(np.float32), (4,))
    outcome = run_on_chip("cortex-m4", [code.source], [calls]).outcomes[0]
    assert outcome.stack_bytes < 256 and not outcome.status.any()


@cache
def work(name):
    X, y, _ = spectra("gasoline")
    steps = {"pls": [PLS(10)], "snv": [SNV(), SavGol(15, 2, deriv=1), PLS(10)], "tree": [Tree()]}
    if name == "pca":
        X = dataset("tep_d00_train")
    elif name == "tree":
        X, y = (part[100:] for part in credit())
        X = mvgen.pca(X, num_components=2).score
    return Pipeline(*steps.get(name, [Standardize(), PCA(12)])).fit(X, y), np.asarray(X)[::8]


@pytest.mark.parametrize(
    "name, dtype, chip, instructions, flash",
    [
        # Where docs/benchmarks.md marks a target as missed, these hold what is reached.
        ("pca", "float32", "cortex-m4", 1650, 3300),
        ("pca", "float32", "cortex-m0", 125_000, None),
        ("pca", "fixed", "cortex-m4", 1200, 2000),
        ("pca", "fixed", "cortex-m0", 5500, None),
        ("pls", "float32", "cortex-m4", 2400, 3500),
        ("pls", "float32", "cortex-m0", 110_000, None),
        ("pls", "fixed", "cortex-m4", 1400, 1750),
        ("pls", "fixed", "cortex-m0", 4700, None),
        ("snv", "float32", "cortex-m4", 5000, 4500),
        ("snv", "fixed", "cortex-m4", 2300, 2250),
        ("snv", "fixed", "cortex-m0", 15_000, None),
        ("tree", "float32", "cortex-m4", 59, 8400),
        ("tree", "float32", "cortex-m0", 63, None),
        ("tree", "fixed", "cortex-m4", 50, 8000),
        ("tree", "fixed", "cortex-m0", 58, None),
    ],
)
def test_instruction_and_flash_budgets(generate, name, dtype, chip, instructions, flash):
    tool(COMPILERS[chip])
    model, X = work(name)
    code = generate(model, dtype=dtype, target=chip)
    interface, function = code.manifest["interface"], model.functions[0]
    size = result_types(interface, function)[0].itemsize
    calls = Calls(f"m_{function}", to_inputs(interface, X)[0], (size,))
    outcome = run_on_chip(chip, [code.source], [calls], "gnu").outcomes[0]
    assert not outcome.status.any() and outcome.ram_bytes == 0
    assert outcome.instructions.mean() <= instructions
    assert flash is None or outcome.flash_bytes <= flash


def test_the_example_boots_as_whole_firmware(generate):
    model = fitted("snv")[0]
    code = generate(model)
    status, printed = boot_in_qemu([code.folder / "m_example.c", code.source])
    assert (status, printed.splitlines()[0]) == (0, "self-test passed")
    expected = model.predict(model.profile_.probes[0])
    assert float(printed.split("=")[1]) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("kind, dtype", [("snv", "float32"), ("pca_tree", "fixed")])
def test_the_arduino_sketch_builds(generate, kind, dtype, tmp_path):
    libraries = (
        generate(fitted(kind)[0], dtype=dtype, target="avr", arduino=True).folder / "arduino"
    )
    (build := tmp_path / "build").mkdir()
    printed = run(
        tool("arduino-builder"),
        *("-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"),
        *("-tools", "/usr/bin", "-libraries", libraries, "-fqbn", "arduino:avr:uno"),
        # Debian's core uses a name that its avr-gcc defines for C alone.
        *("-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"),
        *("-build-path", build, libraries / "m/examples/m_example/m_example.ino"),
    )
    assert int(re.search(r"Global variables use (\d+) bytes", printed)[1]) < 800
