"""Any covariance, singular or not, as a triangular root."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import qr

from covary.errors import SingularError
from covary.forms.base import Conditional, Form, off_support, others
from covary.forms.limits import require_dense
from covary.forms.maps import LinearMap, squared_norms
from covary.forms.rank import (
    EPSILON,
    ROOT_RESOLUTION,
    Factor,
    covariance_resolution,
    factor_correlation,
    factor_root,
    invert_lower,
    triangular_root,
)
from covary.forms.validation import correlation_of, require_semidefinite, scaled_to_correlation
from covary.kernels.cells import Cells
from covary.threads import blas_for
from covary.typing import Floats, Ints, Name

# A row this close to the support, in standard deviations, is on it.
_LEAST_SLACK = 1e-9


class Constraints(NamedTuple):
    """On the support, centred[dependent] = coefficients @ centred[sources]."""

    dependent: Ints
    sources: Ints
    coefficients: Floats


class Dense(Form):
    """The `basis` columns vary freely, and fix the others."""

    kind = "dense"

    def __init__(
        self, factor: Factor, resolution: Floats | None = None, cov: Floats | None = None
    ) -> None:
        self._root, self.basis, self._inverse = factor
        self.dim, self.rank = self._root.shape
        self._resolution = resolution if self.rank < self.dim else None
        # A covariance that was given comes back to the bit, with its zeros.
        self._cov = cov
        self._precision: Floats | None = None
        self._coloring, self._whitening = LinearMap(self._root), LinearMap(self._inverse)

    @classmethod
    def from_cov(
        cls,
        cov: Floats,
        epsilon: float = EPSILON,
        names: Sequence[Name] | None = None,
        what: str = "covariance",
    ) -> Dense:
        """`epsilon` is the relative rounding of its entries. The array is kept, not copied."""
        names = range(len(cov)) if names is None else names
        std, corr, symmetric = correlation_of(cov, epsilon, names, what)
        form = cls._factored(cov if symmetric else (cov + cov.T) / 2, std, corr, epsilon)
        if form.rank < form.dim:
            resolution, rest = (
                covariance_resolution(form.dim, epsilon),
                others(form.basis, form.dim),
            )
            explained = form._root[rest] / np.where(std > 0, std, 1.0)[rest, None]
            if np.abs(corr[np.ix_(rest, rest)] - explained @ explained.T).max() > 4 * resolution**2:
                require_semidefinite(corr, resolution, names, what)
        return form

    @classmethod
    def from_gram(cls, cov: Floats) -> Dense:
        """Like `from_cov`, for cross products that covary summed itself and need not check."""
        std = np.sqrt(cov.diagonal())
        return cls._factored(cov, std, scaled_to_correlation(cov, std), EPSILON)

    @classmethod
    def _factored(cls, cov: Floats, std: Floats, corr: Floats, epsilon: float) -> Dense:
        if not std.all():
            varying = np.flatnonzero(std)
            picked, inner = np.ix_(varying, varying), None
            if len(varying):
                inner = cls._factored(cov[picked], std[varying], corr[picked], epsilon)
            return _spread_out(inner, varying, np.zeros(len(cov)), cov)
        resolution = covariance_resolution(len(cov), epsilon)
        with blas_for(len(cov)):
            root, basis, inverse = factor_correlation(corr, resolution)
        root *= std[:, None]
        inverse /= std[basis]
        return cls(Factor(root, basis, inverse), resolution * std, cov)

    @classmethod
    def from_root(
        cls, root: Floats, resolution: Floats | None = None, cov: Floats | None = None
    ) -> Dense:
        """The covariance root @ root.T, with its rank decided at the parent's `resolution`."""
        std = np.sqrt(squared_norms(root))
        finest = ROOT_RESOLUTION * std
        resolution = finest if resolution is None else np.maximum(resolution, finest)
        varying = np.flatnonzero(std > resolution)
        if len(varying) == len(root) > 0:
            with blas_for(len(root)):
                return cls(factor_root(root, resolution), resolution, cov)
        inner = cls.from_root(root[varying], resolution[varying]) if len(varying) else None
        return _spread_out(inner, varying, resolution, cov)

    @classmethod
    def from_precision(cls, precision: Floats, epsilon: float, names: Sequence[Name]) -> Dense:
        factored = cls.from_cov(precision, epsilon, names, "precision")
        if factored.rank < factored.dim:
            raise SingularError(
                f"the precision is singular, so column {names[factored.constraints.dependent[0]]!r}"
                " would have infinite variance; add a prior precision to its diagonal"
            )
        form = cls.from_root(factored._whitener)
        form._precision = factored.cov()
        return form

    @cached_property
    def logdet(self) -> float:
        on_basis = -2 * float(np.log(self._inverse.diagonal()).sum())
        full = self.rank == self.dim
        return on_basis if full else on_basis + log_stretch(self.constraints.coefficients)

    @property
    def parameter_count(self) -> int:
        return self.dim * self.rank - self.rank * (self.rank - 1) // 2

    @property
    def resolution(self) -> Floats:
        return super().resolution if self._resolution is None else self._resolution

    @property
    def dense(self) -> Dense:
        return self

    @cached_property
    def constraints(self) -> Constraints:
        dependent = others(self.basis, self.dim)
        coefficients = self._root[dependent] @ self._inverse
        # What is only rounding must go: across very different units it would look large.
        effects = np.abs(coefficients) * np.sqrt(self.diagonal()[self.basis])
        coefficients[effects <= self.resolution[dependent, None] / max(self.rank, 1)] = 0.0
        used = coefficients.any(axis=0)
        return Constraints(dependent, self.basis[used], coefficients[:, used])

    def basis_spread(self) -> Floats:
        """The standard deviation of each basis column, given the other basis columns."""
        return squared_norms(self._inverse.T) ** -0.5

    def with_resolution(self, resolution: Floats) -> Dense:
        return Dense(Factor(self._root, self.basis, self._inverse), resolution, self._cov)

    def allowing(self, sizes: Floats) -> Dense:
        if self.rank == self.dim:
            return self
        rounding = np.where(self.diagonal() > 0, 0.0, 2 * EPSILON * sizes)
        return self.with_resolution(np.maximum(self.resolution, rounding))

    def extended(self, positions: Ints, spanning: Floats, resolution: Floats) -> Dense:
        """The covariance of spanning @ x, where the rows at `positions` are the identity."""
        factor = Factor(spanning @ self._root, positions[self.basis], self._inverse)
        return Dense(factor, resolution)

    def color(self, white: Floats) -> Floats:
        return white @ self._root.T

    def whiten(self, centred: Floats) -> Floats:
        return np.asarray(centred.dot(self._whitener))

    def mapped_root(self, matrix: Floats) -> Floats:
        return matrix @ self._root

    def distances(self, cells: Cells, mean: Floats) -> Floats:
        distances = self._whitening.squared_norms(*self._on_basis(cells, mean))
        return distances if self.rank == self.dim else self._on_support(distances, cells, mean)

    def _on_support(self, distances: Floats, cells: Cells, mean: Floats) -> Floats:
        """The distances, made infinite for rows that break a constraint by more than rounding."""
        dependent, sources, coefficients = self.constraints
        expected = (cells.take(sources).to_numpy() - mean[sources]) @ coefficients.T
        residuals = cells.take(dependent).to_numpy() - mean[dependent] - expected
        # The error of the coefficients grows with the distance, and that of the values with size.
        std = np.sqrt(self.diagonal()[dependent])
        slack = 4 * self.resolution[dependent] + _LEAST_SLACK * std
        size = np.abs(mean[dependent]) + np.abs(coefficients) @ np.abs(mean[sources])
        allowed = np.outer(1 + np.sqrt(distances), slack) + 8 * EPSILON * size
        return off_support(distances, residuals, allowed)

    def whiten_cells(self, cells: Cells, mean: Floats, room: Floats | None = None) -> Floats:
        return self._whitening.apply(*self._on_basis(cells, mean), out=room)

    def _on_basis(self, cells: Cells, mean: Floats) -> tuple[Cells, Floats]:
        return (cells, mean) if self._in_order else (cells.take(self.basis), mean[self.basis])

    def draw(self, white: Floats, mean: Floats, out: Floats) -> None:
        self._coloring.apply(Cells(white), np.zeros(self.rank), mean, out)

    def root(self) -> Floats:
        return self._root

    def diagonal(self) -> Floats:
        if self._cov is not None:
            return self._cov.diagonal()
        return squared_norms(self._root)

    def cov(self) -> Floats:
        return super().cov() if self._cov is None else self._cov

    def precision(self) -> Floats:
        if self._precision is None:
            self._precision = self._whitener @ self._whitener.T
        return self._precision

    def take(self, positions: Ints) -> Dense:
        cov = None if self._cov is None else self._cov[np.ix_(positions, positions)]
        moved = np.full(self.dim, -1)
        moved[positions] = np.arange(len(positions))
        if self.rank < self.dim and (moved[self.basis] >= 0).all():
            factor = Factor(self._root[positions], moved[self.basis], self._inverse)
            return Dense(factor, self.resolution[positions], cov)
        return Dense.from_root(self._root[positions], self.resolution[positions], cov)

    def scale(self, factors: Floats) -> Dense:
        cov = None if self._cov is None else self._cov * np.outer(factors, factors)
        signs = np.sign(factors[self.basis])
        root = self._root * factors[:, None] * signs
        factor = Factor(root, self.basis, self._inverse * signs[:, None] / factors[self.basis])
        return Dense(factor, self.resolution * np.abs(factors), cov)

    def condition(self, given: Ints, rest: Ints) -> Conditional:
        """Rotate the root so that its first columns hold all that the given values reveal."""
        free = np.arange(len(given)) if self.rank == self.dim else self.take(given).basis
        count = len(free)
        with blas_for(self.dim):
            lower = triangular_root(self._root[np.concatenate([given[free], rest])])
            gain = np.zeros((len(given), len(rest)))
            gain[free] = (lower[count:, :count] @ invert_lower(lower[:count, :count])).T
        form = Dense.from_root(lower[count:, count:], self.resolution[rest])
        return Conditional(form, lambda centred: centred @ gain)

    def to_state(self) -> dict[str, Any]:
        root, resolution = self._root, self.resolution
        return {"root": root, "basis": self.basis, "resolution": resolution, "cov": self._cov}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        root, basis, cov = np.asarray(state["root"], dtype=float), state["basis"], state["cov"]
        dim, rank = root.shape
        resolution = np.asarray(state["resolution"], dtype=float).reshape(dim)
        lower = root[basis.reshape(rank)]
        if np.triu(lower, 1).any() or not (lower.diagonal() > 0).all() or (basis < 0).any():
            raise ValueError("the root is not triangular")
        cov = None if cov is None else np.asarray(cov, dtype=float).reshape(dim, dim)
        return cls(Factor(root, basis.astype(np.int64), invert_lower(lower)), resolution, cov)

    @cached_property
    def _whitener(self) -> Floats:
        require_dense(self.dim, self.rank)
        whitener = np.zeros((self.dim, self.rank))
        whitener[self.basis] = self._inverse.T
        return whitener

    @cached_property
    def _in_order(self) -> bool:
        return np.array_equal(self.basis, np.arange(self.dim))


def log_stretch(coefficients: Floats) -> float:
    """log det(I + A A'): twice the log of how much the graph of x -> A x stretches volume."""
    if not coefficients.size:
        return 0.0
    tall = coefficients if len(coefficients) >= coefficients.shape[1] else coefficients.T
    stacked = np.vstack([tall, np.eye(tall.shape[1])])
    # QR is accurate on rows of very different sizes only if the largest come first.
    stacked = stacked[np.argsort(-np.abs(stacked).max(axis=1))]
    upper = qr(stacked, mode="r", pivoting=True, check_finite=False)[0]
    return 2 * float(np.log(np.abs(upper.diagonal())).sum())


def _spread_out(
    inner: Dense | None, varying: Ints, resolution: Floats, cov: Floats | None
) -> Dense:
    """The form whose `varying` columns follow `inner`, and whose others are constant."""
    if inner is None:
        nothing = Factor(np.zeros((len(resolution), 0)), varying, np.zeros((0, 0)))
        return Dense(nothing, resolution, cov)
    root, resolution = np.zeros((len(resolution), inner.rank)), resolution.copy()
    root[varying], resolution[varying] = inner.root(), inner.resolution
    return Dense(Factor(root, varying[inner.basis], inner._inverse), resolution, cov)
