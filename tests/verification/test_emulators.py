"""The cross-compilers and emulators, on C and assembly whose behaviour is known by hand."""

import re
from dataclasses import replace

import numpy as np
import pytest

from mvgen.errors import InputError, ToolchainError
from mvgen.targets.catalogue import CHIPS
from mvgen.verification.emulators.calls import Calls, ChipFailure
from mvgen.verification.emulators.runner import run_on_chip
from tests.support import tool
from tests.verification.firmware import FAULT_EXIT_CODE, boot_in_qemu

CORES = ["cortex-m0", "cortex-m4", "rv32imc"]
BUILDS = [(chip, toolchain) for chip in CORES for toolchain in ("gnu", "zig")]
BUILDS += [("avr", "gnu"), ("atmega2560", "gnu")]
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("math", "stdbool", "stdint", "string"))
HEADERS += """
#ifdef __AVR__
#include <avr/pgmspace.h>
#else
#define PROGMEM
#define pgm_read_byte(address) (*(address))
#endif
"""
WORDS = np.arange(1, 7, dtype=np.int32).reshape(3, 2)


@pytest.fixture
def run(tmp_path):
    def build_and_run(chip, text, *calls, toolchain="gnu", suffix=".c", **options):
        if toolchain == "gnu":
            tool(CHIPS[chip].family.gcc)
        source = tmp_path / f"code{suffix}"
        source.write_text((HEADERS if suffix == ".c" else "") + text + "\n")
        return run_on_chip(chip, [source], calls, toolchain, **options)

    return build_and_run


ARITHMETIC = """
int singles(const float x[4], float y[3]) {
    uint32_t bits;
    memcpy(&bits, x, sizeof bits);
    y[0] = sqrtf(x[0]) + log10f(x[1]) + expf(x[2]) / fabsf(-x[3]);
    y[1] = NAN;
    y[2] = -INFINITY;
    return (int)(bits >> 23) - 129;
}
int doubles(const double x[4], double *y) {
    *y = sqrt(x[0]) + log10(x[1]) + exp(x[2]) / fabs(-x[3]);
    return 0;
}
int divide_with(const int64_t *offset, const int64_t x[2], int64_t *quotient, int64_t *rest) {
    *quotient = x[0] / x[1] + *offset;
    *rest = x[0] % x[1];
    return (int)((uintptr_t)offset % 8);
}
static volatile int given = 40, cleared;
int selftest(void) { return given + cleared; }
"""


@pytest.mark.parametrize(("chip", "toolchain"), BUILDS)
def test_arithmetic_agrees_with_numpy(run, chip, toolchain):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, (40, 4)).astype(np.float32)
    pairs = rng.integers(1, [2**62, 2**40], (40, 2))
    double = np.dtype(np.float32 if chip.startswith("a") else np.float64)
    singles, doubles, divide, selftest = run(
        chip,
        ARITHMETIC,
        Calls("singles", np.asfortranarray(x.astype(">f4")), (12,)),
        Calls("doubles", x.astype(double), (double.itemsize,)),
        Calls("divide_with", pairs, (8, 8), block=(7).to_bytes(8, "little") + b"odd"),
        Calls("selftest", None, ()),
        toolchain=toolchain,
    ).outcomes

    a, b, c, d = x.astype(float).T
    expected = np.sqrt(a) + np.log10(b) + np.exp(c) / d
    both_specials = np.broadcast_arrays(expected, np.nan, -np.inf)
    np.testing.assert_allclose(singles.outputs[0].view("<f4").T, both_specials, rtol=2e-6)
    np.testing.assert_array_equal(singles.status, np.floor(np.log2(a)) - 2)
    tolerance = 16 * np.finfo(double).eps
    np.testing.assert_allclose(doubles.outputs[0].view(double)[:, 0], expected, rtol=tolerance)
    quotient, rest = (output.view("<i8")[:, 0] for output in divide.outputs)
    np.testing.assert_array_equal([quotient - 7, rest], np.divmod(*pairs.T))
    assert not divide.status.any()
    assert selftest.status.tolist() == [40]
    assert selftest.ram_bytes == (4 if chip.startswith("a") else 8)


