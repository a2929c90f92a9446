"""The package as users install it."""

import os
import subprocess
import sys

import pytest

import mvgen
from tests.support import EXAMPLE_DATA, ROOT, unavailable


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_outside_the_checkout(source, tmp_path):
    if source == "wheel":
        python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        unavailable("this is not a git checkout")
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "-t", site, requirement)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert python("-c", "import mvgen; print(mvgen.__file__)", **outside).startswith(str(site))
    build = "build", EXAMPLE_DATA / "tecator.csv", "--inputs", "ch1..ch100", "--response", "fat"
    options = "--steps", "pls(10)", "--out", "fat", "--on", "cortex-m4"
    assert "Verified" in python(site / "bin" / "mvgen", *build, *options, **outside)


def test_importing_loads_nothing_heavy():
    loaded = python("-c", "import sys, mvgen; print(*sys.modules)", cwd=ROOT).split()
    assert not {"numpy", "numba", "pandas", "jinja2"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(mvgen, name) is not None for name in dir(mvgen))
