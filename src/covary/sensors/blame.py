"""Which sensors make a window surprising: set the worst aside, score the rest, and repeat."""

from typing import NamedTuple

import numpy as np

from covary.kernels.windows import surprise
from covary.sensors.detector import Detector
from covary.typing import Floats, Ints

_MOST_PICKS = 4
_WORTH_NAMING = 0.25
_ENOUGH = 2 / 3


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
    dim, depth = detector.dim, len(window) // detector.dim
    cells = np.arange(len(window)).reshape(depth, dim).T
    centred, seen = window - detector.mean, ~np.isnan(window)
    centred[~seen] = 0
    rest, precision, free = centred.copy(), detector.precision(depth), np.zeros_like(seen)
    group_of = {j: group.tolist() for group in twins for j in group.tolist()}

    def set_aside(more: Ints) -> tuple[float, float, Floats]:
        """What then remains: the excess distance, the score, and each sensor's part."""
        nonlocal precision
        if len(more := more[~free[more]]):
            links = precision[more]
            precision = precision - links.T @ np.linalg.solve(links[:, more], links)
            precision[more], precision[:, more], precision[more, more] = 0, 0, 1
            rest[more], free[more] = 0, True
        pulls = precision @ rest
        parts = _parts(precision, pulls, cells)
        for group in twins:  # Twins that err together hide each other.
            joint = _parts(precision, pulls, cells[group].reshape(1, -1))[0]
            parts[group] = max(joint - (len(group) - 1) * depth * usual, 0)
        distance, count = float(rest @ pulls), len(free) - int(np.count_nonzero(free))
        score = surprise(distance, count, parts.max(), dim, depth, len(window))
        return distance - usual * count, score, parts

    groups: list[list[int]] = []
    at_first, score, parts = set_aside(np.flatnonzero(~seen))
    excess, unfinished = at_first, True
    while unfinished and len(groups) < min(_MOST_PICKS, max(dim // 2, 1)):
        worst = int(parts.argmax()) if groups or first < 0 else first
        groups.append(group_of.get(worst, [worst]))
        excess, score, parts = set_aside(cells[groups[-1]].ravel())
        unfinished = score > limit and parts.max() > _WORTH_NAMING * excess
    share = min(max(1 - excess / at_first, 0.0), 1.0) if at_first > 0 else 1.0
    if unfinished or (score > limit and share < _ENOUGH):
        return Blame([], 0.0, np.empty((depth, 0)))

    links, errors = detector.precision(depth)[free], np.zeros_like(centred)
    errors[free] = np.linalg.solve(links[:, free], links @ centred)
    sizes = ((errors * seen)[cells] ** 2).sum(axis=1)
    ranked = (j for group in groups for j in sorted(group, key=lambda j: -sizes[j]))
    sensors = [j for j in ranked if seen[cells[j]].any()]
    return Blame(sensors, share, np.where(seen, errors, np.nan)[cells[sensors]].T)


def _parts(precision: Floats, pulls: Floats, cells: Ints) -> Floats:
    """For each row of cells, how much of the squared distance would go with them."""
    own = pulls[cells][:, :, None]
    solved = np.linalg.solve(precision[cells[:, :, None], cells[:, None]], own)
    return np.asarray((own * solved).sum(axis=(1, 2)))