THUMB = """
.syntax unified
.thumb
.global f
.thumb_func
f:  push {r4, lr}
    ldr r4, [r0]
1:  bl leaf
    subs r4, #1
    bne 1b
    pop {r4, pc}
.thumb_func
leaf:
    %s
    bx lr
"""
IT_BLOCK = "cmp r4, #2; itete eq; moveq r0, #1; movwne r0, #999; addeq r0, #1; addne.w r0, r0, #1"
RISCV = """
.global f
f:  addi sp, sp, -16
    sw ra, 0(sp)
    lw a2, 0(a0)
1:  jal leaf
    addi a2, a2, -1
    bnez a2, 1b
    lw ra, 0(sp)
    addi sp, sp, 16
    ret
leaf:
    mul a0, a2, a2
    ret
"""
AVR = """
.global f
f:  push r28
    movw r30, r24
    ld r28, Z
1:  call leaf
    dec r28
    brne 1b
    pop r28
    ret
leaf:
    cpse r28, r28
    lds r24, 0x200 ; skipped, and so never executed
    ret
"""


@pytest.mark.parametrize(
    ("chip", "assembly", "fixed", "per_turn", "stack", "flash"),
    [
        ("cortex-m0", THUMB % "nop", 3, 5, 8, 18),
        ("cortex-m4", THUMB % IT_BLOCK, 3, 10, 8, 32),
        ("rv32imc", RISCV, 6, 5, 16, 26),
        ("avr", AVR, 5, 5, 5, 26),
        ("atmega2560", AVR, 5, 5, 7, 26),
    ],
    ids=[*CORES, "avr", "atmega2560"],
)
def test_counts_equal_those_made_by_hand(run, chip, assembly, fixed, per_turn, stack, flash):
    turns = np.arange(1, 41, dtype=np.int32)
    (outcome,) = run(chip, assembly, Calls("f", turns, ()), suffix=".s").outcomes
    np.testing.assert_array_equal(outcome.instructions, fixed + per_turn * turns)
    assert (outcome.stack_bytes, outcome.flash_bytes, outcome.ram_bytes) == (stack, flash, 0)


def test_a_straight_run_across_pages_is_counted_once(run):
    leaf = "nop; .rept 3000; cmp r4, #2; it eq; addeq.w r0, r0, #1; nop; .endr"
    (outcome,) = run("cortex-m4", THUMB % leaf, Calls("f", WORDS, ()), suffix=".s").outcomes
    np.testing.assert_array_equal(outcome.instructions, 3 + 12_005 * WORDS[:, 0])


@pytest.mark.parametrize(
    ("chip", "assembly"),
    [
        ("cortex-m0", THUMB % ".inst.w 0xfb94f0f4 @ sdiv r0, r4, r4"),
        ("cortex-m0", THUMB % "adds r1, r0, #1; ldr r1, [r1]"),
        ("cortex-m4", THUMB % ".inst.w 0xee300b00 @ vadd.f64 d0, d0, d0"),
        ("rv32imc", RISCV.replace("mul a0, a2, a2", ".word 0x00007053 # fadd.s f0, f0, f0")),
    ],
    ids=["m0-divide", "m0-unaligned", "m4-double", "rv32-float"],
)
def test_a_core_refuses_what_the_real_one_lacks(run, chip, assembly):
    with pytest.raises(ChipFailure, match=f"instruction or alignment that the {chip} lacks"):
        run(chip, assembly, Calls("f", WORDS, ()), suffix=".s")


