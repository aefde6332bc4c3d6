import threading

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import covary
from covary import Gaussian
from covary.errors import ColumnError, DataError, ParameterError, SingularError

PLANE = np.array([[1.0, 2, 3], [2, 5, 7], [3, 7, 10]])
MEAN = np.array([0.6, -1.3, 9.8, 0.1, -3])
COV = np.array(
    [
        [1.3, -0.1, -0.2, 0.4, 0],
        [-0.1, 3.6, 0.1, 0.3, -0.5],
        [-0.2, 0.1, 8.1, -0.2, 1.4],
        [0.4, 0.3, -0.2, 1.8, -0.7],
        [0, -0.5, 1.4, -0.7, 2.3],
    ]
)


@pytest.fixture
def five():
    return Gaussian(MEAN, COV, list("abcde"))


def test_very_different_units_are_not_singular():
    g = Gaussian([0, 0, 0], [[1e-6, 5e-4, 0.25], [5e-4, 1, 500], [0.25, 500, 1e6]])
    assert g.logpdf([0.002, -1, 500]) == pytest.approx(-7.802466860495571, abs=1e-11)


def test_a_singular_density_lives_on_its_plane():
    g = Gaussian(0, PLANE)
    assert_allclose(g.logpdf([[1, 2, 3], [1, 2, 7]]), [-2.8871832107434003, -np.inf], atol=1e-10)
    assert g.squared_mahalanobis([1, 2, 3.001]) == np.inf
    with pytest.raises(SingularError, match="rank 2 for 3 columns"):
        _ = g.precision


@pytest.mark.parametrize(("mean", "unit"), [(0, 2.0**-40), (1e9, 1), (1, 1e-20), (0, 1e200)])
def test_a_singular_gaussian_supports_its_own_samples(mean, unit):
    g = Gaussian(mean, PLANE * unit)
    assert np.isfinite(g.logpdf(g.sample(10_000, seed=0))).all()


@pytest.mark.parametrize(
    ("cov", "message"),
    [
        ([[2, 1.5], [0, 3]], r"\(0, 1\) is 1.5 but \(1, 0\) is 0"),
        ([[1, 2], [2, 1]], "not positive semidefinite"),
        ([[1, 0], [0, -1]], r"negative at \(1, 1\)"),
        ([[0, 1e-9], [1e-9, 1]], "must be zero"),
        ([[1, np.nan], [np.nan, 1]], r"nan at \(0, 1\)"),
        ([[np.inf, 0], [0, 1]], r"inf at \(0, 0\)"),
        ([1, 2], "Gaussian.diagonal"),
        (np.eye(3), "mean has shape"),
        ("ab", "real numbers"),
    ],
)
def test_an_invalid_covariance_is_named(cov, message):
    with pytest.raises(ParameterError, match=message):
        Gaussian([0, 0], cov)


@pytest.mark.parametrize("precision", [[[1, -1], [-1, 1]], [[1, 2], [2, 1]], [[1, 0.5], [0, 1]]])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_an_invalid_precision_is_refused(precision, container):
    with pytest.raises(covary.errors.CovaryError, match="precision"):
        Gaussian.from_precision(0, container(precision))


def test_float32_is_judged_at_its_own_accuracy():
    v = np.array([0.3, 0.7, 1.9])
    assert Gaussian(0, np.outer(v, v).astype(np.float32)).rank == 1


def test_shapes():
    g = Gaussian([1, 2, 3], np.eye(3))
    assert g.sample(1, seed=0).shape == (1, 3)
    assert g.logpdf(g.sample(1, seed=0)).shape == (1,)
    assert g.logpdf(g.sample(0)).shape == (0,)
    assert isinstance(g.logpdf([1, np.nan, 3]), float)
    assert g.whiten([1, 2, 3]).shape == g.impute([1, None, 3]).shape == (3,)
    with pytest.raises(ColumnError, match="4 columns, but the model has 3"):
        g.logpdf(np.zeros(4))


def test_one_variable():
    g, x = Gaussian(2, 9), np.array([-1.0, 2, 30])
    assert_allclose(g.pdf(x), stats.norm.pdf(x, 2, 3))
    assert_allclose(g.cdf(x), stats.norm.cdf(x, 2, 3))
    assert g.logpdf(1.0) == pytest.approx(stats.norm.logpdf(1, 2, 3))
    assert_allclose(g.quantile([0, 0.975])[:, 0], [-np.inf, 2 + 3 * 1.959963984540054])
    assert_allclose(np.ravel(g.interval(0.95)), stats.norm.interval(0.95, 2, 3))
    far = float(g.quantile(1e-300)[0] - 2) / 3
    assert float(mpmath.log(mpmath.ncdf(far))) == pytest.approx(np.log(1e-300), rel=1e-13)


