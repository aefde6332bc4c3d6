"""The standard normal on an interval, in logs and without branches or calls.

A call to libm stops LLVM from vectorising a loop, so `exp` and `log` are written out too.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic
from numpy.polynomial import chebyshev
from scipy.special import erfcx, ndtri_exp

from covary.kernels.jit import inlined, kernel
from covary.typing import Bools, Floats

FAR = 1e100
"""Stands for an infinite bound: it can be squared, and subtracted from itself."""

LOG_PEAK = -0.5 * math.log(2 * math.pi)

_LOG_2 = math.log(2)


def _polynomial(coefficients: Iterable[float]) -> Any:
    """Horner's rule as straight code, with even and odd powers apart to halve the wait."""
    terms, fuse = [float(term) for term in coefficients], ["contract"]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def horner(x: Any, values: list[Any]) -> Any:
            total = values.pop()
            for term in reversed(values):
                total = builder.fadd(builder.fmul(total, x, flags=fuse), term, flags=fuse)
            return total

        x = arguments[0]
        square = builder.fmul(x, x)
        return horner(x, [horner(square, list(map(x.type, terms[odd::2]))) for odd in (0, 1)])

    return intrinsic(lambda _, x: (float64(float64), emit))


def _fitted(function: Callable[[Floats], Floats], start: float, end: float, degree: int) -> Any:
    """A function's best polynomial on a range, in powers of the distance from the middle."""
    nodes, half = chebyshev.chebpts1(256), (end - start) / 2
    series = chebyshev.chebfit(nodes, function(start + half * (nodes + 1)), degree)
    return _polynomial(chebyshev.cheb2poly(series) / half ** np.arange(degree + 1))


_exp_series = _polynomial(1 / math.factorial(power) for power in range(13))
_atanh_series = _polynomial(2 / power for power in range(1, 21, 2))
sine_series = _polynomial((-1) ** k / math.factorial(2 * k + 1) for k in range(10))
"""sin(x) / x as a function of x^2, for |x| <= pi/2."""
# (x + 5) P(Z > x) exp(x^2 / 2) varies slowly with z = (x - 5) / (x + 5).
_tail_series = _fitted(lambda z: erfcx(5 * (1 + z) / (1 - z) / 2**0.5) * 5 / (1 - z), -1, 1, 21)
# So does the quantile over t = sqrt(-2 log p), with 1 / t.
_quantile_series = _fitted(lambda w: w * ndtri_exp(-0.5 / w**2), 0.15, 0.85, 21)
CENTRAL = -22.0
"""The least log probability that `central_quantile` takes."""


@inlined
def exp(x: float) -> float:
    """exp(x) for x below 709. Results under 1e-307 are zero."""
    doublings = np.rint(max(x, -708.0) * (1 / _LOG_2))
    power = np.int64((np.int32(doublings) + 1023) << 52).view(np.float64)
    return _exp_series(x - doublings * _LOG_2) * power if x > -708 else 0.0


@inlined
def _log_near_one(excess: float) -> float:
    """log(1 + excess), for 1 + excess between 1/sqrt(2) and sqrt(2)."""
    ratio = excess / (2 + excess)
    return float(ratio * _atanh_series(ratio * ratio))


