import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from covary import Gaussian, Moments, fit
from covary.errors import DataError, ParameterError
from covary.estimate.robust import Units, concentrate

TRUTH = Gaussian([1, 2, 3, 4], 0.7 + 0.3 * np.eye(4))


def spoilt(rng, rows, share=0.2):
    table, bad = TRUTH.sample(rows, seed=rng), rng.random(rows) < share
    table[bad] += [4, -4, 0, 0]
    return table, bad


def ranking(table, bad):
    distances = fit(table, robust=True).squared_mahalanobis(table)
    return roc_auc_score(bad, np.minimum(distances, 1e300))


def test_tiny_values_give_the_exact_minimum_determinant():
    whole = [1, 2, 2, 3, 3, 3, 2, 1, 4, 5, 3, 4, 0, 1, 5, 4, 1, 0, 2, 2, 30, -20, 28, -25]
    table = np.reshape(whole, (12, 2)) / 65536
    best = table[concentrate(Units.of(table).standardise(table), 8).trusted]
    assert_allclose(best.mean(axis=0), [3.4332275390625e-05, 3.814697265625e-05], 1e-10)
    assert_allclose(np.cov(best.T, ddof=0) * 65536**2, [[0.9375, 1.25], [1.25, 2.25]], 1e-10)
    fitted = fit(table, robust=8 / 12)
    assert_allclose(fitted.cov * 65536**2, fit(table * 65536, robust=8 / 12).cov, 1e-10)
    assert set(np.argsort(fitted.squared_mahalanobis(table))[-2:]) == {10, 11}


def test_an_exact_fit_is_reported():
    table = np.array([*([x, 0] for x in range(1, 9)), [4, 9], [5, -12], [4.5, 30]])
    fitted = fit(table, robust=7 / 11)
    assert (fitted.rank, fitted.std[1]) == (1, 0)
    assert_array_equal(np.isinf(fitted.squared_mahalanobis(table)), np.arange(11) >= 8)


def test_a_slanted_plane_is_found_if_enough_rows_lie_on_it(rng):
    table = rng.standard_normal((400, 4))
    table[80:, 3] = table[80:, 0] - 2 * table[80:, 1]
    distances = fit(table, robust=True).squared_mahalanobis(table)
    assert_array_equal(np.isinf(distances), np.arange(400) < 80)
    assert fit(table, robust=0.9).rank == 4


def test_a_value_that_only_half_of_the_rows_share_hides_no_outlier(rng):
    table, _ = spoilt(rng, 1000, 0.15)
    table[rng.random(1000) < 0.7, 3] = 4
    fitted = fit(table, robust=True)
    assert fitted.rank == 4
    assert TRUTH.marginal(range(3)).kl(fitted.marginal(range(3))) < 0.03


@pytest.mark.parametrize(("rows", "dim"), [(30_000, 1), (30_000, 5), (900, 50)])
def test_clean_rows_give_an_unbiased_fit(rng, rows, dim):
    table = rng.standard_normal((rows, dim))
    assert fit(table, robust=True).cov.trace() == pytest.approx(table.var(axis=0).sum(), rel=0.015)


@pytest.mark.parametrize(("rows", "gaps"), [(2_000, 0), (2_000, 0.05), (200_000, 0)])
def test_the_truth_is_recovered(rng, rows, gaps):
    table, _ = spoilt(rng, rows)
    table[rng.random(table.shape) < gaps] = np.nan
    assert TRUTH.kl(fit(table, robust=True)) < 0.02
    assert TRUTH.kl(fit(table)) > 0.5


@pytest.mark.parametrize(("dim", "spread"), [(10, 0.1), (30, 0.1), (60, 1)])
def test_a_cluster_is_shed_in_any_direction(rng, dim, spread):
    table, bad = rng.standard_normal((800, dim)), rng.random(800) < 0.2
    table[bad] = spread * table[bad] + 20 * np.eye(dim)[0]
    assert ranking(table @ rng.standard_normal((dim, dim)), bad) == 1


def test_a_smaller_share_withstands_more_outliers(rng):
    assert TRUTH.kl(fit(spoilt(rng, 2000, 0.4)[0], robust=0.5)) < 0.03


