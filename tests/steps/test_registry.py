"""A file in mvgen/steps is all that a new step takes."""

import inspect
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import mvgen
from mvgen.steps.base import Step
from mvgen.steps.registry import known_steps
from tests.support import ROOT

NEW_STEP = """
from mvgen.steps.base import Step

class Differences(Step):
    example = "differences(lag=2)"
    learns_from_rows = False

    def __init__(self, lag=1):
        self.lag = lag

    @property
    def n_features_out_(self):
        return self.n_features_in_ - self.lag

    def apply(self, Z):
        return Z[:, self.lag :] - Z[:, : -self.lag]
"""

ITS_USE = """
import pickle, sys
import numpy as np
import mvgen.steps
mvgen.steps.__path__.append(sys.argv[1])
from mvgen import *
from mvgen.model.file.read import from_bytes
from tests.pipelines import example_case, random_case

model, X, y = example_case("Differences")
Z = X.to_numpy()[:, 2:] - X.to_numpy()[:, :-2]
wanted = PLS(2).fit(Z, y).predict(Z)
for fitted in model.unfitted().fit([X[:99], X[99:]], y), model.fit(X, y):
    for twin in from_bytes(fitted.to_bytes()), pickle.loads(pickle.dumps(fitted)):
        assert type(twin[0]) is Differences and np.allclose(twin.predict(X), wanted)
assert any("Differences" in random_case(seed)[0].describe() for seed in range(20))

# The names and places of the columns end at a step that sets its own width.
after = Pipeline(Select(["ch1..ch8", "ch13..ch24"]), Differences(), SavGol(9), PCA(2)).fit(X)
assert not len(after["savgol"].breaks_)
imported = Pipeline(Differences(2), Linear.from_arrays(np.arange(23.0)))
assert not imported.__sklearn_is_fitted__()
assert np.allclose(imported.fit(X).predict(X), Z @ np.arange(1, 23))
"""


def test_a_new_file_is_enough(tmp_path):
    (tmp_path / "differences.py").write_text(NEW_STEP)
    command = [sys.executable, "-c", ITS_USE, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_step_lacks_its_example():
    modules = (import_module(m.name) for m in iter_modules(mvgen.steps.__path__, "mvgen.steps."))
    found = {kind for module in modules for _, kind in inspect.getmembers(module, inspect.isclass)}
    steps = {kind for kind in found if issubclass(kind, Step)}
    parents = {base for kind in steps for base in kind.__bases__}
    assert steps - parents <= set(known_steps().values())


def test_a_users_subclass_captures_no_name():
    ours = mvgen.SNV

    class SNV(ours):
        example = "snv"

    known_steps.cache_clear()
    assert issubclass(ours, known_steps()["SNV"]) and mvgen.SNV is ours
    assert type(mvgen.Pipeline(SNV()).fit([[1, 2], [4, 3]])[0]) is SNV
