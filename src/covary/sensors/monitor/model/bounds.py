"""What each column does when taken alone: its range, and how long it may repeat or be silent."""

from typing import NamedTuple

import numpy as np

from covary.typing import Floats, Ints

SHORTEST_RUN = 8
"""No shorter run of equal readings or of gaps is ever reported."""

NEVER = 1 << 62
"""The length that is asked of a kind of run that is never reported."""


class Bounds(NamedTuple):
    """Each field has an entry for each column."""

    low: Floats
    """The lowest reading: equal to `high` for a constant, and NaN for an empty column."""
    high: Floats
    frozen_after: Ints
    """How many equal readings on end make it frozen."""
    pinned_after: Ints
    """The same for readings of exactly `low` or `high`, where a sensor may saturate."""
    vanished_after: Ints
    """How many gaps on end make it vanished."""

    @property
    def known(self) -> Ints:
        """The columns that are not empty."""
        return np.flatnonzero(~np.isnan(self.low))
