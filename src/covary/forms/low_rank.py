"""A few shared factors plus independent noise: diag(noise) + F F', in memory linear in d."""

from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy import sparse

from covary.forms.base import Conditional, CovarianceParts, Form, PrecisionParts
from covary.forms.constants import independent, with_constants
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.forms.maps import FEWEST_KERNEL_CELLS, LinearMap, squared_norms
from covary.forms.rank import invert_lower
from covary.kernels.cells import Cells
from covary.typing import Floats, Ints
lazy from covary.kernels.columns import scaled_norms

# Up to this condition number, cross products keep twelve digits, in a tenth of the time of QR.
_MOST_GRAM_CONDITION = 1e4
# A difference of sums of squares that keeps this share of them also keeps twelve digits.
_LEAST_KEPT_SHARE = 1e-3


def low_rank(factor: Floats, noise: Floats | float) -> Form:
    """The simplest form of diag(noise) + factor @ factor.T. Noise may be zero."""
    noise = np.broadcast_to(np.asarray(noise, dtype=float), len(factor)).copy()
    noisy = noise > 0
    if not factor.any():
        return independent(noise)
    if not factor[~noisy].any():
        return with_constants(LowRank(factor[noisy], noise[noisy]), noisy)
    require_dense(len(noise), int(noisy.sum()))
    own = np.zeros((len(noise), noisy.sum()))
    own[noisy] = np.diag(np.sqrt(noise[noisy]))
    return Dense.from_root(np.hstack([factor, own]))


def latent_posterior(loadings: Floats) -> tuple[Floats, Floats]:
    """For standard normal z and e, and y = loadings @ z + e: the map from y to the mean of z given
    y, and a root of its covariance. Nothing is subtracted, so a sharp y loses no digits."""
    count = loadings.shape[1]
    precision = loadings.T @ loadings + np.eye(count)
    if count and _is_well_conditioned(precision):
        root = invert_lower(np.asarray(np.linalg.cholesky(precision), dtype=float)).T
        return root @ root.T @ loadings.T, root
    orthogonal, upper = np.linalg.qr(np.vstack([loadings, np.eye(count)]))
    root = invert_lower(upper.T).T
    return root @ orthogonal[: len(loadings)].T, root


def _is_well_conditioned(gram: Floats) -> bool:
    if not np.isfinite(gram).all():
        return False
    sizes = np.sqrt(gram.diagonal())
    eigenvalues = np.linalg.eigvalsh(gram / sizes / sizes[:, None])
    return bool(eigenvalues[-1] < _MOST_GRAM_CONDITION * eigenvalues[0])


class LowRank(Form):
    """If F / sqrt(noise) = U diag(s) V', a root is sqrt(noise) (I + U (sqrt(1 + s^2) - 1) U')."""

    kind = "low-rank"

    def __init__(self, factor: Floats, noise: Floats) -> None:
        self._factor, self._noise, self._std = factor, noise, np.sqrt(noise)
        self.dim = self.rank = len(noise)

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        """U, and log sqrt(1 + s^2): how far the root stretches each of its columns."""
        axes, sizes, _ = np.linalg.svd(self._factor / self._std[:, None], full_matrices=False)
        return axes, np.log1p(sizes**2) / 2

    @cached_property
    def logdet(self) -> float:
        return float(np.log(self._noise).sum() + 2 * self._axes[1].sum())

    @property
    def parameter_count(self) -> int:
        count = min(self._factor.shape)
        free = self.dim * (count + 1) - count * (count - 1) // 2
        return int(min(free, self.dim * (self.dim + 1) // 2))

    def color(self, white: Floats) -> Floats:
        colored = self._stretched(white, 1)
        colored *= self._std
        return colored

    def whiten(self, centred: Floats) -> Floats:
        return self._stretched(centred / self._std, -1)

    def mapped_root(self, matrix: Floats) -> Floats:
        return self._stretched(matrix * self._std, 1)

    def distances(self, cells: Cells, mean: Floats) -> Floats:
        """The distance under the noise alone, less what the factors explain."""
        if cells.rows * self.dim < FEWEST_KERNEL_CELLS:
            return super().distances(cells, mean)
        whole = scaled_norms(cells, mean, 1 / self._std)
        distances = whole - self._explaining.squared_norms(cells, mean)
        if len(cancelled := np.flatnonzero(distances < _LEAST_KEPT_SHARE * whole)):
            distances[cancelled] = squared_norms(self.whiten(cells.to_numpy()[cancelled] - mean))
        return distances

    @cached_property
    def _explaining(self) -> LinearMap:
        return LinearMap(self._removed().T)

    def _removed(self) -> Floats:
        """The precision is diag(1 / noise) less this times its transpose."""
        axes, logs = self._axes
        return np.asarray(axes * np.sqrt(-np.expm1(-2 * logs)) / self._std[:, None])

    def _stretched(self, rows: Floats, power: int) -> Floats:
        axes, logs = self._axes
        stretched: Floats = ((rows @ axes) * np.expm1(power * logs)) @ axes.T
        stretched += rows
        return stretched

    def diagonal(self) -> Floats:
        return self._noise + squared_norms(self._factor)

    def cov(self) -> Floats:
        require_dense(self.dim)
        return np.diag(self._noise) + self._factor @ self._factor.T

    def covariances(self, first: Ints, second: Ints) -> Floats:
        shared = np.einsum("ij,ij->i", self._factor[first], self._factor[second])
        return np.asarray(shared + np.where(first == second, self._noise[first], 0.0))

    def take(self, positions: Ints) -> LowRank:
        return LowRank(self._factor[positions], self._noise[positions])

    def scale(self, factors: Floats) -> LowRank:
        return LowRank(self._factor * factors[:, None], self._noise * factors**2)

    def condition(self, given: Ints, rest: Ints) -> Conditional:
        """The given columns reach the rest only through the factors."""
        std, factor = self._std[given], self._factor[rest]
        gain, root = latent_posterior(self._factor[given] / std[:, None])
        form = LowRank(factor @ root, self._noise[rest])
        return Conditional(form, lambda centred: (centred / std) @ gain.T @ factor.T)

    def precision_parts(self) -> PrecisionParts:
        return PrecisionParts(sparse.diags_array(1 / self._noise, format="csr"), self._removed())

    def covariance_parts(self) -> CovarianceParts:
        return CovarianceParts(self._noise, self._factor)

    def to_state(self) -> dict[str, Any]:
        return {"factor": self._factor, "noise": self._noise}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        factor, noise = (np.asarray(state[name], dtype=float) for name in ("factor", "noise"))
        if factor.ndim != 2 or noise.shape != factor.shape[:1] or not (noise > 0).all():
            raise ValueError("the noise does not match the factors")
        if not (np.isfinite(factor).all() and np.isfinite(noise).all()):
            raise ValueError("a factor or a variance is not finite")
        return cls(factor, noise)
