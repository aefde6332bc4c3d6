import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary
from covary import Gaussian, Moments, graphical_lasso, graphical_lasso_path
from covary.errors import ConvergenceError, DataError, ParameterError, SingularError
from covary.estimate.lasso.solver import solve


def chain(rng, rows, dim, strength=0.6):
    table = rng.standard_normal((rows, dim))
    for j in range(1, dim):
        table[:, j] = strength * table[:, j - 1] + np.sqrt(1 - strength**2) * table[:, j]
    return table


def pairs(gaussian):
    return set(gaussian.edges().select("a", "b").rows())


def objective(cov, precision, penalty):
    off_diagonal = np.abs(precision).sum() - precision.trace()
    logdet = 2 * np.log(np.linalg.cholesky(precision).diagonal()).sum()
    return np.vdot(cov, precision) - logdet + penalty * off_diagonal


def duality_gap(cov, precision, penalty):
    """From the precision alone: its inverse, clipped into the dual's bounds."""
    dual = np.clip(np.linalg.inv(precision), cov - penalty, cov + penalty)
    dual = np.where(precision != 0, cov + penalty * np.sign(precision), dual)
    np.fill_diagonal(dual, cov.diagonal())
    logdet = 2 * np.log(np.linalg.cholesky(dual).diagonal()).sum()
    return objective(cov, precision, penalty) - logdet - len(cov)


def standardized(gaussian, table):
    return gaussian.precision * np.outer(table.std(axis=0), table.std(axis=0))


def test_equal_strong_correlations_give_the_symmetric_answer():
    cov = np.full((6, 6), 0.98) + 0.02 * np.eye(6)
    fitted = graphical_lasso(Gaussian(np.zeros(6), cov), 0.01, standardize=False)
    assert_allclose(fitted.precision, np.linalg.inv(0.97 + 0.03 * np.eye(6)), rtol=1e-6)


def test_scaling_covariance_and_penalty_keeps_the_graph():
    cov = 1e6 * np.array([[1, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 1]])
    fitted = graphical_lasso(Gaussian(np.zeros(3), cov), 1e5, standardize=False)
    right = np.array([[25, -10, 0], [-10, 29, -10], [0, -10, 25]]) / 21e6
    assert_allclose(fitted.precision, right, rtol=1e-6, atol=0)


@pytest.mark.parametrize(("rows", "dim"), [(200, 7), (10, 40), (3, 20), (80, 300)])
@pytest.mark.parametrize("penalty", [0.6, 0.25, 0.05])
def test_the_gap_is_as_small_as_reported(rng, rows, dim, penalty):
    table = chain(rng, rows, dim) + 0.5 * rng.standard_normal((rows, 1))
    (point,) = graphical_lasso_path(table, [penalty])
    corr, precision = np.corrcoef(table.T), standardized(point.gaussian, table)
    assert point.gap <= 1e-7 * dim
    assert duality_gap(corr, precision, penalty) <= 1e-6 * dim
    exact = standardized(graphical_lasso(table, penalty, tolerance=1e-12), table)
    excess = objective(corr, precision, penalty) - objective(corr, exact, penalty)
    assert excess <= point.gap + 1e-11
    assert point.edge_count == len(point.gaussian.edges())


@pytest.mark.parametrize("standardize", [True, False])
def test_agrees_with_scikit_learn(rng, standardize):
    from sklearn.covariance import graphical_lasso as reference

    table = chain(rng, 100, 8) * rng.uniform(0.5, 3, 8)
    scale = table.std(axis=0) if standardize else np.ones(8)
    right = reference(np.cov((table / scale).T, ddof=0), 0.15, tol=1e-10, enet_tol=1e-12)[1]
    fitted = graphical_lasso(table, 0.15, standardize)
    assert_allclose(fitted.precision * np.outer(scale, scale), right, atol=1e-7)
    assert_allclose(fitted.mean, table.mean(axis=0))


def test_units_shifts_and_column_order_do_not_matter(rng):
    table, order = chain(rng, 60, 9), rng.permutation(9)
    units = 10.0 ** rng.uniform(-9, 9, 9)
    for penalty in (0.2, None):
        moved = graphical_lasso(((table + 100) * units)[:, order], penalty)
        right = graphical_lasso(table, penalty).partial_corr[np.ix_(order, order)]
        assert_allclose(moved.partial_corr, right, atol=1e-7)


def test_every_kind_of_input_gives_the_same_fit(rng):
    table, weights = chain(rng, 50, 6), rng.integers(0, 4, 50)
    repeated = table.repeat(weights, axis=0)
    right = graphical_lasso(repeated, 0.2).precision
    assert_allclose(graphical_lasso(table, 0.2, weights=weights).precision, right, atol=1e-8)
    for source in (Moments.of(repeated), covary.fit(repeated), iter(np.array_split(repeated, 3))):
        assert_allclose(graphical_lasso(source, 0.2).precision, right, atol=1e-8)


