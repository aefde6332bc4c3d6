"""How readings become windows: a standardised row beside the rows just before it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.estimate.robust import Units
from covary.kernels.windows import build_windows
from covary.sensors import timeline
from covary.sensors.habits import Habits
from covary.typing import Bools, Floats, Ints, frozen

MOST_LAGS = 2
HISTORY = MOST_LAGS + 1
"""The earlier rows that a window may need: its lags, and one more to take a change from."""

_FEWEST_EFFECTIVE_ROWS = 10
_ENOUGH_EFFECTIVE_ROWS = 20
_AMPLE_EFFECTIVE_ROWS = 30
_MAJORITY = 0.7
_ROWS_PER_CELL = 2.5
_MOST_CELLS = 640


class Windows(NamedTuple):
    cells: Floats
    """One window for each row: its features, then those of the row before, and so on."""
    depths: Ints
    """How many rows each window reaches back over, its own included."""
    counts: Ints
    """How many of its cells are not gaps."""


@dataclass(frozen=True, eq=False)
class Features:
    """One feature for each varying column: (x - centre) gain, where x is the column's value less
    `effect` times its driver's, or the change in that since the row before if `differenced`.
    """

    columns: Ints
    drivers: Ints
    effects: Floats
    differenced: Bools
    centre: Floats
    gain: Floats
    serial: bool
    """Whether rows depend on each other."""
    lags: int
    step: int
    """The usual time between rows, or 0 if there is none."""

    @classmethod
    def choose(cls, habits: Habits, times: Ints, trusted: Bools) -> "Features":
        """Take as many lags as the rows can support, and the changes of a column that wanders so
        slowly that they have not shown its range.
        """
        columns, step = habits.varying, timeline.sampling_step(times)
        drivers, effects = habits.drivers()
        series = habits.values[:, columns] - effects * habits.values[:, drivers]
        series[~trusted] = np.nan
        units = Units.of(series)
        standardised = units.standardise(series)
        serial = timeline.is_serial(standardised)
        differenced, lags = np.zeros(len(columns), bool), 0
        if serial:
            changes = np.diff(series, axis=0, prepend=np.nan)
            changes[timeline.breaks(times, step)] = np.nan
            differenced = _wandering(standardised)
            differenced &= ~habits.resting[columns] & ((np.abs(changes) > 0).sum(axis=0) > 1)
            series = np.where(differenced, changes, series)
            cells = min(trusted.sum() / _ROWS_PER_CELL, _MOST_CELLS)
            lags = int(np.clip(cells // len(columns) - 1, 0, MOST_LAGS))
        centre = np.where(differenced, 0, units.centre)
        return cls(
            frozen(columns, np.int64),
            frozen(drivers, np.int64),
            frozen(effects),
            frozen(differenced, bool),
            frozen(centre),
            frozen(1 / habits.spread(series - centre)),
            serial,
            lags,
            step,
        )

    @property
    def dim(self) -> int:
        return len(self.columns)

    def windows(self, values: Floats, stamps: Ints, rows: int) -> tuple[Windows, Bools]:
        """The windows of the last rows, which at least `HISTORY` others must precede; and which
        of them start afresh, after a long break in time.
        """
        cells = np.empty((rows, (self.lags + 1) * self.dim))
        windows = Windows(cells, np.empty(rows, np.int64), np.empty(rows, np.int64))
        fresh = np.empty(rows, bool)
        reach = timeline.BREAK * self.step if self.step else np.inf
        sources = self.columns, self.drivers, self.effects, self.differenced
        build_windows(values, stamps, reach, *sources, self.centre, self.gain, *windows, fresh)
        return windows, fresh


def _wandering(series: Floats) -> Bools:
    """The columns with few effective rows. One random walk in twelve seems to have ten or more, so
    those with under twenty must also be shown to return to their mean.

    Where most columns wander, one that seems not to is likely a fluke, and so it needs thirty.
    """
    effective = timeline.effective_rows(series)
    wandering = effective < _FEWEST_EFFECTIVE_ROWS
    for j in np.flatnonzero(~wandering & (effective < _ENOUGH_EFFECTIVE_ROWS)):
        wandering[j] = not timeline.reverts_to_mean(series[:, j])
    return effective < _AMPLE_EFFECTIVE_ROWS if wandering.mean() > _MAJORITY else wandering
