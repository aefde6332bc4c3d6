"""The posterior of linear weights: arrays in, arrays out.

The problem is always `response = design @ u + noise`, with u ~ N(0, noise_variance / ridge).
Scaling the design turns every other prior into that one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from covary.forms.rank import invert_lower, triangular_root
from covary.typing import Floats

_TINY = 1e-300


class Solution(NamedTuple):
    """cov / noise_variance = root root', plus (I - seen seen') / ridge if `seen` is given."""

    mean: Floats
    root: Floats
    seen: Floats | None
    misfit: float
    """|response - design @ mean|^2 + ridge |mean|^2"""
    log_stretch: float
    """log det(I + design' design / ridge)"""
    parameters: float
    """How many of the weights the data, and not the prior, have determined."""


@dataclass(frozen=True)
class Problem:
    """`rows` observations, rotated into no more rows than they have columns."""

    design: Floats
    response: Floats
    rows: float

    def solve(self, ridge: float, *, thin: bool) -> Solution:
        """`thin` leaves the directions that the data never saw out of the root."""
        width = self.design.shape[1]
        if thin:
            singular, right, along, beside = self._spectrum
            total = singular**2 + ridge
            return Solution(
                right @ (along * singular / total),
                right / np.sqrt(total),
                right,
                beside + ridge * (along**2 / total).sum(),
                np.log1p(singular**2 / ridge).sum(),
                (singular**2 / total).sum(),
            )
        # Unlike the SVD, QR is equally accurate for columns of any size.
        penalty = np.sqrt(ridge) * np.eye(width + 1)
        penalty[-1] = 0.0
        lower = triangular_root(np.hstack([np.vstack([self.design.T, self.response]), penalty]))
        root = invert_lower(lower[:-1, :-1]).T
        mean = solve_triangular(lower[:-1, :-1], lower[-1, :-1], lower=True, trans="T")
        with np.errstate(divide="ignore"):
            log_stretch = np.log(lower.diagonal()[:-1] ** 2 / ridge).sum()
        parameters = ((self.design @ root) ** 2).sum() if ridge else width
        return Solution(mean, root, None, lower[-1, -1] ** 2, log_stretch, parameters)

    def log_evidence(self, misfit: Any, log_stretch: Any, noise_variance: Any) -> Any:
        variance = np.maximum(noise_variance, _TINY)
        return -0.5 * (self.rows * np.log(2 * np.pi * variance) + log_stretch + misfit / variance)

    def best_ridge(self, noise_variance: float | None) -> float:
        """The ridge of greatest evidence, short of claiming that a variance is exactly zero.

        A peak at no prior variance, or at no noise, would give intervals of no width. So each is
        kept at least one standard error (by the Fisher information) away from zero.
        """
        singular = self._spectrum[0]
        if not singular.any():
            return 1.0
        squares = singular[singular > 1e-10 * singular[0]] ** 2
        least, most = 1e-22 * float(squares[0]), math.hypot(*squares) / math.sqrt(2)
        if noise_variance is not None:
            least *= min(1, 1e12 * noise_variance / float(self.response @ self.response or 1))
            return self._peak(lambda *_: noise_variance, least, most)
        if len(squares) >= self.rows:  # No residual is left to show the noise on its own.
            least = min(math.sqrt(2) / math.hypot(*1 / squares), most)
        return self._peak(lambda _, misfit: misfit / self.rows, least, most)

    def best_noise(self) -> float:
        """The noise variance of greatest evidence if u has variance 1, which makes it the ridge."""
        most = 10 * float(self.response @ self.response) / self.rows
        return self._peak(lambda ridge, _: ridge, 1e-30 * most, most)

    def _peak(self, noise: Callable[[Floats, Floats], Any], least: float, most: float) -> float:
        """`noise(ridge, misfit)` is the noise variance. Scans first, as peaks can be many."""
        singular, _, along, beside = self._spectrum
        start, end = np.log(max(least, _TINY)), np.log(max(most, 2 * _TINY))
        logs = np.linspace(start, end, 256)
        while True:
            ratios = singular**2 / np.exp(logs)[:, None]
            misfit = beside + (along**2 / (1 + ratios)).sum(axis=1)
            heights = self.log_evidence(
                misfit, np.log1p(ratios).sum(axis=1), noise(np.exp(logs), misfit)
            )
            best, step = int(heights.argmax()), logs[1] - logs[0]
            if best in (0, len(logs) - 1):
                return float(np.exp(logs[best]))
            if step < 1e-3:  # Any finer, and rounding would pick the peak; a parabola does better.
                left, right = heights[best] - heights[[best - 1, best + 1]]
                return float(np.exp(logs[best] + step / 2 * (left - right) / (left + right)))
            logs = logs[best] + step * np.linspace(-1, 1, 33)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats, float]:
        """Singular values, right vectors, the response along the left ones, and its remainder."""
        right, singular, left = np.linalg.svd(self.design.T, full_matrices=False)
        along = left @ self.response
        return singular, right, along, float(((self.response - along @ left) ** 2).sum())
