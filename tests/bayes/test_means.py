import numpy as np
import pandas as pd
import pytest
from scipy import stats

from covary import Gaussian, Moments
from covary.bayes import GaussianMean, NormalInverseWishart, StudentT
from covary.errors import DataError, ParameterError

COV = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 0.5]])
PRIOR = Gaussian([1, 0, -1], np.eye(3) + 0.5, list("abc"))


def test_isotropic_posterior_has_the_textbook_form(rng):
    rows, variance, precision = rng.normal(size=(7, 2)), 3.0, 0.4
    after = GaussianMean(Gaussian.isotropic([0, 0], 1 / precision), variance).update(rows)
    spread = 1 / (7 / variance + precision)
    assert after.belief.cov == pytest.approx(spread * np.eye(2))
    assert after.map == pytest.approx(spread * rows.sum(axis=0) / variance)
    assert after.predictive.cov == pytest.approx((variance + spread) * np.eye(2))
    assert after.predictive.mean == pytest.approx(after.mean)


def test_a_gaussian_given_as_the_covariance_lends_nothing_else(rng):
    rows, fitted = rng.normal(size=(5, 3)), Gaussian([5, 6, 7], COV, list("abc"))
    expected = GaussianMean(PRIOR, COV).update(rows)
    assert GaussianMean(PRIOR, fitted).update(rows).mean == pytest.approx(expected.mean)


def test_one_dimension():
    after = GaussianMean(Gaussian(0, 4), 1).update([1, 2, 3])
    assert (after.mean[0], after.belief.cov[0, 0]) == pytest.approx((6 / 3.25, 1 / 3.25))
    assert np.ravel(after.interval()) == pytest.approx(
        stats.norm.interval(0.95, 6 / 3.25, 3.25**-0.5)
    )


@pytest.mark.parametrize("gaps", [0, 0.4])
def test_known_covariance_against_the_joint_of_all_cells(gaps, rng):
    rows = rng.normal(size=(9, 3))
    rows[rng.random(rows.shape) < gaps] = np.nan
    seen = ~np.isnan(rows.ravel())
    picks = np.tile(np.eye(3), (9, 1))[seen]
    joint = picks @ PRIOR.cov @ picks.T + np.kron(np.eye(9), COV)[np.ix_(seen, seen)]
    gain = np.linalg.solve(joint, picks @ PRIOR.cov).T
    cells, prior = rows.ravel()[seen], GaussianMean(PRIOR, COV)
    frame = pd.DataFrame(rows, columns=list("abc"))[["c", "a", "b"]]
    for after in (prior.update(frame), prior.update(rows[:4]).update(rows[4]).update(rows[5:])):
        assert after.mean == pytest.approx(PRIOR.mean + gain @ (cells - picks @ PRIOR.mean))
        assert after.belief.cov == pytest.approx(PRIOR.cov - gain @ picks @ PRIOR.cov)
    expected = stats.multivariate_normal(picks @ PRIOR.mean, joint).logpdf(cells)
    assert prior.log_evidence(frame) == pytest.approx(expected)


def test_a_column_that_is_never_seen_and_a_summary(rng):
    rows, prior = rng.normal(size=(6, 3)), GaussianMean(PRIOR, COV)
    assert prior.log_evidence(Moments.of(rows)) == pytest.approx(prior.log_evidence(rows))
    assert prior.update(Moments.of(rows)).mean == pytest.approx(prior.update(rows).mean)
    rows[:, 1] = rows[0, 0] = np.nan
    outer = GaussianMean(PRIOR.marginal(["a", "c"]), COV[::2, ::2])
    assert prior.update(rows).mean[::2] == pytest.approx(outer.update(rows[:, ::2]).mean)
    assert prior.log_evidence(rows) == pytest.approx(outer.log_evidence(rows[:, ::2]))
    assert prior.update([np.nan] * 3).mean.tolist() == PRIOR.mean.tolist()


