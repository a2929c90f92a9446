"""Runs simavr in a process of its own: it carries out a wild write on the host's own heap."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from mvgen.errors import MvgenError
from mvgen.targets.records import Chip
from mvgen.verification.emulators.calls import Calls, ChipFailure, Outcome
from mvgen.verification.emulators.machine import Image

# The child finds mvgen where this process did.
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


def run(chip: Chip, jobs: list[tuple[Image, Calls]]) -> list[Outcome]:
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
