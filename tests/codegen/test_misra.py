"""Portable output under cppcheck's MISRA C:2012 add-on. docs/c-interface.md has the deviations."""

import re
import subprocess

import pytest

from tests.models import INTEGER_KINDS, KINDS, fitted
from tests.support import ROOT, tool

# The advisory rules of MISRA C:2012. All others are mandatory or required.
ADVISORY = """1.2 2.3 2.4 2.5 2.6 2.7 4.2 5.9 8.7 8.9 8.11 8.13 10.5 11.4 11.5 12.1 12.3 12.4
13.3 13.4 15.1 15.4 15.5 17.5 17.8 18.4 18.5 19.2 20.1 20.5 20.10 21.12"""


@pytest.mark.parametrize(
    "kind, options",
    [(kind, {}) for kind in KINDS]
    + [(kind, {"dtype": "fixed"}) for kind in INTEGER_KINDS]
    + [("lda", {"dtype": "float64", "updatable": True})],
    ids=str,
)
def test_no_required_rule_is_broken_but_the_documented_ones(generate, kind, options):
    code = generate(fitted(kind)[0], **options)
    command = [tool("cppcheck"), "--addon=misra", "--enable=style", "--std=c99", "--quiet"]
    command += ["--template={id} line {line}: {code}", "-U__cplusplus", "m.c"]
    found = subprocess.run(command, cwd=code.folder, capture_output=True, text=True)
    findings = dict(re.findall(r"misra-c2012-(\d+\.\d+) (.*)", found.stderr))
    assert "2.5" in findings, found  # unused status macros: proof that the add-on ran
    page = (ROOT / "docs" / "c-interface.md").read_text()
    deviations = re.findall(r"^\| Rule (\d+\.\d+) ", page, re.MULTILINE)
    allowed = {*ADVISORY.split(), *deviations}
    assert {rule: where for rule, where in findings.items() if rule not in allowed} == {}
