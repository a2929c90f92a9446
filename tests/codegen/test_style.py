"""Generated C is for people to read. style/ holds three examples, each beside its model.

After a change that is meant to alter them, read the difference that this leaves:

    python -m tests.codegen.test_style
"""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mvgen
from tests.codegen.test_contract import FORMS
from tests.models import fitted, run
from tests.support import tecator, tool

STYLE = Path(__file__).with_name("style")
EXAMPLES = {"fat": {}, "heat": {"dtype": "fixed", "target": "cortex-m4"}, "iris": {}}
_TABLE = re.compile(r"(\*/\n)?static const (\w+) (\w+)((?:\[\d+\])*)[A-Z ]* = ([^;]*);")


def example(name, folder):
    code = mvgen.generate(mvgen.load(STYLE / f"{name}.mvgen"), folder, name, **EXAMPLES[name])
    return code.source.read_text().replace(f"mvgen {mvgen.__version__}", "mvgen")


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_are_what_is_generated(name, tmp_path):
    assert example(name, tmp_path) == (STYLE / f"{name}.c").read_text()


@pytest.mark.parametrize("kind, options", FORMS, ids=str)
def test_nothing_is_unused_repeated_or_unexplained(generate, kind, options):
    code = generate(fitted(kind)[0], **options)
    run(tool("gcc"), "-Wunused-macros", "-fsyntax-only", code.source)
    text = code.source.read_text()
    for name in re.findall(r"^typedef \w+ (\w+_t);", text, re.MULTILINE):
        assert len(re.findall(rf"\b{name}\b", text)) > 1, name
    assert not re.search(r"_t \w+(\[\d+\])*\[1\]", text)
    assert not re.findall(r".{101,}", text)
    for comment, type_, name, axes, values in _TABLE.findall(text.partition("---- Self-test")[0]):
        numbers = np.array(re.findall(r"-?\d[\d.e+-]*", values), float)
        assert comment, name
        assert len(numbers) < 8 or np.ptp(numbers), f"{name}{axes} repeats one number"
        if type_ == "real_t" and name.endswith("bias"):
            assert not ((numbers != 0) & (np.abs(numbers) < 1e-18)).any(), name


def test_an_integer_table_gives_its_format(generate):
    text = generate(fitted("snv")[0], dtype="fixed").source.read_text()
    comments = re.findall(r"/\*((?:(?!\*/).)*)\*/\nstatic const int", text, re.DOTALL)
    tables = [" ".join(comment.replace("*", "").split()) for comment in comments]
    unformatted = [each for each in tables if not re.search("fraction bits|in steps", each)]
    assert len(tables) > 15
    assert all(re.match("The number of|Made-up|The alarm", each) for each in unformatted)


def test_a_product_says_that_it_reads_differences(generate):
    text = generate(mvgen.Pipeline(mvgen.SNV(), mvgen.PLS(12)).fit(*tecator())).source.read_text()
    comment = text[: text.index("static void compute_scores")].rpartition("/*")[2]
    assert "steps between neighbouring channels" in " ".join(comment.replace("*", "").split())


if __name__ == "__main__":
    for each in EXAMPLES:
        with tempfile.TemporaryDirectory() as scratch:
            (STYLE / f"{each}.c").write_text(example(each, scratch))
