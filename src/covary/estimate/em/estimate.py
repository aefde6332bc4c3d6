"""A point on EM's way, held as a triangular root so that a tiny spread keeps its digits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.forms.dense import Dense
from covary.forms.rank import Factor, invert_lower
from covary.typing import Floats, Ints


@dataclass(frozen=True)
class Estimate:
    """A Gaussian of rank r over d columns.

    A *move* is an (r + 1, r) array that describes another one in this one's whitened coordinates:
    its mean, and below that its transposed root, which is upper triangular.
    """

    stacked: Floats
    """(r + 1, d): the mean, and below it the transposed root."""
    basis: Ints
    """The columns in which the root is triangular."""
    resolution: Floats

    @classmethod
    def of(cls, mean: Floats, form: Dense) -> "Estimate":
        return cls(np.vstack([mean, form.root().T]), form.basis, form.resolution)

    @property
    def mean(self) -> Floats:
        return np.asarray(self.stacked[0])

    @cached_property
    def form(self) -> Dense:
        root = self.stacked[1:].T
        return Dense(Factor(root, self.basis, invert_lower(root[self.basis])), self.resolution)

    @cached_property
    def std(self) -> Floats:
        return np.sqrt(self.form.diagonal())

    @cached_property
    def inflation(self) -> float:
        """The largest ratio of a basis column's variance to its variance given the others."""
        return float((self.std[self.basis] / self.form.basis_spread()).max() ** 2)

    def moved(self, move: Floats) -> "Estimate":
        stacked = move @ self.stacked[1:]
        stacked[0] += self.mean
        return Estimate(stacked, self.basis, self.resolution)

    def move_to(self, stacked: Floats) -> Floats:
        """The move that leads to this mean and root."""
        stacked = stacked.copy()
        stacked[0] -= self.mean
        return self.form.whiten(stacked)

    def distance_to(self, other: "Estimate") -> float:
        """About the largest change in a mean or a covariance, in standard deviations."""
        changes = np.abs(other.stacked - self.stacked).max(axis=0)[self.basis]
        return 2 * float((changes / self.std[self.basis]).max())

    def whitened(self, cov: Floats) -> Floats:
        """A (d, d) covariance in this estimate's coordinates, in which its own is the identity."""
        return self.form.whiten(self.form.whiten(cov).T)

    def colored(self, cov: Floats) -> Floats:
        """The inverse of `whitened`."""
        colored = self.stacked[1:].T @ cov @ self.stacked[1:]
        return np.asarray((colored + colored.T) / 2)
