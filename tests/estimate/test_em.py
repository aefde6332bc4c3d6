import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from threadpoolctl import threadpool_limits

import covary
from covary.errors import ConvergenceError
from covary.estimate.em.ascent import Ascent


def hide(rows, share, rng):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


def correlated(rows, dim, rng):
    return rng.normal(size=(rows, dim)) @ (np.eye(dim) + rng.normal(size=(dim, dim)) / dim**0.5 / 2)


@threadpool_limits.wrap(limits=1)
def textbook_step(rows, mean, cov):
    filled, spread = rows.copy(), np.zeros_like(cov)
    for row in filled:
        gap = np.isnan(row)
        gain = cov[np.ix_(gap, ~gap)] @ np.linalg.pinv(cov[np.ix_(~gap, ~gap)], 1e-10)
        row[gap] = mean[gap] + gain @ (row - mean)[~gap]
        spread[np.ix_(gap, gap)] += cov[np.ix_(gap, gap)] - gain @ cov[np.ix_(~gap, gap)]
    return filled.mean(axis=0), np.cov(filled.T, ddof=0) + spread / len(rows)


def classic(data_dir, name):
    separator = "," if name.endswith("csv") else r"\s+"
    return pd.read_csv(data_dir / "missing_classics" / name, sep=separator)


def test_monotone_gaps_match_the_closed_form():
    g = covary.fit(
        [[-6, -5], [-4, -5], [5, 6], [7, 5], [0, None], [1, None], [-1, None], [0.5, None]]
    )
    assert_allclose(g.mean, [0.3125, 0.07825], atol=1e-6)
    assert_allclose(g.cov, [[15.93359375, 14.595171875], [14.595171875, 14.8361774375]], rtol=1e-6)


def test_gaps_that_depend_on_another_column_are_corrected_for():
    rows = np.column_stack([np.arange(1, 11), [2, 1, 5, 4, 8, 6, *[np.nan] * 4]])
    g = covary.fit(rows)
    assert_allclose(g.mean, [5.5, 6.619047619047619], atol=1e-5)
    assert_allclose(
        g.cov, [[8.25, 9.428571428571429], [9.428571428571429, 12.52154195011338]], 1e-5
    )
    assert_allclose(g.impute(rows)[6:, 1], np.array([175, 199, 223, 247]) / 21, rtol=1e-5)


@pytest.mark.parametrize("ddof", [0, 1])
def test_an_empty_row_changes_nothing(ddof):
    g = covary.fit([[1, 3], [2, 1], [4, 4], [7, 5], [None, None]], ddof=ddof)
    assert_allclose(g.cov * (4 - ddof) / 4, [[5.25, 2.625], [2.625, 2.1875]], rtol=1e-12)


def test_gaps_that_hide_nothing_leave_a_wide_fit_as_it_is(rng):
    whole = np.column_stack([correlated(8, 20, rng), np.full(8, 0.7)])
    with_empty_row, with_gap_in_constant = np.vstack([whole, np.full(21, np.nan)]), whole.copy()
    with_gap_in_constant[2, -1] = np.nan
    for rows in (with_empty_row, with_gap_in_constant):
        g = covary.fit(rows)
        assert g.rank == 7
        assert_allclose(g.cov, np.cov(whole.T, ddof=0), atol=1e-9)


def test_schafers_cholesterol_estimates(data_dir):
    g = covary.fit(classic(data_dir, "cholesterol.txt"))
    assert_allclose(g.mean, [253.9286, 230.6429, 222.2371], rtol=2e-5)
    published = [2194.9949, 1454.6173, 2127.158, 835.3973, 1515.4584, 1952.2182]
    assert_allclose(g.cov[np.tril_indices(3)], published, rtol=2e-5)


