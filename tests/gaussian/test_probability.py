import math

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, special

from covary import Gaussian
from covary.errors import ConvergenceError, LimitError, ParameterError
from covary.forms.dense import Dense
from covary.gaussian import lattice
from covary.gaussian.probability import log_box_probability

INF = np.inf


def equicorrelated(dim, rho=0.5):
    return np.eye(dim) * (1 - rho) + rho


def log_box(cov, lower, upper, **options):
    lower, upper = np.broadcast_arrays(lower, upper, np.empty((1, len(cov))))[:2]
    form = Dense.from_cov(np.array(cov, float))
    log_p, error = log_box_probability(form, lower * 1.0, upper * 1.0, **options)
    return (log_p[0], error[0]) if len(log_p) == 1 else (log_p, error)


def exact_interval(low, high):
    return mp.ncdf(-low) - mp.ncdf(-high) if low + high > 0 else mp.ncdf(high) - mp.ncdf(low)


def one_factor(loadings, lower, upper):
    """The covariance of columns that share one factor, and the box's log probability."""
    spread, factor = np.sqrt(1 - loadings**2), np.linspace(-80, 80, 16001)
    low, high = ((bound - np.outer(factor, loadings)) / spread for bound in (lower, upper))
    low, high = special.log_ndtr(np.minimum(low, -high)), special.log_ndtr(np.minimum(high, -low))
    terms = (high + np.log(-np.expm1(low - high))).sum(axis=1) - factor**2 / 2
    log_p = special.logsumexp(terms) + math.log(0.01 / math.sqrt(2 * math.pi))
    return np.outer(loadings, loadings) + np.diag(spread**2), log_p


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (-INF, -1e4), (-INF, -40), (-INF, 0), (-INF, 8), (37, INF), (-1, 2), (-9, 9), (50, 50.1),
        (1, 1 + 1e-12), (-1e-200, 1e-200), (-0.019, 0.02), (-0.02, 0.021), (30, 30.001), (3, 3.02),
    ],
)  # fmt: skip
def test_one_column_is_exact(low, high):
    with mp.workdps(250):
        expected = float(mp.log(exact_interval(mp.mpf(low), mp.mpf(high))))
    assert log_box([[1]], low, high)[0] == pytest.approx(expected, rel=3e-14, abs=0)


@pytest.mark.parametrize("rho", [-0.999, -0.9, -0.3, 0.01, 0.6, 0.89, 0.9, 0.999])
def test_two_columns_are_exact(rho, rng):
    loadings = np.sqrt(abs(rho)) * np.array([1, np.sign(rho)])
    for scale in (0.5, 1, 3, 10) if rho > 0 else (0.3, 0.5, 1, 2):
        for _ in range(8):
            lower = rng.normal(size=2) * scale
            upper = np.where(rng.random(2) < 0.3, INF, lower + rng.exponential(size=2))
            lower[rng.random(2) < 0.3] = -INF
            cov, expected = one_factor(loadings, lower, upper)
            assert log_box(cov, lower, upper)[0] == pytest.approx(expected, rel=2e-12, abs=1e-13)


@pytest.mark.parametrize("rho", [-1 + 1e-9, -0.95, 0, 0.3, 1 - 1e-9])
def test_quadrant_has_sheppards_formula(rho):
    log_p, _ = log_box(equicorrelated(2, rho), -INF, 0)
    tolerance = 1e-14 + 1e-16 / (1 - abs(rho))  # The rounding of rho itself.
    assert math.exp(log_p) == pytest.approx(math.acos(-rho) / (2 * math.pi), rel=tolerance, abs=0)


@pytest.mark.parametrize("rho", [0.2, 0.9999])
def test_a_tiny_rectangle_is_its_area_times_the_density(rho):
    side = 2.0**-40
    density = -1 / (1 + rho) - math.log(2 * math.pi * math.sqrt(1 - rho**2))
    log_p, _ = log_box(equicorrelated(2, rho), 1, 1 + side)
    assert log_p == pytest.approx(density + 2 * math.log(side), abs=1e-10)


@pytest.mark.parametrize("rho", [-0.9, 0.3, 0.99])
@pytest.mark.parametrize("bound", [3.5, 6, 20])
def test_a_log_near_zero_keeps_its_digits_in_two_dimensions(rho, bound):
    gaussian = Gaussian([0, 0], [[1, rho], [rho, 1]])
    outside = float(2 * mp.ncdf(-bound)) - gaussian.cdf([-bound, -bound])
    assert gaussian.logcdf([bound, bound]) == pytest.approx(np.log1p(-outside), rel=1e-12, abs=0)


