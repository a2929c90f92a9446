import shlex
import shutil
from typing import NamedTuple

import pytest

from mvgen.__main__ import main
from tests.support import EXAMPLE_DATA


class Outcome(NamedTuple):
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a scratch folder with the example data, and checks its status."""
    for name in ("tecator.csv", "wine.csv", "iris.csv"):
        shutil.copy(EXAMPLE_DATA / name, tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        outcome = Outcome(*capsys.readouterr())
        assert stop.value.code == status, outcome.out + outcome.err
        return outcome

    return run
