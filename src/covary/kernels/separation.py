"""Genz's separation of variables, with Botev's tilting.

The box becomes a sequence of conditions on independent normals z: `lower < factor @ z < upper`,
with a triangular factor. Drawing each z within its bounds, given the earlier ones, and multiplying
the chances of those bounds, turns the probability into a smooth integral over the unit cube.
"""

import math

import numpy as np

from covary.kernels.jit import inlined, kernel
from covary.kernels.normal import (
    CENTRAL,
    FAR,
    central_quantile,
    exp,
    log,
    log_interval,
    quantile,
    sine_series,
    split,
    tails,
    truncated_moments,
)
from covary.typing import Floats, Ints

TILE = 64
"""Points that are integrated side by side."""

_DETERMINED = 1e-10  # A conditional deviation this small is the rounding of the unit-length rows.
_LOW, _HIGH, _SHIFT, _SHARE, _SIGN, _LOG_TAIL, _WEIGHT, _LOG_WEIGHT = range(8)


@kernel
def separate(root: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Ints]:
    """(factor, bounds, levels), by Gram-Schmidt on `root`'s rows, least likely condition first.

    Row i bounds z[levels[i]] + factor[i] @ z, where the factor is zero from that level on, and is
    padded for `_bound`. Levels rise; a singular covariance repeats some. `root` is overwritten.
    """
    dim, rank = root.shape[0], min(root.shape)
    loadings, expected, spread = np.zeros((dim, rank)), np.zeros(dim), np.ones(dim)
    factor, bounds, levels = np.zeros((dim, rank + 3)), np.empty((2, dim)), np.empty(dim, np.int64)
    direction, placed = np.empty(root.shape[1]), 0
    for level in range(rank):
        pivot, least, mean = -1, np.inf, 0.0
        for row in range(dim):
            if spread[row]:
                low = (lower[row] - expected[row]) / spread[row]
                high = (upper[row] - expected[row]) / spread[row]
                chance = log_interval(low, high, high - low)
                if pivot < 0 or chance < least:
                    pivot, least, mean = row, chance, truncated_moments(low, high)[0]
        if pivot < 0:
            break
        for k in range(len(direction)):
            direction[k] = root[pivot, k] / spread[pivot]
        for row in range(dim):
            if not spread[row]:
                continue
            loading = left = 0.0
            for k in range(len(direction)):
                loading += root[row, k] * direction[k]
            for k in range(len(direction)):
                root[row, k] -= loading * direction[k]
                left += root[row, k] ** 2
            loadings[row, level], spread[row] = loading, math.sqrt(left)
            expected[row] += loading * mean
            if spread[row] < _DETERMINED or row == pivot or level == rank - 1:
                for k in range(level):
                    factor[placed, k] = loadings[row, k] / loading
                low, high = lower[row] / loading, upper[row] / loading
                bounds[0, placed] = max(min(low, high), -FAR)
                bounds[1, placed] = min(max(low, high), FAR)
                levels[placed], spread[row] = level, 0.0
                placed += 1
    return factor, bounds, levels


@kernel
def pulls(bounds: Floats, shifts: Floats) -> Floats:
    """The means and variances of standard normals held within `bounds - shifts`."""
    moments = np.empty((2, len(shifts)))
    for row, shift in enumerate(shifts):
        low, high = bounds[0, row] - shift, bounds[1, row] - shift
        moments[0, row], moments[1, row] = truncated_moments(low, high)
    return moments


@inlined
def _bound(work: Floats, draws: Floats, row: Floats, level: int, low: float, high: float) -> None:
    """Narrow each point's interval by one condition, given the draws before its level."""
    for i in range(TILE):
        work[_SHIFT, i] = 0.0
    for k in range(0, level, 4):
        a, b, c, d = row[k], row[k + 1], row[k + 2], row[k + 3]
        for i in range(TILE):
            first_two = a * draws[k, i] + b * draws[k + 1, i]
            work[_SHIFT, i] += first_two + c * draws[k + 2, i] + d * draws[k + 3, i]
    for i in range(TILE):
        work[_LOW, i] = max(work[_LOW, i], low - work[_SHIFT, i])
        work[_HIGH, i] = min(work[_HIGH, i], high - work[_SHIFT, i])


