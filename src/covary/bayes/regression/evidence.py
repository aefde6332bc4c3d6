"""Tuning the standard problem's ridge to the greatest evidence."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from covary.bayes.regression.equations import TINY, Equations
from covary.typing import Floats

_LEAST_SINGULAR = 1e-10  # Below this share of the largest, a singular value is rounding.
_LEAST_RIDGE = 1e-22  # As a share of the largest squared singular value, this changes nothing.
_FIRST_SCAN, _LATER_SCAN = np.linspace(0, 1, 256), np.linspace(-1, 1, 33)
_FINEST_STEP = 1e-3  # In log ridge. Any finer, and rounding would pick the peak.


def best_ridge(equations: Equations, noise_variance: float | None) -> float:
    """The ridge of greatest evidence, short of claiming that a variance is exactly zero.

    A peak at no prior variance, or at no noise, would give intervals of no width. So each is kept
    at least one standard error (by the Fisher information) away from zero.
    """
    singular = equations.spectrum.singular
    if not singular.any():
        return 1.0
    squares = (singular[singular > _LEAST_SINGULAR * singular[0]] ** 2).tolist()
    least, most = _LEAST_RIDGE * squares[0], math.hypot(*squares) / math.sqrt(2)
    if noise_variance is not None:
        # Noise that is a minute share of the response calls for a smaller ridge still.
        size = float(equations.response @ equations.response) or 1.0
        least *= min(1, 1e12 * noise_variance / size)
        return _peak(equations, lambda *_: noise_variance, least, most)
    if len(squares) >= equations.rows:  # No residual is left to show the noise on its own.
        least = min(math.sqrt(2) / math.hypot(*(1 / square for square in squares)), most)
    return _peak(equations, lambda _, misfit: misfit / equations.rows, least, most)


def best_noise(equations: Equations) -> float:
    """The noise variance of greatest evidence if u has variance 1, which makes it the ridge."""
    most = 10 * float(equations.response @ equations.response) / equations.rows
    return _peak(equations, lambda ridge, _: ridge, 1e-30 * most, most)


def _peak(
    equations: Equations, noise: Callable[[Floats, Floats], Any], least: float, most: float
) -> float:
    """`noise(ridge, misfit)` is the noise variance. There may be several peaks, so this scans."""
    spectrum = equations.spectrum
    least = max(least, TINY * (1 + float(spectrum.singular.max(initial=0)) ** 2))
    low, high = math.log(least), math.log(max(most, 2 * least))
    logs = low + (high - low) * _FIRST_SCAN
    while True:
        ridges = np.exp(logs)
        misfit, log_stretch = spectrum.misfit_and_stretch(ridges)
        heights = equations.log_evidence(misfit, log_stretch, noise(ridges, misfit))
        best, step = int(heights.argmax()), logs[1] - logs[0]
        if best in (0, len(logs) - 1):
            return float(ridges[best])
        if step < _FINEST_STEP:  # The top of the parabola through three points.
            left, right = heights[best] - heights[best - 1], heights[best] - heights[best + 1]
            return math.exp(logs[best] + step / 2 * (left - right) / (left + right))
        logs = logs[best] + step * _LATER_SCAN
