"""Cross-compiles C, and runs and measures its functions on emulated chips."""

import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from mvgen.compiler.options import chosen
from mvgen.errors import InputError, ToolchainError
from mvgen.targets.catalogue import CHIPS
from mvgen.verification.emulators import avr_process
from mvgen.verification.emulators.calls import Calls, ChipRun
from mvgen.verification.emulators.machine import check_fit
from mvgen.verification.emulators.toolchain import INSTALL_EXTRA, find_toolchain

MAX_ARGUMENTS = 4  # as many as Arm passes in registers


def run_on_chip(
    chip: str,
    sources: Sequence[Path],
    calls: Sequence[Calls],
    toolchain: str | None = None,
    flags: Sequence[str] = (),
) -> ChipRun:
    """Compile the sources once, then link each called function alone and run it on its rows.

    `toolchain` is "gnu" or "zig", and `flags` go to the compiler. Raises `ChipFailure` when the
    code is at fault, and `ToolchainError` when a tool is missing.
    """
    device = chosen(CHIPS, chip, "the chip")
    _check(calls)
    in_unicorn = device.family.emulator == "unicorn"
    for package in ["elftools", *["unicorn"] * in_unicorn]:
        if find_spec(package) is None:
            raise ToolchainError(f"running on a chip needs {package}: {INSTALL_EXTRA}")
    tools = find_toolchain(device, toolchain)
    images = tools.build(sources, [each.symbol for each in calls], flags)
    jobs = [(images[each.symbol], each) for each in calls]
    for image, each in jobs:
        check_fit(device, image, each)
    if not in_unicorn:
        return ChipRun(tools.description, avr_process.run(device, jobs))
    from mvgen.verification.emulators.unicorn_chip import UnicornMachine

    threads = min(os.cpu_count() or 1, 8)  # Unicorn releases the GIL
    outcomes = [UnicornMachine.measure(device, *job, threads) for job in jobs]
    return ChipRun(tools.description, outcomes)


def _check(calls: Sequence[Calls]) -> None:
    if not calls:
        raise InputError("there is no function to call")
    for each in calls:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", each.symbol):
            raise InputError(f"{each.symbol!r} is not a C identifier")
        if len(each.argument_bytes()) > MAX_ARGUMENTS:
            raise InputError(f"{each.symbol} has more than {MAX_ARGUMENTS} arguments")