@inlined
def _spread(work: Floats, start: float, step: float, smoothed: bool) -> None:
    """One coordinate of the lattice points, mapped so that the integrand becomes periodic."""
    for i in range(TILE):
        position = start + np.int32(i) * step
        position -= np.floor(position)
        work[_SHARE, i] = position if smoothed else abs(2 * position - 1)
    if smoothed:  # u - sin(2 pi u) / 2 pi also flattens the integrand at both ends.
        for i in range(TILE):
            angle = math.pi * (work[_SHARE, i] - 0.5)
            complement = 0.5 * math.pi - abs(angle)
            cosine = complement * sine_series(complement * complement)
            work[_SHARE, i] += cosine * angle * sine_series(angle * angle) / math.pi
            work[_WEIGHT, i] *= 2 * cosine * cosine


@inlined
def _weigh(work: Floats, two_sided: bool) -> None:
    """Multiply the weights by each interval's chance, and find the tail that cuts off its share."""
    for i in range(TILE):
        low, high, share = work[_LOW, i], work[_HIGH, i], work[_SHARE, i]
        mirrored = low + high > 0
        scale, below, inside, _ = tails(min(low, -high), min(high, -low), two_sided)
        work[_WEIGHT, i] *= inside
        work[_LOG_WEIGHT, i] += scale if (low < high) & (inside > 0) else -np.inf
        p = below + inside * (1 - share if mirrored else share)
        work[_SIGN, i] = -1.0 if mirrored != (p > 0.5) else 1.0
        work[_LOG_TAIL, i] = scale
        work[_SHARE, i] = max(min(p, 1 - p), 1e-300)
    for i in range(TILE):
        scale, work[_WEIGHT, i] = split(abs(work[_WEIGHT, i]))
        work[_LOG_WEIGHT, i] += scale


@inlined
def _draw(work: Floats, draws: Floats, level: int, centre: float) -> None:
    """Invert the tails, and correct the weights for drawing around `centre` instead of zero."""
    extreme = 0
    for i in range(TILE):
        work[_LOG_TAIL, i] += log(work[_SHARE, i])
        extreme += work[_LOG_TAIL, i] < CENTRAL
    if extreme:
        for i in range(TILE):
            work[_SHARE, i] = quantile(work[_LOG_TAIL, i])
    else:
        for i in range(TILE):
            work[_SHARE, i] = central_quantile(work[_LOG_TAIL, i])
    for i in range(TILE):
        offset = work[_SIGN, i] * work[_SHARE, i]
        draws[level, i] = centre + offset
        work[_LOG_WEIGHT, i] -= centre * (0.5 * centre + offset)


@kernel
def log_sums(
    factor: Floats,
    bounds: Floats,
    levels: Ints,
    tilt: Floats,
    steps: Floats,
    origins: Floats,
    count: int,
    smoothed: bool,
) -> Floats:
    """For each origin, the log of the integrand's sum over `origin + i * steps`, i < count."""
    sums = np.empty(len(origins))
    draws, work = np.zeros((factor.shape[1], TILE)), np.empty((8, TILE))
    last = levels[-1]
    for copy in range(len(origins)):
        top, total = -FAR * FAR, 0.0
        for first in range(0, count, TILE):
            row = 0
            for i in range(TILE):
                work[_WEIGHT, i], work[_LOG_WEIGHT, i] = 1.0, 0.0
            for level in range(last + 1):
                centre, two_sided = tilt[level], False
                for i in range(TILE):
                    work[_LOW, i], work[_HIGH, i] = -FAR, FAR
                while row < len(levels) and levels[row] == level:
                    low, high = bounds[0, row] - centre, bounds[1, row] - centre
                    _bound(work, draws, factor[row], level, low, high)
                    two_sided |= high - low < 0.5 * FAR or (row > 0 and levels[row - 1] == level)
                    row += 1
                start = origins[copy, level] + first * steps[level] % 1
                _spread(work, start, steps[level], smoothed and level < last)
                if two_sided:  # A constant argument lets the compiler drop the second tail.
                    _weigh(work, True)
                else:
                    _weigh(work, False)
                if level < last:
                    _draw(work, draws, level, centre)
            highest = top
            for i in range(TILE):
                highest = max(highest, work[_LOG_WEIGHT, i])
            total *= exp(top - highest)
            top = highest
            for i in range(TILE):
                total += work[_WEIGHT, i] * exp(work[_LOG_WEIGHT, i] - top)
        sums[copy] = top + math.log(total)
    return sums