def test_many_rectangles_agree_with_single_ones(rng):
    upper = rng.normal(size=(5000, 2))
    upper[::7, 1] = INF
    together, _ = log_box(equicorrelated(2), -INF, upper)
    for row in (0, 1, 2048, 4999):
        assert together[row] == pytest.approx(log_box(equicorrelated(2), -INF, upper[row])[0])


def test_far_tail_of_two_columns():
    found = Gaussian([0, 0], equicorrelated(2)).cdf([-9, -9])
    assert found == pytest.approx(1.7127068234799927e-26, rel=1e-13, abs=0)


def test_log_of_a_probability_too_small_for_floats():
    found = Gaussian([0, 0, 0], equicorrelated(3)).logcdf([-35, -35, -35])
    assert found == pytest.approx(-929.7565389281784, abs=1e-4)


@pytest.mark.parametrize("dim", [2, 3, 10])
@pytest.mark.parametrize("bound", [-1e3, -1e6, -1e12])
def test_absurdly_far_tails_keep_their_exponent(dim, bound):
    log_p, _ = log_box(equicorrelated(dim), -INF, bound)
    assert log_p == pytest.approx(-(bound**2) * dim / (dim + 1), rel=1e-4)


@pytest.mark.parametrize("noise", [1e-6, 1e-9])
def test_boxes_under_a_nearly_singular_covariance(noise, monkeypatch):
    """Each column is almost the one factor, so a box is almost an interval of that."""
    monkeypatch.setattr(lattice, "_MOST_WORK", 1e7)
    rng = np.random.default_rng(0)
    for _ in range(40):
        loadings, lower = rng.normal(size=5), rng.normal(-1.3, 1, 5)
        upper = lower + rng.uniform(0.5, 5, 5)
        low, high = np.sort([lower / loadings, upper / loadings], axis=0)
        expected = max(special.ndtr(high.min()) - special.ndtr(low.max()), 0)
        found = Gaussian.low_rank(0, loadings, noise).probability(lower, upper, tolerance=1e-3)
        assert found == pytest.approx(expected, abs=1e-3)


def test_the_distance_to_a_box_is_that_to_its_nearest_point():
    root = np.linalg.cholesky(equicorrelated(3))
    lower, upper = np.array([2, 2, -1e100]), np.array([3, 1e100, 9])
    assert lattice._distance(root, lower, upper) == pytest.approx(math.sqrt(16 / 3))


def test_limits_at_the_ends_of_the_floats():
    assert Gaussian(-1e308, 1).cdf(1e308) == 1
    assert Gaussian(0, equicorrelated(3)).probability(0, 5e-324) == 0


def test_repeats_for_any_thread_count(monkeypatch):
    found = set()
    for threads in "113":
        monkeypatch.setenv("COVARY_THREADS", threads)
        found.add(Gaussian(np.zeros(8), equicorrelated(8)).cdf(np.zeros(8)))
    assert len(found) == 1


@pytest.mark.parametrize("dim", [3, 4, 5, 6, 7, 12, 30])
def test_equicorrelated_orthant(dim):
    log_p, error = log_box(equicorrelated(dim), -INF, 0)
    assert abs(math.exp(log_p) - 1 / (dim + 1)) <= error * math.exp(log_p) <= 1e-5


def test_tolerance_can_be_tightened():
    log_p, _ = log_box(equicorrelated(4), 0, INF, tolerance=1e-10)
    assert math.exp(log_p) == pytest.approx(1 / 5, abs=1e-10)


@pytest.mark.parametrize("dim", [3, 5, 9, 40])
@pytest.mark.parametrize("offset", [-1, 2, 12])
def test_boxes_under_a_one_factor_model(dim, offset, rng):
    lower = offset + rng.normal(size=dim)
    upper = np.where(rng.random(dim) < 0.5, INF, lower + 0.1 + 3 * rng.random(dim))
    cov, expected = one_factor(rng.uniform(-0.9, 0.9, dim), lower, upper)
    log_p, error = log_box(cov, lower, upper)
    assert abs(log_p - expected) <= 1.5 * error <= 0.0075
    assert math.exp(log_p) == pytest.approx(math.exp(expected), abs=1e-5)


def test_a_rare_failure_is_not_overlooked():
    cov, expected = one_factor(np.full(10, 0.995), -INF, np.full(10, 3.9))
    assert log_box(cov, -INF, 3.9)[0] == pytest.approx(expected, abs=1e-5)


