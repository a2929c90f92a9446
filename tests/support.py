"""Data and tools that tests share."""

import os
import shutil
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest
from scipy.io import loadmat

ROOT = Path(__file__).parent.parent
EXAMPLE_DATA = ROOT / "examples" / "data"
OUTSIDE_DATA = Path(os.environ.get("MVGEN_TEST_DATA", ROOT.parent / "shared" / "data"))


def unavailable(reason):
    """Skip on a developer's machine; fail under CI, where nothing may be left out."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name):
    """The path of a program that the test needs."""
    return shutil.which(name) or unavailable(f"{name} is not installed")


def peak_bytes(work, *arguments):
    """The most memory that Python and NumPy hold for the call."""
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def outside_file(relative_path):
    """A file that may not be redistributed, such as "tests/gasoline.csv"."""
    path = OUTSIDE_DATA / relative_path
    if not path.exists():
        unavailable(f"{relative_path} is not in MVGEN_TEST_DATA")
    return path


def dataset(name):
    """A table by its bare name: "tecator" from the examples, "gasoline" from outside."""
    if name == "corn_mp6":  # the same samples as on the other two instruments
        path = outside_file("files/eigenvector_corn.mat")
        table = dataset("corn_mp5")
        table.loc[:, "nm1100":] = loadmat(path)["mp6spec"]["data"].item()
        return table
    path = EXAMPLE_DATA / f"{name}.csv"
    if not path.exists():
        path = outside_file(f"tests/{name}.csv")
    return pd.read_csv(path)


def tecator():
    """Spectra and fat. The first 172 rows are the training set."""
    table = dataset("tecator")
    return table.loc[:, "ch1":], table["fat"]


def wine():
    table = dataset("wine")
    return table.drop(columns="cultivar"), table["cultivar"]


def spectra(name):
    """Spectra, a response, and the number of PLS components that suits them."""
    response, first, components = {
        "tecator": ("fat", "ch1", 10),
        "gasoline": ("octane", "nm900", 6),
        "corn_m5": ("protein", "nm1100", 10),
        "corn_mp5": ("protein", "nm1100", 10),
    }[name]
    table = dataset(name)
    return table.loc[:, first:], table[response], components


def credit():
    """Ratios and ratings. The first 100 rows are the test set."""
    table = dataset("credit_rating")
    return table.loc[:, "WC_TA":"Industry"], table["Rating"]


def plant_runs():
    """The Tennessee Eastman test runs: normal operation, then faults 1, 4 and 5."""
    return pd.concat([dataset(f"tep_d0{fault}_test") for fault in (0, 1, 4, 5)])