def test_units_shifts_column_order_and_threads_do_not_matter(rng, monkeypatch):
    table, units = spoilt(rng, 300)[0], np.array([1e-8, 1, -1e9, 3])
    right = fit(table, robust=True).cov
    moved = fit(((table + 1e4) * units)[:, ::-1], robust=True).cov[::-1, ::-1]
    assert_allclose(moved / np.outer(units, units), right, 1e-8)
    monkeypatch.setenv("COVARY_THREADS", "1")
    assert_array_equal(fit(table, robust=True).cov, right)


def test_weights_repeat_rows_and_their_scale_does_not_matter(rng):
    (table, bad), weights = spoilt(rng, 300), rng.integers(0, 4, 300)
    right = fit(table.repeat(weights, axis=0), robust=True).cov
    assert_allclose(fit(table, weights=weights, robust=True).cov, right, 1e-10)
    evenly = fit(table, weights=np.full(300, 1 / 300), robust=True)
    assert_allclose(evenly.cov, fit(table, robust=True).cov, 1e-10)
    outweighed = fit(table, weights=np.where(bad, 50.5, 1), robust=True)
    assert_allclose(outweighed.mean, table[bad].mean(axis=0), atol=0.3)


def test_batches_absurd_values_empty_rows_and_dependent_columns(rng):
    table, _ = spoilt(rng, 1000, 0.1)
    table = np.column_stack([table, table[:, 0], np.full(1000, 0.7)])
    table[:5, 2], table[5:10] = 1e300, np.nan
    fitted = fit(iter(np.array_split(table, 7)), robust=True)
    assert fitted.rank == 4
    assert TRUTH.kl(fitted.marginal(range(4))) < 0.03


@pytest.mark.parametrize("seen", [0.1, 0.01])
def test_a_sparse_column_keeps_its_rows(rng, seen):
    table, _ = spoilt(rng, 5000, 0.1)
    table[rng.random(5000) > seen, 3] = np.nan
    assert fit(table, robust=True).std[3] == pytest.approx(1, abs=0.2)


def test_structures_and_penalties_apply_to_the_kept_rows(rng):
    table, _ = spoilt(rng, 500)
    cov = fit(table, robust=True).cov
    assert_allclose(fit(table, "diagonal", robust=True).std ** 2, cov.diagonal())
    assert_allclose(fit(table, robust=True, ridge=2).cov, cov + 2 * np.eye(4))
    assert_allclose(fit(table, robust=True, shrinkage=0.5).cov, (cov + np.diag(cov.diagonal())) / 2)
    assert_allclose(fit(table, robust=1.0).cov, fit(table).cov)


def test_bad_input_names_the_remedy(rng):
    table = rng.standard_normal((6, 5))
    for share in (0.3, 1.2, np.nan, "yes"):
        with pytest.raises(ParameterError, match="share of rows"):
            fit(table, robust=share)
    with pytest.raises(ParameterError, match="not their Moments"):
        fit(Moments.of(table), robust=True)
    with pytest.raises(DataError, match="at least 7 rows"):
        fit(table, robust=True)
    with pytest.raises(DataError, match="empty"):
        fit(np.full((9, 2), np.nan), robust=True)
    with pytest.raises(DataError, match="inf"):
        fit([[1, 2], [3, np.inf], [0, 1], [5, 5], [2, 2]], robust=True)


@pytest.mark.parametrize("station", [0, 3, 8])
@pytest.mark.parametrize("scattered", [True, False])
def test_one_biased_station_among_heavy_tails(data_dir, rng, station, scattered):
    frame = pl.read_csv(
        data_dir / "beijing" / "pm25_wide.csv", null_values="NA", infer_schema=False
    )
    table = frame[:8760, 1:].cast(pl.Float64).to_numpy()
    table = table[~np.isnan(table[:, station])]
    bad = (rng.random(len(table)) if scattered else np.linspace(1.6, 0.6, len(table)) % 1) < 0.2
    untouched = fit(table, robust=True)
    table[bad, station] += 3 * table[:, station].std()
    assert ranking(table, bad) > roc_auc_score(bad, untouched.squared_mahalanobis(table)) - 0.01


@pytest.mark.parametrize("fault", [1, 4, 5, 13])
def test_a_fault_in_a_fifth_of_a_plant_run(data_dir, fault):
    folder = data_dir / "tennessee_eastman"
    table, faulty = np.loadtxt(folder / "d00_te.dat"), np.loadtxt(folder / f"d{fault:02}_te.dat")
    table[400:592] = faulty[300:492]
    assert ranking(table, np.isin(np.arange(960), range(400, 592))) > 0.99
