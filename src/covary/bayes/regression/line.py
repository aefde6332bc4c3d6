"""An uncertain line: its value at any row, and its coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from covary.archive import State, expect
from covary.bayes.regression.spreads import RootSpread, Spread, spread_from_state
from covary.forms.dense import Dense
from covary.forms.maps import LinearMap
from covary.kernels.cells import Cells
from covary.typing import Floats


@dataclass(frozen=True)
class Line:
    """height + slopes @ (x - centre), where the height and the slopes are Gaussian.

    The centre is the point at which the two are independent.
    """

    centre: Floats
    height: float
    height_std: float
    slopes: Floats
    spread: Spread

    @classmethod
    def from_joint(cls, centre: Floats, mean: Floats, root: Floats) -> Self:
        """From the mean and covariance root of (height, slopes) at any centre."""
        slopes = np.arange(1, len(mean))
        height, gain = Dense.from_root(root).condition(slopes, np.array([0]))
        moved = centre - gain(np.eye(len(slopes)))[:, 0]
        level = float(mean[0] + mean[1:] @ (moved - centre))
        return cls(moved, level, float(height.diagonal()[0]) ** 0.5, mean[1:], RootSpread(root[1:]))

    def at(self, rows: Cells) -> tuple[Floats, Floats]:
        """The line's mean and variance at each row; NaN where a gap matters."""
        rises = self._rises.apply(rows, self.centre)[:, 0]
        with np.errstate(invalid="ignore"):
            variances = self.spread.variances_at(rows, self.centre)
        return self.height + rises, self.height_std**2 + variances

    def coefficients(self) -> Floats:
        """The mean of (intercept, slopes)."""
        return np.append(self.height - self.slopes @ self.centre, self.slopes)

    def coefficient_variances(self) -> Floats:
        """The variances of (intercept, slopes)."""
        at_zero = self.spread.variances_at(Cells(np.zeros((1, len(self.centre)))), self.centre)
        return np.append(at_zero + self.height_std**2, self.spread.diagonal())

    def to_state(self) -> State:
        names = "centre", "height", "height_std", "slopes"
        return {name: getattr(self, name) for name in names} | self.spread.to_state()

    @classmethod
    def from_state(cls, state: State, dim: int) -> Self:
        centre, slopes = expect(state["centre"], dim), expect(state["slopes"], dim)
        height, height_std = float(state["height"]), float(state["height_std"])
        return cls(centre, height, height_std, slopes, spread_from_state(state, dim))

    @cached_property
    def _rises(self) -> LinearMap:
        return LinearMap(self.slopes[None])
