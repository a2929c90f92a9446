"""Random, but sensible, pipelines with data to fit them on."""

import warnings

import numpy as np

import mvgen
from tests.support import spectra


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
    ending, y = [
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
    ][random.integers(11)]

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
    if width >= 3 and random.random() < 0.25:
        kept = random.permutation(width)[: width * 2 // 3]
        kept = kept if random.random() < 0.5 else np.arange(len(kept)) + 1
        return mvgen.Select(kept), len(kept)
    return choices[random.integers(len(choices))], width