def test_littles_published_statistic(data_dir):
    frame = classic(data_dir, "airquality.csv")
    g, groups = covary.fit(frame), frame.groupby(frame.isna().apply(tuple, axis=1))
    statistic = sum(len(rows) * g.squared_mahalanobis(rows.mean()) for _, rows in groups)
    assert statistic == pytest.approx(35.1061288689702, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "message"), [("flas.txt", "'LAN4', 'GRD' relate"), ("marijuana.txt", "only 6 rows")]
)
def test_classic_hard_cases_name_their_cause(data_dir, name, message):
    frame = classic(data_dir, name)
    with pytest.raises(ConvergenceError, match=message + ".*shrinkage="):
        covary.fit(frame)
    assert covary.fit(frame, shrinkage=0.05).rank == frame.shape[1]


def test_a_column_that_is_mostly_gaps(data_dir):
    path = data_dir / "air_quality_uci" / "AirQualityUCI.csv"
    rows = pd.read_csv(path, sep=";", decimal=",").iloc[:, 2:15].replace(-200, np.nan)
    rows = rows.dropna(how="all").to_numpy()
    g = covary.fit(rows)
    mean, cov = textbook_step(rows, g.mean, g.cov)
    assert np.abs((mean - g.mean) / g.std).max() < 1e-8
    assert np.abs((cov - g.cov) / np.outer(g.std, g.std)).max() < 1e-8


@pytest.mark.parametrize(("count", "dim", "share"), [(80, 3, 0.4), (600, 25, 0.2), (9000, 3, 0.2)])
def test_the_fit_is_a_fixed_point_reached_uphill(count, dim, share, rng, monkeypatch):
    rows = hide(correlated(count, dim, rng), share, rng)
    rows = rows[~np.isnan(rows).all(axis=1)]
    climbs, steps = [], Ascent.steps

    def recorded(self, start):
        climbs.append([])
        for progress in steps(self, start):
            climbs[-1].append(progress.step.expectation.log_likelihood)
            yield progress

    monkeypatch.setattr(Ascent, "steps", recorded)
    g = covary.fit(rows)
    mean, cov = textbook_step(rows, g.mean, g.cov)
    assert_allclose(g.mean, mean, atol=1e-7)
    assert_allclose(g.cov, cov, atol=1e-7)
    assert all(np.diff(climb).min() > -1e-12 for climb in climbs)


@pytest.mark.parametrize(("count", "dim", "share"), [(60, 8, 0.1), (400, 8, 0.4), (900, 45, 0.1)])
def test_constant_and_dependent_columns_give_a_singular_fit(count, dim, share, rng):
    rows = correlated(count, dim, rng) + 100
    rows[:, 1], rows[:, 2], rows[:, 5] = rows[:, 0], 0.7, 2 * rows[:, 3] - rows[:, 4] + 1
    rows = hide(rows, share, rng)
    g = covary.fit(rows)
    assert (g.rank, g.mean[2], g.std[2]) == (dim - 3, 0.7, 0)
    assert np.isfinite(g.logpdf(rows)).all()
    mean, cov = textbook_step(rows, g.mean, g.cov)
    assert_allclose(g.mean, mean, atol=1e-6)
    assert_allclose(g.cov, cov, atol=1e-6)


def test_a_total_of_many_columns(rng):
    rows = correlated(3000, 20, rng)
    rows[:, 0] = rows[:, 1:].sum(axis=1)
    rows = hide(rows, 0.1, rng)
    g = covary.fit(rows)
    assert g.rank == 19
    assert_allclose(g.cov, textbook_step(rows, g.mean, g.cov)[1], atol=1e-6)


@pytest.mark.parametrize(("count", "rank", "share"), [(600, 5, 0.3), (600, 20, 0.1), (35, 3, 0.05)])
def test_gaps_in_a_table_of_low_rank_are_filled_exactly(count, rank, share, rng):
    whole = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, 40))
    rows = hide(whole, share, rng)
    g = covary.fit(rows)
    assert g.rank == rank
    assert_allclose(g.impute(rows), whole, atol=1e-9)
    assert_allclose(g.cov, np.cov(whole.T, ddof=0), atol=1e-6)


