import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary
from covary import Moments
from covary.errors import ColumnError, DataError, LimitError

TABLE = np.array([[1, 2, 0], [3, 1, 4], [-2, 0, 1], [4, 5, 2], [0, -1, -3], [2, 2, 5]])


@pytest.mark.parametrize(
    ("name", "mean", "std", "digits"),
    [
        ("NumAcc1", 10000002, 1, 15),
        ("NumAcc2", 1.2, 0.1, 14),
        ("NumAcc3", 1000000.2, 0.1, 9),  # These two have no more digits once read as float64.
        ("NumAcc4", 10000000.2, 0.1, 8),
        ("Mavro", 2.001856, 0.000429123454003053, 12),
        ("Michelso", 299.8524, 0.0790105478190518, 13),
        ("PiDigits", 4.5348, 2.86733906028871, 14),
    ],
)
@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_nist_certified_values(data_dir, name, mean, std, digits, covariance):
    values = np.loadtxt(data_dir / "nist_strd" / "univariate" / f"{name}.dat", skiprows=60)
    g = covary.fit(values, covariance, ddof=1)
    assert g.mean[0] == pytest.approx(mean, rel=1e-15)
    assert g.std[0] == pytest.approx(std, rel=10.0**-digits)


def test_timestamp_sized_values_keep_their_digits():
    i = np.arange(40.0)
    rows = np.column_stack([1.7e9 + (i * 7) % 11, 1.7e9 + (i * 7) % 11 + (i * 5) % 3])
    right = [[10.612820512820512, 10.588461538461539], [10.588461538461539, 11.25576923076923]]
    pieces = np.array_split(rows, 7)
    for data in rows, iter(pieces), sum(map(Moments.of, pieces)):
        assert_allclose(covary.fit(data, ddof=1).cov, right, rtol=1e-14)


def test_an_unrepresentative_start_costs_no_digits(rng):
    values, weights = rng.normal(size=3000), np.ones(3000)
    values[:300], weights[:300] = 1e8, 1e-30
    expected = np.cov(values, aweights=weights, ddof=0)
    assert covary.fit(values, weights=weights).cov[0, 0] == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_a_constant_column_has_exactly_no_variance(covariance):
    g = covary.fit(np.column_stack([np.full(300, 0.7), np.arange(300.0) ** 2]), covariance)
    assert (g.cov[0, 0], g.mean[0], g.rank) == (0, 0.7, 1)
    assert np.isnan(g.corr[0, 1])


def test_whole_weights_repeat_rows():
    weights = [3, 1, 0, 2, 5, 1]
    g = covary.fit(TABLE, weights=weights, ddof=1)
    assert_allclose(g.mean, [4 / 3, 7 / 6, -1 / 6], atol=1e-13)
    assert_allclose(g.cov, np.cov(TABLE.repeat(weights, axis=0).T), rtol=1e-13)
    right = [0.27331119070315596, 1.9206986745752095, 13.805990134721634]
    assert_allclose(np.linalg.eigvalsh(g.cov), right, rtol=1e-12)
    assert_allclose(
        covary.fit(pd.DataFrame(TABLE).assign(w=weights), weights="w", ddof=1).cov, g.cov
    )


def test_structures_known_mean_and_ridge():
    cov, known = np.cov(TABLE.T, ddof=0), np.array([1.0, 0, 2])
    about = (TABLE - known).T @ (TABLE - known) / 6
    for data in TABLE, Moments.of(TABLE):
        assert_allclose(covary.fit(data, "diagonal").cov, np.diag(np.diag(cov)))
        assert_allclose(covary.fit(data, "isotropic").cov, np.trace(cov) / 3 * np.eye(3))
        assert_allclose(covary.fit(data, ridge=0.5).cov, cov + 0.5 * np.eye(3), rtol=1e-14)
        assert_allclose(covary.fit(data, mean=known).cov, about)
        assert_allclose(covary.fit(data, "diagonal", mean=known).std ** 2, np.diag(about))
        assert_array_equal(covary.fit(data, mean=known).mean, known)


def test_breaking_a_rule_of_the_data_is_infinitely_far():
    g = covary.fit([[1, 2, 3], [3, 1, 4], [-2, 0, -2], [4, 5, 9], [-1, 2, 1]])
    assert g.squared_mahalanobis([101, 102, -97]) == np.inf


