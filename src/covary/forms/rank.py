"""Factoring a covariance, and deciding its rank.

One rule decides: a column is dependent when its spread, given the others, is within its
resolution. That is the spread that rounding in the source could explain. It scales with the
column, so units never matter.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr

from covary.typing import Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)
ROOT_RESOLUTION = 1e-13
"""The resolution of a root from orthogonal transformations, in standard deviations."""


class Factor(NamedTuple):
    """root[basis] is lower triangular, with this inverse. The other rows depend on those."""

    root: Floats
    basis: Ints
    inverse: Floats


def covariance_resolution(dim: int, epsilon: float = EPSILON) -> float:
    """The resolution of a covariance matrix, in standard deviations: rounding hits variances."""
    return math.sqrt(max(16 * dim * EPSILON, 8 * math.sqrt(dim) * epsilon))


def factor_correlation(corr: Floats, resolution: float) -> Factor:
    """Cholesky, in column order if every column is independent, and with pivots if not."""
    dim = len(corr)
    lower, failed = lapack.dpotrf(corr.T, lower=1)  # The transpose is in LAPACK's order.
    if not failed and (inverse := _inverse_if_resolved(lower, resolution)) is not None:
        return Factor(lower, np.arange(dim), inverse)
    nudge = _tie_breakers(dim)
    packed, pivots, rank, _ = lapack.dpstrf(corr * np.outer(nudge, nudge), resolution**2, lower=1)
    return _unpivoted(np.tril(packed[:, :rank]), pivots - 1, 1 / nudge)


def factor_root(root: Floats, resolution: Floats) -> Factor:
    """The same from any root with no zero row, by QR, which resolves twice as many digits."""
    dim, width = root.shape
    scaled = root / resolution[:, None]
    if width >= dim:
        lower = triangular_root(scaled)
        if (inverse := _inverse_if_resolved(lower, 1.0)) is not None:
            return Factor(lower * resolution[:, None], np.arange(dim), inverse / resolution)
    nudge = _tie_breakers(dim)
    upper, pivots = qr(scaled.T * nudge, mode="r", pivoting=True, check_finite=False)
    diagonal = upper.diagonal()
    rank = int(np.count_nonzero(np.abs(diagonal) > 1))
    return _unpivoted(upper[:rank].T * np.sign(diagonal[:rank]), pivots, resolution / nudge)


def triangular_root(root: Floats) -> Floats:
    """The lower triangular root of the same covariance, with no negative diagonal entry."""
    if not root.size:
        return np.zeros((len(root), 0))
    packed = lapack.dgeqrf(root.T, lwork=64 * len(root))[0]  # With room to work in blocks.
    lower = np.tril(packed[: len(root)].T)
    return np.asarray(lower * np.where(lower.diagonal() < 0, -1.0, 1.0))


def invert_lower(lower: Floats) -> Floats:
    return np.asarray(lapack.dtrtri(lower, lower=1)[0]) if lower.size else lower


def _inverse_if_resolved(lower: Floats, resolution: float) -> Floats | None:
    """The inverse's columns have norms 1 / (a column's spread given all the others)."""
    inverse, singular = lapack.dtrtri(lower, lower=1)
    resolved = not singular and np.einsum("ij,ij->j", inverse, inverse).max() * resolution**2 < 1
    return inverse if resolved else None


def _tie_breakers(dim: int) -> Floats:
    """Factors just under one, so that column order, and not rounding, picks among equal pivots."""
    return 1 - 1e-6 / dim * np.arange(dim)


def _unpivoted(lower: Floats, pivots: Ints, scale: Floats) -> Factor:
    root = np.empty(lower.shape)
    root[pivots] = lower
    root *= scale[:, None]
    basis = pivots[: lower.shape[1]].astype(np.int64)
    return Factor(root, basis, invert_lower(root[basis]))
