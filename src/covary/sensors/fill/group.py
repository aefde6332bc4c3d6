"""Columns that are filled from each other, in standard units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from covary.sensors.fill.calibration import Calibration, Tallies
from covary.sensors.fill.hiding import hidings
from covary.sensors.fill.long_gaps import LongGaps
from covary.sensors.fill.model import Design, Guesses, Model
from covary.sensors.fill.readings import Readings
from covary.sensors.fill.sample import WIDEST_WINDOW
from covary.sensors.fill.series import Series
from covary.sensors.fill.survey import Ends
from covary.sensors.fill.trial import Trial
from covary.threads import thread_map
from covary.typing import Bools, Floats, Ints

SETTLING_ROWS = 128
"""After this many rows of readings, what lies beyond them no longer changes a fill."""
FEWEST_THREADED_CELLS = 1 << 14
"""With fewer, threads would spend their time waiting for the interpreter."""
CHUNK_LOAD = 1 << 21
"""The solver's memory goes with the squares of the rows' gap counts. This bounds their sum."""


class Fills(NamedTuple):
    """For each gap: its position in the table, its column in the group, and its 95% interval."""

    position: Ints
    column: Ints
    value: Floats
    half: Floats


@dataclass(frozen=True, eq=False)
class Group:
    """A model, with its corrections and the tallies of its test."""

    model: Model
    calibration: Calibration
    long_gaps: list[LongGaps]
    tallies: Tallies

    @classmethod
    def learn(
        cls, sample: Readings, design: Design, ends: Ends, tested: Bools, trials: int
    ) -> tuple[Self, Fills]:
        """Learn beside at most so many trials on the `tested` columns. Also fills the sample."""

        def job(hidden: Bools | None) -> Any:
            if hidden is None:
                return _learn_from_all(sample, design, ends)
            return Trial.run(sample, design, hidden)

        masks = chain([None], hidings(np.isnan(sample.values), tested, design.lags > 0, trials))
        threaded = sample.values.size >= FEWEST_THREADED_CELLS
        learnt, *outcomes = thread_map(job, masks) if threaded else map(job, masks)
        model, series, guesses, long_gaps = learnt
        calibration, tallies = Calibration.fit(Trial.joined(outcomes), sample.dim)
        group = cls(model, calibration, long_gaps, tallies)
        return group, group._corrected(guesses, series, sample)

    def fill(self, readings: Readings, own: slice) -> Iterator[Fills]:
        """The gaps in the `own` rows, a bounded chunk at a time."""
        known = ~np.isnan(readings.values)
        load = np.cumsum((readings.dim - np.count_nonzero(known[own], axis=1)) ** 2) // CHUNK_LOAD
        cuts = own.start + 1 + np.flatnonzero(np.diff(load))
        for start, stop in pairwise([own.start, *cuts, own.stop]):
            if known[start:stop].all():
                continue
            low = start - self._margin(known[:start][::-1])
            chunk = readings.between(low, stop + self._margin(known[stop:]))
            series = self.model.series(chunk)
            fills = self._corrected(self.model.guess(series, chunk.clock), series, chunk)
            kept = slice(series.first[start - low], series.first[stop - low])
            yield Fills._make(field[kept] for field in fills)

    def _margin(self, known: Bools) -> int:
        """How many neighbouring rows matter: those up to each column's next reading, and more."""
        known = known[: self.model.design.reach]
        if not known.any(axis=0).all():
            return len(known)
        return min(int(known.argmax(axis=0).max()) + SETTLING_ROWS, len(known))

    def _corrected(self, guesses: Guesses, series: Series, readings: Readings) -> Fills:
        value, half = self.calibration.apply(guesses)
        fills = Fills(readings.position[series.row], series.column, value, half)
        if self.long_gaps:
            self._blend_long_gaps(fills, series, readings.clock)
        return fills

    def _blend_long_gaps(self, fills: Fills, series: Series, clock: Ints) -> None:
        """In place: far from a reading, the model's fills give way to the backtested ones."""
        design, lost = self.model.design, np.zeros(series.values.shape, bool)
        long = np.flatnonzero(series.lines.span > design.long_gap)
        lost.put(series.place[long], True)
        usual = self.model.usual(clock)
        for plan in self.long_gaps:
            gaps = long[series.column[long] == plan.column]
            rows = series.row[gaps]
            value, half, share = plan.fill(
                series.filled[rows], lost[rows], fills.position[gaps], design.reach
            )
            value += usual[rows, plan.column]
            fills.value[gaps] += share * (value - fills.value[gaps])
            fills.half[gaps] += share * (half - fills.half[gaps])


def _learn_from_all(
    sample: Readings, design: Design, ends: Ends
) -> tuple[Model, Series, Guesses, list[LongGaps]]:
    """The model, the sample as it has filled it, and what takes over in long gaps."""
    model, series = Model.learn(sample, design)
    guesses = model.guess(series, sample.clock)
    usual = model.usual(ends.clock)[np.arange(len(ends.column)), ends.column]
    ends = ends._replace(value=ends.value - usual)
    columns = np.unique(ends.column).tolist() if design.lags else []
    plans = (LongGaps.learn(series, sample.position, ends, column) for column in columns)
    return model, series, guesses, [plan for plan in plans if plan is not None]


def partition(values: Floats, lags: int) -> Iterator[Ints]:
    """Groups of related columns, narrow enough that the cost is linear in their number."""
    rest = np.arange(values.shape[1])
    groups = math.ceil(len(rest) * (lags + 1) / WIDEST_WINDOW)
    if groups > 1:
        columns = np.nan_to_num(values[:: 1 + len(values) // 2000].T, nan=0)
    for left in range(groups, 1, -1):
        likeness = np.abs(columns @ columns[rest[0]])[rest]
        nearest, size = rest[np.argsort(-likeness, kind="stable")], len(rest) // left
        yield np.sort(nearest[:size])
        rest = np.sort(nearest[size:])
    yield rest
