"""From surprises to scores, which remember the last few rows."""

from typing import NamedTuple

import numpy as np

from covary.kernels.windows import smooth_surprises
from covary.typing import Bools, Floats, Ints, frozen


class Smoother(NamedTuple):
    """Each feature's usual band, and the score of a row in which one jumps to the edge of it."""

    band_low: Floats = frozen([])
    band_high: Floats = frozen([])
    edge_score: float = 0.0

    def new_memory(self) -> Floats:
        """What `scores` carries from one call to the next."""
        return np.zeros((3, len(self.band_low) + 1))

    def scores(
        self, surprises: Floats, cells: Floats, fresh: Bools, memory: Floats
    ) -> tuple[Floats, Ints]:
        """The scores, and each row's feature that jumped out of its band, or -1. Such a row's
        surprise is raised to its score, in place.
        """
        scores, jumpers = np.empty(len(surprises)), np.empty(len(surprises), np.int64)
        smooth_surprises(surprises, cells, fresh, *self, memory, scores, jumpers)
        return scores, jumpers