def test_independent_columns_need_no_matrix(rng):
    rows = rng.normal(size=(3, 30_000))
    rows[0, 0] = np.nan
    after = GaussianMean(Gaussian.isotropic(np.zeros(30_000), 1), 1).update(rows)
    counts = (~np.isnan(rows)).sum(axis=0)
    np.testing.assert_allclose(after.mean, np.nansum(rows, axis=0) / (counts + 1), atol=1e-12)


def test_inverse_wishart_update_by_formula(rng):
    rows, prior = rng.normal(size=(8, 3)), NormalInverseWishart(PRIOR.mean, COV, strength=2, dof=6)
    step = rows.mean(axis=0) - PRIOR.mean
    scale = COV + 7 * np.cov(rows.T) + 2 * 8 / 10 * np.outer(step, step)
    for after in (prior.update(Moments.of(rows)), prior.update(rows[:3]).update(rows[3:])):
        assert (after.strength, after.dof) == (10, 14)
        assert after.mean == pytest.approx(PRIOR.mean + 0.8 * step)
        assert after.cov == pytest.approx(stats.invwishart(14, scale).mean())
        assert after.map.cov == pytest.approx(scale / 19)


def test_evidence_is_the_product_of_predictives(rng):
    rows, belief = rng.normal(size=(6, 3)), NormalInverseWishart(0, COV, columns=list("abc"))
    whole, total = belief.log_evidence(rows), 0.0
    for row in rows:
        dof = belief.dof - 2
        shape = belief.scale * (1 + 1 / belief.strength) / dof
        expected = stats.multivariate_t(belief.mean, shape, dof).logpdf(row)
        assert belief.predictive.logpdf(row) == pytest.approx(expected)
        total, belief = total + expected, belief.update(row)
    assert whole == pytest.approx(total)


def test_inverse_wishart_draws_match_its_intervals():
    belief = NormalInverseWishart([1, 2, 3], COV, strength=3, dof=12)
    means, covs = belief.sample(20_000, seed=0)
    assert covs.mean(axis=0) == pytest.approx(belief.cov, abs=0.005)
    for draws, (lower, upper) in [
        (means, belief.interval(0.9)),
        (covs.diagonal(axis1=1, axis2=2), belief.variance_interval(0.9)),
        (belief.predictive.sample(20_000, seed=0), belief.predictive.interval(0.9)),
    ]:
        assert ((lower < draws) & (draws < upper)).mean(axis=0) == pytest.approx(0.9, abs=0.01)


def test_units_and_origin_do_not_matter(rng):
    rows, units = rng.integers(-9, 9, (20, 3)), np.array([2.0**-40, 1, 2.0**40])
    plain = NormalInverseWishart(0, COV)
    moved = NormalInverseWishart(1e9 * units, COV * np.outer(units, units))
    assert moved.log_evidence((rows + 1e9) * units) == pytest.approx(plain.log_evidence(rows))


def test_student_scores_the_cells_that_a_row_has():
    found = StudentT(Gaussian([0, 0, 0], COV), 4).logpdf([[1, np.nan, np.nan], [np.nan] * 3])
    assert found == pytest.approx([stats.t.logpdf(1, 4, scale=2**0.5), 0])
    nearly_normal = StudentT(PRIOR, 1e15).logpdf([1, 2, 3])
    assert nearly_normal == pytest.approx(PRIOR.logpdf([1, 2, 3]), abs=1e-11)


def test_bad_input_is_named():
    with pytest.raises(ParameterError, match="above 0 and 2"):
        NormalInverseWishart(0, COV, dof=2)
    with pytest.raises(ParameterError, match="infinite"):
        NormalInverseWishart(0, COV, dof=3).cov  # noqa: B018
    with pytest.raises(DataError, match="gap in row 0"):
        NormalInverseWishart(0, COV).update([[1, np.nan, 2]])