def test_narrow_boxes_in_many_columns():
    cov, side = equicorrelated(4), 2.0**-60
    density = -0.5 * np.linalg.slogdet(2 * np.pi * cov)[1]
    assert log_box(cov, 0, side)[0] == pytest.approx(density + 4 * math.log(side), abs=1e-6)


def test_units_and_column_order_do_not_matter(rng):
    lower, upper = rng.normal(size=5) - 2, rng.normal(size=5) + 2
    cov, expected = one_factor(rng.uniform(-0.9, 0.9, 5), lower, upper)
    units, order = 10.0 ** rng.integers(-60, 60, 5), rng.permutation(5)
    moved = (cov * np.outer(units, units))[np.ix_(order, order)]
    log_p, _ = log_box(moved, (lower * units)[order], (upper * units)[order])
    assert math.exp(log_p) == pytest.approx(math.exp(expected), abs=1e-5)


def test_unbounded_columns_are_marginalised_row_by_row():
    upper = [[0, INF, INF, INF], [0, INF, 0, INF], [0, 0, 0, INF], [INF] * 4, [0, 0, -INF, 0]]
    found = np.exp(log_box(equicorrelated(4), -INF, upper)[0])
    assert found[[0, 1, 3, 4]] == pytest.approx([1 / 2, 1 / 3, 1, 0], abs=1e-14)
    assert found[2] == pytest.approx(1 / 4, abs=1e-5)


def test_a_constant_column_meets_a_bound_at_its_value():
    found = Gaussian([0, 2], [[1, 0], [0, 0]]).cdf([[1, 3], [1, 2], [1, 1]])
    assert found == pytest.approx([0.8413447460685429, 0.8413447460685429, 0], abs=1e-14)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_an_empty_box_has_no_probability(dim):
    assert log_box(equicorrelated(dim), [2, -1, -1][:dim], [-1, 2, 2][:dim]) == (-INF, 0)
    assert log_box(equicorrelated(dim), 1, 1) == (-INF, 0)


def test_columns_on_a_line():
    cov = np.outer([1, -2, 3], [1, -2, 3])
    log_p, _ = log_box(cov, -INF, [1, 1, 6])
    assert math.exp(log_p) == pytest.approx(special.ndtr(1) - special.ndtr(-0.5), abs=1e-14)
    assert log_box(cov, -INF, [-1, -1, 0])[0] == -INF


@pytest.mark.parametrize(("corner", "side"), [(0, 1), (-1, 3), (10, 1e-3), (0.5, 1e-4)])
def test_a_triangle_cut_by_a_dependent_column(corner, side):
    def strip(x):
        return math.exp(-x * x / 2) * float(exact_interval(corner, 2 * corner + side - x))

    expected = integrate.quad(strip, corner, corner + side, epsabs=0)[0] / math.sqrt(2 * math.pi)
    cov = [[1, 0, 1], [0, 1, 1], [1, 1, 2]]
    log_p, _ = log_box(cov, [corner, corner, -INF], [INF, INF, 2 * corner + side])
    assert math.exp(log_p) == pytest.approx(expected, rel=5e-3, abs=0)
    assert math.exp(log_p) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("total", [0, -1])
def test_a_box_that_misses_the_support(total):
    cov = [[1, 0, 1], [0, 1, 1], [1, 1, 2]]
    assert log_box(cov, [0, 0, -INF], [INF, INF, total]) == (-INF, 0)


def test_all_pairwise_differences_are_ordered():
    pairs = np.array([np.eye(5)[i] - np.eye(5)[j] for i in range(5) for j in range(i)])
    assert math.exp(log_box(pairs @ pairs.T, 0, INF)[0]) == pytest.approx(1 / 120, abs=1e-5)


def test_a_hundred_thousand_independent_columns():
    wide = Gaussian.diagonal(np.zeros(100_000), np.ones(100_000))
    assert wide.logcdf(np.zeros(100_000)) == pytest.approx(-100_000 * math.log(2), rel=1e-13)


def test_limits_are_stated(monkeypatch):
    wide = Gaussian.low_rank(np.zeros(3000), np.ones((3000, 1)), np.ones(3000))
    with pytest.raises(LimitError, match="3,000 dependent columns"):
        wide.cdf(np.zeros(3000))
    assert wide.cdf(np.r_[0, 0, np.full(2998, INF)]) == pytest.approx(1 / 3, abs=1e-14)
    with pytest.raises(ParameterError, match="tolerance"):
        log_box([[1]], 0, 1, tolerance=0)
    monkeypatch.setattr(lattice, "_MOST_WORK", 1e5)
    with pytest.raises(ConvergenceError, match="raise `tolerance`"):
        log_box(equicorrelated(10), -INF, 0)
