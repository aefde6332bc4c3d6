import math

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from covary.bayes import Beta, Dirichlet, frequencies
from covary.errors import DataError, ParameterError


def test_beta_by_hand():
    after = Beta(2, 2).update([1, 0, 1, 1, None])
    assert after == Beta(5, 3) == Beta(2, 2).update(successes=3, failures=1)
    assert (after.mean, after.predictive, after.map) == pytest.approx((5 / 8, 5 / 8, 4 / 6))
    assert Beta(2, 2).log_evidence([1, 0, 1, 1]) == pytest.approx(math.log(2 * 2 * 3 * 4 / 840))


def test_beta_batches_equal_one_batch(rng):
    trials = rng.random(100) < 0.3
    whole = Beta().update(trials)
    assert Beta().update(trials[:40]).update(pl.Series(trials[40:])) == whole
    assert Beta().update(iter(np.split(trials, 4))) == whole
    assert Beta().update(True).update(0) == Beta(2, 2)


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1, 1), (3, 40), (200, 14.9)])
def test_beta_agrees_with_scipy_on_ordinary_numbers(a, b):
    ours, theirs, rates = Beta(a, b), stats.beta(a, b), np.array([-1, 0, 0.05, 0.5, 0.93, 1, 2])
    for name in ("logpdf", "cdf", "logcdf", "logsf"):
        assert getattr(ours, name)(rates) == pytest.approx(getattr(theirs, name)(rates), rel=1e-11)
    assert ours.interval(0.9) == pytest.approx(theirs.interval(0.9), rel=1e-11)
    assert (ours.std, ours.entropy()) == pytest.approx((theirs.std(), theirs.entropy()))
    assert ours.log_predictive(3, 4) == pytest.approx(stats.betabinom.logpmf(3, 7, a, b))
    assert stats.kstest(ours.sample(2000, seed=0), theirs.cdf).pvalue > 1e-3


def test_long_arrays_are_the_same_in_pieces(monkeypatch):
    ours, theirs = Beta(3, 40), stats.beta(3, 40)
    rates = ours.sample(40_000, seed=0)
    assert len(set(rates)) == 40_000 and stats.kstest(rates, theirs.cdf).pvalue > 1e-3
    grid = rates.reshape(200, 200)
    np.testing.assert_allclose(ours.logpdf(grid), theirs.logpdf(grid), atol=1e-12)
    monkeypatch.setenv("COVARY_THREADS", "1")
    assert np.array_equal(ours.sample(40_000, seed=0), rates)


@pytest.mark.parametrize(("a", "b"), [(1e-5, 2e-3), (14.9, 15.1), (1000, 1e9), (3e12, 1e12)])
def test_density_against_mpmath(a, b):
    ours = Beta(a, b)
    for rate in (ours.mean, ours.mean * (1 + 1e-6), ours.mean / 2, 1e-300):
        with mp.workdps(60):
            p, q, x = map(mp.mpf, (a, b, rate))
            expected = (p - 1) * mp.log(x) + (q - 1) * mp.log1p(-x) - mp.log(mp.beta(p, q))
        rounding = 1e-13 + 1e-15 * (a + b) * abs(rate - ours.mean)  # What a last digit changes.
        assert ours.logpdf(rate) == pytest.approx(float(expected), rel=1e-13, abs=rounding)


def test_interval_of_a_rare_rate():
    expected = [9.389721085563963e-07, 1.0629200553962069e-06]
    assert Beta(1000, 1e9).interval() == pytest.approx(expected, rel=1e-11, abs=0)
    assert Beta(1000, 1e9).quantile([0, 0.025, 1]) == pytest.approx([0, expected[0], 1], rel=1e-11)


def test_far_tail_of_a_rate():
    assert Beta(2000, 1000).logcdf(0.1) == pytest.approx(-2806.0945643213918, rel=1e-13)


@pytest.mark.parametrize(
    ("a", "b", "x"),
    [(1000, 1e9, 1e-7), (1e6, 1e6, 0.485), (1e6, 1e6, 0.495), (0.9, 3, 1e-300), (5000, 0.1, 0.75)],
)
def test_tails_against_the_series(a, b, x):
    with mp.workdps(40):
        p, q, rate = map(mp.mpf, (a, b, x))
        term, total, k = mp.mpf(1), mp.mpf(1), 0
        while term > 1e-20:
            term *= (p + q + k) / (p + 1 + k) * rate
            total, k = total + term, k + 1
        expected = float(mp.log(rate**p * (1 - rate) ** q * total / p / mp.beta(p, q)))
    assert Beta(a, b).logcdf(x) == pytest.approx(expected, rel=1e-12)
    if x > 0.1:
        assert Beta(b, a).logsf(1 - x) == pytest.approx(expected, rel=1e-12)