@inlined
def split(x: float) -> tuple[float, float]:
    """(s, m) with x = exp(s) m and m within a factor sqrt(2) of 1, for positive x."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - 0x3FE6A09E667F3BCD) >> 52  # The bits of 1/sqrt(2).
    return np.int32(doublings) * _LOG_2, np.int64(bits - (doublings << 52)).view(np.float64)


@inlined
def log(x: float) -> float:
    """log(x) for positive x; about -709 at zero."""
    scale, mantissa = split(x)
    return scale + _log_near_one(mantissa - 1)


@inlined
def _scaled_tail(x: float) -> float:
    """P(Z > x) exp(x^2 / 2), for x >= 0."""
    inverse = 1 / (x + 5)
    return float(_tail_series((x - 5) * inverse) * inverse)


@inlined
def tails(low: float, high: float, two_sided: bool) -> tuple[float, float, float, float]:
    """(s, below, inside, above) for an interval whose middle is not positive.

    P(Z < low) = exp(s) below, and P(low < Z < high) = exp(s) inside. If high > 0, then s = 0 and
    P(Z > high) = above.
    """
    near = min(high, 0.0)
    below = _scaled_tail(-low) * exp(0.5 * (near - low) * (near + low)) if two_sided else 0.0
    tail = _scaled_tail(abs(high))
    above = tail * exp(-0.5 * high * high)
    return -0.5 * near * near, below, (1 - above if high > 0 else tail) - below, above


@inlined
def log_interval(low: float, high: float, width: float) -> float:
    """log P(low < Z < high). The caller may know the width better than high - low does."""
    low, high = min(low, -high), min(high, -low)
    scale, below, inside, above = tails(low, high, True)
    # Across a narrow interval the tails cancel; the density's series about the middle does not.
    middle, half = (0.5 * (low + high)) ** 2, (0.5 * width) ** 2
    sixth = (((middle - 15) * middle + 45) * middle - 15) / 5040
    series = 1 + half * (
        (middle - 1) / 6 + half * (((middle - 6) * middle + 3) / 120 + half * sixth)
    )
    narrow = width * (1 - low) < 0.04
    scale = LOG_PEAK - 0.5 * middle if narrow else scale
    result = scale + log(width * series if narrow else inside)
    result = _log_near_one(-below - above) if (inside > 0.75) & (not narrow) else result
    return result if width > 0 else -np.inf


@inlined
def central_quantile(log_p: float) -> float:
    """`quantile` to 1e-11, three times as fast, where log_p is above CENTRAL."""
    t = math.sqrt(-2 * log_p)
    return float(t * _quantile_series(1 / t - 0.5))


@inlined
def quantile(log_p: float) -> float:
    """The z <= 0 with log P(Z < z) = log_p: Hastings' formula, then one step of Halley's method."""
    t = math.sqrt(-2 * log_p)
    top = 2.515517 + t * (0.802853 + t * 0.010328)
    x = t - top / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    tail = _scaled_tail(x)
    mills = tail * math.sqrt(2 * math.pi)
    miss = log(tail) - 0.5 * x * x - log_p
    return -x - miss * mills / (1 + 0.5 * miss * (1 - x * mills))


@inlined
def truncated_moments(low: float, high: float) -> tuple[float, float]:
    """The mean and variance of Z, given low < Z < high."""
    sign = -1.0 if low + high > 0 else 1.0
    low, high = min(low, -high), min(high, -low)
    if (high - low) * (1 - low) < 1e-3:
        return sign * 0.5 * (low + high), 0.0
    near, inside = min(high, 0.0), tails(low, high, True)[2]
    at_low = exp(LOG_PEAK + 0.5 * (near - low) * (near + low)) / inside
    at_high = exp(LOG_PEAK + 0.5 * (near - high) * (near + high)) / inside
    mean = at_low - at_high
    return sign * mean, min(max(1 + (low - mean) * at_low - (high - mean) * at_high, 0.0), 1.0)


@kernel
def log_intervals(lower: Floats, upper: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = log_interval(lower[i], upper[i], upper[i] - lower[i])


@kernel
def standardise(lower: Floats, upper: Floats, std: Floats, possible: Bools, bounded: Bools) -> None:
    """Put centred (boxes, d) bounds in standard deviations, within +-FAR, in place.

    Marks the boxes that are not empty, and the columns that vary and that some box bounds.
    """
    for box in range(len(lower)):
        possible[box] = True
        for j in range(len(std)):
            low, high = lower[box, j], upper[box, j]
            if std[j] > 0:
                possible[box] &= low < high
                bounded[j] |= (low > -np.inf) | (high < np.inf)
                lower[box, j] = min(max(low / std[j], -FAR), FAR)
                upper[box, j] = min(max(high / std[j], -FAR), FAR)
            else:
                possible[box] &= low <= 0 <= high
