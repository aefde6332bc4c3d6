"""The posterior of linear weights: arrays in, arrays out.

The standard problem is `response = design @ u + noise`, with u ~ N(0, noise_variance / ridge).
Scaling the design turns every other prior into that one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from covary.forms.rank import ROOT_RESOLUTION, invert_lower, triangular_root
from covary.typing import Floats

_TINY = float(np.finfo(np.float64).tiny)
_LEAST_SINGULAR = 1e-10  # Below this share of the largest, a singular value is rounding.
_TRUSTED_SINGULAR = 1e-2  # Above this share, cross products give it to twelve digits.
_LEAST_RIDGE = 1e-22  # As a share of the largest squared singular value: it changes nothing.
_FIRST_SCAN, _LATER_SCANS = 256, 33
_FINEST_STEP = 1e-3  # In log ridge. Any finer, and rounding would pick the peak.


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


class _Spectrum(NamedTuple):
    singular: Floats
    right: Floats
    along: Floats
    """The response along each left singular vector."""
    beside: float
    """The squared length of the rest of it."""

    def misfit(self, ridge: Any) -> Any:
        return self.beside + (self.along**2 / (1 + self._ratios(ridge))).sum(axis=-1)

    def log_stretch(self, ridge: Any) -> Any:
        return np.log1p(self._ratios(ridge)).sum(axis=-1)

    def _ratios(self, ridge: Any) -> Any:
        return self.singular**2 / np.expand_dims(ridge, -1)


@dataclass(frozen=True)
class Problem:
    """`rows` observations, rotated into no more rows than they have columns."""

    design: Floats
    response: Floats
    rows: float

    @property
    def width(self) -> int:
        return int(self.design.shape[1])

    def scaled(self, root: Floats) -> "Problem":
        """The problem for u, if the unknowns are root @ u. A 1-D root is diagonal."""
        design = self.design @ root if root.ndim == 2 else self.design * root
        return Problem(design, self.response, self.rows)

    def solve(self, ridge: float) -> Solution:
        """By QR, which unlike the SVD is equally accurate for columns of any size."""
        penalty = np.diag(np.append(np.full(self.width, np.sqrt(ridge)), 0.0))
        factor = triangular_root(np.hstack([np.vstack([self.design.T, self.response]), penalty]))
        lower, explained, unexplained = factor[:-1, :-1], factor[-1, :-1], factor[-1, -1]
        root = invert_lower(lower).T
        return Solution(
            mean=solve_triangular(lower, explained, lower=True, trans="T"),
            root=root,
            seen=None,
            misfit=float(unexplained**2),
            log_stretch=2 * np.log(lower.diagonal() / np.sqrt(ridge)).sum() if ridge else np.inf,
            parameters=((self.design @ root) ** 2).sum() if ridge else self.width,
        )

    def solve_thin(self, ridge: float) -> Solution:
        """The same, but the directions that the data never saw are left out of the root."""
        spectrum = self._spectrum
        total = spectrum.singular**2 + ridge
        return Solution(
            mean=spectrum.right @ (spectrum.along * spectrum.singular / total),
            root=spectrum.right / np.sqrt(total),
            seen=spectrum.right,
            misfit=spectrum.misfit(ridge),
            log_stretch=spectrum.log_stretch(ridge),
            parameters=(spectrum.singular**2 / total).sum(),
        )

    def log_evidence(self, misfit: Any, log_stretch: Any, noise_variance: Any) -> Any:
        variance = np.maximum(noise_variance, _TINY)
        return -0.5 * (self.rows * np.log(2 * np.pi * variance) + log_stretch + misfit / variance)

    def best_ridge(self, noise_variance: float | None) -> float:
        """The ridge of greatest evidence, short of claiming that a variance is exactly zero.

        A peak at no prior variance, or at no noise, would give intervals of no width. So each is
        kept at least one standard error (by the Fisher information) away from zero.
        """
        singular = self._spectrum.singular
        if not singular.any():
            return 1.0
        squares = singular[singular > _LEAST_SINGULAR * singular[0]] ** 2
        least = _LEAST_RIDGE * float(squares[0])
        most = math.hypot(*squares) / math.sqrt(2)
        if noise_variance is not None:
            # Noise that is a minute share of the response calls for a smaller ridge still.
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
        least = max(least, _TINY * (1 + float(self._spectrum.singular.max(initial=0)) ** 2))
        logs = np.linspace(np.log(least), np.log(max(most, 2 * least)), _FIRST_SCAN)
        while True:
            ridges = np.exp(logs)
            misfit = self._spectrum.misfit(ridges)
            heights = self.log_evidence(
                misfit, self._spectrum.log_stretch(ridges), noise(ridges, misfit)
            )
            best, step = int(heights.argmax()), logs[1] - logs[0]
            if best in (0, len(logs) - 1):
                return float(ridges[best])
            if step < _FINEST_STEP:  # The top of the parabola through three points.
                left, right = heights[best] - heights[[best - 1, best + 1]]
                return float(np.exp(logs[best] + step / 2 * (left - right) / (left + right)))
            logs = logs[best] + step * np.linspace(-1, 1, _LATER_SCANS)

    @cached_property
    def _spectrum(self) -> _Spectrum:
        right, singular, left = _svd(self.design.T)
        along = left @ self.response
        return _Spectrum(singular, right, along, float(((self.response - along @ left) ** 2).sum()))


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """A tall matrix's comes from its cross products, if each direction is clearly there or not."""
    if len(matrix) > 2 * matrix.shape[1]:
        axes = np.linalg.eigh(matrix.T @ matrix)[1][:, ::-1]
        images = matrix @ axes
        sizes = np.linalg.norm(images, axis=0)
        clear = sizes > _TRUSTED_SINGULAR * sizes[0]
        if (clear | (sizes < ROOT_RESOLUTION * sizes[0])).all():
            return images[:, clear] / sizes[clear], sizes[clear], axes[:, clear].T
    return np.linalg.svd(matrix, full_matrices=False)