def test_a_map_that_does_not_exist_says_why():
    assert Beta(1, 3).map == 0
    with pytest.raises(ParameterError, match="flat"):
        Beta().map  # noqa: B018
    with pytest.raises(ParameterError, match="'b' is below 1"):
        Dirichlet({"a": 2, "b": 0.5}).map  # noqa: B018


def test_dirichlet_takes_labels_or_counts():
    prior, labels = Dirichlet(1, ["red", "green", "blue"]), ["blue", "red", None, "blue", np.nan]
    same = [labels, pd.Series(labels), pd.Series(labels, dtype="string"), iter(labels)]
    same += [pl.Series(labels[:4]), {"blue": 2, "red": 1}, iter([labels[:2], labels[2:]])]
    for data in same:
        assert prior.update(data).alpha.tolist() == [2, 1, 3]
    for counts in ([1, 0, 2], pd.Series(labels).value_counts()):
        assert prior.update(counts=counts).alpha.tolist() == [2, 1, 3]
    assert prior.update(labels).map == pytest.approx([1 / 3, 0, 2 / 3])
    assert prior.update(labels).predictive == pytest.approx([2 / 6, 1 / 6, 3 / 6])
    assert prior.log_evidence(labels) == pytest.approx(math.log(1 / 3 * 1 / 4 * 2 / 5))
    assert prior.update([]).alpha.tolist() == [1, 1, 1]


def test_dirichlet_agrees_with_scipy_on_ordinary_numbers():
    alpha, counts = [0.7, 2, 30], [4, 0, 9]
    ours, theirs = Dirichlet(alpha), stats.dirichlet(alpha)
    points = ours.sample(4000, seed=1)
    assert ours.logpdf(points) == pytest.approx(theirs.logpdf(points.T), abs=1e-11)
    assert ours.entropy() == pytest.approx(theirs.entropy())
    assert ours.std**2 == pytest.approx(theirs.var())
    expected = stats.dirichlet_multinomial.logpmf(counts, alpha, 13)
    assert ours.log_predictive(counts) == pytest.approx(expected)
    lower, upper = ours.interval(0.8)
    assert ((lower < points) & (points < upper)).mean(axis=0) == pytest.approx(0.8, abs=0.025)


def test_named_probabilities_are_matched_by_name():
    belief, named = Dirichlet(pd.Series({"a": 2, "b": 5})), {"b": 0.8, "a": 0.2}
    for point in (named, pd.Series(named), pl.DataFrame(named), [0.2, 0.8]):
        assert belief.logpdf(point) == pytest.approx(stats.beta.logpdf(0.2, 2, 5))


def test_very_many_counts_keep_their_digits():
    huge = Dirichlet([1e12, 1e12, 2e12])
    assert huge.log_predictive([3, 1, 2]) == pytest.approx(-2.8371272433776022, abs=1e-12)
    assert huge.entropy() == pytest.approx(-27.912306362039455, abs=1e-12)
    assert Beta().log_predictive(3e12, 1e12) == pytest.approx(-math.log(4e12 + 1), abs=1e-12)


def test_draws_with_a_tiny_concentration():
    draws = Dirichlet([2e-4, 2e-4, 4e-4]).sample(4000, seed=0)
    assert draws.sum(axis=1) == pytest.approx(1, abs=1e-12)
    assert draws.mean(axis=0) == pytest.approx([0.25, 0.25, 0.5], abs=0.05)


@pytest.mark.parametrize(
    ("first", "expected"), [(1, 2.132686056198648), (2, -np.inf), (0.5, np.inf)]
)
def test_density_on_an_edge_is_its_limit(first, expected):
    assert Dirichlet([first, 2, 3]).logpdf([0, 0.25, 0.75]) == pytest.approx(expected, abs=1e-13)


def test_smoothing_leaves_no_zero(rng):
    draws = rng.integers(100, size=50)
    plain, smooth = frequencies(draws, 100), frequencies(draws, 100, smoothing=0.5)
    assert 50 <= list(plain.values()).count(0) <= 99
    assert list(smooth.values()) == pytest.approx((np.bincount(draws, minlength=100) + 0.5) / 100)
    assert frequencies(list("abb")) == pytest.approx({"a": 1 / 3, "b": 2 / 3})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Beta(0, 1), ParameterError, "'success' is 0"),
        (lambda: Beta().update([1, 7]), DataError, "row 1 is 7"),
        (lambda: Beta().update(failures=-1), DataError, "'failure' is -1"),
        (lambda: Beta().interval(95), ParameterError, "between 0 and 1"),
        (lambda: Dirichlet(1), ParameterError, "categories"),
        (lambda: Dirichlet([1, 1], "abc"), ParameterError, "each category"),
        (lambda: Dirichlet([1, 1]).update([0, 5]), DataError, "5 is not among"),
        (lambda: Dirichlet([1, 1]).update(counts=[1]), DataError, "one count for each"),
        (lambda: frequencies([]), DataError, "nothing to count"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
