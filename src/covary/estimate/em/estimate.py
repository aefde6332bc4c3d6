"""A point on EM's way, held as a triangular root so that a tiny spread keeps its digits."""

import numpy as np

from covary.forms.dense import Dense
from covary.forms.rank import Factor, invert_lower
from covary.typing import Floats, Ints

_MOST_HALVINGS = 30


class Estimate:
    """A Gaussian of rank r over d columns.

    `stacked` is (r + 1, d): the mean, and below it the transposed root, which is upper triangular
    in the `basis` columns. A mix of two such arrays is again one.
    """

    def __init__(self, stacked: Floats, basis: Ints, resolution: Floats) -> None:
        self.stacked, self.basis, self.resolution = stacked, basis, resolution
        self.mean, root = stacked[0], stacked[1:].T
        lower = root[basis]
        self._spreads = lower.diagonal()
        self.form = Dense(Factor(root, basis, invert_lower(lower)), resolution)
        self.std = np.sqrt(self.form.diagonal())
        self.inflation = float((self.std[basis] / self.form.basis_spread()).max() ** 2)
        """The largest ratio of a basis column's variance to its variance given the others."""

    @classmethod
    def of(cls, mean: Floats, form: Dense) -> Estimate:
        return cls(np.vstack([mean, form.root().T]), form.basis, form.resolution)

    def like(self, stacked: Floats) -> Estimate:
        """Another estimate on the same flat."""
        return Estimate(stacked, self.basis, self.resolution)

    def after(self, move: Floats) -> Floats:
        """The stacked array of an (r + 1, r) one in this estimate's whitened coordinates."""
        stacked = move @ self.stacked[1:]
        stacked[0] += self.mean
        return stacked

    def towards(self, stacked: Floats, leap: float) -> Estimate:
        """That estimate, but with no spread multiplied or divided by more than `leap`.

        That holds for each column's spread given all the others too. Rows with gaps may not
        resist a flattening that involves many columns, and it would end the climb.
        """
        ratios = stacked[1:].take(self.basis, axis=1).diagonal() / self._spreads
        excess = ratios - np.minimum(np.maximum(ratios, 1 / leap), leap)
        if excess.any():
            stacked = stacked - np.append(0.0, excess)[:, None] * self.stacked
        for _ in range(_MOST_HALVINGS):
            with np.errstate(all="ignore"):
                trial = self.like(stacked)
            if trial.inflation <= self.inflation * leap**2:
                break
            stacked = (stacked + self.stacked) / 2
        return trial

    def distance_to(self, stacked: Floats) -> float:
        """About the largest change in a mean or a covariance, in standard deviations."""
        changes = np.abs(stacked - self.stacked).max(axis=0)[self.basis]
        return 2 * float((changes / self.std[self.basis]).max())

    def whitened(self, cov: Floats) -> Floats:
        """A (d, d) covariance in this estimate's coordinates, in which its own is the identity."""
        return self.form.whiten(self.form.whiten(cov).T)

    def colored(self, cov: Floats) -> Floats:
        """The inverse of `whitened`."""
        colored = self.stacked[1:].T @ cov @ self.stacked[1:]
        return np.asarray((colored + colored.T) / 2)
