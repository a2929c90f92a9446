"""Reading files beside pandas, and the commands from start to finish.

Run: python -m benchmarks.commands [files|commands]
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mvgen
from benchmarks.timing import best_time, duration, print_table

TECATOR = Path(__file__).parent.parent / "examples" / "data" / "tecator.csv"


def files(folder: Path) -> Iterator[tuple[str, ...]]:
    random = np.random.default_rng(0)

    def table(rows: int, columns: int) -> pd.DataFrame:
        return pd.DataFrame(random.normal(size=(rows, columns)).round(6)).add_prefix("ch")

    labelled = table(200_000, 10).assign(kind=random.choice(["good", "bad"], 200_000))
    cases = {
        "CSV 20,000 x 100": (table(20_000, 100), {}),
        "CSV 200 x 5,000": (table(200, 5_000), {}),
        "CSV 200,000 x 10 and labels": (labelled, {}),
        "CSV 200,000 x 10 and IDs": (labelled.assign(kind="s" + labelled.index.astype(str)), {}),
        "CSV 20,000 x 100, whole counts": ((table(20_000, 100) * 1000).astype(int), {}),
        "CSV 20,000 x 100, decimal commas": (table(20_000, 100), {"sep": ";", "decimal": ","}),
    }
    for name, (frame, form) in cases.items():
        path = folder / "table.csv"
        frame.to_csv(path, index=False, **form)
        yield compared(name, partial(mvgen.read_table, path), partial(pd.read_csv, path, **form))
    lines = table(20_000, 100).to_csv(index=False).splitlines()
    path.write_text("\n".join([*lines[:9_000], "", *lines[9_000:], "End of export\n"]))
    theirs = partial(pd.read_csv, path, nrows=20_000)
    yield compared("CSV 20,000 x 100, empty row, footer", partial(mvgen.read_table, path), theirs)
    path = folder / "table.xlsx"
    table(300, 100).to_excel(path, index=False)
    fastest = partial(pd.read_excel, path, engine="calamine")
    yield compared("xlsx 300 x 100", partial(mvgen.read_table, path), fastest)


def compared(name: str, ours: partial, theirs: partial) -> tuple[str, ...]:
    pd.testing.assert_frame_equal(ours(), theirs())
    mine, peer = best_time(ours, 0.3), best_time(theirs, 0.3)
    return name, duration(mine), duration(peer), f"{peer / mine:.2f}x"


def commands(folder: Path) -> Iterator[tuple[str, str]]:
    out, steps = folder / "fat", "snv, savgol(15, 2, deriv=1), pls(10)"
    chain = ["--inputs", "ch1..ch100", "--response", "fat", "--steps", steps]
    for arguments in (
        ["--help"],
        ["build", TECATOR, *chain, "--out", out],
        ["predict", out / "fat.mvgen", TECATOR],
        ["verify", out, TECATOR],
    ):
        command = [sys.executable, "-m", "mvgen", *arguments]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        yield f"mvgen {arguments[0]}", duration(best_time(run, 0))


def main() -> None:
    wanted = sys.argv[1:] or ["files", "commands"]
    with tempfile.TemporaryDirectory() as folder:
        if "files" in wanted:
            print_table(["File", "read_table", "pandas", "Ratio"], files(Path(folder)))
            print()
        if "commands" in wanted:
            print_table(["Command, on tecator", "Time"], commands(Path(folder)))


if __name__ == "__main__":
    main()
