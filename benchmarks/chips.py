"""Instructions and flash on emulated chips, beside other generators' C.

Pass --alone to leave out the peers, and --zig to build with ziglang.
"""

import sys
import tempfile
from collections.abc import Iterator

import numpy as np

import mvgen
from benchmarks import chip_peers
from benchmarks.timing import print_table
from mvgen.codegen.wrapper import to_inputs
from mvgen.verification.emulators.calls import Calls, Outcome
from mvgen.verification.emulators.runner import run_on_chip


def models() -> dict[str, mvgen.Pipeline]:
    """In the order of the peers' works."""
    spectra = chip_peers.gasoline()
    chain = mvgen.SNV(), mvgen.SavGol(15, 2, deriv=1), mvgen.PLS(10)
    return {
        "pca": mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(12)).fit(chip_peers.plant()),
        "pls": mvgen.Pipeline(mvgen.PLS(10)).fit(*spectra),
        "snv": mvgen.Pipeline(*chain).fit(*spectra),
        "tree": mvgen.Pipeline(mvgen.Tree()).fit(*chip_peers.credit_scores()),
    }


def measure(model: object, X: np.ndarray, dtype: str, target: str, chip: str) -> Outcome:
    """The model's main function, input checks included."""
    with tempfile.TemporaryDirectory() as folder:
        code = mvgen.generate(model, folder, "m", dtype=dtype, target=target, sample=X)
        interface = code.manifest["interface"]
        name, function = next(iter(interface["functions"].items()))
        rows = to_inputs(interface, X)[0]
        calls = Calls(f"m_{name}", rows, (4 * function["outputs"][0]["size"],))
        toolchain = "zig" if "--zig" in sys.argv else "gnu"
        outcome = run_on_chip(chip, [code.source], [calls], toolchain).outcomes[0]
    assert (outcome.status == 0).all()
    return outcome


def _figure(outcome: Outcome) -> str:
    return f"{outcome.instructions.mean():,.0f} ({outcome.flash_bytes:,} B)"


def _rows() -> Iterator[list[str]]:
    for (title, work), model in zip(chip_peers.works().items(), models().values(), strict=True):
        variants = [(title, model)]
        if work.fitted is not None:
            variants.append((f"{title}, scikit-learn's", work.fitted))
        for name, each in variants:
            for chip in chip_peers.CHIPS:
                forms = [("float32", chip), ("float32", "portable"), ("fixed", chip)]
                own = [_figure(measure(each, work.X, *form, chip)) for form in forms]
                peers = {} if "--alone" in sys.argv or each is not variants[-1][1] else work.peers
                theirs = (
                    f"{n} {_figure(chip_peers.measure(work, p, chip))}" for n, p in peers.items()
                )
                yield [name, chip, *own, "; ".join(theirs)]


if __name__ == "__main__":
    print_table(["Work", "Chip", "float32", "float32, portable", "fixed", "Peers"], _rows())
