"""An uncertain line: its value at any row, and the spread of its coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import lapack

from covary.archive import expect
from covary.bayes.regression.observations import Observations
from covary.bayes.regression.priors import Posterior
from covary.forms.dense import Dense
from covary.forms.rank import Factor, invert_lower
from covary.kernels.cells import Cells
from covary.typing import Floats

if TYPE_CHECKING:
    from covary.kernels.project import Projection

_QR_BLOCK = 32


@dataclass(frozen=True)
class Line:
    """A Gaussian over (height, slopes), for the line height + slopes @ (x - centre).

    Its covariance is root root', plus D (I - seen seen') D for D = diag(unseen): a wide table
    leaves most directions at their prior, and this keeps them in memory linear in the columns.
    """

    centre: Floats
    mean: Floats
    root: Floats
    unseen: Floats | None = None
    seen: Floats | None = None

    def __post_init__(self) -> None:
        dim = len(self.centre)
        shapes: dict[str, Any] = {"centre": [dim], "mean": [dim + 1], "root": [dim + 1, None]}
        if self.unseen is not None or self.seen is not None:
            shapes |= {"unseen": [dim], "seen": [dim, None]}
        vars(self).update({name: expect(vars(self)[name], *shapes[name]) for name in shapes})

    @classmethod
    def of(cls, posterior: Posterior, centre: Floats, rows: Observations | None) -> "Line":
        """A posterior of the slopes alone takes its height from `rows`; without them it is 0."""
        mean, root = posterior.mean, posterior.root
        if len(mean) == len(centre):
            mean, root = np.append(0.0, mean), np.pad(root, ((1, 0), (1, 0)))
            if rows is not None:
                mean[0] = rows.mean[-1]
                root[0, 0] = np.sqrt(posterior.noise_variance / rows.weight)
        return cls(centre, mean, root, posterior.unseen, posterior.seen)

    def at(self, rows: Cells) -> tuple[Floats, Floats]:
        """The line's mean and variance at each row; NaN where a gap matters."""
        if self.seen is None:
            offset = np.append(self.mean[0], self.root[0])
            both = self._projection.apply(rows, self.centre, offset)
            mean, spread = both[:, 0], both[:, 1:]
        else:
            offsets = rows.to_numpy() - self.centre
            with np.errstate(invalid="ignore"):
                mean, spread = offsets @ self.mean[1:] + self.mean[0], self._spread_at(offsets)
        return mean, np.einsum("ij,ij->i", spread, spread)

    def coefficients(self) -> Floats:
        """The mean of (intercept, slopes)."""
        height, slopes = self.mean[0], self.mean[1:]
        return np.append(height - slopes @ self.centre, slopes)

    def coefficient_variances(self) -> Floats:
        variances = (self.root[1:] ** 2).sum(axis=1)
        if self.seen is not None and self.unseen is not None:
            variances += self.unseen**2 * np.maximum(1 - (self.seen**2).sum(axis=1), 0)
        return np.append((self._spread_at(-self.centre[None]) ** 2).sum(), variances)

    def coefficient_form(self, intercept: bool) -> Dense:
        """The covariance of (intercept, slopes), or of the slopes alone."""
        first = 0 if intercept else 1
        if self.seen is not None and self.unseen is not None and self.unseen.any():
            return self._from_wide_precision(self.unseen, self.seen, first)
        root = np.vstack([self.root[0] - self.centre @ self.root[1:], self.root[1:]])
        return Dense.from_root(root[first:])

    def _from_wide_precision(self, unseen: Floats, seen: Floats, first: int) -> Dense:
        """A root of the precision is a diagonal and a few full rows, whose QR is quick."""
        free = np.flatnonzero(unseen)
        inverse_std = np.divide(1, unseen, out=np.zeros(len(unseen)), where=unseen > 0)
        # Each seen direction's variance, in units of the prior's.
        before = (seen[free] ** 2).sum(axis=0)
        after = ((self.root[1:, 1:] * inverse_std[:, None]) ** 2).sum(axis=0)
        sharpening = np.divide(before, after, out=np.ones(len(after)), where=after > 0)
        gains = np.sqrt(np.maximum(sharpening - 1, 0))
        full = np.pad((seen * gains).T * inverse_std, ((1, 0), (1, 0)))
        varying = free + 1
        if not first:
            full[0] = np.append(1.0, self.centre) / self.root[0, 0]
            varying = np.append(0, varying)
        diagonal = np.diag(np.append(0.0, inverse_std)[varying]).T
        block = min(_QR_BLOCK, len(varying))
        upper = lapack.dtpqrt(0, block, diagonal, full[:, varying], overwrite_a=1)[0]
        upper *= np.sign(upper.diagonal())[:, None]
        # In reverse order it is the inverse of the covariance's lower triangular root.
        inverse, basis = np.asfortranarray(upper[::-1, ::-1]), varying[::-1] - first
        root = np.zeros((len(self.mean) - first, len(basis)), order="F")
        root[basis] = invert_lower(inverse)
        return Dense(Factor(root, basis, inverse))

    def _spread_at(self, offsets: Floats) -> Floats:
        """Rows whose squared lengths are the line's variances at these offsets from the centre."""
        known = offsets @ self.root[1:] + self.root[0]
        if self.seen is None or self.unseen is None:
            return np.asarray(known)
        scaled = offsets * self.unseen
        return np.hstack([known, scaled - scaled @ self.seen @ self.seen.T])

    @cached_property
    def _projection(self) -> "Projection":
        from covary.kernels.project import Projection

        return Projection(np.vstack([self.mean[1:], self.root[1:].T]))
