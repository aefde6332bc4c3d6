"""From each window's surprise to a row's score, which remembers the last few rows."""

from typing import NamedTuple

import numpy as np

from covary.kernels.windows import QUICK_SHARE, smooth_surprises
from covary.sensors.timeline import effective_rows
from covary.typing import Bools, Floats, Ints, frozen

_NARROWEST_BAND = 2.5
_SLOW_EFFECTIVE_ROWS = 30


class Smoother(NamedTuple):
    """Each feature's band, and the score of one that jumps to the edge of it."""

    band_low: Floats
    band_high: Floats
    edge_score: float

    @classmethod
    def without_bands(cls) -> "Smoother":
        return cls(frozen([]), frozen([]), 0.0)

    @classmethod
    def around(cls, features: Floats, edge_score: float) -> "Smoother":
        """Bands a standard deviation beyond the lowest and highest smoothed level; more for a slow
        feature, whose rows have shown less of what it may do. One that is all gaps gets none.
        """
        weights = QUICK_SHARE * (1 - QUICK_SHARE) ** np.arange(30)
        levels = np.array([np.convolve(column, weights) for column in np.nan_to_num(features.T)])
        with np.errstate(divide="ignore"):
            margin = 1 + (_SLOW_EFFECTIVE_ROWS / effective_rows(features)) ** 2
        low = np.minimum(levels.min(axis=1) - margin, -_NARROWEST_BAND)
        high = np.maximum(levels.max(axis=1) + margin, _NARROWEST_BAND)
        return cls(frozen(low), frozen(high), edge_score)

    def new_memory(self) -> Floats:
        return np.zeros(2 * len(self.band_low) + 1)

    def scores(
        self, surprises: Floats, cells: Floats, fresh: Bools, memory: Floats
    ) -> tuple[Floats, Ints]:
        """The scores, and each row's feature that passed its band, or -1. Such a row's surprise
        is raised to its score.
        """
        scores, leaders = np.empty(len(surprises)), np.empty(len(surprises), np.int64)
        smooth_surprises(surprises, cells, fresh, *self, memory, scores, leaders)
        return scores, leaders
