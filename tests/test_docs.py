"""The examples in the README, the manual and examples/ all run."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import EXAMPLE_DATA, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def run(tmp_path):
    """Runs a command in a scratch folder that has the example data, and returns its output."""
    shutil.copytree(EXAMPLE_DATA, tmp_path / "examples" / "data")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}

    def in_scratch(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return in_scratch


def shell(script):
    return "bash", "-ec", f'mvgen() {{ "{sys.executable}" -m mvgen "$@"; }}\n{script}'


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, run, tmp_path):
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(code for kind, code in blocks if kind == "python"))
    run(sys.executable, "page.py")
    run(
        *shell(
            "\n".join(code for kind, code in blocks if kind == "sh" and code.startswith("mvgen"))
        )
    )

    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readmes_demo(run):
    demo = re.search(r"\.venv/bin/(mvgen build.*?[^\\])\n", PAGES[0].read_text(), re.DOTALL)[1]
    assert "Verified" in run(*shell(demo))


@pytest.mark.parametrize(
    "script, expected",
    [
        ("wine_classifier", "C and Python agree on 30 of 30 held-out wines"),
        ("nir_calibration", "2.066"),
        ("process_monitoring", "alarm at row 304"),
    ],
)
def test_examples(run, script, expected):
    printed = run(sys.executable, str(ROOT / "examples" / f"{script}.py"))
    assert expected in printed and "Verified" in printed
