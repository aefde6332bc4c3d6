"""Rows of a table, with when they were read."""

from typing import NamedTuple, Self

import numpy as np

from covary.sensors import timeline
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Ints

BRIDGED_STEPS = 3
"""A row still says much about the next one when a few rows between them were never logged."""


class Readings(NamedTuple):
    """(n, d) values with NaN in the gaps, and three facts about each of the n rows."""

    values: Floats
    position: Ints
    """In the whole table."""
    clock: Ints
    """The time, or else the position."""
    breaks: Bools
    """True where a row does not follow on from the one before."""

    @classmethod
    def of(cls, values: Floats, times: Ints, start: int, step: int) -> Self:
        """From consecutive rows, of which the first is at `start`. `step` is the usual one."""
        position = np.arange(start, start + len(values))
        breaks = timeline.breaks(times, BRIDGED_STEPS * step)
        return cls(values, position, clock_of(times, position), breaks)

    @property
    def dim(self) -> int:
        return int(self.values.shape[1])

    def between(self, start: int, stop: int) -> Readings:
        return Readings._make(field[start:stop] for field in self)

    def select(self, columns: Ints) -> Self:
        """These columns, which are in ascending order."""
        if len(columns) == self.dim:
            return self
        return self._replace(values=self.values.take(columns, axis=1))


def clock_of(times: Ints, position: Ints) -> Ints:
    return np.where(times == NO_TIME, position, times)
