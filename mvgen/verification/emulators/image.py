"""A linked function, ready to load, and whether it fits a chip."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvgen.targets.records import Chip
from mvgen.verification.emulators.calls import Calls, ChipFailure, Outcome

CALLER_BYTES = 24  # the flash that it takes to call a function


@dataclass(frozen=True)
class Image:
    """The emulators load both memories themselves, so there is no start-up code to discount."""

    entry: int
    flash_start: int
    flash: bytes
    ram: bytes  # static variables as they are at the start
    flash_bytes: int  # with the copy of the variables that start-up code would read

    @classmethod
    def read(cls, path: Path) -> "Image":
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

    def blank_outcome(self, calls: Calls) -> Outcome:
        """With this image's sizes, for an emulator to fill in."""
        n = len(calls.row_bytes())
        outputs = [np.zeros((n, size), np.uint8) for size in calls.output_bytes]
        status, instructions = np.zeros((2, n), np.int64)
        return Outcome(status, outputs, instructions, 0, self.flash_bytes, len(self.ram))


def check_fit(chip: Chip, image: Image, calls: Calls, stack_bytes: int = 0) -> None:
    ram = len(image.ram) + sum(calls.argument_bytes().values()) + stack_bytes
    if CALLER_BYTES + image.flash_bytes > chip.flash_bytes or ram > chip.ram_bytes:
        raise too_big(chip, image, calls, stack_bytes)


def too_big(chip: Chip, image: Image, calls: Calls, stack_bytes: int) -> ChipFailure:
    static, arguments = len(image.ram), sum(calls.argument_bytes().values())
    stack = f"{stack_bytes:,} of stack" if stack_bytes else "a stack yet to be measured"
    return ChipFailure(
        f"{calls.symbol} is too big for the {chip.name}: it needs {image.flash_bytes:,} bytes of "
        f"flash ({chip.flash_bytes:,} available) and at least "
        f"{static + arguments + stack_bytes:,} bytes of RAM ({chip.ram_bytes:,} available), "
        f"being {static:,} static, {arguments:,} for its arguments and {stack}"
    )
