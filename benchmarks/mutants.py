"""The share of faults in generated C that `verify` catches by running it, on no data of the user's.

A fault that it lets pass is then run beside the sound code on 3,000 other rows; -v lists them.
"""

import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import mvgen
from benchmarks.timing import print_table
from mvgen.api import Code
from mvgen.verification import host
from mvgen.verification.trial import Run, Trial
from tests.models import fitted
from tests.verification.mutants import FAULTS, SUBJECTS, describe, mutated, sample_of

PER_SUBJECT = 100
OTHER_ROWS = 3000
FATES = ["caught", "same bits", "within tolerance", "missed"]


def _run(code: Code, trial: Trial) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        computer = host.Host(code, Path(scratch))
        computer.build()
        return computer.run(trial)


def _failures(code: Code, X: Any) -> set[str]:
    return {check.subject for check in mvgen.verify(code, X).checks if not check.ok}


def fates(subject: tuple[str, dict[str, Any]]) -> list[tuple[str, str, str]]:
    """For each fault: its kind, what became of it, and its line."""
    host.PATIENCE = 2
    (model, X), random, found = fitted(subject[0]), np.random.default_rng(0), []
    first, second = X[random.integers(len(X), size=(2, OTHER_ROWS))]
    rows = first + random.uniform(-0.1, 1.1, (OTHER_ROWS, 1)) * (second - first)
    with tempfile.TemporaryDirectory() as folder:
        code = mvgen.generate(model, folder, "m", **subject[1])
        trial = Trial.of(model, code.interface, code.options, rows, "host")
        sound, usual_failures = _run(code, trial).answers, _failures(code, rows)
        for mutant in sample_of(code, PER_SUBJECT):
            with mutated(code, mutant):
                if not mvgen.verify(code).ok:
                    fate = "caught"
                elif _failures(code, rows) != usual_failures:
                    fate = "missed"
                else:
                    answers = _run(code, trial).answers
                    pairs = (zip(sound[name], answers[name], strict=True) for name in sound)
                    same = all(a.equals(b) for ways in pairs for a, b in ways)
                    fate = "same bits" if same else "within tolerance"
            found.append((mutant.kind, fate, describe(code, mutant)))
    return found


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        results = [result for each in pool.map(fates, SUBJECTS) for result in each]
    counts = Counter(key for kind, fate, _ in results for key in ((kind, fate), ("all", fate)))
    rows = ([kind, *(counts[kind, fate] for fate in FATES)] for kind in [*FAULTS, "all"])
    print_table(["Fault", *FATES], rows)
    if "-v" in sys.argv:
        print(*(f"{fate}: {line}" for _, fate, line in results if fate != "caught"), sep="\n")
