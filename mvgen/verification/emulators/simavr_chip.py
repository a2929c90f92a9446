"""Runs a function on an AVR in simavr's library.

Only the library's functions are used, never its structures, whose layout changes between versions.
That is enough, because an AVR's registers and stack pointer can be read as data memory.
"""

import ctypes.util
from typing import Any

import llvmlite.binding
import numpy as np
from numba import types

from mvgen.errors import ToolchainError
from mvgen.linalg.jit import cached
from mvgen.targets.records import Chip
from mvgen.verification.emulators.calls import UNWRITTEN, Calls
from mvgen.verification.emulators.machine import READ_ONLY, Image, Machine, check_fit

RUNNING = 2  # simavr's cpu_Running
STACK_POINTER, FIRST_ARGUMENT = 0x5D, 24
NOP, SLEEP, CALL, RJMP, LDI = 0x0000, 0x9588, 0x940E, 0xC000, 0xE000
GUARD_BYTES = 16

if (_LIBRARY := ctypes.util.find_library("simavr")) is None:
    raise ToolchainError("AVR code runs in simavr, whose library is missing: apt install simavr")
llvmlite.binding.load_library_permanently(_LIBRARY)
_simavr = ctypes.CDLL(_LIBRARY)
_simavr.avr_make_mcu_by_name.restype = ctypes.c_void_p

_step: Any = types.ExternalFunction("avr_run", types.intc(types.intp))
_peek: Any = types.ExternalFunction("avr_core_watch_read", types.uint8(types.intp, types.uint16))
_poke: Any = types.ExternalFunction(
    "avr_core_watch_write", types.void(types.intp, types.uint16, types.uint8)
)


@cached()
def _write(avr: int, address: int, contents: np.ndarray) -> None:
    for i in range(len(contents)):
        _poke(avr, np.uint16(address + i), contents[i])


@cached()
def _read(avr: int, address: int, contents: np.ndarray) -> None:
    for i in range(len(contents)):
        contents[i] = _peek(avr, np.uint16(address + i))


@cached()
def _call(avr: int, stack_top: int, stack_room: int, budget: int) -> tuple[bool, int, int]:
    """Step through one call: whether it returned, its instructions, and its peak stack."""
    count, peak, settling, pointer = -1, 0, 0, stack_top  # the first step is the caller's CALL
    while count <= budget and peak <= stack_room and _step(avr) == RUNNING:
        count += 1
        previous = pointer
        low, high = _peek(avr, np.uint16(STACK_POINTER)), _peek(avr, np.uint16(STACK_POINTER + 1))
        pointer = low + 256 * high
        # A frame is made or dropped by setting the high byte, and the low byte two steps later.
        half_set = pointer != previous and (pointer - previous) % 256 == 0
        settling = 2 if half_set else settling - 1
        if settling <= 0:
            if pointer == stack_top:
                return _step(avr) == RUNNING, count, peak
            peak = max(peak, (stack_top - pointer) % 65536)
    return False, count, peak


def _load_immediate(register: int, byte: int) -> int:
    return LDI | (byte & 0xF0) << 4 | (register - 16) << 4 | byte & 0x0F


class SimavrMachine(Machine):
    """RAM holds statics, then arguments, then the stack. Guards shrink when RAM is short."""

    def __init__(self, chip: Chip, image: Image, calls: Calls) -> None:
        super().__init__(chip, image, calls)
        self.avr = _simavr.avr_make_mcu_by_name(chip.core.encode())
        _simavr.avr_init(ctypes.c_void_p(self.avr))

        static, sizes = len(image.ram), calls.argument_bytes()
        start = -(-static // 8) * 8 if calls.block is not None else static
        spare = chip.ram_bytes - start - sum(sizes.values())
        guard = min(max(0, spare // 64), GUARD_BYTES)
        self.arguments: dict[str, slice] = {}
        for name, size in sizes.items():
            self.arguments[name] = slice(start, start + size)
            start += size + guard
        self.stack_room = chip.ram_bytes - start + (guard if sizes else 0)
        self.ram = np.full(chip.ram_bytes, UNWRITTEN, np.uint8)
        self.ram[:static] = np.frombuffer(image.ram, np.uint8)
        self.buffers = {name: self.ram[place] for name, place in self.arguments.items()}
        self._load_flash()

    def _load_flash(self) -> None:
        """Add a loop that calls the function. A jump to address 0 then halts the core."""
        loop = []
        for i, argument in enumerate(self.arguments.values()):
            high, low = divmod(self.chip.ram_start + argument.start, 256)
            register = FIRST_ARGUMENT - 2 * i
            loop += [_load_immediate(register, low), _load_immediate(register + 1, high)]
        self.steps_before_call = len(loop)
        high, low = divmod(self.image.entry // 2, 65536)
        loop += [CALL | high, low]
        loop += [RJMP | -(len(loop) + 1) & 0xFFF]
        self._program(0, np.array([NOP, *loop], "<u2").tobytes())
        self._program(self.image.flash_start, self.image.flash)
        self._advance(1)
        self._program(0, SLEEP.to_bytes(2, "little"))

    def _advance(self, steps: int) -> None:
        for _ in range(steps):
            _simavr.avr_run(ctypes.c_void_p(self.avr))

    def _program(self, address: int, code: bytes) -> None:
        _simavr.avr_loadcode(ctypes.c_void_p(self.avr), code, len(code), address)

    def call(self) -> tuple[int, int]:
        before = self.ram.copy()
        _write(self.avr, self.chip.ram_start, before)
        stack_top = self.chip.ram_start + self.chip.ram_bytes - 1
        _write(self.avr, STACK_POINTER, np.array([stack_top], "<u2").view(np.uint8))
        self._advance(self.steps_before_call)

        budget = self.chip.family.budget
        returned, count, stack_bytes = _call(self.avr, stack_top, self.stack_room, budget)
        self.stack_bytes = max(self.stack_bytes, stack_bytes)
        if not returned:
            check_fit(self.chip, self.image, self.calls, stack_bytes, self.stack_room)
            self.check_budget(count)
            raise self.failure("crashed: it used an address that the chip lacks")
        _read(self.avr, self.chip.ram_start, self.ram)
        self._check_writes(self.ram != before, stack_bytes)
        status = np.empty(2, np.uint8)
        _read(self.avr, FIRST_ARGUMENT, status)
        return int(status.view("<i2")[0]), count

    def _check_writes(self, changed: np.ndarray, stack_bytes: int) -> None:
        outputs = [place for name, place in self.arguments.items() if name not in READ_ONLY]
        for writable in (slice(len(self.image.ram)), slice(-stack_bytes, None), *outputs):
            changed[writable] = False
        if not changed.any():
            return
        address = int(changed.argmax())
        for name, argument in reversed(self.arguments.items()):
            if address >= argument.start:
                place = "to" if address < argument.stop else "outside"
                raise self.failure(f"wrote {place} its {name}, at byte {address - argument.start}")
        raise self.failure("wrote outside its own memory")