@pytest.mark.parametrize("unrelated", [0, 1])
@pytest.mark.parametrize("dim", [70, 80, 90, 100])
def test_many_multiples_of_one_column_need_no_complete_row(dim, unrelated, rng):
    multiples = rng.normal(size=(1500, 1)) * rng.normal(size=dim)
    rows = hide(np.hstack([multiples, rng.normal(size=(1500, unrelated))]), 0.3, rng)
    g = covary.fit(rows)
    assert g.rank == 1 + unrelated
    assert_allclose(g.impute(rows)[:, :dim], multiples, atol=1e-9)


def with_sentinels(size):
    rows = correlated(200, 5, np.random.default_rng(0))
    rows[7] = size
    return rows


def nist(data_dir, name):
    y, x = np.hsplit(np.loadtxt(data_dir / "nist_strd" / "linear" / name, skiprows=60), [1])
    return np.hstack([x ** np.arange(1, 11) if name == "Filip.dat" else x, y])


@pytest.mark.parametrize("row", [3, 7])
@pytest.mark.parametrize("source", [1e7, 1e9, "Longley.dat", "Filip.dat"])
def test_one_gap_in_an_ill_conditioned_table_matches_the_closed_form(source, row, request):
    """That is the fit of the other columns, times the regression on them in the other rows."""
    if isinstance(source, str):
        rows = nist(request.getfixturevalue("data_dir"), source)
    else:
        rows = with_sentinels(source)
    rows[row, 1] = np.nan
    g, others = covary.fit(rows), [j for j in range(rows.shape[1]) if j != 1]
    assert g.rank == g.dim
    marginal = covary.fit(rows[:, others])
    assert_allclose(
        g.marginal(others).logpdf(rows[:, others]), marginal.logpdf(rows[:, others]), atol=1e-3
    )
    given = dict(zip(others, rows[0, others], strict=True))
    ours, right = g.condition(given), covary.fit(np.delete(rows, row, axis=0)).condition(given)
    assert_allclose(ours.std, right.std, rtol=1e-3)
    assert_allclose(ours.mean, right.mean, atol=1e-3 * right.std[0])


@pytest.mark.parametrize(("count", "dim"), [(400, 6), (1500, 40)])
def test_a_row_of_sentinels_does_not_flatten_a_fit_with_many_gaps(count, dim, rng):
    whole = np.vstack([correlated(count, dim, rng), np.full(dim, 1e7)])
    rows = np.vstack([hide(whole[:-1], 0.1, rng), whole[-1]])
    g, right = covary.fit(rows), covary.fit(whole)
    assert g.rank == dim
    assert g.logpdf(rows).sum() > right.logpdf(rows).sum()
    assert right.kl(g) < 0.2


def test_a_far_row_whose_own_gap_stalls_the_fit_is_named(rng, monkeypatch):
    monkeypatch.setattr("covary.estimate.em.ascent.MAX_STEPS", 20)
    rows = hide(correlated(600, 5, rng), 0.15, rng)
    rows[7] = [-9999, np.nan, -9999, -9999, -9999]
    with pytest.raises(ConvergenceError, match=r"Row 7 .* column 0 .* robust=True"):
        covary.fit(rows)
    assert covary.fit(rows, robust=True).std.max() < 2


def test_a_total_that_was_rounded_is_not_exact_with_gaps_either(rng):
    whole = correlated(1000, 6, rng)
    whole[:, 0] = whole[:, 1:].sum(axis=1)
    whole = whole.round(7)
    assert covary.fit(whole).kl(covary.fit(hide(whole, 0.1, rng))) < 0.02


def test_a_rounded_total_that_few_rows_show_settles_quickly(rng, monkeypatch):
    monkeypatch.setattr("covary.estimate.em.ascent.MAX_STEPS", 25)
    whole = correlated(1000, 15, rng)
    whole[:, 0] = whole[:, 1:].sum(axis=1)
    assert covary.fit(hide(whole.round(5), 0.2, rng)).rank == 15