def test_parameter_counts():
    forms = Gaussian.isotropic(MEAN, 1), Gaussian.diagonal(MEAN, 1), Gaussian(MEAN, COV)
    assert [g.parameter_count for g in forms] == [1, 5, 15]


def test_draws_follow_the_units():
    a, b = Gaussian(0, [[4, 1], [1, 1]]), Gaussian(0, [[4, 8], [8, 64]])
    assert_allclose(b.sample(50, seed=1), a.sample(50, seed=1) * [1, 8], rtol=1e-12)


def test_a_kernel_singular_by_rounding_is_sampled():
    t = np.arange(30) / 29
    cov = np.exp(-4 * (t[:, None] - t) ** 2)
    assert_allclose(np.cov(Gaussian(0, cov).sample(20_000, seed=0).T), cov, atol=0.06)


def test_draws_are_normal_into_the_tails():
    draws = Gaussian.isotropic(np.zeros(10), 1).sample(2_000_000, seed=0).ravel()
    edges = np.r_[-np.inf, np.linspace(-4.6, 4.6, 185), np.inf]
    counts = np.bincount(np.searchsorted(edges, draws) - 1)
    assert stats.chisquare(counts, len(draws) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3
    tail = np.abs(draws[np.abs(draws) > 4.04])
    assert stats.kstest(tail, stats.truncnorm(4.04, np.inf).cdf).pvalue > 1e-3
    for lag in 1, 2, 10, 262_140:
        assert abs(draws[lag:] @ draws[:-lag]) < 5 * np.sqrt(len(draws))


def test_a_generator_moves_on_and_a_seed_repeats(five, rng):
    assert (five.sample(3, rng) != five.sample(3, rng)).all()
    assert (five.sample(3) != five.sample(3)).all()
    assert_array_equal(five.sample(3, seed=7), five.sample(3, seed=7))


def test_results_do_not_depend_on_the_threads(five, monkeypatch):
    def answers():
        rows = five.sample(150_000, seed=0)
        rows[::7, 1] = rows[::5, 3] = np.nan
        return rows, covary.fit(rows).cov, five.logpdf(rows)

    results = []
    for count in "1", "3":
        monkeypatch.setenv("COVARY_THREADS", count)
        results.append(answers())
    callers = [threading.Thread(target=lambda: results.append(answers())) for _ in range(3)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert len(results) == 5
    for result in results[1:]:
        for own, first in zip(result, results[0], strict=True):
            assert_array_equal(own, first)


def test_conditioning_on_multiples():
    g = Gaussian(0, [[3, 1, 2], [1, 1, 2], [2, 2, 4]])
    rest = g.condition({1: 1.5, 2: 3})
    assert_allclose([rest.mean[0], rest.cov[0, 0]], [1.5, 2], rtol=1e-11)
    with pytest.raises(SingularError, match="2 cannot be 4: the other given values fix it at 3"):
        g.condition({1: 1.5, 2: 4})


def test_conditioning_on_a_table(five):
    both = five.condition(pl.DataFrame({"d": [1.0, 2], "a": [0.0, 1], "note": ["x", "y"]}))
    assert both.columns == ("b", "c", "e")
    assert_allclose(both.mean[1], five.condition(pd.Series({"a": 1, "d": 2})).mean)
    assert both.interval().lower.shape == (2, 3)
    with pytest.raises(DataError, match="'a' is missing"):
        five.condition({"a": np.nan})
    with pytest.raises(ColumnError, match="no column 'z'"):
        five.condition({"z": 1})


def test_a_vague_times_a_sharp_gaussian_is_the_sharp_one():
    vague = Gaussian([0, 0], [[3e10, 1e10], [1e10, 2e10]])
    sharp = Gaussian([1, 2], [[2e-7, 1e-7], [1e-7, 3e-7]])
    for both in vague.product(sharp), sharp.product(vague):
        assert_allclose(both.mean, [1, 2], rtol=1e-10)
        assert_allclose(both.cov, sharp.cov, rtol=1e-10)


def test_products(five):
    both = Gaussian.isotropic([0, 4], 1).product(Gaussian.isotropic([2, 0], 1))
    assert_allclose(both.mean, [1, 2])
    assert_allclose(both.cov, np.eye(2) / 2)
    reading = Gaussian(3, 0.5, ["c"])
    assert_allclose(reading.product(five).cov, five.observe({"c": 1}, 3, 0.5).cov)
    assert five.log_overlap(reading) == pytest.approx(stats.norm.logpdf(3, 9.8, np.sqrt(8.6)))
    with pytest.raises(SingularError, match="rule each other out"):
        Gaussian(0, PLANE).product(Gaussian([0, 0, 1], PLANE))
    assert_allclose(
        Gaussian(0, PLANE).product(Gaussian([2, 0, 2], PLANE)).mean, [1, 0, 1], atol=1e-12
    )


def test_mapping_into_more_columns_is_singular():
    g = Gaussian(0, [[1, 0], [0, 4]]).affine([[1, 0], [0, 1], [1, 1]])
    assert_allclose(g.cov, [[1, 0, 1], [0, 4, 4], [1, 4, 5]], atol=1e-13)
    assert g.rank == 2
    assert g.affine([1, 1, -1]).rank == 0


def test_a_long_filter_keeps_its_rank():
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    g = Gaussian(0, np.eye(2))
    for _ in range(200):
        g = (g.affine(turn) + Gaussian.isotropic([0, 0], 1e-3)).observe([1, 0], 0.0, 1e-6)
    assert g.rank == 2


def test_the_chain_rule(five):
    x = dict(zip("abcde", [1, 0, 7, -1, -2.5], strict=True))
    z = {name: x[name] for name in "db"}
    parts = five.marginal(list(z)).logpdf(x) + five.condition(z).logpdf(x)
    assert parts == pytest.approx(stats.multivariate_normal(MEAN, COV).logpdf(list(x.values())))


def test_independence(five):
    assert five.independent("a", "e") and not five.independent("a", "e", given="d")
    assert_array_equal(five.cov, COV)
    chain = Gaussian.from_precision(0, [[2, -1, 0], [-1, 2, -1], [0, -1, 2]])
    assert chain.independent(0, 2, given=[1]) and not chain.independent([0, 1], [2])
    assert chain.edges().rows() == [(0, 1, pytest.approx(0.5)), (1, 2, pytest.approx(0.5))]


def test_an_ellipse_holds_its_level(five):
    pair = five.marginal(["c", "e"])
    assert_allclose(pair.squared_mahalanobis(five.ellipse(["c", "e"], 0.9)), stats.chi2.ppf(0.9, 2))


@pytest.mark.parametrize("seed", range(12))
def test_answers_follow_units_and_ignore_column_order(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(6, 4 if seed % 2 else 9))
    g = Gaussian(rng.normal(size=6), root @ root.T)
    units, order = 10 ** rng.uniform(-30, 30, 6), rng.permutation(6)
    cov = (g.cov * np.outer(units, units))[np.ix_(order, order)]
    h = Gaussian((g.mean * units)[order], cov, order)
    rows = g.sample(20, seed=0)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    moved = pd.DataFrame(rows * units)
    assert h.rank == g.rank
    assert_allclose(h.squared_mahalanobis(moved), g.squared_mahalanobis(rows), rtol=1e-7)
    assert_allclose(h.impute(moved) / units, g.impute(rows), rtol=1e-7)
    rest = h.condition({2: units[2]}).marginal([0, 5])
    assert_allclose(rest.std / units[[0, 5]], g.condition({2: 1}).marginal([0, 5]).std)
    with mpmath.workdps(200):
        scaled = mpmath.matrix((root * units[:, None]).tolist())
        volume = mpmath.det(scaled.T * scaled if seed % 2 else scaled * scaled.T)
        assert h.form.logdet == pytest.approx(float(mpmath.log(volume)), abs=1e-7)


def test_labelled_arguments_are_matched_by_name(five):
    cov = pd.DataFrame(COV, list("abcde"), list("abcde"))
    g = Gaussian(pd.Series(MEAN, list("abcde"))[::-1], cov)
    assert g.columns == tuple("edcba")
    assert g.kl(five) == pytest.approx(0, abs=1e-12)
    assert_allclose((five - g).cov, 2 * COV, atol=1e-12)
    assert five.affine({"a": 1, "e": -1}).std[0] ** 2 == pytest.approx(1.3 + 2.3)
    assert five.probability(upper={"c": 9.8}) == pytest.approx(0.5)


def test_multiple_imputation_draws_from_the_conditional(five):
    rows = np.tile([np.nan, 0, 7, np.nan, -2], (20_000, 1))
    first, second = five.impute(rows, draws=2, seed=0)
    rest = five.condition({"b": 0, "c": 7, "e": -2})
    assert_array_equal(first[:, [1, 2, 4]], rows[:, [1, 2, 4]])
    assert_allclose(first[:, [0, 3]].mean(axis=0), rest.mean, atol=0.05)
    assert_allclose(np.cov(first[:, [0, 3]].T), rest.cov, atol=0.07)
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) < 0.04


def test_an_infinite_cell_is_named(five):
    with pytest.raises(DataError, match="'b' is infinite in row 1"):
        five.logpdf([[0, 0, 0, 0, 0], [0, np.inf, 0, np.nan, 0]])


def test_it_is_immutable_and_displays_safely():
    mean, cov = np.zeros(2), np.eye(2)
    g = Gaussian(mean, cov, ["<b>", "y"])
    mean[0] = cov[0, 0] = g.cov[1, 1] = g.precision[1, 1] = 5
    assert g.logpdf([0, 0]) == pytest.approx(-np.log(2 * np.pi))
    assert_array_equal(g.cov, np.eye(2))
    with pytest.raises(ValueError, match="read-only"):
        g.mean[0] = 1
    with pytest.raises(AttributeError):
        g.mean = mean
    assert "<b>" in repr(g) and "&lt;b&gt;" in g._repr_html_()


def test_scipy_round_trip(five):
    back = Gaussian.from_scipy(five.to_scipy())
    assert back.logpdf(MEAN + 1) == pytest.approx(five.to_scipy().logpdf(MEAN + 1))


@pytest.mark.parametrize(
    "call",
    [
        lambda g: g.logpdf([1, np.inf]),
        lambda g: g.logpdf([[1, [2]], [3]]),
        lambda g: g.sample(3, seed=-1),
        lambda g: g.impute([1, np.nan], draws=1.5),
        lambda g: g.interval([0.5, 0.9]),
        lambda g: g.ellipse(points=-1),
        lambda g: g.edges("a"),
        lambda g: g.marginal([[0]]),
        lambda g: g.kl(None),
        lambda g: g.observe(np.eye(2), [1, 2], [[1, 2], [3]]),
        lambda g: covary.fit([[1], [2]], ridge=[1, 2]),
    ],
)
def test_bad_arguments_get_an_explanation(call):
    with pytest.raises(covary.errors.CovaryError):
        call(Gaussian([0, 0], np.eye(2)))


def test_a_row_too_far_to_square_has_no_density():
    assert Gaussian([0, 0], np.eye(2)).logpdf([1e200, 0]) == -np.inf


def test_a_labelled_factor_is_matched_by_name():
    factor = pd.DataFrame({"shared": [3.0, 1.0]}, index=["b", "a"])
    assert list(Gaussian.low_rank({"a": 0, "b": 0}, factor, 0).std) == [1, 3]
    assert Gaussian.low_rank(0, factor, 1).columns == ("b", "a")


@pytest.mark.parametrize("stretch", [1.0, 1e7])
def test_low_rank_distances_of_many_rows_keep_their_digits(stretch, rng):
    factor = np.zeros((40, 1))
    factor[:4] = stretch / 2
    rows = rng.normal(size=(500, 40))
    rows[:, :4] = stretch * rows[:, :1]
    right = 4 * rows[:, 0] ** 2 / (1 + stretch**2) + (rows[:, 4:] ** 2).sum(axis=1)
    found = Gaussian.low_rank(0, factor, 1).squared_mahalanobis(rows)
    assert_allclose(found, right, rtol=1e-8)


def test_a_constant_that_comes_from_cancellation_keeps_its_rounding():
    g = Gaussian([0.1, 0.3, 0], np.diag([0, 0, 1])).affine([[3, -1, 0], [0, 0, 1]])
    assert g.mean[0] != 0
    assert g.logpdf([0, 0]) == pytest.approx(stats.norm.logpdf(0))
    assert g.logpdf([1e-12, 0]) == -np.inf
