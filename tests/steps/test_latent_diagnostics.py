"""T², Q, their limits, and rows with dead channels."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from mvgen import PCA, PLS, PPCA, Pipeline, Standardize
from tests.matlab.references import assert_close, graded, responses, with_gaps
from tests.support import dataset

RANDOM = np.random.default_rng(0)
ROWS = graded(24_000, 3, 0.5) @ graded(3, 12, 0, seed=1) + 0.02 * RANDOM.normal(size=(24_000, 12))
TRAIN, NEW = ROWS[:4_000], ROWS[4_000:]
Y = responses(TRAIN, 3)
STEPS = [
    PCA(3),
    PCA(3, weights=np.full(4_000, 7.0)),
    PCA(3, variable_weights="variance"),
    PPCA(3),
    PLS(3),
]


classical = partial(Pipeline, limits="classical")


def plant(missing="reject"):
    return classical(Standardize(), PCA(9), missing=missing).fit(dataset("tep_d00_train"))


@pytest.mark.parametrize(
    ("run", "first", "alarms"),
    [
        ("00", 0, (20, 50, 69)),
        ("01", 160, (794, 798, 798)),
        ("04", 160, (79, 796, 796)),
        ("05", 160, (210, 264, 296)),
    ],
)
def test_tennessee_eastman(run, first, alarms):
    t2, q, t2_limit, q_limit, outlier = plant().diagnose(dataset(f"tep_d{run}_test")[first:])
    assert (t2_limit, q_limit) == pytest.approx((22.394775, 46.306668), abs=1e-6)
    assert ((t2 > t2_limit).sum(), (q > q_limit).sum(), outlier.sum()) == alarms


def test_five_dead_channels_raise_few_false_alarms():
    model, normal = plant("project"), dataset("tep_d00_test").to_numpy()
    random, rates = np.random.default_rng(0), []
    for _ in range(40):
        diagnosis = model.diagnose(np.where(random.permutation(52) < 5, np.nan, normal))
        rates.append(np.mean(~(diagnosis.t2 <= diagnosis.t2_limit)))
    assert np.mean(rates) < 0.03


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_limits_hold_their_confidence_on_gaussian_rows(step):
    t2, q, t2_limit, q_limit, _ = classical(step, confidence=0.95).fit(TRAIN, Y).diagnose(NEW)
    assert (np.mean(t2 > t2_limit), np.mean(q > q_limit)) == pytest.approx((0.05, 0.05), abs=0.012)


@pytest.mark.parametrize("step", [PCA(3, algorithm="als"), PPCA(3)], ids=str)
def test_limits_learnt_from_rows_with_gaps_suit_complete_rows(step):
    gappy, whole = step.unfitted().fit(with_gaps(TRAIN, 0.15)), step.unfitted().fit(TRAIN)
    assert gappy.limits_ == pytest.approx(whole.limits_, rel=0.1)


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_contributions_add_up(step):
    step.fit(TRAIN, Y)
    for parts, whole in zip(step.contributions(NEW[:50]), step.diagnose(NEW[:50]), strict=False):
        assert_close(parts.sum(axis=1), whole, 1e-10)


def test_the_q_limit_of_pls_is_a_chi_square_matched_to_its_rows():
    diagnosis = classical(PLS(2)).fit(TRAIN, Y).diagnose(TRAIN)
    mean, variance = diagnosis.q.mean(), diagnosis.q.var(ddof=1)
    expected = variance / (2 * mean) * stats.chi2.ppf(0.99, 2 * mean**2 / variance)
    assert diagnosis.q_limit == pytest.approx(expected)


def test_the_classical_q_limit_of_spectra_is_near_their_q():
    X = dataset("gasoline").loc[:, "nm900":"nm1700"]
    diagnosis = classical(PCA(3)).fit(X).diagnose(X)
    assert np.mean(diagnosis.q <= diagnosis.q_limit) > 0.95
    assert diagnosis.q_limit < 10 * diagnosis.q.mean()


@pytest.mark.parametrize("weak", [30, 300, 3_000])
def test_the_q_limit_under_one_strong_and_many_weak_residual_variances(weak):
    latent = np.r_[9, 1, np.full(weak, 0.01)]
    step = PCA.from_arrays(np.eye(weak + 2, 1), np.zeros(weak + 2), latent)
    q = RANDOM.chisquare(1, 200_000) + 0.01 * RANDOM.chisquare(weak, 200_000)
    assert 0.005 < np.mean(q > step.limits_[1]) < 0.013


@pytest.mark.parametrize(
    ("strong", "weak", "confidence", "limit"),
    [(1, 0.02, 0.99, 8.7), (1, 0.02, 0.998, 11.9), (1, 0.02, 0.999, 13.2), (5, 0.2, 0.99, 53.3)],
)
def test_the_q_limit_where_h0_is_not_positive(strong, weak, confidence, limit):
    dropped = np.r_[strong, np.full(100, weak)]
    step = PCA.from_arrays(np.eye(103, 2), np.zeros(103), np.r_[100, 50, dropped])
    found = classical(step, confidence=confidence).limits_[1]
    first, second, third = (np.sum(dropped**power) for power in (1, 2, 3))
    matched = stats.pearson3(8 * third / (2 * second) ** 1.5, first, np.sqrt(2 * second))
    assert found == pytest.approx(matched.ppf(confidence))
    assert found == pytest.approx(limit, rel=0.04)  # these are quantiles of simulated rows
    beyond = stats.chi2(100).expect(lambda rest: stats.chi2.sf((found - weak * rest) / strong, 1))
    assert beyond == pytest.approx(1 - confidence, rel=0.07)


def test_with_every_component_q_never_raises_an_alarm():
    diagnosis = PCA().fit(TRAIN).diagnose(NEW)
    assert not diagnosis.q.any() and diagnosis.q_limit > 0


@pytest.mark.parametrize("step", [PCA(), PLS()], ids=str)
@pytest.mark.parametrize(("limits", "false_alarms"), [("classical", 0), ("validated", 0.02)])
def test_a_model_that_spans_its_training_rows_still_knows_a_stranger(step, limits, false_alarms):
    rows = graded(520, 200, 3)
    model = Pipeline(step, limits=limits).fit(rows[:20], rows[:20, 0])
    q, limit = model.diagnose(rows[20:]).q, model.limits_[1]
    assert np.mean(q > limit) <= false_alarms and limit < 15 * q.mean()
    assert model.diagnose(rows[0] + 1).q > limit


def test_gaps_are_filled_with_the_conditional_mean_of_the_ppca():
    step = PPCA(3).fit(TRAIN)
    covariance = step.coeff_ * step.signal_variance_ @ step.coeff_.T
    covariance += step.noise_variance_ * np.eye(12)
    row, seen = NEW[0] - step.mean_, np.arange(12) > 1
    expected = covariance[~seen][:, seen] @ np.linalg.solve(covariance[seen][:, seen], row[seen])
    for model in step, PCA(3).fit(TRAIN):
        assert_close(
            (model.impute(np.where(seen, NEW[0], np.nan)) - step.mean_)[:2], expected, 1e-9
        )


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_half_the_channels_are_enough_and_fewer_are_not(step):
    model = Pipeline(step, missing="project").fit(TRAIN, Y)
    six, five = (np.where(np.arange(12) < count, NEW[:200], np.nan) for count in (6, 5))
    assert np.std(model.impute(six) - NEW[:200]) < 0.2 * np.std(NEW)
    assert np.isnan(model.transform(five)).all()
