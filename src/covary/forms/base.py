"""What every covariance structure supplies, and what it gets for free."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from covary.forms.limits import require_dense
from covary.forms.maps import squared_norms
from covary.forms.rank import ROOT_RESOLUTION
from covary.kernels.cells import Cells
from covary.typing import Floats, Ints
lazy from covary.forms.dense import Dense


class Conditional(NamedTuple):
    """The covariance of the rest, and the map from centred given values to their centred mean."""

    form: Form
    shift: Callable[[Floats], Floats]


class CovarianceParts(NamedTuple):
    """The covariance is diag(noise) + factor @ factor.T, with a thin factor."""

    noise: Floats
    factor: Floats


class PrecisionParts(NamedTuple):
    """The precision is sparse - removed @ removed.T, with a thin `removed`."""

    sparse: Any
    removed: Floats


class Form(ABC):
    """A covariance R R', held through its (dim, rank) root R. Vectors are rows throughout.

    The defaults go through a dense root. A form overrides one only to keep its structure.
    """

    kind: str
    independent = False
    dim: int
    rank: int

    @property
    @abstractmethod
    def logdet(self) -> float:
        """The log of the product of the non-zero eigenvalues."""

    @property
    @abstractmethod
    def parameter_count(self) -> int: ...

    @abstractmethod
    def color(self, white: Floats) -> Floats:
        """white @ R', from (n, rank) to (n, dim)."""

    @abstractmethod
    def whiten(self, centred: Floats) -> Floats:
        """The inverse of `color`, on the support."""

    @abstractmethod
    def mapped_root(self, matrix: Floats) -> Floats:
        """matrix @ R, which is a root of the covariance of matrix @ x."""

    @abstractmethod
    def diagonal(self) -> Floats: ...

    @abstractmethod
    def scale(self, factors: Floats) -> Form:
        """The covariance once each column is multiplied by its factor, which is not zero."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...

    def distances(self, cells: Cells, mean: Floats) -> Floats:
        """Squared Mahalanobis distances: infinite off the support, NaN for a row with a gap."""
        return squared_norms(self.whiten_cells(cells, mean))

    def whiten_cells(self, cells: Cells, mean: Floats, room: Floats | None = None) -> Floats:
        """`room` is an array that a form may use for the result."""
        return self.whiten(cells.to_numpy() - mean)

    def draw(self, white: Floats, mean: Floats, out: Floats) -> None:
        np.add(self.color(white), mean, out=out)

    def times(self, factor: float) -> Form:
        """The covariance multiplied by a positive number."""
        return self if factor == 1 else self.scale(np.full(self.dim, factor**0.5))

    def take(self, positions: Ints) -> Form:
        """The marginal of these columns, in this order."""
        return self.dense.take(positions)

    def condition(self, given: Ints, rest: Ints) -> Conditional:
        """`given` and `rest` together hold every position once."""
        return self.dense.condition(given, rest)

    def allowing(self, sizes: Floats) -> Form:
        """The same covariance, for a mean that was summed from terms of these sizes.

        A constant column's value is then known only to their rounding, which may exceed its own.
        """
        return self

    def root(self) -> Floats:
        require_dense(self.dim, self.rank)
        return self.color(np.eye(self.rank)).T

    def cov(self) -> Floats:
        require_dense(self.dim)
        root = self.root()
        return root @ root.T

    def covariances(self, first: Ints, second: Ints) -> Floats:
        """Single entries of the covariance."""
        return self.cov()[first, second]

    def precision(self) -> Floats:
        """The dense inverse; if singular, a matrix that acts as one on the support."""
        require_dense(self.dim)
        whitener = self.whiten(np.eye(self.dim))
        return whitener @ whitener.T

    def precision_parts(self) -> PrecisionParts | None:
        """None if the structure has no such parts."""
        return None

    def covariance_parts(self) -> CovarianceParts | None:
        """None if the structure has no such parts."""
        return None

    @property
    def resolution(self) -> Floats:
        """For each column, the spread that rounding alone could leave in it."""
        return ROOT_RESOLUTION * np.sqrt(self.diagonal())

    @cached_property
    def dense(self) -> Dense:
        return Dense.from_root(self.root(), self.resolution)


def others(positions: Ints, dim: int) -> Ints:
    """The positions below `dim` that are not among these, in order."""
    unused = np.ones(dim, dtype=bool)
    unused[positions] = False
    return np.flatnonzero(unused)


def off_support(distances: Floats, residuals: Floats, allowed: Floats) -> Floats:
    """The distances, infinite where a residual is larger than allowed and NaN where one is NaN."""
    excess = (np.abs(residuals) - allowed).max(axis=1, initial=0.0)
    return np.select([excess > 0, np.isnan(excess)], [np.inf, np.nan], distances)