@pytest.mark.parametrize("toolchain", ["gnu", "zig"])
def test_the_m4_fuses_inlines_memcpy_and_has_its_intrinsics(run, toolchain):
    text = """
    #include <arm_acle.h>
    int fused(const float x[3], float *y) { *y = x[0] * x[1] + x[2]; return 0; }
    int dual(const int16_t x[2]) { int32_t w; memcpy(&w, x, 4); return __smlad(w, w, 0); }
    """
    lost_unless_fused = np.float32([[1 + 2**-20, 1 - 2**-20, -1]])
    calls = Calls("fused", lost_unless_fused, (4,)), Calls("dual", np.int16([[3, -4, 0]]), ())
    fused, dual = run("cortex-m4", text, *calls, toolchain=toolchain).outcomes
    assert fused.outputs[0].view("<f4").item() == -(2.0**-40)
    assert (dual.status.item(), dual.instructions.item(), dual.stack_bytes) == (25, 4, 0)


@pytest.mark.parametrize(("chip", "toolchain"), [*BUILDS[:2], BUILDS[4], BUILDS[6]])
def test_each_function_is_measured_alone(run, chip, toolchain):
    text = """
    static const uint8_t a[1000] PROGMEM = {1, 2, 3}, b[3000] PROGMEM = {4, 5, 6};
    int small(const uint8_t *x) { return pgm_read_byte(a + *x); }
    int large(const uint8_t *x) {
        volatile uint8_t scratch[SCRATCH];
        for (int i = 0; i < SCRATCH; i++) scratch[i] = pgm_read_byte(b + i);
        return scratch[*x];
    }
    """
    calls = [Calls(symbol, np.uint8([0, 2] * 200), ()) for symbol in ("small", "large")]
    result = run(chip, text, *calls, toolchain=toolchain, flags=["-DSCRATCH=700"])
    small, large = result.outcomes
    assert (small.status.tolist(), large.status.tolist()) == ([1, 3] * 200, [4, 6] * 200)
    assert 1000 < small.flash_bytes < 1050 and 3000 < large.flash_bytes < 3500
    assert small.stack_bytes <= 2 and 700 <= large.stack_bytes < 740
    assert small.ram_bytes == large.ram_bytes == 0
    assert ("zig" if toolchain == "zig" else "gcc") in result.compiler


@pytest.mark.parametrize("chip", ["cortex-m0", "rv32imc", "avr"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("y[2] = 0", "wrote outside its output 1, at byte 8"),
        ("y[-1] = 0", "wrote (before the start of an output|outside its input)"),
        ("x[1] = 0", "wrote to its input, at byte 4"),
        ("for (;;) {}", "did not return within 100,000 instructions"),
        ("*(volatile char *)0x3000 = 0", "crashed"),
        ("((void (*)(void))(uintptr_t)(x[0] - 3))()", "crashed"),
    ],
)
def test_a_fault_names_its_function_and_row(run, chip, fault, message, monkeypatch):
    impatient = replace(CHIPS[chip].family, budget=100_000)
    monkeypatch.setitem(CHIPS, chip, replace(CHIPS[chip], family=impatient))
    text = f"int f(volatile int32_t *x, int32_t *y) {{ if (*x == 3) {{ {fault}; }} return 0; }}"
    with pytest.raises(ChipFailure, match=f"f on the row at index 1 {message}"):
        run(chip, text, Calls("f", WORDS, (8,)))


@pytest.mark.parametrize("chip", ["cortex-m0", "avr"])
def test_an_unwritten_output_does_not_keep_the_last_answer(run, chip):
    text = "int f(const int32_t *x, float *y) { if (*x == 1) *y = 1; return 0; }"
    (outcome,) = run(chip, text, Calls("f", WORDS, (4,))).outcomes
    first, *others = outcome.outputs[0].view("<f4")[:, 0]
    assert first == 1 and min(others) > 1e30


