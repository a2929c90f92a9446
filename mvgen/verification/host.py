"""Running generated code on this computer, in a program of its own."""

import shlex
import subprocess
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvgen.codegen import wrapper
from mvgen.codegen.code import SavedCode
from mvgen.codegen.templating import render
from mvgen.errors import MvgenError, ToolchainError
from mvgen.verification.emulators.calls import UNWRITTEN
from mvgen.verification.trial import Answers, Run, Trial

PATIENCE = 10.0  # seconds for which one row may show no progress
_MOST_SINGLE_ROWS = 2000  # of the user's; the batch form runs them all
_WROTE_OUTSIDE = 3


class HostFailure(MvgenError):
    """The code does not compile, or misbehaves. `call` counts from 0."""

    def __init__(self, what: str, call: int = 0) -> None:
        super().__init__(what)
        self.call = call


class Reply(NamedTuple):
    returned: NDArray  # by each call
    status: NDArray  # (call, row)
    results: list[NDArray]  # bytes: (call, row, byte)


class Host:
    """The files on disk, built with the compiler and flags that the wrapper would use."""

    def __init__(self, code: SavedCode, scratch: Path) -> None:
        interface, self.scratch = code.interface, scratch
        try:
            command = wrapper.compiler_command(interface["target"] == "native")
        except wrapper.BuildError as error:
            raise ToolchainError(str(error)) from None
        shown = (
            ["zig", *command[command.index("ziglang") + 1 :]] if "ziglang" in command else command
        )
        self.compiler = shlex.join(shown)
        self.label_bytes = max((4 * len(str(c)) for c in interface["classes"] or ()), default=0) + 8
        self.command, self.code, self.program = command, code, scratch / "driver.exe"

    def build(self) -> None:
        driver, code = self.scratch / "driver.c", self.code
        context = {"unwritten": UNWRITTEN, "wrote_outside": _WROTE_OUTSIDE, "name": code.name}
        text = render("driver.c", interface=code.interface, label_bytes=self.label_bytes, **context)
        driver.write_text(text, encoding="utf-8")
        # Not -I, by which a header of the user's in that folder could hide one of the system's.
        command = [*self.command, "-iquote", str(code.header.parent), str(driver)]
        try:
            wrapper.run_compiler(command, code.source, self.program)
        except wrapper.CompileError as error:
            raise HostFailure(str(error)) from None

    def call(
        self,
        function: str,
        rows: NDArray,
        result_bytes: tuple[int, ...] = (),
        block: bytes | None = None,
        patience: float = 0,
    ) -> Reply:
        """Once for each of `rows`, which is (call, row, element). driver.c lists the functions."""
        request, reply = self.scratch / "request", self.scratch / "reply"
        request.write_bytes((block or b"") + rows.tobytes())
        reply.write_bytes(b"")
        (calls, height), sizes = rows.shape[:2], (*result_bytes, 0, 0)[:2]
        numbers = calls, height, len(block or b""), rows.shape[2] * rows.itemsize, *sizes
        results = [(f"result {i}", "u1", (height, size)) for i, size in enumerate(result_bytes)]
        record = np.dtype([("returned", "i4"), ("status", "i1", (height,)), *results])
        arguments = list(map(str, [self.program, request, reply, function, *numbers]))
        if what := _trouble(arguments, reply, PATIENCE + patience):
            raise HostFailure(what, reply.stat().st_size // record.itemsize)
        records = np.fromfile(reply, record)
        return Reply(records["returned"], records["status"], [records[r[0]] for r in results])

    def run(self, trial: Trial) -> Run:
        run = Run()
        for function in trial.interface["functions"]:
            try:
                run.answers[function] = _Function(self, trial, function).answers()
            except HostFailure as failure:
                run.fail(f"{function}: keeps its interface", failure)
        return run


def _trouble(arguments: list[str], reply: Path, patience: float) -> str | None:
    quiet, written = subprocess.DEVNULL, 0
    with subprocess.Popen(arguments, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet) as child:
        try:
            while child.returncode is None:
                try:
                    child.communicate(timeout=patience)
                except subprocess.TimeoutExpired:
                    if written == (written := reply.stat().st_size):
                        return f"did not return within {patience:.0f} seconds: an endless loop?"
        finally:
            child.kill()
    ending = child.returncode
    if ending == _WROTE_OUTSIDE:
        return "wrote outside its results"
    return f"crashed, with the exit status {ending}" if ending else None


class _Function:
    """One function of the model, called in each of its forms."""

    def __init__(self, host: Host, trial: Trial, name: str) -> None:
        self.host, self.trial, self.name = host, trial, name
        self.suffix = "" if trial.block is None else "_with"
        self.sizes = tuple(t.itemsize for t in wrapper.result_types(trial.interface, name))

    def answers(self) -> list[Answers]:
        """In one batch, and a row at a time."""
        every = np.arange(len(self.trial.inputs))
        some = np.flatnonzero((every < _MOST_SINGLE_ROWS) | ~self.trial.is_given)
        start = time.monotonic()
        singly = self.call(self.name + self.suffix, some[:, None])
        patience = 10 * (time.monotonic() - start) * len(every) / len(some)
        batch = self.batch(every[None], None, patience)
        status, results = batch.status[0].astype(int), [each[0].copy() for each in batch.results]
        together = Answers.of(self.trial.interface, self.name, status.copy(), results)
        status[some] = singly.returned
        for whole, part in zip(results, singly.results, strict=True):
            whole[some] = part[:, 0]
        self.mixed_batches(status)
        return [together, Answers.of(self.trial.interface, self.name, status, results)]

    def mixed_batches(self, status: NDArray) -> None:
        """Each status after each other one, as the last row of a short batch and of a block."""
        kinds = np.unique(status, return_index=True)[1]
        together = self.trial.interface["batch_rows"]
        for height in (2, together, 2 * together + 1)[: 3 if together > 1 else 1]:
            rows = np.array([[a] * (height - 1) + [b] for a, b in product(kinds, kinds)])
            self.batch(np.vstack([rows, rows[:, ::-1]]), status)

    def batch(self, rows: NDArray, known: NDArray | None, patience: float = 0) -> Reply:
        function = f"{self.name}_batch{self.suffix}"
        reply = self.call(function, rows, patience)
        returned = [reply.returned]
        if known is not None:
            returned.append(self.call(f"{function} without statuses", rows).returned)
            if (reply.status != known[rows]).any():
                raise HostFailure(f"{function} gives a row another status than it has alone.")
        worst = [next(iter(each[each < 0]), each.max()) for each in reply.status]
        if (np.array(returned) != worst).any():
            raise HostFailure(f"{function} does not return the status of its worst row.")
        return reply

    def call(self, function: str, rows: NDArray, patience: float = 0) -> Reply:
        trial = self.trial
        try:
            return self.host.call(function, trial.inputs[rows], self.sizes, trial.block, patience)
        except HostFailure as failure:
            is_known = rows.shape[1] == 1 and failure.call < len(rows)
            where = f" on {trial.name(rows[failure.call, 0])}" if is_known else ""
            raise HostFailure(f"{function}{where} {failure}") from None
