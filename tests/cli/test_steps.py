"""The --steps language."""

import re

import numpy as np
import pytest

import mvgen
from mvgen.cli.steps import parse_steps
from mvgen.steps.registry import public_steps

EXAMPLES = {
    "select(temp, ch1..ch9, 'a, b', 3)": lambda: mvgen.Select(["temp", "ch1..ch9", "a, b", 3]),
    "Select([0, 2])": lambda: mvgen.Select([0, 2]),
    "absorbance(reference=[4e3, 4.5E3], dark=-.5)": lambda: mvgen.Absorbance([4e3, 4.5e3], -0.5),
    "standardise(Scale=FALSE)": lambda: mvgen.Standardize(scale=False),
    "SNV()": lambda: mvgen.SNV(),
    "msc(none)": lambda: mvgen.MSC(),
    "normalize(L1)": lambda: mvgen.Normalize("l1"),
    "detrend( 2 , )": lambda: mvgen.Detrend(2),
    "SAVGOL(15, 2, deriv=1, mode='mirror')": lambda: mvgen.SavGol(15, 2, 1, mode="mirror"),
    "pca(explained=95)": lambda: mvgen.PCA(explained=95),
    "ppca(3)": lambda: mvgen.PPCA(3),
    "pls(cv)": lambda: mvgen.PLS("cv"),
    "linear": lambda: mvgen.Linear(),
    "tree(max_depth=4)": lambda: mvgen.Tree(max_depth=4),
    "lda": lambda: mvgen.LDA(),
    'PLS-DA("CV")': lambda: mvgen.PLSDA("cv"),
}


@pytest.mark.parametrize("text", EXAMPLES)
def test_text_gives_the_step_that_python_would(text):
    (step,), expected = parse_steps(text), EXAMPLES[text]()
    assert type(step) is type(expected)
    assert repr(step.get_params()) == repr(expected.get_params())


@pytest.mark.parametrize("name", public_steps())
def test_a_steps_example_gives_it_and_is_shown_after_a_mistake(name):
    example = public_steps()[name].example
    (step,) = parse_steps(example)
    assert type(step) is getattr(mvgen, name)
    assert repr(parse_steps(step.describe())) == repr([step])
    with pytest.raises(mvgen.InputError, match=f"The steps are: .*{re.escape(example)}"):
        parse_steps("wavelet")


def test_a_description_can_be_typed_back():
    model = mvgen.Pipeline(mvgen.Normalize("max"), mvgen.SavGol(15, 2, deriv=1), mvgen.PLS(10))
    assert mvgen.Pipeline(*parse_steps(model.describe())).describe() == model.describe()


def test_a_wavelength_is_a_name_and_not_a_position():
    (step,) = parse_steps("select(400, 402.5, 1)", columns=["400", "402.5"])
    assert step.columns == ["400", "402.5", 1]


def test_a_spectrum_can_come_from_a_file():
    (step,) = parse_steps("absorbance(Runs/White.csv)", read_spectrum={"Runs/White.csv": [9]}.get)
    assert step.reference == [9]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected the name of a step at the start"),
        ("snv pls(3)", "expected a comma between steps after 'snv'"),
        ("pls(3", "expected ',' or ')' after 'pls(3', but found nothing"),
        ("snv,,pls(3)", "expected the name of a step"),
        ("savgoal(5)", "Did you mean 'savgol'?"),
        ("savgol", "missing a required argument: 'window'"),
        ("savgol(5, derivative=1)", "Its options are: window, order, deriv"),
        ("savgol(window=5, 2)", "expected name=value"),
        ("snv(ddof=1, DDOF=0)", "not given already"),
        ("normalize('l1)", "a closing quote"),
        ("select()", "Select takes names"),
        ("pls(len('abc'))", "expected ',' or ')'"),
        ("msc([[1]])", "expected a value"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(mvgen.InputError, match=re.escape(message)):
        parse_steps(text)


def test_any_text_gives_a_model_or_an_input_error():
    random = np.random.default_rng(0)
    pieces = [
        *"()[],='\" .-\n\0温",
        "1",
        "0",
        "-1",
        "2.5",
        "1e999",
        "9" * 5000,
        "true",
        "none",
        "[]",
    ]
    X = random.normal(size=(12, 20))
    outcomes, texts = set(), [*EXAMPLES, *(kind.example for kind in public_steps().values())]
    for _ in range(1500):
        tokens = re.findall(r"\w+|.", ", ".join(random.choice(texts, random.integers(1, 3))))
        for position in random.integers(len(tokens), size=random.integers(3)):
            tokens[position] = pieces[random.integers(len(pieces))]
        try:
            model = mvgen.Pipeline(*parse_steps("".join(tokens)))
            if model.latent is None and model.chain.predictor is None:
                model.fit(X)
            outcomes.add("model")
        except mvgen.InputError:
            outcomes.add("refused")
    assert outcomes == {"model", "refused"}
