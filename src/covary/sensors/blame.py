"""Which sensors make a window surprising: set the worst aside, score the rest, and repeat."""

from typing import NamedTuple

import numpy as np

from covary.sensors.windows import Detector
from covary.typing import Bools, Floats, Ints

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
    detector: Detector, window: Floats, twins: Ints, usual: float, limit: float, first: int
) -> Blame:
    """`usual` and `limit` are unsmoothed scores. Equal labels in `twins` are blamed together.

    `first` is a sensor already known to be at fault, or -1.
    """
    dim, depth = detector.dim, len(window) // detector.dim
    cells = np.arange(len(window)).reshape(depth, dim)
    centred, precision = np.nan_to_num(window - detector.mean), detector.precision(depth)
    seen = ~np.isnan(window)
    pairs = [np.flatnonzero(twins == label) for label in np.flatnonzero(np.bincount(twins) > 1)]

    def errors(free: Ints | Bools) -> Floats:
        """The shift of the free cells that makes the window likeliest."""
        shift, rows = np.zeros_like(centred), precision[free]
        shift[free] = np.linalg.solve(rows[:, free], rows @ centred)
        return shift

    def weigh(free: Bools) -> tuple[float, float, Floats]:
        """With these cells set aside: the excess distance, the score, and each sensor's part."""
        rest, count = centred - errors(free), np.count_nonzero(~free)
        pulls = (precision @ rest)[cells.T]
        # What is set aside no longer helps to predict the rest, so each block shrinks.
        links = precision[free]
        lost = np.linalg.solve(links[:, free], links)
        blocks = precision[cells.T[:, :, None], cells.T[:, None]]
        blocks -= np.einsum("kja,kjb->jab", links[:, cells.T], lost[:, cells.T])
        kept = ~free[cells.T]
        blocks = np.where(kept[:, :, None] & kept[:, None], blocks, np.eye(depth))
        pulls = (pulls * kept)[:, :, None]
        parts = (pulls * np.linalg.solve(blocks, pulls)).sum(axis=(1, 2))
        distance = float(((rest @ detector.whitener) ** 2).sum())
        for pair in pairs:  # Twins that err together hide each other.
            both = free | np.isin(np.tile(np.arange(dim), depth), pair)
            joint = distance - (((centred - errors(both)) @ detector.whitener) ** 2).sum()
            parts[pair] = max(joint - (len(pair) - 1) * depth * usual, 0)
        score = 0.75 * distance / max(count, 1) + 0.25 * parts.max() / (depth + 2 * np.log(dim))
        return distance - usual * count, score, parts

    free, sensors = ~seen, list[int]()
    at_first, score, parts = weigh(free)
    excess = at_first
    for _ in range(min(_MOST_PICKS, max(len(np.unique(twins)) // 2, 1))):
        worst = int(parts.argmax()) if sensors or first < 0 else first
        if sensors and (score <= limit or parts[worst] < _WORTH_NAMING * excess):
            break
        group = np.flatnonzero((twins == twins[worst]) & seen[cells].any(axis=0))
        free[cells[:, group]] = True
        sizes = (np.where(seen, errors(free), 0)[cells[:, group]] ** 2).sum(axis=0)
        sensors += group[np.argsort(-sizes, kind="stable")].tolist()
        excess, score, parts = weigh(free)
    share = float(np.clip(1 - excess / at_first, 0, 1)) if at_first > 0 else 1.0
    if score > limit and share < _ENOUGH:
        sensors, share = [], 0.0
    return Blame(sensors, share, np.where(seen, errors(free), np.nan)[cells[:, sensors]])
