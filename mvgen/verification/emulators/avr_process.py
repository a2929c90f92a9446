"""Runs simavr in a process of its own: it carries out a wild write on the host's own heap."""

import ctypes.util
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from mvgen.errors import MvgenError, ToolchainError
from mvgen.targets.records import Chip
from mvgen.verification.emulators.calls import Calls, ChipFailure, Outcome
from mvgen.verification.emulators.image import Image

# The child finds mvgen where this process did.
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


def run(chip: Chip, jobs: list[tuple[Image, Calls]], budget: int) -> list[Outcome]:
    library = ctypes.util.find_library("simavr")
    if library is None:
        raise ToolchainError(
            "AVR code runs in simavr, whose library is missing: apt install simavr"
        )
    with tempfile.TemporaryDirectory(prefix="mvgen-") as folder:
        Path(folder, "request").write_bytes(pickle.dumps((library, chip, jobs, budget)))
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
    from mvgen.verification.emulators.simavr_chip import Machine

    library, chip, jobs, budget = pickle.loads(Path(folder, "request").read_bytes())
    result: list[Outcome] | MvgenError
    try:
        result = [Machine(library, chip, image, calls, budget).run() for image, calls in jobs]
    except MvgenError as error:
        result = error
    Path(folder, "reply").write_bytes(pickle.dumps(result))
