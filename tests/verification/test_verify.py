"""Verification must fail when the code is wrong."""

import json
import re

import numpy as np
import pytest

import mvgen
from mvgen.codegen.text import tokens_of
from mvgen.codegen.wrapper import digest
from tests.models import fitted
from tests.support import tecator


def edit(code, pattern, replacement, covertly=False):
    """`covertly` updates the manifest too, so that only running the code can tell."""
    text, count = re.subn(pattern, replacement, code.source.read_text(), count=1)
    assert count == 1
    code.source.write_text(text)
    if covertly:
        fingerprint = digest(tokens_of(code.header.read_text() + text).encode())
        manifest = code.manifest | {"fingerprint": fingerprint}
        (code.folder / "m.manifest.json").write_text(json.dumps(manifest))


def failed(report):
    assert not report.ok
    return {check.subject for check in report.checks if not check.ok}


def next_digit(match):
    return match[1] + str((int(match[2]) + 1) % 10)


@pytest.mark.parametrize("on", ["host", "cortex-m4"])
def test_a_corrupted_weight(generate, on):
    code = generate(fitted("pls")[0])
    edit(code, r"(response\w*_weights\[\d+\] = \{\s*-?)(\d)", next_digit, covertly=True)
    report = mvgen.verify(code.folder, on=on)
    assert failed(report) >= {"predict", "selftest: status"}
    assert report.max_error > 1e-4
    assert "FAILED" in str(report)


def test_even_the_last_digit_of_a_weight(generate):
    code = generate(fitted("pls")[0])
    edit(code, r"(_weights\[\d+\] = \{\s*-?\d+\.\d+)(\d)(?=f)", next_digit)
    assert failed(mvgen.verify(code)) == {"code as generated"}


def test_comments_and_attributes_may_be_added(generate):
    code = generate(fitted("pls")[0])
    edit(code, r"(_weights\[\d+\])", r'\1 __attribute__((section(".rodata.7"))) /* 2 */')
    assert mvgen.verify(code).ok


@pytest.mark.parametrize(
    "kind, pattern, replacement, check",
    [
        ("tree", r'"1",(\s*)"2"', r'"2",\1"1"', "class_name: other names"),
        ("tree", r"(?s)(int m_predict\(.*?)leaf = 2", r"\1leaf = 1", "edge rows: wrong"),
        ("tree", r"value_bits < cut_bits", "value_bits <= cut_bits", "edge rows: wrong"),
        (
            "lda",
            r"best = \(value > greatest\)",
            "best = (value < greatest)",
            "predict: other labels",
        ),
        ("lda", r"\? 1 : 0;", "? 0 : 0;", "diagnose: other alarms"),
        ("pls", r"!is_finite\(y\[0\]\)", "false", "edge rows: wrong"),
        ("pls", r"not_a_number\(y, 1u\);", "y[0] = 0;", "edge rows: wrong"),
        ("snv", r"size <= \(least \* least\)", "size < 0", "edge rows: wrong"),
        ("snv", r"q_parts\[j\] = ", r"\g<0>2 * ", "contributions: Q"),
        ("gaps", r"solve\(normal, gaps, 3u\);", "", "transform: scores"),
        ("pls", r"row < n_rows", "row < n_rows / 2", "predict"),
        ("gaps", r"return M_IMPUTED;", "return M_OK;", "transform: wrong statuses"),
        ("pls", r"return worst;", "return M_OK;", "predict: keeps its interface"),
        ("pls", r"return M_OK;", "return M_OK", "compiles"),
    ],
)
def test_faults_in_the_logic(generate, kind, pattern, replacement, check):
    model, X = fitted(kind)
    code = generate(model)
    edit(code, pattern, replacement, covertly=True)
    assert any(subject.startswith(check) for subject in failed(mvgen.verify(code, X)))


def test_an_endless_loop_on_a_chip_is_a_failed_report(generate):
    code = generate(mvgen.Standardize().fit(tecator()[0]))
    edit(code, r"(int m_selftest\(void\)\n\{)", r"\1 for (volatile int i = 1; i;) {}")
    assert "endless" in str(mvgen.verify(code, on="cortex-m4"))


def test_a_model_beyond_its_number_type_says_what_to_change(generate):
    X, y = tecator()
    code = generate(mvgen.PLS(25).fit(X, y), dtype="fixed")
    report = mvgen.verify(code, X)
    assert "predict, RMS over the model's own, input rounding included" in failed(report)
    assert re.search(r"row at index \d+, predict is off .*input_range", str(report), re.DOTALL)
    assert mvgen.verify(code, X, tolerance=0.05).ok


