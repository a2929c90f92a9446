"""Cross-compiles C, and runs and measures its functions on emulated chips."""

import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from mvgen.compiler.options import chosen
from mvgen.errors import InputError, ToolchainError
from mvgen.targets.catalogue import CHIPS
from mvgen.verification.emulators import avr_process
from mvgen.verification.emulators.calls import Calls, ChipRun
from mvgen.verification.emulators.image import Image, check_fit
from mvgen.verification.emulators.toolchain import INSTALL_EXTRA, Toolchain, find_toolchain

MAX_ARGUMENTS = 4  # as many as Arm passes in registers


def run_on_chip(
    chip: str,
    sources: Sequence[Path],
    calls: Sequence[Calls],
    toolchain: str | None = None,
    flags: Sequence[str] = (),
    *,
    budget: int | None = None,
) -> ChipRun:
    """Compile the sources once, then link each called function alone and run it on its rows.

    `toolchain` is "gnu" or "zig", `flags` go to the compiler, and `budget` is the number of
    instructions after which one call counts as endless. Raises `ChipFailure` when the code is at
    fault, and `ToolchainError` when a tool is missing.
    """
    device = chosen(CHIPS, chip, "the chip")
    _check(calls)
    in_unicorn = device.family.emulator == "unicorn"
    for package in ["elftools", *["unicorn"] * in_unicorn]:
        if find_spec(package) is None:
            raise ToolchainError(f"running on a chip needs {package}: {INSTALL_EXTRA}")
    tools = find_toolchain(device, toolchain)
    images, whole = _build(tools, sources, [each.symbol for each in calls], flags)
    jobs = [(images[each.symbol], each) for each in calls]
    for image, each in jobs:
        check_fit(device, image, each)
    run = avr_process.run
    if in_unicorn:
        from mvgen.verification.emulators.unicorn_chip import run
    outcomes = run(device, jobs, budget or device.family.budget)
    return ChipRun(tools.description, outcomes, whole.flash_bytes)


def _check(calls: Sequence[Calls]) -> None:
    if not calls:
        raise InputError("there is no function to call")
    for each in calls:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", each.symbol):
            raise InputError(f"{each.symbol!r} is not a C identifier")
        if len(each.argument_bytes()) > MAX_ARGUMENTS:
            raise InputError(f"{each.symbol} has more than {MAX_ARGUMENTS} arguments")


def _build(
    tools: Toolchain, sources: Sequence[Path], symbols: Sequence[str], flags: Sequence[str]
) -> tuple[dict[str, Image], Image]:
    """An image of each symbol alone, and one of them all."""
    symbols = list(dict.fromkeys(symbols))
    with tempfile.TemporaryDirectory(prefix="mvgen-") as folder, ThreadPoolExecutor(4) as pool:
        objects = [
            tools.compile(Path(source), Path(folder, f"{i}.o"), flags)
            for i, source in enumerate(sources)
        ]
        links = [
            pool.submit(tools.link, objects, roots, Path(folder, f"{i}.elf"))
            for i, roots in enumerate([*([symbol] for symbol in symbols), symbols])
        ]
        *alone, whole = (link.result() for link in links)
    return dict(zip(symbols, alone, strict=True)), whole