@pytest.mark.parametrize("shape", [(7, 9), (40, 3000)])
def test_fewer_rows_than_columns(shape, rng):
    rows = rng.normal(size=shape) + 50
    g = covary.fit(rows)
    assert g.rank == len(rows) - 1
    assert_allclose(g.squared_mahalanobis(rows), len(rows) - 1)


@pytest.mark.parametrize(("dtype", "shift"), [(float, 0), (float, 1e8), (np.float32, 100)])
def test_rank_follows_the_precision_of_the_rows(dtype, shift, rng):
    a, b, c = (rng.normal(size=(3, 5000)) + shift).astype(dtype)
    rows = np.column_stack([a, b, a + b, c, a])
    g = covary.fit(rows)
    assert g.rank == 3
    assert np.isfinite(g.logpdf(rows)).all()


def test_a_spread_that_cross_products_lose_is_kept(rng):
    a, b = rng.normal(size=(2, 5000))
    g = covary.fit(np.column_stack([a, a + 1e-10 * b]))
    exact = covary.fit(np.column_stack([a, b])).condition({0: 0}).std[0]
    assert g.condition({0: 0}).std[0] == pytest.approx(1e-10 * exact, rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_merging_equals_one_pass(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(900, 1 + 5 * seed)) * 10.0 ** rng.integers(-9, 9, 1 + 5 * seed)
    frame = pd.DataFrame(rows).add_prefix("c").assign(w=rng.integers(0, 4, 900))
    edges = [0, 0, *np.sort(rng.integers(900, size=4)), 900]
    pieces = (frame[a:b].sample(frac=1, axis=1, random_state=a) for a, b in pairwise(edges))
    merged = sum(Moments.of(piece, "w") for piece in pieces).select(frame.columns[:-1])
    assert (merged.count, merged.weight) == ((frame.w > 0).sum(), frame.w.sum())
    right = np.atleast_2d(np.cov(rows.T, fweights=frame.w))
    assert (np.abs(merged.cov(1) - right) < 1e-13 * np.sqrt(np.outer(*[np.diag(right)] * 2))).all()


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (np.empty((0, 3)), {}, DataError, "empty"),
        ([], {}, DataError, "empty"),
        (pd.DataFrame({"a": [1.0]})[:0], {}, DataError, "empty"),
        (pd.DataFrame({"note": ["x"]}), {}, DataError, "no numeric columns"),
        ({"a": [1, 2], "b": [3, np.inf]}, {}, DataError, "'b' is infinite in row 1"),
        ([[1, 1e200], [2, -1e200]], {}, DataError, "1 is too large"),
        ([[1, 1e-170], [2, 3e-170], [0, 7e-170]], {}, DataError, "1 is too small"),
        (pd.DataFrame(TABLE, columns=list("aba")), {}, ColumnError, "duplicate column name 'a'"),
        (TABLE, {"weights": [1, 1, -1, 1, 1, 1]}, DataError, "weight of row 2 is -1"),
        (TABLE, {"weights": np.zeros(6)}, DataError, "positive weight"),
        (TABLE, {"weights": "w"}, ColumnError, "no column 'w'"),
        ([[1, None, 3], [2, None, 1], [4, None, 4]], {}, DataError, "column 1 has no values"),
        ([[1, 2], [3]], {}, DataError, "equal length"),
        ([[1, 2]], {"ddof": 1}, DataError, "ddof=1"),
    ],
)
def test_bad_input_is_named(data, options, error, message, covariance):
    with pytest.raises(error, match=message):
        covary.fit(data, covariance, **options)


def test_moments_refuse_gaps():
    with pytest.raises(DataError, match="column 1 has a gap in row 2"):
        Moments.of([[1, 2], [3, 4], [5, None]])


def test_too_many_columns_are_refused_unless_independent(rng):
    rows = rng.normal(size=(3, 30_000))
    with pytest.raises(LimitError):
        covary.fit(rows, ridge=1)
    assert covary.fit(rows).rank == 2
    assert_allclose(covary.fit(rows, "diagonal").std, rows.std(axis=0))


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32, pd.DataFrame])
def test_fitting_and_scoring_make_no_copy(convert, rng):
    data = convert(rng.normal(size=(300_000, 16)))
    covary.fit(data).logpdf(data)
    tracemalloc.start()
    scores = covary.fit(data).logpdf(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - scores.nbytes < 0.1 * np.asarray(data).nbytes