def test_a_tiny_term_of_a_total_is_found(rng):
    whole = correlated(300, 4, rng)
    whole[:, 0] = whole[:, 1] + 1e-7 * whole[:, 2]
    rows = hide(whole, 0.1, rng)
    g = covary.fit(rows)
    assert g.rank == 3
    known = ~np.isnan(rows[:, :2]).any(axis=1)
    assert_allclose(g.impute(rows)[known, 2], whole[known, 2], atol=1e-6)


def test_long_outages_of_many_columns(rng):
    rows = correlated(500, 60, rng)
    rows[:150, :45] = np.nan
    g = covary.fit(rows)
    mean, cov = textbook_step(rows, g.mean, g.cov)
    assert_allclose(g.mean, mean, atol=1e-7)
    assert_allclose(g.cov, cov, atol=1e-7)


def test_a_ridge_that_is_lost_in_rounding_leaves_a_dependence_exact(rng):
    rows = 1e9 * correlated(300, 4, rng)
    rows[:, 0] = rows[:, 1] + rows[:, 2]
    rows = hide(rows, 0.1, rng)
    assert_allclose(covary.fit(rows, ridge=1e-6).corr, covary.fit(rows).corr, atol=1e-5)


def test_a_rule_of_the_complete_rows_alone_is_not_imposed(rng):
    rows = correlated(400, 3, rng)
    rows[:300, 1], rows[300:, 2] = rows[:300, 0], np.nan
    rows[350:, 0], rows[350:, 2] = np.nan, rng.normal(size=50)
    assert covary.fit(rows).rank == 3


def test_only_constants():
    g = covary.fit([[1, None], [1, 2], [None, 2]])
    assert (g.rank, list(g.mean)) == (0, [1, 2])


def test_columns_never_seen_together_are_named(rng):
    frame = pd.DataFrame(correlated(200, 3, rng), columns=["old", "x", "new"])
    frame.loc[:99, "new"] = frame.loc[100:, "old"] = np.nan
    with pytest.raises(ConvergenceError, match="'old' and 'new' are never seen together"):
        covary.fit(frame)
    assert covary.fit(frame, ridge=0.01).rank == 3


@pytest.mark.parametrize("share", [0.001, 0.1])
def test_too_few_rows_are_refused(share, rng):
    with pytest.raises(ConvergenceError, match=r"30 rows .* 500 varying columns.*shrinkage="):
        covary.fit(hide(correlated(30, 500, rng), share, rng))


def test_a_collapse_onto_a_few_rows_is_never_returned():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        rows = correlated(15, 6, rng)
        rows[5:] = hide(rows[5:], 0.2, rng)
        rows[np.arange(5, 15), rng.integers(6, size=10)] = np.nan
        try:
            assert np.linalg.eigvalsh(covary.fit(rows).corr)[0] > 1e-6
        except ConvergenceError as error:
            assert "only" in str(error)


def test_a_weak_ridge_on_a_wide_table(rng):
    shared = rng.normal(size=(12, 4)) @ rng.normal(size=(4, 18))
    rows = hide(shared + correlated(12, 18, rng), 0.1, rng)
    g = covary.fit(rows, ridge=0.003)
    assert_allclose(g.cov, textbook_step(rows, g.mean, g.cov)[1] + 0.003 * np.eye(18), atol=1e-6)


def test_ridge_acts_inside_each_step(rng):
    rows = hide(correlated(100, 5, rng), 0.2, rng)
    rows[:, 4] = rows[:, 4] * 0 + 3
    g = covary.fit(rows, ridge=0.3)
    assert_allclose(g.cov, textbook_step(rows, g.mean, g.cov)[1] + 0.3 * np.eye(5), atol=1e-6)


