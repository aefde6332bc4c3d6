"""Intervals far from a column's readings, where no hidden cell can test them.

Over months, what a column has to do with the others drifts. That cannot be seen in the column
itself, but the others are witnesses: each is fitted on the rows that the column has, and tried on
the rows far from those.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covary.sensors.fill.calibration import NORMAL_QUANTILE
from covary.sensors.fill.series import Series
from covary.typing import Bools, Floats, Ints

HORIZON_SHARE = 0.1
"""Of a column's readings: about as far as a hidden cell gets from the rest."""
SHORTEST_HORIZON = 24
RIDGE = 1e-3
"""Keeps a witness that nearly duplicates another from outweighing the rest."""


@dataclass(frozen=True, eq=False)
class Staleness:
    """For each column: half an interval, and the distance in rows from which it applies in full."""

    half: Floats
    horizon: Floats

    @classmethod
    def measure(cls, series: Series, reach: int) -> Self:
        rows, half = len(series.values), np.zeros(series.dim)
        readings = rows - np.bincount(series.column, minlength=series.dim)
        horizon = (HORIZON_SHARE * readings).clip(SHORTEST_HORIZON, reach or np.inf)
        if reach and (stale := series.lines.distance >= horizon[series.column]).any():
            known = ~np.isnan(series.values)
            filled = series.body.reshape(rows, -1)
            for column in np.unique(series.column[stale]):
                far = series.row[stale & (series.column == column)]
                half[column] = NORMAL_QUANTILE * _spread(filled, known, column, far)
        return cls(half, horizon)

    def at(self, column: Ints, distance: Ints) -> Floats:
        """The least half interval of gaps so many rows from a reading."""
        return self.half[column] * np.minimum(distance / self.horizon[column], 1)


def _spread(filled: Floats, known: Bools, column: int, far: Ints) -> float:
    """The sd of the column given the others, times the growth of theirs in the far rows."""
    near = known[:, column]
    witnesses = known[far].mean(axis=0) > 0.5
    if not witnesses.any():
        return 0.0
    columns = [*np.flatnonzero(witnesses), column]
    before = filled[near][:, columns]
    centre = before.mean(axis=0)
    before -= centre
    after = filled[far][:, witnesses] - centre[:-1]
    cov = before.T @ before / len(before) + RIDGE * np.eye(len(columns))
    precision = np.linalg.inv(cov[:-1, :-1])
    growth = np.mean((after @ precision) ** 2 / precision.diagonal())
    slopes = precision @ cov[:-1, -1]
    unexplained = max(cov[-1, -1] - slopes @ cov[:-1, -1] - RIDGE * (1 + slopes @ slopes), 0)
    # A fill that has wandered from the same-row fit has no readings to vouch for it either.
    wander = np.mean((filled[far, column] - centre[-1] - after @ slopes) ** 2)
    return float(np.sqrt(unexplained * growth + wander))
