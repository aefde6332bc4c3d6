"""The probability of a rectangle under two correlated standard normals, to rounding error.

In independent coordinates (t, z) the rectangle is cut into strips between two lines. Each is an
integral over t of a positive, log-concave function, so nothing cancels, however far out it lies.
"""

import math

import numpy as np
from numpy.polynomial import legendre

from covary.kernels.jit import helper, inlined, kernel
from covary.kernels.normal import FAR, LOG_PEAK, exp, log_interval
from covary.typing import Floats

_ORDER = 32
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
# The two highest Legendre coefficients of a panel show whether the rule has resolved it.
_EVEN_TEST, _ODD_TEST = (legendre.legvander(_NODES, _ORDER - 1)[:, -2:].T * _WEIGHTS).copy()
_NEGLIGIBLE = 40.0  # The integrand is followed until its log has dropped by this much.
_MOST_PANELS = 64

type Line = tuple[float, float]
"""Intercept and slope."""


@inlined
def _gap(t: float, floor: Line, ceiling: Line) -> tuple[float, float]:
    """The distance from z = 0 to the strip at t, and its derivative."""
    low, high = floor[0] + floor[1] * t, ceiling[0] + ceiling[1] * t
    return (low, floor[1]) if low > 0 else (-high, -ceiling[1]) if high < 0 else (0.0, 0.0)


@helper
def _log_strip(
    start: float, end: float, floor: Line, ceiling: Line, opening: float, panels: Floats
) -> float:
    """log P(start < T < end, floor(T) < Z < ceiling(T)); the lines are `opening` apart at T = 0."""
    if not start < end:
        return -np.inf
    peak, least = 0.0, np.inf  # The strip's point nearest the origin, and its squared distance.
    for intercept, slope in ((0.0, 0.0), floor, ceiling):
        t = min(max(-intercept * slope / (1 + slope * slope), start), end)
        distance = t * t + _gap(t, floor, ceiling)[0] ** 2
        if distance < least:
            peak, least = t, distance
    gap, slope = _gap(peak, floor, ceiling)
    decay = abs(peak + gap * slope)
    reach = 2 * _NEGLIGIBLE / (decay + math.sqrt(decay * decay + 2 * _NEGLIGIBLE))
    panels[0, 0], panels[0, 1] = max(start, peak - reach), peak
    panels[1, 0], panels[1, 1] = peak, min(end, peak + reach)
    waiting, total = 2, 0.0
    for done in range(_MOST_PANELS * 2):
        if not waiting:
            break
        waiting -= 1
        left, right = panels[waiting, 0], panels[waiting, 1]
        if not left < right:
            continue
        middle, half = 0.5 * (left + right), 0.5 * (right - left)
        area = even = odd = 0.0
        for node in range(_ORDER):
            t = middle + half * _NODES[node]
            width = opening + (ceiling[1] - floor[1]) * t
            log_z = log_interval(floor[0] + floor[1] * t, ceiling[0] + ceiling[1] * t, width)
            height = half * exp(min(log_z + 0.5 * (least - t * t), 1.0))
            area += _WEIGHTS[node] * height
            even += _EVEN_TEST[node] * height
            odd += _ODD_TEST[node] * height
        rough = abs(even) + abs(odd) > (1e-11 + 1e-15 * least) * (total + area)
        if rough and done < _MOST_PANELS - 2:
            panels[waiting, 1] = panels[waiting + 1, 0] = middle
            panels[waiting + 1, 1] = right
            waiting += 2
        else:
            total += area
    # So far out that the window is below the rounding of t, the exponent is the whole answer.
    return LOG_PEAK - 0.5 * least + (math.log(total) if total > 0 or least < 1e15 else 0.0)


@kernel
def log_rectangles(lower: Floats, upper: Floats, rho: float, spread: float) -> Floats:
    """For X and Y = rho X + spread E, with rho >= 0 and spread > 0. Bounds are within +-FAR."""
    out, panels = np.empty(len(lower)), np.empty((_MOST_PANELS, 2))
    for row in range(len(out)):
        x = int(upper[row, 1] - lower[row, 1] < upper[row, 0] - lower[row, 0])
        x_low, x_high = lower[row, x], upper[row, x]
        y_low, y_high = lower[row, 1 - x], upper[row, 1 - x]
        if not x_low < x_high:
            out[row] = -np.inf
        elif rho * min(x_high - x_low, 1.0) <= 2 * spread:
            slope = -rho / spread
            floor, ceiling = (y_low / spread, slope), (y_high / spread, slope)
            out[row] = _log_strip(x_low, x_high, floor, ceiling, (y_high - y_low) / spread, panels)
        else:
            # Those lines would be steep, so integrate over E instead. The rectangle's corners
            # divide it in three; X's side is the shorter, so it alone bounds the middle part.
            slope = -spread / rho
            first, second = (y_low - rho * x_high) / spread, (y_low - rho * x_low) / spread
            third, fourth = (y_high - rho * x_high) / spread, (y_high - rho * x_low) / spread
            second = -FAR if y_low == -FAR else second
            third = FAR if y_high == FAR else third
            floor, ceiling = (x_low, 0.0), (x_high, 0.0)
            low, high = y_low / rho, y_high / rho
            rising = _log_strip(first, second, (low, slope), ceiling, x_high - low, panels)
            level = _log_strip(second, third, floor, ceiling, x_high - x_low, panels)
            falling = _log_strip(third, fourth, floor, (high, slope), high - x_low, panels)
            out[row] = np.logaddexp(np.logaddexp(rising, falling), level)
    return out
