"""The targets, one record each."""

from dataclasses import replace
from functools import cache

from mvgen.targets.records import ARM, AVR, AVR8, DSP, KIB, RISCV, Chip, Target, vectors

_ATMEGA328P = Chip(
    "atmega328p",
    AVR8,
    float_sums=6,
    products_per_turn=1,
    buffer_bytes=256,
    trees="table",
    family=AVR,
    core="atmega328p",
    gnu_flags="-mmcu=atmega328p",
    flash_bytes=32 * KIB,
    ram_bytes=2 * KIB,
    ram_start=0x100,
)
_TARGETS = (
    Target("portable"),
    Target("native", trees="table"),  # for integers; floats get `this_computer`
    Chip(
        "cortex-m0",
        buffer_bytes=2048,
        family=ARM,
        core="UC_CPU_ARM_CORTEX_M0",
        gnu_flags="-mcpu=cortex-m0plus -mthumb",
        zig_flags="-target thumb-freestanding-eabi -mcpu=cortex_m0plus",
    ),
    Chip(
        "cortex-m4",
        DSP,
        integer_sums=3,
        family=ARM,
        core="UC_CPU_ARM_CORTEX_M4",
        gnu_flags="-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16",
        # LLVM deems this core's fused multiply-add slow, and would not use it where GCC does.
        zig_flags="-target thumb-freestanding-eabihf -mcpu=cortex_m4+vfp4d16sp-slowfpvfmx",
    ),
    Chip(
        "rv32imc",
        integer_sums=4,
        family=RISCV,
        core="UC_CPU_RISCV32_SIFIVE_E31",
        gnu_flags="-march=rv32imc -mabi=ilp32 --specs=picolibc.specs",
        zig_flags="-target riscv32-freestanding -mcpu=generic_rv32+m+c",
    ),
    replace(_ATMEGA328P, name="avr"),
    _ATMEGA328P,
    replace(
        _ATMEGA328P,
        name="atmega2560",
        core="atmega2560",
        gnu_flags="-mmcu=atmega2560",
        flash_bytes=256 * KIB,
        ram_bytes=8 * KIB,
        ram_start=0x200,
    ),
)
TARGETS = {target.name: target for target in _TARGETS}
CHIPS = {name: chip for name, chip in TARGETS.items() if isinstance(chip, Chip)}
CHIPS["avr"] = _ATMEGA328P  # so that a message says whose memory was too small


@cache
def this_computer() -> Target:
    from llvmlite import binding

    has = binding.get_host_cpu_features().get
    return Target(
        "native",
        vectors(64 if has("avx512f") else 32 if has("avx") else 16),
        # Of 32 or 16 vector registers, a quarter are left for weights and inputs.
        float_sums=24 if has("avx512f") or has("neon") else 12,
        products_per_turn=4,
        buffer_bytes=0,  # a vector computes a value as quickly as it loads one
        batch_rows=16,
        trees="abreast",
    )