def test_components_match_their_own_solutions_and_threads_do_not_matter(rng, monkeypatch):
    parts = [chain(rng, 400, dim, 0.8) for dim in (150, 3, 1, 140, 20)]
    table = np.hstack(parts)
    order = rng.permutation(table.shape[1])
    whole = graphical_lasso(table[:, order], 0.3).precision
    monkeypatch.setenv("COVARY_THREADS", "1")
    assert_array_equal(graphical_lasso(table[:, order], 0.3).precision, whole)
    first = np.argsort(order)[:150]
    alone = graphical_lasso(parts[0], 0.3).precision
    assert_allclose(whole[np.ix_(first, first)], alone, atol=1e-3)


def test_the_path_keeps_its_order_and_matches_cold_starts(rng):
    table, penalties = chain(rng, 40, 200), [0.45, 0.9, 0.3, 0.6]
    path = graphical_lasso_path(table, penalties)
    assert [point.penalty for point in path] == penalties
    assert path[1].edge_count == 0
    for point in path:
        cold = graphical_lasso(table, point.penalty)
        assert_allclose(point.gaussian.precision, cold.precision, atol=2e-3)


@pytest.mark.parametrize(("rows", "dim", "gaps"), [(3000, 20, 0), (150, 200, 0), (1000, 12, 0.2)])
def test_the_chosen_penalty_recovers_a_chain(rng, rows, dim, gaps):
    table = chain(rng, rows, dim)
    table[rng.random(table.shape) < gaps] = np.nan
    assert len(pairs(graphical_lasso(table)) ^ {(j, j + 1) for j in range(dim - 1)}) <= dim // 20


@pytest.mark.parametrize("gaps", [0, [0.9, 0.7, 0.5] + [0] * 12])
def test_the_chosen_penalty_links_nothing_in_noise(rng, gaps):
    table = rng.standard_normal((1000, 15))
    assert not pairs(graphical_lasso(np.where(rng.random(table.shape) < gaps, np.nan, table)))


def test_the_chosen_graph_is_refitted_so_its_edges_keep_their_strength(rng):
    table = chain(rng, 2000, 30, 0.95)
    fitted, corr = graphical_lasso(table), np.corrcoef(table.T)
    assert pairs(fitted) == {(j, j + 1) for j in range(29)}
    assert_allclose(fitted.corr.diagonal(1), corr.diagonal(1) - 0.1 / np.sqrt(2000), atol=1e-4)
    best = min(graphical_lasso_path(table), key=lambda point: point.score)
    assert pairs(best.gaussian) >= pairs(fitted)


def test_a_long_chain_of_near_twins_converges(rng):
    fitted = graphical_lasso(chain(rng, 1500, 500, 0.999))
    assert len(pairs(fitted) ^ {(j, j + 1) for j in range(499)}) <= 5


def test_edges_that_the_lasso_cannot_keep_out_are_pruned(rng):
    walk = rng.standard_normal((2000, 12)).cumsum(axis=1)
    assert pairs(graphical_lasso(walk)) == {(j, j + 1) for j in range(11)}


def test_gaps_are_fitted_by_likelihood_even_where_it_has_no_maximum(rng):
    table = chain(rng, 400, 6)
    table[table[:, 0] > 0.3, 1] = np.nan
    assert_allclose(graphical_lasso(table, 0).cov, covary.fit(table).cov, atol=1e-6)
    table[200:, 0] = table[:200, 5] = np.nan
    assert {(j, j + 1) for j in range(5)} <= pairs(graphical_lasso(table, 0.2))
    wide = chain(rng, 30, 40, 0.9)
    wide[rng.random(wide.shape) < 0.1] = np.nan
    assert len({(j, j + 1) for j in range(39)} & pairs(graphical_lasso(wide, 0.5))) >= 37


@pytest.mark.parametrize("standardize", [True, False])
def test_with_gaps_it_is_the_likelihood_of_the_seen_cells_that_is_penalised(rng, standardize):
    table = chain(rng, 120, 6) * rng.uniform(0.5, 2, 6)
    table[rng.random(table.shape) < 0.25] = np.nan
    table = table[~np.isnan(table).all(axis=1)]
    fitted = graphical_lasso(table, 0.15, standardize)
    reach = np.isfinite(table).mean(axis=0) * (fitted.std if standardize else 1)
    units = np.outer(reach, reach)

    def loss(mean, precision):
        cov, total = np.linalg.inv(precision), 0
        for row, seen in zip(table - mean, ~np.isnan(table), strict=True):
            own = cov[np.ix_(seen, seen)]
            total += np.linalg.slogdet(own)[1] + row[seen] @ np.linalg.solve(own, row[seen])
        return total / len(table) + 2 * 0.15 * np.triu(np.abs(precision) * units, 1).sum()

    least = loss(fitted.mean, fitted.precision)
    for i, j in zip(*np.triu_indices(6), strict=True):
        step = np.zeros((6, 6))
        step[i, j] = step[j, i] = 0.002
        assert min(loss(fitted.mean, fitted.precision + sign * step) for sign in (1, -1)) > least
    after = graphical_lasso(covary.fit(table), 0.15, standardize)
    assert loss(after.mean, after.precision) > least
    (point,) = graphical_lasso_path(table, [0.15], standardize)
    assert_array_equal(point.gaussian.precision, fitted.precision)
    padded = np.vstack([table, np.full((50, 6), np.nan)])
    doubled = graphical_lasso(padded, 0.15, standardize, weights=np.full(len(padded), 2))
    assert_allclose(doubled.precision, fitted.precision, atol=1e-4)