@pytest.mark.parametrize("options", [{"ridge": 1.0}, {"shrinkage": 0.01}], ids=str)
def test_a_regularised_fit_of_a_rare_column_settles_quickly(options, rng, monkeypatch):
    monkeypatch.setattr("covary.estimate.em.ascent.MAX_STEPS", 100)
    rows = correlated(2000, 8, rng)
    rows[10:, 0] = np.nan
    g = covary.fit(rows, **options)
    cov = textbook_step(rows, g.mean, g.cov)[1]
    cov -= options.get("shrinkage", 0) * (cov - np.diag(cov.diagonal()))
    assert_allclose(g.cov, cov + options.get("ridge", 0) * np.eye(8), atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_a_weak_ridge_ends_at_a_maximum_and_not_at_a_saddle(seed):
    rng = np.random.default_rng(seed)
    rows, ridge = correlated(13, 4, rng), 1e-3
    rows[np.arange(13), rng.integers(4, size=13)] = np.nan
    g = covary.fit(rows, ridge=ridge)
    root = np.linalg.cholesky(g.cov) @ (np.eye(4) + 0.01 * rng.normal(size=(4, 4)))
    mean, cov = g.mean, root @ root.T
    for _ in range(100):
        mean, cov = textbook_step(rows, mean, cov)
        cov += ridge * np.eye(4)
    ours, nearby = (
        fitted.logpdf(rows).mean() - ridge * np.trace(fitted.precision) / 2
        for fitted in (g, covary.Gaussian(mean, cov))
    )
    assert ours >= nearby - 1e-10


def test_a_known_mean_maximises_the_likelihood_about_it(rng):
    rows = hide(correlated(100, 3, rng), 0.2, rng)
    rows, known = rows[~np.isnan(rows).all(axis=1)], np.array([0.5, 0, -1])
    g = covary.fit(rows, mean=known)
    mean, cov = textbook_step(rows, known, g.cov)
    assert_allclose(g.cov, cov + np.outer(mean - known, mean - known), atol=1e-6)
    assert list(g.mean) == list(known)


@pytest.mark.parametrize("shape", [(70_000, 4), (300, 301)])
def test_independent_columns_use_every_cell(shape, rng):
    rows = hide(correlated(*shape, rng), 0.5, rng)
    assert_allclose(covary.fit(rows, "diagonal", ddof=1).std, np.nanstd(rows, axis=0, ddof=1))
    pooled = np.nanmean((rows - np.nanmean(rows, axis=0)) ** 2)
    assert_allclose(covary.fit(rows, "isotropic").std ** 2, pooled)


@pytest.mark.parametrize("seed", range(5))
def test_units_shifts_order_weights_and_batches(seed):
    rng = np.random.default_rng(seed)
    rows, weights = hide(correlated(300, 5, rng), 0.25, rng), rng.integers(0, 4, 300)
    units, order = 10 ** rng.uniform(-20, 20, 5), rng.permutation(5)
    repeated = rng.permutation(((rows + 1e5) * units).repeat(weights, axis=0))[:, order]
    g = covary.fit(rows, weights=weights).marginal(order)
    h = covary.fit(iter(np.array_split(repeated, 4)))
    assert_allclose(h.mean / units[order] - 1e5, g.mean, atol=1e-6)
    assert_allclose(h.cov / np.outer(units[order], units[order]), g.cov, atol=1e-6)


def test_near_duplicates_with_gaps(data_dir, rng):
    whole = np.loadtxt(data_dir / "tennessee_eastman" / "d00_te.dat")
    rows = hide(whole, 0.1, rng)
    g = covary.fit(rows)
    assert g.rank == 52
    assert g.logpdf(rows).sum() > covary.fit(whole).logpdf(rows).sum()
    seen = ~np.isnan(rows[0])
    scaled = stats.multivariate_normal(
        cov=stats.Covariance.from_cholesky(np.linalg.cholesky(g.cov[np.ix_(seen, seen)]))
    )
    assert g.logpdf(rows[0]) == pytest.approx(scaled.logpdf((rows[0] - g.mean)[seen]), abs=1e-5)
