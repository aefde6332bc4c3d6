"""The standard problem: response = design @ u + noise, with u ~ N(0, noise variance / ridge).

Scaling the design turns every other prior into that one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from covary.forms.rank import ROOT_RESOLUTION, invert_lower, triangular_root
from covary.typing import Floats

TINY = float(np.finfo(np.float64).tiny)
# Above this share of the largest, cross products give a singular value to twelve digits.
_TRUSTED_SINGULAR = 1e-2
# Up to this condition number, one step of refinement makes a Cholesky solution as good as QR's.
_TRUSTED_CONDITION = 1e8


class Solution(NamedTuple):
    """The posterior of u."""

    mean: Floats
    root: Floats | None
    """Of the covariance, over the noise variance. None for a wide design, where it is too large."""
    misfit: float
    """|response - design @ mean|^2 + ridge |mean|^2"""
    log_stretch: float
    """log det(I + design' design / ridge)"""


class Spectrum(NamedTuple):
    """A design's singular values and (unknowns, k) right singular vectors, and its response."""

    singular: Floats
    right: Floats
    along: Floats
    """The response along each left singular vector."""
    beside: float
    """The squared length of the rest of it."""

    def misfit_and_stretch(self, ridge: Any) -> tuple[Any, Any]:
        """Those of the `Solution` at a ridge, or at each of many."""
        ratios = np.multiply.outer(1 / ridge, self.singular**2)
        return self.beside + (1 / (1 + ratios)) @ self.along**2, np.log1p(ratios).sum(axis=-1)


@dataclass(frozen=True)
class Equations:
    """They stand for `rows` observations, which may have been rotated into fewer."""

    design: Floats
    response: Floats
    rows: float

    @property
    def unknowns(self) -> int:
        return int(self.design.shape[1])

    def scaled(self, root: Floats) -> Equations:
        """The equations for u, if the present unknowns are root @ u. A 1-D root is diagonal."""
        design = self.design @ root if root.ndim == 2 else self.design * root
        return Equations(design, self.response, self.rows)

    def log_evidence(self, misfit: Any, log_stretch: Any, noise_variance: Any) -> Any:
        variance = np.maximum(noise_variance, TINY)
        return -0.5 * (self.rows * np.log(2 * np.pi * variance) + log_stretch + misfit / variance)

    def solve(self, ridge: float) -> Solution:
        """By QR, which unlike the SVD is equally accurate for columns of any size."""
        count, unknowns = self.design.shape
        stacked = np.zeros((unknowns + 1, count + unknowns + 1))
        stacked[:-1, :count], stacked[-1, :count] = self.design.T, self.response
        np.fill_diagonal(stacked[:-1, count:], np.sqrt(ridge))
        factor = triangular_root(stacked)
        lower, explained, unexplained = factor[:-1, :-1], factor[-1, :-1], factor[-1, -1]
        root = invert_lower(lower).T
        return Solution(
            mean=lapack.dtrtrs(lower, explained, lower=1, trans=1)[0] if unknowns else explained,
            root=root,
            misfit=float(unexplained**2),
            log_stretch=2 * np.log(lower.diagonal() / np.sqrt(ridge)).sum() if ridge else np.inf,
        )

    def solve_wide(self, ridge: float) -> Solution:
        """With fewer equations than unknowns, the mean is a combination of the design's rows."""
        products = self.design @ self.design.T
        if not 0 < products.trace() < _TRUSTED_CONDITION * ridge:
            return self._solve_by_spectrum(ridge)
        products.flat[:: len(products) + 1] += ridge
        lower = lapack.dpotrf(products.T, lower=1, overwrite_a=1, clean=0)[0]
        mix = lapack.dpotrs(lower, self.response, lower=1)[0]
        residual = self.response - self.design @ (mix @ self.design) - ridge * mix
        mix += lapack.dpotrs(lower, residual, lower=1)[0]
        return Solution(
            mean=mix @ self.design,
            root=None,
            misfit=ridge * float(mix @ self.response),
            log_stretch=2 * np.log(lower.diagonal() / np.sqrt(ridge)).sum(),
        )

    def _solve_by_spectrum(self, ridge: float) -> Solution:
        singular, right, along, _ = self.spectrum
        gains = singular / (singular**2 + ridge)
        return Solution(right @ (gains * along), None, *self.spectrum.misfit_and_stretch(ridge))

    @cached_property
    def spectrum(self) -> Spectrum:
        left, singular, right = _svd(self.design)
        along = self.response @ left
        rest = self.response - left @ along
        return Spectrum(singular, right.T, along, float(rest @ rest))


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """It comes sooner from the rows' cross products, if each direction is clearly there or not."""
    if matrix.size and len(matrix) <= matrix.shape[1] + 1:
        axes = np.linalg.eigh(matrix @ matrix.T)[1][:, ::-1].copy()
        images = axes.T @ matrix
        sizes = np.sqrt(np.vecdot(images, images))
        clear = sizes > _TRUSTED_SINGULAR * sizes[0]
        if (clear | (sizes < ROOT_RESOLUTION * sizes[0])).all():
            return axes[:, clear], sizes[clear], images[clear] / sizes[clear, None]
    return np.linalg.svd(matrix, full_matrices=False)