@pytest.mark.parametrize(
    ("chip", "body", "sizes"),
    [
        ("avr", "static const char t[32760] PROGMEM = {1};", r"32,7\d\d bytes of flash \(32,768"),
        ("avr", "static const char t[2560] = {1};", r"RAM \(2,048 available\), being 2,560 static"),
        ("avr", "volatile char t[3000]; t[0] = 1;", r"RAM \(2,048 .* 3,0\d\d of stack"),
        ("cortex-m4", "volatile char t[600000]; t[0] = 1;", r"\(524,288 .* 600,0\d\d of stack"),
        ("rv32imc", "volatile char t[9000000]; t[0] = 1;", r"9,000,0\d\d of stack"),
    ],
)
def test_too_big_gives_the_sizes(run, chip, body, sizes):
    text = f"int f(const int32_t *x) {{ {body} return pgm_read_byte(t + *x); }}"
    with pytest.raises(ChipFailure, match=f"f is too big for the .*{sizes}"):
        run(chip, text, Calls("f", WORDS, ()))


@pytest.mark.parametrize("toolchain", ["gnu", "zig"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int f(void) { return nothing; }", "(?s)code.c does not compile.*nothing"),
        ("int g(void) { return 0; }", "f is not defined"),
        ("int absent(void); int f(void) { return absent(); }", "(?s)f does not link.*absent"),
    ],
)
def test_code_that_does_not_build(run, toolchain, text, message):
    with pytest.raises(ChipFailure, match=message):
        run("cortex-m4", text, Calls("f", None, ()), toolchain=toolchain)


def test_an_incomplete_gnu_toolchain_gives_way_to_zig(run, tmp_path, monkeypatch):
    gcc = tmp_path / "arm-none-eabi-gcc"
    gcc.write_text(f'#!/bin/sh\nexec {tool(gcc.name)} -nostdinc "$@"\n')
    gcc.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    text, calls = "int f(void) { return 0; }", Calls("f", None, ())
    assert run("cortex-m4", text, calls, toolchain=None).compiler.startswith("zig")
    with pytest.raises(ToolchainError, match=r"apt install .*libnewlib-arm-none-eabi"):
        run("cortex-m4", text, calls, toolchain="gnu")
    with pytest.raises(ToolchainError, match="apt install gcc-avr avr-libc simavr"):
        run("avr", text, calls, toolchain=None)


@pytest.mark.parametrize(
    ("chip", "calls", "toolchain", "message"),
    [
        ("z80", Calls("f", None, ()), None, "'cortex-m0', 'cortex-m4', 'rv32imc', 'avr', "),
        ("avr", Calls("f", None, ()), "zig", "only the 'gnu' toolchain"),
        ("avr", Calls("f", None, ()), "iar", "'gnu' or 'zig'"),
        ("avr", Calls("f) INCLUDE x", None, ()), None, "not a C identifier"),
        ("avr", Calls("f", WORDS, (4, 4, 4, 4)), None, "more than 4 arguments"),
    ],
)
def test_bad_requests(chip, calls, toolchain, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run_on_chip(chip, [], [calls], toolchain)


@pytest.mark.parametrize("chip", ["cortex-m4", "avr"])
def test_no_rows(run, chip):
    (outcome,) = run(chip, "int f(void) { return 0; }", Calls("f", WORDS[:0], (4,))).outcomes
    assert outcome.status.shape == (0,) and outcome.outputs[0].shape == (0, 4)


@pytest.mark.parametrize(
    ("ending", "exit_code"), [("return 3", 3), ("__builtin_trap()", FAULT_EXIT_CODE)]
)
def test_firmware_boots_in_qemu(tmp_path, ending, exit_code):
    source = tmp_path / "main.c"
    body = f'printf("%.4f\\n", sqrt(two)); fflush(stdout); {ending};'
    source.write_text(f"{HEADERS}#include <stdio.h>\ndouble two = 2;\nint main(void) {{ {body} }}")
    assert boot_in_qemu([source]) == (exit_code, "1.4142\n")