@pytest.mark.parametrize("penalty", [1e-6, 1e-7])
def test_tiny_penalties_on_singular_correlations(rng, penalty):
    few = rng.standard_normal((40, 4))
    for table in (np.column_stack([few, few.sum(axis=1)]), rng.standard_normal((10, 30))):
        corr, dim = np.corrcoef(table.T), table.shape[1]
        precision, dual, gap = solve(corr, np.full(dim, penalty**0.5), 1e-7)
        dense = precision.to_scipy(np.ones(dim)).toarray()
        assert np.abs(dual - corr).max() <= penalty + 1e-15
        bound = 2 * np.log(np.linalg.cholesky(dual).diagonal()).sum() + dim
        assert objective(corr, dense, penalty) - bound <= gap + 1e-7 <= 2e-7 * dim


def test_constant_and_duplicate_columns(rng, tmp_path):
    table = chain(rng, 200, 2)
    frame = pl.DataFrame({"x": table[:, 0], "dead": 0.7, "y": table[:, 1], "twin": table[:, 1]})
    fitted = graphical_lasso(frame)
    assert (fitted.rank, fitted.std[1]) == (3, 0)
    assert fitted.edges().row(0)[:2] == ("y", "twin")
    fitted.save(tmp_path / "model")
    for copy in (covary.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_allclose(copy.logpdf(frame), fitted.logpdf(frame))
    assert graphical_lasso(np.ones((5, 3))).rank == 0
    assert_allclose(graphical_lasso(table[:, 0]).std, table[:, 0].std())


def test_no_penalty_is_the_plain_fit(rng):
    table = chain(rng, 30, 5)
    assert_allclose(graphical_lasso(table, 0).cov, np.cov(table.T, ddof=0), atol=1e-12)
    with pytest.raises(SingularError, match="without a penalty"):
        graphical_lasso(table[:4], 0)


def test_bad_input_names_the_remedy(rng):
    table = chain(rng, 5, 30)
    for penalty in (-0.1, np.nan, np.inf, "auto"):
        with pytest.raises(ParameterError, match="penalty"):
            graphical_lasso(table, penalty)
    with pytest.raises(ParameterError, match="number of rows"):
        graphical_lasso(covary.fit(table))
    with pytest.raises(ParameterError, match="weights need rows"):
        graphical_lasso(Moments.of(table), 0.1, weights=np.ones(5))
    with pytest.raises(DataError, match="weights add up to 1;"):
        graphical_lasso(table, weights=np.full(5, 0.2))
    with pytest.raises(ConvergenceError, match="raise the penalty"):
        graphical_lasso(table, 1e-14)


# Objectives and edge counts from R's glasso 1.11: thr=1e-7, penalize.diagonal=FALSE.
@pytest.mark.parametrize(
    ("name", "penalty", "right", "edges"),
    [
        ("sachs/cyto_full_data.csv", 0.1, 5.322541678, 23),
        ("sachs/cyto_full_data.csv", 0.01, 1.007446036, 41),
        ("sp500/close_prices.csv", 0.3, 410.922272447, 4358),
        ("sp500/close_prices.csv", 0.1, 319.721775211, 7743),
    ],
)
def test_agrees_with_r_on_public_data(data_dir, name, penalty, right, edges):
    table = np.loadtxt(data_dir / name, delimiter=",", skiprows=1)
    table = np.diff(np.log(table), axis=0) if "prices" in name else table
    fitted = graphical_lasso(table, penalty)
    reached = objective(np.corrcoef(table.T), standardized(fitted, table), penalty)
    assert reached == pytest.approx(right, abs=1e-7 * fitted.dim)
    assert len(fitted.edges()) == pytest.approx(edges, rel=2e-3)


def test_riboflavin_has_far_more_columns_than_rows(data_dir):
    genes = pl.read_csv(data_dir / "riboflavin" / "riboflavin.csv.gz").drop("sample", "y")
    (point,) = graphical_lasso_path(genes, [0.9])
    assert point.gap <= 1e-7 * 4088
    assert point.gaussian.rank == 4088
    assert 500 < len(graphical_lasso(genes).edges()) < 5000
    assert np.isfinite(point.gaussian.logpdf(genes)).all()
    assert_allclose(point.gaussian.std, genes.to_numpy().std(axis=0), rtol=1e-3)
