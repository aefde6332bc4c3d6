"""From readings to windows: a standardised row beside the rows just before it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.kernels.windows import build_windows
from covary.sensors.timeline import BREAK
from covary.typing import Bools, Floats, Ints

MOST_LAGS = 2
HISTORY = MOST_LAGS + 1
"""The earlier rows that a window may need: its lags, and one more to take a change from."""


class Windows(NamedTuple):
    """One window for each of n rows."""

    cells: Floats
    """(n, (lags + 1) d): the row's features, then those of the row before, and so on."""
    depths: Ints
    """How many rows each window reaches back over, its own included."""
    counts: Ints
    """How many of its cells are not gaps."""

    def take(self, rows: slice | Ints) -> Windows:
        return Windows(self.cells[rows], self.depths[rows], self.counts[rows])


@dataclass(frozen=True, eq=False)
class Features:
    """One feature for each varying column: (x - centre) gain.

    Here x is the column's value less `effect` times that of an on/off `switch` that it jumps with;
    or, if `differenced`, the change in that since the row before.
    """

    columns: Ints
    switches: Ints
    effects: Floats
    differenced: Bools
    centre: Floats
    gain: Floats
    serial: bool
    """Whether rows depend on each other."""
    lags: int
    step: int
    """The usual time between rows, or 0 if there is none."""

    @property
    def dim(self) -> int:
        return len(self.columns)

    def windows(self, values: Floats, times: Ints, rows: int) -> tuple[Windows, Bools]:
        """The windows of the last `rows`, which at least `HISTORY` others must precede; and which
        of them start afresh, after a long break in time.
        """
        cells = np.empty((rows, (self.lags + 1) * self.dim))
        windows = Windows(cells, np.empty(rows, np.int64), np.empty(rows, np.int64))
        fresh = np.empty(rows, bool)
        reach = BREAK * self.step if self.step else np.inf
        recipe = self.columns, self.switches, self.effects, self.differenced, self.centre, self.gain
        build_windows(values, times, reach, *recipe, *windows, fresh)
        return windows, fresh
