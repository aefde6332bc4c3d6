"""Gamma and beta functions, arranged so that large counts and far tails keep their digits."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from covary.gaussian.scoring import LOG_2PI
from covary.typing import Bools, Floats

_LARGE = 15.0  # From here on, five terms of Stirling's series are exact to rounding.
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_FAR_TAIL = 1e-200  # Well before SciPy's tail underflows.
_FRACTION_TERMS = 50
_NEARLY_ONE = 0.95  # Past this the complement is used, which keeps its digits but is far slower.


def stirling_remainder(x: ArrayLike) -> Floats:
    """log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2"""
    small, inverse = np.minimum(x, _LARGE), 1 / np.maximum(x, _LARGE)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - 0.5 * LOG_2PI
    return np.where(small < _LARGE, direct, inverse * np.polyval(_STIRLING[::-1], inverse**2))


def digamma_remainder(x: ArrayLike) -> Floats:
    """digamma(x) - log x"""
    inverse = 1 / np.maximum(x, _LARGE)
    slope = np.polyval((_STIRLING * np.arange(1, 10, 2))[::-1], inverse**2)
    direct = special.digamma(x) - np.log(x)
    return np.where(np.less(x, _LARGE), direct, -inverse * (0.5 + inverse * slope))


def log_rising(start: ArrayLike, steps: ArrayLike) -> Floats:
    """log Gamma(start + steps) - log Gamma(start)"""
    end = np.add(start, steps)
    log_growth = np.log1p(np.divide(steps, start))
    leading = steps * (np.log(end) - 1) + np.subtract(start, 0.5) * log_growth
    return np.asarray(leading + stirling_remainder(end) - stirling_remainder(start))


def log_dirichlet(alpha: Floats, points: Floats) -> Floats:
    """The log density at points of the simplex (the last axis).

    Measured from the mean, the terms that grow with alpha cancel on paper instead of in floats.
    """
    total = alpha.sum()
    excess = total * points - alpha
    near = np.abs(excess) < 0.5 * alpha
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        close = alpha * np.log1p(excess / alpha) - np.log(points)
        far = special.xlogy(alpha - 1, points) + alpha * (np.log(total) - np.log(alpha))
        kernel = (np.where(near, close, far) - excess).sum(axis=-1)
    constant = (0.5 * (np.log(alpha) - LOG_2PI) - stirling_remainder(alpha)).sum()
    constant -= 0.5 * (np.log(total) - LOG_2PI) - stirling_remainder(total)
    # In a corner where one factor vanishes and another blows up, the density is taken as zero.
    return np.where(np.isnan(kernel), -np.inf, kernel + constant)


def log_beta_tail(a: float, b: float, x: Floats, *, upper: bool) -> Floats:
    """log P(X < x) under Beta(a, b), or log P(X > x)."""
    x = np.asarray(np.clip(x, 0.0, 1.0))
    own, other = special.betainc, special.betaincc
    if upper:
        own, other = other, own
    tail = own(a, b, x)
    with np.errstate(divide="ignore"):
        result = np.array(np.log(tail))
    near_one = tail > _NEARLY_ONE
    result[near_one] = np.log1p(-other(a, b, x[near_one]))
    if (far := (tail < _FAR_TAIL) & (x > 0) & (x < 1)).any():
        points = np.stack([x[far], 1 - x[far]], axis=1)
        front = log_dirichlet(np.array([a, b]), points) + np.log(points).sum(axis=1)
        a, b, edge = (b, a, points[:, 1]) if upper else (a, b, points[:, 0])
        result[far] = front - np.log(a * _continued_fraction(a, b, edge))
    return result


def _continued_fraction(a: float, b: float, x: Floats) -> Floats:
    """That of DLMF 8.17.22, which far out in the tail needs only a few terms."""
    fraction = np.ones(len(x))
    for m in range(_FRACTION_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) / (a + 2 * m + 1) / (a + 2 * m + 2)
        odd = -(a + m) / (a + 2 * m) * (a + b + m) / (a + 2 * m + 1)
        fraction = 1 + odd * x / (1 + even * x / fraction)
    return fraction


def beta_quantile(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Floats:
    """SciPy's inverse where it proves right, and bisection where it does not."""

    def is_below(x: Floats, a: Floats, b: Floats, q: Floats) -> Bools:
        below, high = np.array(special.betainc(a, b, x) < q), q > _NEARLY_ONE
        below[high] = special.betaincc(a[high], b[high], x[high]) > 1 - q[high]
        return below

    a, b, q = np.broadcast_arrays(a, b, q)
    x = np.array(special.betaincinv(a, b, q))
    under, over = np.asarray(x * (1 - 1e-13)), np.asarray(np.minimum(x * (1 + 1e-13), 1))
    right = is_below(under, a, b, q) & ~is_below(over, a, b, q)
    if (wrong := ~right & (q > 0) & (q < 1)).any():
        bits = np.zeros(wrong.sum(), np.int64)  # Positive floats sort as their bits do.
        for place in range(61, -1, -1):
            trial = np.minimum((bits + (1 << place)).view(np.float64), 1)
            bits += is_below(trial, a[wrong], b[wrong], q[wrong]) * (1 << place)
        x[wrong] = bits.view(np.float64)
    return x
