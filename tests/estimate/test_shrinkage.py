import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import ledoit_wolf, oas

from covary import Moments, fit
from covary.errors import ParameterError

SMALL = np.array([[1, 2, 0], [3, 1, 4], [-2, 0, 1], [4, 5, 2], [0, -1, -3], [2, 2, 5]], dtype=float)
RULES = [0.3, "ledoit-wolf", "oas"]


def related(rng, rows, dim):
    return rng.standard_normal((rows, dim)) + rng.standard_normal((rows, 1))


def test_ledoit_wolf_far_from_the_origin_matches_the_published_formula():
    right = [
        [4.387041154775284, 1.277878299034996, 1.202708987327055],
        [1.277878299034996, 4.249230749977393, 1.0147857080572027],
        [1.202708987327055, 1.0147857080572027, 5.752616984136211],
    ]
    fitted = fit(SMALL + 1000, shrinkage="ledoit-wolf", standardize=False)
    assert_allclose(fitted.cov, right, rtol=1e-12)


@pytest.mark.parametrize("shrinkage", RULES)
def test_units_do_not_matter_by_default(shrinkage):
    units = np.array([1e-3, 1, 1e3])
    fitted = fit(SMALL * units, shrinkage=shrinkage)
    assert_allclose(fitted.cov, fit(SMALL, shrinkage=shrinkage).cov * np.outer(units, units), 1e-12)
    assert_allclose(fitted.std, SMALL.std(axis=0) * units)


@pytest.mark.parametrize(("rule", "reference"), [("ledoit-wolf", ledoit_wolf), ("oas", oas)])
@pytest.mark.parametrize("shape", [(200, 5), (12, 30), (4, 2), (9, 1)])
def test_agrees_with_scikit_learn(rng, rule, reference, shape):
    table = related(rng, *shape) * rng.uniform(1, 3, shape[1])
    assert_allclose(fit(table, shrinkage=rule, standardize=False).cov, reference(table)[0], 1e-10)
    assert_allclose(fit(table, shrinkage=rule).corr, reference(table / table.std(axis=0))[0], 1e-10)
    about_zero = fit(table, mean=0, shrinkage=rule, standardize=False)
    assert_allclose(about_zero.cov, reference(table, assume_centered=True)[0], 1e-10)


def test_a_number_composes_with_ddof_ridge_and_structures():
    cov = np.cov(SMALL.T)
    right = 0.75 * cov + (0.25 * cov.trace() / 3 + 2) * np.eye(3)
    options = {"shrinkage": 0.25, "standardize": False, "ddof": 1, "ridge": 2}
    assert_allclose(fit(SMALL, **options).cov, right)
    assert_allclose(fit(SMALL, "diagonal", **options).std ** 2, right.diagonal())
    assert_allclose(fit(SMALL, "isotropic", **options).std ** 2, right.trace() / 3)
    assert_allclose(fit(SMALL, shrinkage=1).cov, np.diag(SMALL.var(axis=0)))


@pytest.mark.parametrize("shrinkage", RULES)
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_weights_repeat_rows(rng, shrinkage, gaps):
    table, weights = related(rng, 40, 4), rng.integers(0, 4, 40)
    table[rng.random(table.shape) < gaps] = np.nan
    right = fit(table.repeat(weights, axis=0), shrinkage=shrinkage).cov
    assert_allclose(fit(table, weights=weights, shrinkage=shrinkage).cov, right, atol=1e-6)


@pytest.mark.parametrize("shrinkage", RULES)
def test_wide_tables_with_gaps_and_a_constant(rng, shrinkage):
    whole = np.column_stack([related(rng, 20, 30), np.full(20, 0.7)])
    table = np.where(rng.random(whole.shape) < 0.1, np.nan, whole)
    fitted, right = fit(table, shrinkage=shrinkage), fit(whole, shrinkage=shrinkage)
    assert (fitted.rank, fitted.std[-1]) == (30, 0)
    assert np.nanmean(np.abs(fitted.corr - right.corr)) < 0.08


def test_one_gap_hardly_moves_the_intensity(rng):
    table = related(rng, 300, 6)
    right = fit(table, shrinkage="ledoit-wolf").corr
    table[np.abs(table).sum(axis=1).argmin(), 0] = np.nan
    assert_allclose(fit(table, shrinkage="ledoit-wolf").corr, right, atol=1e-3)


def test_moments_serve_all_but_ledoit_wolf():
    moments = Moments.of(SMALL)
    assert_allclose(fit(moments, shrinkage="oas").cov, fit(SMALL, shrinkage="oas").cov)
    with pytest.raises(ParameterError, match="pass the rows"):
        fit(moments, shrinkage="ledoit-wolf")


@pytest.mark.parametrize("shrinkage", [-0.1, 1.5, np.nan, "lw", True])
def test_a_bad_shrinkage_is_refused(shrinkage):
    with pytest.raises(ParameterError, match="from 0 to 1"):
        fit(SMALL, shrinkage=shrinkage)
