"""Verification catches a faulty compiler by running its code. benchmarks/mutants.py tries more."""

import re

import pytest

import mvgen
from mvgen.verification import host
from tests.models import fitted
from tests.support import wine
from tests.verification.mutants import SUBJECTS, as_if_generated, describe, mutated, sample_of

FIXED, UPDATABLE = {"dtype": "fixed"}, {"updatable": True}
CLAMP = r"(?s)(compute_{}\(const.*?return )clamped\((.*?), INT32_MAX\)"
NARROW = FIXED | {
    "input_range": (wine()[0].min() - wine()[0].std(), wine()[0].max() + wine()[0].std())
}


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(host, "PATIENCE", 3)


@pytest.mark.parametrize("part", range(3))
def test_a_seeded_sample(generate, part):
    survivors, subjects = [], SUBJECTS[part::3]
    for kind, options in subjects:
        code = generate(fitted(kind)[0], **options)
        assert mvgen.verify(code).ok
        for mutant in sample_of(code, 10):
            with mutated(code, mutant):
                if mvgen.verify(code).ok:
                    survivors.append(describe(code, mutant))
    # docs/benchmarks.md says what the rest are.
    assert len(survivors) <= 0.3 * 10 * len(subjects), "\n".join(survivors)


@pytest.mark.parametrize(
    "kind, options, pattern, replacement",
    [
        *(
            (kind, options, pattern, replacement)
            for kind, options in [("snv", {}), ("lda", {}), ("msc", FIXED), ("gaps", UPDATABLE)]
            for pattern, replacement in [
                (r"(t2 > \S*\)) \|\|", r"\1 &&"),
                (r"\(t2 > \S*\)", "0"),
                (r"\(q > [^ )]*\)", "0"),
            ]
        ),
        ("lda", NARROW, r"input_status != M_OK", "0"),
        ("pls", FIXED, r"count == INT16_MIN", "0"),
        ("pls", FIXED, r"count == INT16_MAX", "0"),
        ("tree", FIXED, r"int status = \(int\)compute_input_status\(x\)", "int status = 0"),
        (
            "pls",
            FIXED,
            CLAMP.format("t2"),
            r"\1(int32_t)\2",
        ),
        (
            "pls",
            FIXED,
            CLAMP.format("q"),
            r"\1(int32_t)\2",
        ),
        ("pls", FIXED, r"out->t2 == INT32_MAX", "0"),
        ("snv", FIXED, r"squared < \(least \* least\)", "squared == 0"),
        ("snv", {}, r"return M_FLAT", "return M_NOT_FINITE"),
        ("preprocessing", {}, r"magnitude\(size\) <= least", "0"),
        ("gaps", {}, r"observed < 7u", "observed <= 7u"),
        ("gaps", {}, r"observed < 7u", "observed < 6u"),
        ("tree", {}, r"missing == 13u", "0"),
        ("tree", {}, r"M_TOO_FEW : M_IMPUTED", "M_TOO_FEW : M_OK"),
        ("lda", {}, r"!is_finite\(out->q\)", "0"),
        ("tied_forest", {}, r"leaders > 1u", "0"),
        ("snv", UPDATABLE, r"params->limits\[1\]", "m_default_params.limits[1]"),
        ("snv", UPDATABLE, r"params->(response\w*_weights)", r"m_default_params.\1"),
        ("tree", UPDATABLE, r"params->(best_class_cut)", r"m_default_params.\1"),
        ("lda", UPDATABLE, r"(m_transform_with\()params, &x", r"\1&m_default_params, &x"),
        ("lda", UPDATABLE, r"\(params == NULL\) \|\|", ""),
        ("lda", {}, r"class_index < 3", "class_index <= 3"),
        ("pls", FIXED, r"readings\[j\] - offset", "readings[j] + offset"),
        ("pls", FIXED, r"count - 0.5f", "count + 0.5f"),
        ("pls", FIXED, r"\(float\)y\[index\]", "-(float)y[index]"),
        ("snv", {}, r"    real_t snv\[2\];", "    static real_t snv[2];"),
        ("pls", {}, r"if \(status != NULL\)", "if (1)"),
        ("pls", {}, r"j < 100u; \+\+j\) \{\n        t2_parts", "j <= 100u; ++j) {\n t2_parts"),
        ("pls", {}, r"\(void\)\n\{", "(void)\n{ for (volatile int i = 1; i;) {}"),
    ],
)
def test_faults_that_no_ordinary_row_shows(generate, kind, options, pattern, replacement):
    code = generate(fitted(kind)[0], **options)
    assert mvgen.verify(code).ok
    suffix = ".c" if re.search(pattern, code.source.read_text()) else ".h"
    text, count = re.subn(pattern, replacement, code.file(suffix).read_text(), count=1)
    assert count == 1
    with as_if_generated(code, suffix, text):
        failed = {check.subject for check in mvgen.verify(code).checks if not check.ok}
    assert failed and not failed & {"compiles", "code as generated"}


@pytest.mark.parametrize(
    "options, pattern, replacement, check",
    [
        ({}, r"(T2_LIMIT\)) \|\|", r"\1 &&", "edge rows: wrong"),
        ({}, r"    real_t snv\[2\];", "    static real_t snv[2];", "static RAM"),
        (UPDATABLE, r"params->limits", "m_default_params.limits", "second parameter block"),
    ],
)
def test_faults_on_a_chip(generate, options, pattern, replacement, check):
    code = generate(fitted("snv")[0], **options)
    with as_if_generated(code, ".c", re.sub(pattern, replacement, code.source.read_text())):
        report = mvgen.verify(code, on="cortex-m4")
    assert any(each.subject.startswith(check) and not each.ok for each in report.checks)
