"""Runs a function on a 32-bit core in Unicorn."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import unicorn
from numba import types
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv
from unicorn.unicorn_py3.unicorn import Uc, uclib

from mvgen.linalg.jit import cached
from mvgen.targets.records import ARM, MIB, RISCV, Chip
from mvgen.verification.emulators.calls import BLOCK, UNWRITTEN, Calls, Outcome
from mvgen.verification.emulators.machine import READ_ONLY, Image, Machine, check_fit

PAGE = 4096
# Arguments lie far apart with nothing mapped between them, so that an overrun faults at once.
ARGUMENTS, ARGUMENT_SPACING = 0x6000_0000, 0x0400_0000
# More stack than any chip has, so that a function which needs too much can be told how much.
STACK_TOP, STACK_BYTES = 0x3000_0000, 4 * MIB
RETURN_ADDRESS = 0x0400_0000
READ, READ_WRITE = unicorn.UC_PROT_READ, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE


@dataclass(frozen=True)
class _Architecture:
    mode: tuple[int, int]
    constants: Any
    arguments: range  # the first of these registers also holds the result
    stack_pointer: int
    link_register: int
    program_counter: int
    code_bit: int  # set in the address of Thumb code
    is_wide: Callable[[np.ndarray], np.ndarray]  # whether a halfword starts a 32-bit instruction


_ARCHITECTURES = {
    # UC_MODE_MCLASS would replace the chosen core by a Cortex-M33.
    ARM.gcc: _Architecture(
        (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB),
        arm,
        range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R0 + 4),
        arm.UC_ARM_REG_SP,
        arm.UC_ARM_REG_LR,
        arm.UC_ARM_REG_PC,
        1,
        lambda halfwords: halfwords >= 0xE800,
    ),
    RISCV.gcc: _Architecture(
        (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
        riscv,
        range(riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A0 + 4),
        riscv.UC_RISCV_REG_SP,
        riscv.UC_RISCV_REG_RA,
        riscv.UC_RISCV_REG_PC,
        0,
        lambda halfwords: halfwords & 3 == 3,
    ),
}

llvmlite.binding.add_symbol("uc_emu_stop", ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p).value)
_stop: Any = types.ExternalFunction("uc_emu_stop", types.intc(types.voidptr))

# The counter's memory: three int64, then the length of the instruction at each halfword of flash.
_COUNT, _BUDGET, _FLASH_START, _HEADER_BYTES = 0, 1, 2, 24


@cached(types.void(types.voidptr, types.int64, types.uint32, types.voidptr), compiler=numba.cfunc)
def _count_block(engine: Any, address: int, size: int, counter: Any) -> None:
    """Unicorn calls this for each straight run of code. A Python hook is 100 times slower."""
    header = numba.carray(counter, 3, np.int64)
    at = _HEADER_BYTES + (address - header[_FLASH_START]) // 2
    end = at + size // 2
    lengths = numba.carray(counter, end, np.uint8)
    count = header[_COUNT]
    while at < end:
        at += lengths[at]
        count += 1
    header[_COUNT] = count
    if count > header[_BUDGET]:
        _stop(engine)


class UnicornMachine(Machine):
    def __init__(self, chip: Chip, image: Image, calls: Calls) -> None:
        super().__init__(chip, image, calls)
        self.isa = _ARCHITECTURES[chip.family.gcc]
        self.core = Uc(*self.isa.mode, getattr(self.isa.constants, chip.core))
        self.core.ctl_set_tcg_buffer_size(64 * MIB)
        self.memory: list[np.ndarray] = []  # Unicorn works in these arrays, so they must live on
        self.arguments: dict[str, int] = {}
        self.margins: list[np.ndarray] = []
        self.fault: tuple[int, int] | None = None

        executable = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        self._map(RETURN_ADDRESS, executable)
        self._count_instructions(self._map(image.flash_start, executable, contents=image.flash))
        self._map(chip.ram_start, READ_WRITE, contents=image.ram)
        self.stack = self._map(STACK_TOP - STACK_BYTES, READ_WRITE, STACK_BYTES)
        sizes = calls.argument_bytes()
        self.buffers = {name: self._argument(name, size) for name, size in sizes.items()}
        self.registers = [
            *zip(self.isa.arguments, self.arguments.values(), strict=False),
            (self.isa.stack_pointer, STACK_TOP),
            (self.isa.link_register, RETURN_ADDRESS | self.isa.code_bit),
        ]

    def _map(self, address: int, access: int, size: int = 0, contents: bytes = b"") -> np.ndarray:
        pages = np.full(-(-max(1, size, len(contents)) // PAGE) * PAGE, UNWRITTEN, np.uint8)
        pages[: len(contents)] = np.frombuffer(contents, np.uint8)
        self.core.mem_map_ptr(address, len(pages), access, pages.ctypes.data)
        self.memory.append(pages)
        return pages

    def _argument(self, name: str, size: int) -> np.ndarray:
        """A buffer that ends where its last page does."""
        address = ARGUMENTS + len(self.arguments) * ARGUMENT_SPACING
        pages = self._map(address, READ if name in READ_ONLY else READ_WRITE, size)
        alignment = 8 if name == BLOCK else 1
        start = (len(pages) - size) // alignment * alignment
        self.arguments[name] = address + start
        self.margins.append(pages[:start])
        return pages[start : start + size]

    def _count_instructions(self, flash: np.ndarray) -> None:
        header = np.array([0, self.chip.family.budget, self.image.flash_start], np.int64)
        lengths = self.isa.is_wide(flash.view("<u2")).astype(np.uint8) + 1
        counter = np.concatenate([header.view(np.uint8), lengths])
        self.counter = counter[:_HEADER_BYTES].view(np.int64)
        # The binding's own hook_add takes only Python functions.
        error = uclib.uc_hook_add(
            self.core._uch,
            ctypes.byref(ctypes.c_size_t()),
            unicorn.UC_HOOK_BLOCK,
            ctypes.c_void_p(_count_block.address),
            ctypes.c_void_p(counter.ctypes.data),
            ctypes.c_uint64(self.image.flash_start),
            ctypes.c_uint64(self.image.flash_start + len(flash) - 1),
        )
        if error:
            raise unicorn.UcError(error)

    def call(self) -> tuple[int, int]:
        self.counter[_COUNT] = 0
        for register, value in self.registers:
            self.core.reg_write(register, value)
        try:
            self.core.emu_start(self.image.entry, RETURN_ADDRESS)
        except unicorn.UcError as error:
            raise self.failure(self._explain(error)) from None
        self.check_budget(self.counter[_COUNT])
        if self.core.reg_read(self.isa.program_counter) != RETURN_ADDRESS:
            raise self.failure("crashed: the core halted")
        if any((margin != UNWRITTEN).any() for margin in self.margins):
            raise self.failure("wrote before the start of an output")
        status = ctypes.c_int32(self.core.reg_read(self.isa.arguments[0])).value
        return status, int(self.counter[_COUNT])

    def _explain(self, error: unicorn.UcError) -> str:
        depth = STACK_TOP - self.core.reg_read(self.isa.stack_pointer)
        check_fit(self.chip, self.image, self.calls, max(0, depth))
        if self.fault is None:
            return (
                f"crashed on an instruction or alignment that the {self.chip.name} lacks: {error}"
            )
        access, address = self.fault
        wrote = access in (unicorn.UC_MEM_WRITE_PROT, unicorn.UC_MEM_WRITE_UNMAPPED)
        verb = "wrote" if wrote else "read"
        for name, start in self.arguments.items():
            if abs(address - start) < ARGUMENT_SPACING // 2:
                place = "to" if access == unicorn.UC_MEM_WRITE_PROT else "outside"
                return f"{verb} {place} its {name}, at byte {address - start}"
        return f"crashed at address {address:#x}: {error}"

    def run(self, rows: np.ndarray, indices: np.ndarray, outcome: Outcome) -> int:
        """The peak is the deepest that the stack was written."""
        hook = self.core.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._note_fault)
        try:
            super().run(rows, indices, outcome)
        finally:
            self.core.hook_del(hook)
        written = self.stack != UNWRITTEN
        return STACK_BYTES - int(written.argmax()) // 4 * 4 if written.any() else 0

    def _note_fault(self, _core: Any, access: int, address: int, *_: Any) -> bool:
        self.fault = self.fault or (access, address)
        return False
