"""Gaps are fitted by likelihood, at every shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import covary
from covary.errors import DataError


def gappy_table(rng, rows, dim, share=0.2):
    whole = rng.standard_normal((rows, 3)) * [3, 2, 1] @ rng.standard_normal((3, dim))
    whole += 0.3 * rng.standard_normal((rows, dim)) + rng.uniform(-9, 9, dim)
    return whole, np.where(rng.random((rows, dim)) < share, np.nan, whole)


def test_a_tall_table_takes_the_covariance_of_the_gaussian_fit(rng):
    _, values = gappy_table(rng, 200, 6)
    expected = np.linalg.eigvalsh(covary.fit(values).cov)[::-1] * 200 / 199
    assert_allclose(covary.pca(values).variances, expected, rtol=1e-6)


def test_a_wide_fit_is_a_maximum_of_the_likelihood(rng):
    _, values = gappy_table(rng, 14, 25)
    model = covary.pca(values, 2)
    noise = model.noise_variance * 13 / 14
    factor = model.components.T * np.sqrt(model.variances * 13 / 14 - noise)

    def likelihood(step, mean_move, factor_move, noise_move):
        mean, moved = model.mean + step * mean_move, factor + step * factor_move
        cov = moved @ moved.T + (noise + step * noise_move) * np.eye(25)
        return sum(
            multivariate_normal.logpdf(row[seen], mean[seen], cov[np.ix_(seen, seen)])
            for row, seen in zip(values, ~np.isnan(values), strict=True)
        )

    for _ in range(3):
        moves = rng.standard_normal(25), rng.standard_normal((25, 2)), rng.standard_normal()
        below, at, above = (likelihood(step, *moves) for step in (-1e-5, 0, 1e-5))
        assert at > max(below, above) and abs(above - below) / 2e-5 < 1e-3


@pytest.mark.parametrize("components", [3, 6, 0.98, None])
@pytest.mark.parametrize("standardize", [False, True])
def test_wide_gaps_do_not_shrink_the_variances(components, standardize, rng):
    whole, values = gappy_table(rng, 40, 150)
    found = covary.pca(values, components, standardize=standardize)
    expected = covary.pca(whole := whole / found.scale, components)
    assert_allclose(found.variances[:3], expected.variances[:3], rtol=0.05)
    ours, theirs = abs(found.transform(values)[:, 0]), abs(expected.transform(whole)[:, 0])
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)  # Means would lose 20%.


@pytest.mark.parametrize("shape", [(100, 400), (330, 300)])
@pytest.mark.parametrize("components", [0.9, None])
def test_many_real_components_keep_their_variance_in_spite_of_gaps(shape, components, rng):
    whole = rng.standard_normal((shape[0], 16)) @ rng.standard_normal((16, shape[1]))
    whole += rng.standard_normal(shape)
    values = np.where(rng.random(shape) < 0.3, np.nan, whole)
    found, expected = covary.pca(values, components), covary.pca(whole, components)
    assert len(found.variances) == len(expected.variances)
    assert_allclose(found.variances[:16], expected.variances[:16], rtol=0.05)
    assert_allclose(found.variances[16:].sum(), expected.variances[16:].sum(), rtol=0.1)


def test_a_model_without_noise_scores_gaps_by_least_squares(rng):
    model, row = covary.pca(rng.standard_normal((5, 60))), rng.standard_normal(60)
    row[:9] = np.nan
    expected = np.linalg.lstsq(model.components.T[9:], (row - model.mean)[9:])[0]
    assert_allclose(model.transform(row), expected, atol=1e-8)


def test_weights_and_empty_rows(rng):
    _, values = gappy_table(rng, 20, 120)
    weights = rng.integers(0, 3, 20)
    repeated = np.vstack([values.repeat(weights, axis=0), np.full(120, np.nan)])
    weighted = covary.pca(values, 2, weights=weights)
    assert_allclose(weighted.variances, covary.pca(repeated, 2).variances, rtol=1e-6)


def test_gaps_in_exactly_low_rank_data_are_recovered(rng):
    whole = rng.standard_normal((30, 2)) @ rng.standard_normal((2, 110))
    values = np.where(rng.random(whole.shape) < 0.1, np.nan, whole)
    assert_allclose(covary.pca(values, 2).reconstruct(values), whole, atol=1e-5)


def test_an_empty_column_is_named(rng):
    values = rng.standard_normal((9, 200))
    values[:, 7] = np.nan
    with pytest.raises(DataError, match="column 7 has no values"):
        covary.pca(values, 2)
