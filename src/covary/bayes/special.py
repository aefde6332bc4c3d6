"""Gamma and beta functions, arranged so that large counts and far tails keep their digits."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from covary.gaussian.scoring import LOG_2PI
from covary.typing import Bools, Floats

_LARGE = 15.0  # From here on, five terms of Stirling's series are exact to rounding.
_POWERS = np.arange(1.0, 10, 2)
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_FAR_TAIL = 1e-200  # Well before SciPy's tail underflows.
_FRACTION_TERMS = 50
_SMALL_TAIL = 0.05
_QUANTILE_ERROR = 1e-13


def log_gamma_rest(x: Floats) -> Floats:
    """log Gamma(x) - (x log x - x). It stays small, while the part taken out grows with x."""
    if x.max(initial=0) < _LARGE:
        return np.asarray(special.gammaln(x) - x * (np.log(x) - 1))
    series = np.maximum(x, _LARGE)[..., None] ** -_POWERS @ _STIRLING + (LOG_2PI - np.log(x)) / 2
    small = x < _LARGE
    return np.where(small, log_gamma_rest(np.where(small, x, 1.0)), series)


def digamma_rest(x: Floats) -> Floats:
    """digamma(x) - log x, which is the slope of `log_gamma_rest`."""
    large = np.maximum(x, _LARGE)
    series = (-0.5 - large[..., None] ** -_POWERS @ (_POWERS * _STIRLING)) / large
    return np.asarray(np.where(x < _LARGE, special.digamma(x) - np.log(x), series))


def log_rising(start: ArrayLike, steps: ArrayLike) -> Floats:
    """log Gamma(start + steps) - log Gamma(start)"""
    start, steps = np.asarray(start, dtype=float), np.asarray(steps, dtype=float)
    end = start + steps
    leading = steps * (np.log(end) - 1) + start * np.log1p(steps / start)
    return np.asarray(leading + log_gamma_rest(end) - log_gamma_rest(start))


class DirichletDensity:
    """The log density of Dirichlet(alpha), as its value at the mean plus the change from there.

    That way the terms that grow with alpha cancel on paper instead of in floats.
    """

    def __init__(self, alpha: Floats) -> None:
        total = alpha.sum(keepdims=True)
        rest = log_gamma_rest(np.concatenate([total, alpha]))
        self.alpha, self.mean = alpha, alpha / total
        self.at_mean = float(rest[0] - (rest[1:] + np.log(self.mean)).sum())

    def __call__(self, points: Floats) -> Floats:
        """At (n, k) points that add up to 1. On an edge it is the limit, and past one -inf."""
        ratios = points / self.mean
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(ratios) @ (self.alpha - 1)
            if not np.isfinite(logs).all():
                logs = self._near_edges(ratios)
        # The second term is zero on paper. In floats it cancels the rounding of the ratios.
        return np.asarray(logs - (ratios - 1) @ self.alpha + self.at_mean)

    def _near_edges(self, ratios: Floats) -> Floats:
        """Here 0 log 0 is 0. In a corner where one factor vanishes and another blows up, 0 wins."""
        logs = special.xlogy(self.alpha - 1, ratios).sum(axis=1)
        return np.where(np.isnan(logs) | (ratios < 0).any(axis=1), -np.inf, logs)


def log_multinomial(counts: Floats, probabilities: Floats) -> float:
    """The log probability of the counts in any order, written about their own frequencies."""
    total, seen = counts.sum(keepdims=True), counts > 0
    if not seen.any():
        return 0.0
    expected, counts = total * probabilities, counts[seen]
    ratios = expected[seen] / counts
    departure = counts @ (np.log(ratios) - (ratios - 1)) - expected[~seen].sum()
    sizes = np.concatenate([total, counts])
    factorials = log_gamma_rest(sizes) + np.log(sizes)
    return float(departure + factorials[0] - factorials[1:].sum())


def log_beta_tail(a: float, b: float, x: Floats, *, upper: bool) -> Floats:
    """log P(X < x) under Beta(a, b), or log P(X > x), for a vector of x from 0 to 1."""
    below, above = _beta_tails(a, b, x)
    tail, other = (above, below) if upper else (below, above)
    with np.errstate(divide="ignore"):
        logs = np.where(tail < other, np.log(tail), np.log1p(-other))
    if (far := (tail < _FAR_TAIL) & (x > 0) & (x < 1)).any():
        points = np.column_stack([x[far], 1 - x[far]])
        front = DirichletDensity(np.array([a, b]))(points) + np.log(points).sum(axis=1)
        a, b, edge = (b, a, points[:, 1]) if upper else (a, b, points[:, 0])
        logs[far] = front - np.log(a * _continued_fraction(a, b, edge))
    return logs


def _beta_tails(a: ArrayLike, b: ArrayLike, x: Floats) -> tuple[Floats, Floats]:
    """P(X < x) and P(X > x). The second has a far slower function, used only where it is small."""
    below = special.betainc(a, b, x)
    above = 1 - below
    if (small := above < _SMALL_TAIL).any():
        above[small] = special.betaincc(*_picked(small, a, b, x))
    return below, above


def _continued_fraction(a: float, b: float, x: Floats) -> Floats:
    """That of DLMF 8.17.22, which far out in the tail needs only a few terms."""
    fraction = np.ones(len(x))
    for m in range(_FRACTION_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) / (a + 2 * m + 1) / (a + 2 * m + 2)
        odd = -(a + m) / (a + 2 * m) * (a + b + m) / (a + 2 * m + 1)
        fraction = 1 + odd * x / (1 + even * x / fraction)
    return fraction


def beta_quantile(a: ArrayLike, b: ArrayLike, q: Floats) -> Floats:
    """The x with P(X < x) = q, by SciPy where that proves right and otherwise by bisection."""
    x = np.asarray(special.betaincinv(a, b, q))
    nearby = np.minimum(np.multiply.outer([1 - _QUANTILE_ERROR, 1 + _QUANTILE_ERROR], x), 1)
    under, over = _is_below_quantile(nearby, a, b, q)
    if (wrong := (over | ~under) & (q > 0) & (q < 1)).any():
        x[wrong] = _bisected(*_picked(wrong, a, b, q))
    return x


def _is_below_quantile(x: Floats, a: ArrayLike, b: ArrayLike, q: Floats) -> Bools:
    below, above = _beta_tails(a, b, x)
    return np.where(q < 0.5, below < q, above > 1 - q)


def _bisected(a: Floats, b: Floats, q: Floats) -> Floats:
    """Positive floats sort as their bits do, so the quantile is found one bit at a time."""
    bits = np.zeros(len(q), np.int64)
    for place in range(61, -1, -1):
        trial = np.minimum((bits + (1 << place)).view(np.float64), 1)
        bits += _is_below_quantile(trial, a, b, q) * (1 << place)
    return bits.view(np.float64)


def _picked(chosen: Bools, *arrays: ArrayLike) -> list[Floats]:
    return [np.full(chosen.shape, array)[chosen] for array in arrays]
