"""Random, but sensible, pipelines with data to fit them on."""

import warnings

import numpy as np
import pandas as pd

import mvgen
from mvgen.cli.steps import parse_steps
from mvgen.errors import held_warnings
from mvgen.steps.registry import public_steps
from tests.support import spectra

VARIED = {"Select", "Absorbance", "Standardize", "SNV", "MSC", "Normalize", "Detrend", "SavGol"}
VARIED |= {"PCA", "PPCA", "PLS", "PLSDA", "Linear", "LDA", "Tree"}
"""These are drawn with random options. Any other step is drawn as its example."""


def example(name):
    """A new step, as its class gives it for `--steps`."""
    (step,) = parse_steps(public_steps()[name].example)
    return step


def example_case(name, n_rows=300):
    """A pipeline that starts with a step's example and predicts; a table for it; and y."""
    random, step = np.random.default_rng(0), example(name)
    factors = random.standard_normal((n_rows, 5)) * np.geomspace(2, 0.5, 5)
    X = 0.2 * factors @ random.standard_normal((5, 24)) + random.normal(10, 0.05, (n_rows, 24))
    table = pd.DataFrame(X + np.sin(np.arange(24)), columns=[f"ch{i}" for i in range(1, 25)])
    y = np.digitize(factors[:, 0], [-1, 1]) if step.classifies else factors[:, :2].sum(axis=1)
    after = [] if step.predicts else [mvgen.Linear()] if step.projects else [mvgen.PLS(2)]
    return mvgen.Pipeline(step, *after), table, y


def random_case(seed, integers=False):
    """A fitted pipeline and new rows for it. `integers` keeps to steps with an integer form."""
    random = np.random.default_rng(seed)
    width = int(random.choice([1, 2, 3, 5, 8, 15, 16, 17, 31, 33, 64, 70, 150]))
    rank = min(width, 6)
    shapes = np.cumsum(random.standard_normal((rank, width)), axis=1) / np.sqrt(width)
    scores = random.standard_normal((260, rank)) * 0.7 ** np.arange(rank)
    X = 20 + 3 * np.sin(np.arange(width)) + scores @ shapes
    X = (X + 0.2 * random.standard_normal(X.shape)) * 10.0 ** random.integers(-3, 4)

    steps, left = [], width
    for _ in range(random.integers(4)):
        step, left = _preprocessing(random, left, X, steps, integers)
        steps.append(step)
    room = max(1, min(left - 3 * len(steps), 20))
    k = int(random.integers(1, room + 1))
    responses = scores @ random.standard_normal((rank, random.choice([1, 1, 2, 5, 19])))
    responses += 0.1 * random.standard_normal(responses.shape) + 10
    bands = np.digitize(scores[:, 0], [-1, -0.3, 0.2, 0.9])
    labels = np.array(list("abcde"))[bands % random.integers(2, 6)]
    endings = [
        ([mvgen.PCA(k)], None),
        ([mvgen.PCA(k, variable_weights="variance")], None),
        ([mvgen.PPCA(min(k, left - 1)) if left > 1 else mvgen.PCA(1)], None),
        ([mvgen.PLS(min(k, 6))], responses.squeeze()),
        ([mvgen.PCA(k), mvgen.Linear()], responses),
        ([mvgen.PCA(k), mvgen.Standardize(), mvgen.LDA()], labels),
        ([mvgen.PCA(k), mvgen.Tree()], labels),
        ([mvgen.PLSDA(min(k, 6))], labels),
        ([mvgen.PLS(min(k, 3)), mvgen.LDA()], labels),
        ([mvgen.Tree()], labels),
        ([] if steps else [mvgen.Standardize()], None),
    ]
    for step in _other_steps(ending=True):
        y = labels if step.classifies else responses if step.supervised else None
        if not integers and _fitted([*steps, step], X, y):
            endings.append(([step], y))
    ending, y = endings[random.integers(len(endings))]

    can_project = any(step.projects for step in ending) and all(s.channelwise for s in steps)
    projects = can_project and not integers and random.random() < 0.5
    model = mvgen.Pipeline(*steps, *ending, missing="project" if projects else "reject")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mvgen.MvgenWarning)  # such as a rank that SNV lowered
        model.fit(X[:200], None if y is None else y[:200])
    rows = X[200:]
    if not integers:
        rows[random.random(rows.shape) < 0.3 / width] = np.nan
    return model, rows


def random_calibration(seed, integers=False):
    """The same on real spectra, whose smoothness makes weights large and sums cancel."""
    random = np.random.default_rng(seed)
    X, y, _ = spectra(["tecator", "gasoline", "corn_m5", "corn_mp5"][seed % 4])
    choices = [
        [mvgen.SNV(), mvgen.MSC(), *[mvgen.Normalize()] * (not integers)][
            random.integers(3 - integers)
        ],
        mvgen.Detrend(int(random.integers(1, 3))),
        mvgen.SavGol(int(random.choice([7, 15, 21])), 2, deriv=int(random.integers(3))),
        mvgen.Select([slice(5, 45), slice(55, X.shape[1])]),
    ]
    steps = [choices[i] for i in random.permutation(4)[: random.integers(1, 4)]]
    return mvgen.Pipeline(*steps, mvgen.PLS(int(random.integers(2, 13)))).fit(X[10:], y[10:]), X


def _preprocessing(random, width, X, earlier, integers):
    """A step, and the width of the row that it leaves."""
    choices = [mvgen.Standardize()]
    if not integers and not earlier:
        choices.append(mvgen.Absorbance(reference=2 * X.max(), dark=0.1 * X.min()))
    if width >= 8:
        window = int(random.choice([3, 5, 7]))
        mode = str(random.choice(["interp", "nearest", "mirror", "constant"]))
        # A mirrored row has no slope at its ends, and a constant column cannot be weighted.
        deriv = int(random.choice([0, 2] if mode == "mirror" else [0, 1, 2]))
        choices += [
            mvgen.SNV(),
            mvgen.Detrend(int(random.integers(3))),
            mvgen.SavGol(window, 2, deriv=deriv, mode=mode),
        ]
        if not any(isinstance(step, mvgen.Standardize) for step in earlier):
            choices.append(mvgen.MSC())  # it needs a mean spectrum that is not zero
        if not integers:
            choices.append(mvgen.Normalize(str(random.choice(["l1", "l2", "max"]))))
    widths = {}
    for step in _other_steps(ending=False):
        alone = _fitted([step], X[:, :width], None)
        if alone and (not integers or _is_affine(alone, X[:2, :width])):
            choices.append(step)
            widths[step] = alone[0].n_features_out_
    if width >= 3 and random.random() < 0.25:
        kept = random.permutation(width)[: width * 2 // 3]
        kept = kept if random.random() < 0.5 else np.arange(len(kept)) + 1
        return mvgen.Select(kept), len(kept)
    step = choices[random.integers(len(choices))]
    return step, widths.get(step, width)


def _other_steps(ending):
    steps = (example(name) for name in public_steps() if name not in VARIED)
    return [step for step in steps if (step.projects or step.predicts) == ending]


def _fitted(steps, X, y):
    """None if the steps do not suit rows of this width."""
    try:
        with held_warnings():
            return mvgen.Pipeline(*steps).fit(X, y)
    except mvgen.InputError:
        return None


def _is_affine(model, two_rows):
    """Such a step has an integer form."""
    ends, middle = model.transform(two_rows), model.transform(two_rows.mean(0, keepdims=True))
    return np.allclose(ends.mean(axis=0), middle, rtol=0, atol=1e-9 * np.abs(ends).max())
