"""What the emulators share: a linked function, whether it fits a chip, and the run over rows."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mvgen.targets.records import Chip
from mvgen.verification.emulators.calls import BLOCK, INPUT, UNWRITTEN, Calls, ChipFailure, Outcome

CALLER_BYTES = 24  # the flash that it takes to call a function
READ_ONLY = BLOCK, INPUT


@dataclass(frozen=True)
class Image:
    """The emulators load both memories themselves, so there is no start-up code to discount."""

    entry: int
    flash_start: int
    flash: bytes
    ram: bytes  # static variables as they are at the start
    flash_bytes: int  # with the copy of the variables that start-up code would read

    @classmethod
    def read(cls, path: Path) -> Self:
        """From an ELF file laid out by one of the scripts in runtime_c/device."""
        from elftools.elf.elffile import ELFFile

        with path.open("rb") as file:
            elf = ELFFile(file)
            text, data, bss = map(elf.get_section_by_name, (".text", ".data", ".bss"))
            assert text is not None
            code, initial = text.data(), data.data() if data else b""
            ram = initial
            if bss and bss["sh_size"]:
                ram = ram.ljust(bss["sh_addr"] + bss["sh_size"] - (data or bss)["sh_addr"], b"\0")
            return cls(elf["e_entry"], text["sh_addr"], code, ram, len(code) + len(initial))


def check_fit(
    chip: Chip, image: Image, calls: Calls, stack_bytes: int = 0, stack_room: float = np.inf
) -> None:
    static, arguments = len(image.ram), sum(calls.argument_bytes().values())
    ram, flash = static + arguments + stack_bytes, CALLER_BYTES + image.flash_bytes
    if flash > chip.flash_bytes or ram > chip.ram_bytes or stack_bytes > stack_room:
        stack = f"{stack_bytes:,} of stack" if stack_bytes else "a stack yet to be measured"
        raise ChipFailure(
            f"{calls.symbol} is too big for the {chip.name}: it needs {image.flash_bytes:,} bytes "
            f"of flash ({chip.flash_bytes:,} available) and at least {ram:,} bytes of RAM "
            f"({chip.ram_bytes:,} available), being {static:,} static, {arguments:,} for its "
            f"arguments and {stack}"
        )


class Machine:
    """One chip with one function loaded."""

    buffers: dict[str, np.ndarray]  # the memory of each argument
    stack_bytes = 0  # the peak so far

    def __init__(self, chip: Chip, image: Image, calls: Calls) -> None:
        self.chip, self.image, self.calls = chip, image, calls

    @classmethod
    def measure(cls, chip: Chip, image: Image, calls: Calls, threads: int = 1) -> Outcome:
        """Each thread takes a share of the rows, on a machine of its own."""
        rows = calls.row_bytes()
        outputs = [np.zeros((len(rows), size), np.uint8) for size in calls.output_bytes]
        status, instructions = np.zeros((2, len(rows)), np.int64)
        outcome = Outcome(status, outputs, instructions, 0, image.flash_bytes, len(image.ram))
        shares = np.array_split(np.arange(len(rows)), min(threads, 1 + len(rows) // 16))
        with ThreadPoolExecutor(threads) as pool:
            peaks = pool.map(lambda some: cls(chip, image, calls).run(rows, some, outcome), shares)
        outcome.stack_bytes = max(peaks)
        check_fit(chip, image, calls, outcome.stack_bytes)
        return outcome

    def run(self, rows: np.ndarray, indices: np.ndarray, outcome: Outcome) -> int:
        """Fill in these rows of the outcome, and return the peak stack."""
        if self.calls.block is not None:
            self.buffers[BLOCK][:] = np.frombuffer(self.calls.block, np.uint8)
        outputs = [buffer for name, buffer in self.buffers.items() if name not in READ_ONLY]
        for i in indices.tolist():
            self.row = None if self.calls.rows is None else i
            if INPUT in self.buffers:
                self.buffers[INPUT][:] = rows[i]
            for output in outputs:
                output[:] = UNWRITTEN
            outcome.status[i], outcome.instructions[i] = self.call()
            for results, output in zip(outcome.outputs, outputs, strict=True):
                results[i] = output
        return self.stack_bytes

    def call(self) -> tuple[int, int]:
        """The status and the instruction count, with the arguments as they are in `buffers`."""
        raise NotImplementedError

    def failure(self, what: str) -> ChipFailure:
        where = "" if self.row is None else f" on the row at index {self.row}"
        error = ChipFailure(f"{self.calls.symbol}{where} {what}")
        error.row = self.row
        return error

    def check_budget(self, count: int) -> None:
        if count > (budget := self.chip.family.budget):
            raise self.failure(f"did not return within {budget:,} instructions: an endless loop?")
