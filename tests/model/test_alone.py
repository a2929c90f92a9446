"""Steps as users know them: `mvgen.X`, with the methods that suit each."""

import inspect
import pickle

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import mvgen
from mvgen.model.base import Model
from mvgen.steps.base import Step
from mvgen.steps.registry import known_steps, public_steps
from tests.pipelines import example, example_case


@pytest.mark.parametrize("name", public_steps())
def test_a_step_alone_answers_as_a_pipeline_of_it(name):
    (_, X, y), step, plain = example_case(name), example(name), public_steps()[name]
    assert inspect.signature(type(step)) == inspect.signature(plain)
    assert inspect.getdoc(type(step)) == inspect.getdoc(plain)
    pipeline = mvgen.Pipeline(step, missing=step.missing).fit(X, y)
    assert clone(step).fit(X, y).to_bytes() == pipeline.to_bytes()
    twin = pickle.loads(pickle.dumps(step.fit(X, y)))
    assert type(twin) is type(pipeline[0]) is getattr(mvgen, name)
    for function in pipeline.functions:
        answers = [getattr(model, function)(X) for model in (twin, pipeline)]
        assert_array_equal(*(each[:2] if isinstance(each, tuple) else each for each in answers))


@pytest.mark.parametrize(
    ("kind", "methods"),
    [
        (mvgen.SNV, "transform"),
        (mvgen.PCA, "transform diagnose from_result"),
        (mvgen.PLS, "transform diagnose from_result predict evaluate"),
        (mvgen.Linear, "predict evaluate"),
        (mvgen.LDA, "predict evaluate predict_proba"),
    ],
)
def test_a_step_has_only_the_methods_that_suit_it(kind, methods):
    known = {"transform", "diagnose", "from_result", "predict", "evaluate", "predict_proba"}
    assert known & set(dir(kind)) == set(methods.split())


@pytest.mark.parametrize("name", known_steps())
def test_no_hook_hides_a_method_of_the_model(name):
    on_both = set(dir(known_steps()[name])) & set(dir(Model)) - set(dir(Step.__base__))
    assert on_both <= {"describe", "classes_"}


def test_steps_keep_their_kinds_however_they_were_made():
    _, X, _ = example_case("SNV")
    assert isinstance(mvgen.convert(StandardScaler().fit(X))[0], mvgen.Standardize)
    assert isinstance(mvgen.PLSDA(2), mvgen.PLS)