def test_a_converted_model_is_compared_with_the_original(generate):
    from sklearn.linear_model import Ridge

    X, y = (part.to_numpy() for part in tecator())
    original = Ridge().fit(X, y)
    code = generate(original, sample=X)
    assert mvgen.verify(code, X).ok
    code.original.intercept_ += 1
    assert "predict" in failed(mvgen.verify(code, X))


def test_an_invented_spread_excuses_nothing(generate):
    X, y = tecator()
    model = mvgen.Linear.from_arrays(mvgen.plsregress(X, y, 30).beta)
    code = generate(model)
    error = np.abs(code.compile().predict(X) - model.predict(X.astype("f4"))).max() / y.std()
    assert mvgen.verify(code.folder, X).max_error == pytest.approx(error, rel=0.2)
    assert "made up" in str(mvgen.verify(code))


def test_a_params_check_that_trusts_any_crc(generate):
    code = generate(fitted("lda")[0], updatable=True)
    edit(code, r"== params->crc", "|| params")
    assert "params_check: wrong" in failed(mvgen.verify(code))


def test_rows_that_prove_nothing_do_not_pass(generate):
    report = mvgen.verify(generate(fitted("pls")[0]), np.full((3, 100), np.nan))
    assert failed(report) == {"rows with an answer"}


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"X": np.ones((3, 99))}, "99"),
        ({"X": np.ones((0, 100))}, "no rows"),
        ({"on": "z80"}, "cortex-m4"),
        ({"tolerance": -1}, "positive"),
        ({"toolchain": "zig"}, "CC"),
    ],
)
def test_bad_arguments(generate, arguments, message):
    with pytest.raises(mvgen.InputError, match=message):
        mvgen.verify(generate(fitted("pls")[0]), **arguments)


def test_the_compiler_is_cc_then_the_systems_then_ziglangs(generate, monkeypatch):
    code = generate(fitted("tree")[0])
    monkeypatch.setenv("CC", "clang -O1")
    assert "clang" in mvgen.verify(code).setting
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(mvgen.ToolchainError, match="no-such-compiler"):
        mvgen.verify(code)
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", "")
    report = mvgen.verify(code)
    assert report.ok and "zig" in report.setting
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(mvgen.ToolchainError, match="pip install ziglang"):
        mvgen.verify(code)


def test_the_flags_in_cc_win_and_are_reported(generate, monkeypatch, tmp_path):
    (spy := tmp_path / "spy").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/log\nexec gcc "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("CC", f"{spy} -Os -march=x86-64 -Wall -Wextra -Werror")
    code = generate(fitted("lda")[0], target="native", dtype="fixed")
    report = mvgen.verify(code)
    assert report.ok and code.compile().selftest() == 0
    assert "spy -Os -march=x86-64 -Wall" in report.setting
    assert set(re.findall(r" ?(-O\S|-march=\S+)", (tmp_path / "log").read_text())) == {
        "-Os",
        "-march=x86-64",
    }


def test_a_changed_file_is_named(generate):
    code = generate(fitted("pls")[0])
    with code.file(".py").open("a") as file:
        file.write("# mine")
    assert "Changed since it was generated: m.py" in str(mvgen.verify(code))
    edit(code, r"second <= first", "second < first")  # which changes no answer
    assert failed(mvgen.verify(code)) == {"code as generated"}


def test_a_crash_is_a_failed_report_that_names_the_row(generate):
    code = generate(fitted("pls")[0])
    edit(code, r"not_a_number\(y, 1u\);", "*(volatile float *)0 = 0;", covertly=True)
    assert re.search(
        r"predict on the edge row with nan in input 0\s+crashed", str(mvgen.verify(code))
    )


def test_a_folder_of_the_first_release_is_refused_with_the_step_to_take(generate):
    code = generate(fitted("pls")[0], updatable=True)
    manifest = {"mvgen": "0.1.0"} | {key: code.manifest[key] for key in ("interface", "files")}
    code.file(".manifest.json").write_text(json.dumps(manifest))
    for use in (mvgen.verify, type(code).compile, lambda code: code.export_params(code.model)):
        with pytest.raises(mvgen.InputError, match=r"mvgen 0\.1\.0.*mvgen generate.*firmware"):
            use(code)
    assert mvgen.verify(mvgen.generate(code.model, code.folder, "m")).ok
