"""The chips that code can be run on."""

from dataclasses import dataclass

from mvgen.errors import InputError

KIB, MIB = 2**10, 2**20


@dataclass(frozen=True)
class Family:
    """What the chips of one instruction set share."""

    name: str
    gcc: str
    debian_packages: str
    linker_script: str
    budget: int  # instructions that one call may take before it counts as endless


ARM = Family(
    "arm", "arm-none-eabi-gcc", "gcc-arm-none-eabi libnewlib-arm-none-eabi", "flat.ld", 10**9
)
RISCV = Family(
    "riscv",
    "riscv64-unknown-elf-gcc",
    "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
    "flat.ld",
    10**9,
)
AVR = Family("avr", "avr-gcc", "gcc-avr avr-libc simavr", "avr.ld", 2 * 10**8)


@dataclass(frozen=True)
class Chip:
    name: str
    family: Family
    core: str  # the emulator's name for it
    flash_bytes: int
    ram_bytes: int
    ram_start: int
    gnu_flags: str
    zig_flags: str | None = None


# A 32-bit name stands for a core that is sold with many memories, so these sizes are generous.
_ROOMY = (16 * MIB, 512 * KIB, 0x2000_0000)

_CHIPS = [
    Chip(
        "cortex-m0",
        ARM,
        "UC_CPU_ARM_CORTEX_M0",
        *_ROOMY,
        "-mcpu=cortex-m0plus -mthumb",
        "-target thumb-freestanding-eabi -mcpu=cortex_m0plus",
    ),
    Chip(
        "cortex-m4",
        ARM,
        "UC_CPU_ARM_CORTEX_M4",
        *_ROOMY,
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16",
        # LLVM deems this core's fused multiply-add slow, and would not use it where GCC does.
        "-target thumb-freestanding-eabihf -mcpu=cortex_m4+vfp4d16sp-slowfpvfmx",
    ),
    Chip(
        "rv32imc",
        RISCV,
        "UC_CPU_RISCV32_SIFIVE_E31",
        *_ROOMY,
        "-march=rv32imc -mabi=ilp32 --specs=picolibc.specs",
        "-target riscv32-freestanding -mcpu=generic_rv32+m+c",
    ),
    Chip("atmega328p", AVR, "atmega328p", 32 * KIB, 2 * KIB, 0x100, "-mmcu=atmega328p"),
    Chip("atmega2560", AVR, "atmega2560", 256 * KIB, 8 * KIB, 0x200, "-mmcu=atmega2560"),
]
CHIPS = {chip.name: chip for chip in _CHIPS}
CHIPS["avr"] = CHIPS["atmega328p"]


def chip_named(name: str) -> Chip:
    if name not in CHIPS:
        raise InputError(f"unknown chip {name!r}; the known chips are {', '.join(CHIPS)}")
    return CHIPS[name]
