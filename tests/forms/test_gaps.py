"""Scoring and filling rows with gaps agree with the marginal and the conditional of each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from covary import Gaussian


def assert_matches_row_by_row(g, rows, tolerance):
    filled, errors = g.impute(rows, return_std=True)
    for row, score, fill, error in zip(rows, g.logpdf(rows), filled, errors, strict=True):
        gaps = np.isnan(row)
        if gaps.all() or not gaps.any():
            continue
        seen, scale = np.flatnonzero(~gaps).tolist(), np.where(g.std, g.std, 1)[gaps]
        rest = g.condition(dict(zip(seen, row[seen], strict=True)))
        assert score == pytest.approx(g.marginal(seen).logpdf(row[seen]), abs=tolerance)
        assert_allclose(fill[gaps] / scale, rest.mean / scale, atol=tolerance)
        assert_allclose(error[gaps] / scale, rest.std / scale, atol=tolerance)


def hidden_sample(g, count, share, rng):
    return np.where(rng.random((count, g.dim)) < share, np.nan, g.sample(count, seed=0))


@pytest.mark.parametrize("rank", [1, 3, 6, 8])
def test_a_singular_gaussian_in_very_different_units(rank, rng):
    root = rng.normal(size=(9, rank))
    root[0], root[1], root[2] = root[3], root[4] + 2 * root[5], 0
    g = Gaussian.low_rank(0, root * 10 ** rng.uniform(-8, 8, (9, 1)), 0)
    assert_matches_row_by_row(g, hidden_sample(g, 25, 0.35, rng), 1e-8)


def test_near_twins_that_a_precision_matrix_cannot_tell_apart(rng):
    root = rng.normal(size=(6, 6))
    root[:2] = root[2] + 1e-9 * root[:2]
    g = Gaussian.low_rank(0, root, 0)
    assert g.rank == 6
    assert_matches_row_by_row(g, hidden_sample(g, 25, 0.35, rng), 1e-4)


@pytest.mark.parametrize("dim", [63, 64, 65, 130])
def test_gaps_on_both_sides_of_a_word_of_marks(dim, rng):
    root = np.eye(dim) + rng.normal(size=(dim, dim)) / dim
    g = Gaussian(1, root @ root.T)
    rows = hidden_sample(g, 9, 0.05, rng)
    rows[::2, -2:] = np.nan
    assert_matches_row_by_row(g, rows, 1e-9)


@pytest.mark.parametrize("rank", [20, 70])
def test_rows_that_share_many_gaps(rank, rng):
    g = Gaussian.low_rank(0, rng.normal(size=(70, rank)), 0)
    rows = g.sample(16, seed=0)
    rows[:, 5:60] = np.nan
    assert_matches_row_by_row(g, rows, 1e-7)


def test_a_wide_structured_gaussian(rng):
    chain = sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(1100, 1100))
    for g in (
        Gaussian.from_precision(0, chain),
        Gaussian.low_rank(0, rng.normal(size=(1100, 2)), 1),
    ):
        assert_matches_row_by_row(g, hidden_sample(g, 3, 0.02, rng), 1e-8)
