"""Cross-compiles C, and runs and measures its functions on emulated chips."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from mvgen.data.checks import require_choice
from mvgen.errors import InputError, MvgenError, ToolchainError
from mvgen.targets.catalogue import CHIPS
from mvgen.targets.records import Chip
from mvgen.verification.emulators.calls import Calls, ChipFailure, ChipRun, Outcome
from mvgen.verification.emulators.machine import Image, check_fit
from mvgen.verification.emulators.toolchain import INSTALL_EXTRA, find_toolchain

MAX_ARGUMENTS = 4  # as many as Arm passes in registers
# The child finds mvgen where this process did.
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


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
    require_choice("the chip", chip, tuple(CHIPS))
    device = CHIPS[chip]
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
        return ChipRun(tools.description, _run_in_child(device, jobs))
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


def _run_in_child(chip: Chip, jobs: list[tuple[Image, Calls]]) -> list[Outcome]:
    """simavr needs a process of its own: it carries out a wild write on the host's own heap."""
    with tempfile.TemporaryDirectory(prefix="mvgen-") as folder:
        Path(folder, "request").write_bytes(pickle.dumps((chip, jobs)))
        command = [sys.executable, "-c", _CHILD, folder, *sys.path]
        child = subprocess.run(command, capture_output=True, text=True, errors="replace")
        reply = Path(folder, "reply")
        if not reply.exists():
            raise ChipFailure(f"simavr crashed while running the code: {child.stderr[-500:]}")
        result: list[Outcome] | MvgenError = pickle.loads(reply.read_bytes())
    if isinstance(result, MvgenError):
        raise result
    return result


def serve(folder: str) -> None:
    """The child's side."""
    chip, jobs = pickle.loads(Path(folder, "request").read_bytes())
    result: list[Outcome] | MvgenError
    try:
        from mvgen.verification.emulators.simavr_chip import SimavrMachine

        result = [SimavrMachine.measure(chip, *job) for job in jobs]
    except MvgenError as error:
        result = error
    Path(folder, "reply").write_bytes(pickle.dumps(result))
