"""A group of standardised columns as cycles plus an autoregression, and its guesses at gaps."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from covary.sensors.fill.autoregression import Autoregression
from covary.sensors.fill.cycles import Cycle, Period, learn_cycles
from covary.sensors.fill.learning import learn
from covary.sensors.fill.readings import Readings
from covary.sensors.fill.series import Series
from covary.typing import Floats, Ints

CLASSES = 10
"""Of difficulty and of turbulence. Each is a doubling."""
DEEP = 2
"""The class of difficulty from which a gap is far from its column's readings."""


class Design(NamedTuple):
    """What is settled before a model is learnt, and so is the same in each trial of it."""

    lags: int
    periods: list[Period]
    reach: int
    """The most rows that a fill looks along the table."""
    long_gap: int
    """The number of rows from which a gap is long."""
    floor: Floats
    """For each column, the least that a fill may be."""


class Guesses(NamedTuple):
    """For each gap: the model's answer, and the traits by which it is calibrated."""

    mean: Floats
    std: Floats
    pull: Floats
    """From the mean to the line across the gap; zero where there is none."""
    column: Ints
    outage: Ints
    difficulty: Ints
    turbulence: Ints

    @property
    def traits(self) -> tuple[Ints, ...]:
        return self.column, self.outage, self.difficulty, self.turbulence

    @property
    def kind(self) -> Ints:
        """Two for each column: its shallow gaps and its deep ones."""
        return 2 * self.column + (self.difficulty >= DEEP)

    def take(self, index: Ints) -> Guesses:
        return Guesses._make(field.take(index) for field in self)


@dataclass(frozen=True, eq=False)
class Model:
    design: Design
    cycles: list[Cycle]
    autoregression: Autoregression

    @classmethod
    def learn(cls, readings: Readings, design: Design) -> tuple[Self, Series]:
        """Also returns the readings' `series`."""
        cycles = learn_cycles(readings, design.periods)
        series = _series(readings, cycles, design.lags)
        return cls(design, cycles, learn(series)), series

    def series(self, readings: Readings) -> Series:
        """What the cycles leave of the readings."""
        return _series(readings, self.cycles, self.design.lags)

    def usual(self, clock: Ints) -> Floats:
        """(n, d): the sum of the cycles at these times."""
        return _usual(self.cycles, clock, len(self.design.floor))

    def guess(self, series: Series, clock: Ints) -> Guesses:
        completion = self.autoregression.complete(series)
        usual = self.usual(clock).take(series.place) if self.cycles else 0
        mean = np.maximum(completion.mean + usual, self.design.floor[series.column])
        pull = (series.lines.value + usual - mean) * series.bridged(self.design.reach)
        return Guesses(
            mean,
            completion.std,
            pull,
            series.column,
            outage=(series.observed == 0).astype(int)[series.row],
            difficulty=_doublings(completion.difficulty),
            turbulence=_doublings(completion.turbulence * 2 ** (CLASSES // 2)),
        )


def _usual(cycles: list[Cycle], clock: Ints, dim: int) -> Floats:
    total = cycles[0].at(clock) if cycles else np.zeros((len(clock), dim))
    for cycle in cycles[1:]:
        total += cycle.at(clock)
    return total


def _series(readings: Readings, cycles: list[Cycle], lags: int) -> Series:
    values = readings.values
    if cycles:
        values = values - _usual(cycles, readings.clock, readings.dim)
    return Series(values, readings.breaks, lags)


def _doublings(sizes: Floats) -> Ints:
    """The class of each: 0 below 2, 1 from there to 4, and so on."""
    return np.asarray(np.log2(sizes.clip(1, 2 ** (CLASSES - 1)), dtype=np.float32), np.int64)
