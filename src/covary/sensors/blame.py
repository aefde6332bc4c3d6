"""Which sensors make a window surprising: set the worst aside, score the rest, and repeat."""

from typing import NamedTuple

import numpy as np

from covary.kernels.windows import surprise
from covary.sensors.detector import Detector
from covary.typing import Floats, Ints

_MOST_PICKS = 4
_WORTH_NAMING = 0.25
_ENOUGH = 2 / 3
_NEARLY_ALL = 0.99
_STILL_CLEAR = 3  # Times the limit.


class Blame(NamedTuple):
    sensors: list[int]
    """Worst first. Empty when no few sensors account for the score."""
    share: float
    """Of the squared distance beyond the usual, what goes when these sensors are set aside."""
    errors: Floats
    """(lags + 1, sensors): each reading less its expected value given the other sensors."""


def blame(
    detector: Detector, window: Floats, twins: list[Ints], usual: float, limit: float, first: int
) -> Blame:
    """`usual` and `limit` are the detector's surprises. Each group of `twins` is blamed together.

    `first` is a sensor already known to be at fault, or -1.
    """
    rest = _Rest(detector, window, twins, usual)
    group_of = {j: group.tolist() for group in twins for j in group.tolist()}
    at_first, nobody = rest.excess, Blame([], 0.0, np.empty((rest.cells.shape[1], 0)))
    groups: list[list[int]] = []
    for _ in range(min(_MOST_PICKS, max(detector.dim // 2, 1))):
        worst = int(rest.parts.argmax()) if groups or first < 0 else first
        groups.append(group_of.get(worst, [worst]))
        rest.set_aside(rest.cells[groups[-1]].ravel())
        if rest.score <= limit or rest.parts.max() <= _WORTH_NAMING * rest.excess:
            break
    else:
        return nobody
    share = min(max(1 - rest.excess / at_first, 0.0), 1.0) if at_first > 0 else 1.0
    # In a general upset, one broken relation can outweigh the rest and still not be the cause.
    needed = _NEARLY_ALL if rest.score > _STILL_CLEAR * limit else _ENOUGH
    if rest.score > limit and share < needed:
        return nobody

    errors = rest.errors()
    sizes = np.nansum(errors**2, axis=1)
    ranked = (j for group in groups for j in sorted(group, key=lambda j: -sizes[j]))
    sensors = [j for j in ranked if not np.isnan(errors[j]).all()]
    return Blame(sensors, share, errors[sensors].T)


class _Rest:
    """A window without its gaps and the cells that have been set aside."""

    excess: float
    """Its squared distance beyond the usual."""
    score: float
    parts: Floats
    """How much of the squared distance would go with each sensor."""

    def __init__(self, detector: Detector, window: Floats, twins: list[Ints], usual: float) -> None:
        depth = len(window) // detector.dim
        self.cells = np.arange(len(window)).reshape(depth, detector.dim).T
        self._twins, self._usual, self._gaps = twins, usual, np.isnan(window)
        self._centred = np.where(self._gaps, 0, window - detector.mean)
        self._whole_precision = self._precision = detector.precision(depth)
        self._aside = np.zeros(len(window), bool)
        self.set_aside(np.flatnonzero(self._gaps))

    def set_aside(self, cells: Ints) -> None:
        if len(more := cells[~self._aside[cells]]):
            links = self._precision[more]
            marginal = self._precision - links.T @ np.linalg.solve(links[:, more], links)
            marginal[more] = marginal[:, more] = 0
            marginal[more, more] = 1
            self._precision, self._aside[more] = marginal, True

        dim, depth = self.cells.shape
        kept = np.where(self._aside, 0, self._centred)
        pulls = self._precision @ kept
        self.parts = _parts(self._precision, pulls, self.cells)
        for group in self._twins:  # Twins that err together hide each other.
            joint = _parts(self._precision, pulls, self.cells[group].reshape(1, -1))[0]
            self.parts[group] = max(joint - (len(group) - 1) * depth * self._usual, 0)
        distance, count = float(kept @ pulls), int(np.count_nonzero(~self._aside))
        self.excess = distance - self._usual * count
        self.score = surprise(distance, count, self.parts.max(), dim, depth, len(kept))

    def errors(self) -> Floats:
        """For each sensor and lag that is set aside, the cell less what the rest imply."""
        links, errors = self._whole_precision[self._aside], np.zeros_like(self._centred)
        errors[self._aside] = np.linalg.solve(links[:, self._aside], links @ self._centred)
        return np.where(self._gaps, np.nan, errors)[self.cells]


def _parts(precision: Floats, pulls: Floats, cells: Ints) -> Floats:
    """For each row of cells, how much of the squared distance would go with them."""
    own = pulls[cells][:, :, None]
    solved = np.linalg.solve(precision[cells[:, :, None], cells[:, None]], own)
    return np.asarray((own * solved).sum(axis=(1, 2)))
