"""What a target is: an instruction set, room in registers and memory, and a way to run it."""

from dataclasses import dataclass
from typing import Literal

KIB, MIB = 2**10, 2**20


@dataclass(frozen=True)
class InstructionSet:
    headers: tuple[str, ...]  # in runtime_c/isa: what the kernels are written against
    vector_bytes: int = 0  # of floats
    multiplies_pairs: bool = False  # two 16-bit products in one instruction
    reads_flash: bool = False  # constants need their own instructions to be read
    has_float64: bool = True


SCALAR = InstructionSet(("scalar",))
DSP = InstructionSet(("dsp",), multiplies_pairs=True)
AVR8 = InstructionSet(("scalar", "flash"), reads_flash=True, has_float64=False)


def vectors(size: int) -> InstructionSet:
    """Those of GCC and Clang, of so many bytes."""
    return InstructionSet(("scalar", "vectors"), vector_bytes=size)


@dataclass(frozen=True)
class Target:
    """What code is shaped for. Each field decides one thing, and any mix of them is valid."""

    name: str
    isa: InstructionSet = SCALAR
    float_sums: int = 16  # running sums that a matrix product keeps at once
    integer_sums: int = 2
    products_per_turn: int = 8  # loops are unrolled to about this many multiplications
    buffer_bytes: int = 4096  # stack that may be spent on not computing a value twice
    batch_rows: int = 1  # that a batch takes through each operation together
    #: A single tree as nested "branches"; a "table" that is walked; or tables walked "abreast".
    trees: Literal["branches", "table", "abreast"] = "branches"


@dataclass(frozen=True)
class Family:
    """The tools for the chips of one architecture."""

    gcc: str
    debian_packages: str
    linker_script: str = "flat.ld"
    emulator: Literal["unicorn", "simavr"] = "unicorn"
    budget: int = 10**9  # instructions that one call may take before it counts as endless
    largest_array: int = 2**31 - 1  # bytes


ARM = Family("arm-none-eabi-gcc", "gcc-arm-none-eabi libnewlib-arm-none-eabi")
RISCV = Family("riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf")
AVR = Family("avr-gcc", "gcc-avr avr-libc simavr", "avr.ld", "simavr", 2 * 10**8, 2**15 - 1)


@dataclass(frozen=True, kw_only=True)
class Chip(Target):
    """A target that `verify` can also build for and emulate."""

    family: Family
    core: str  # the emulator's name for it
    gnu_flags: str
    zig_flags: str | None = None
    # A 32-bit name stands for a core that is sold with many memories, so these are generous.
    flash_bytes: int = 16 * MIB
    ram_bytes: int = 512 * KIB
    ram_start: int = 0x2000_0000
