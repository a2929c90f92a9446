import subprocess
import sys

from tests.support import ROOT


def test_help_loads_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "mvgen", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    assert "build" in done.stdout and "typer" in done.stderr and "numpy" not in done.stderr
