"""Columns that are filled from each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from covary.sensors.fill.autoregression import Autoregression
from covary.sensors.fill.calibration import Calibration, Tallies
from covary.sensors.fill.hiding import hidings
from covary.sensors.fill.learning import learn
from covary.sensors.fill.series import Series
from covary.sensors.fill.staleness import Staleness
from covary.sensors.fill.trial import SETTLING_ROWS, Guesses, Trial, reach
from covary.threads import thread_map
from covary.typing import Bools, Floats, Ints

WIDEST_WINDOW = 192
MOST_TRIALS = 10
CHUNK_LOAD = 1 << 21
"""The solver's memory goes with the squares of the rows' gap counts. This bounds their sum."""


@dataclass(frozen=True, eq=False)
class Group:
    """The model of some standardised columns, its corrections, and its test's tallies."""

    model: Autoregression
    floor: Floats
    """No fill is below it."""
    staleness: Staleness
    calibration: Calibration
    tallies: Tallies

    @classmethod
    def learn(
        cls, values: Floats, breaks: Bools, lags: int, floor: Floats, tested: Bools, trials: int
    ) -> Self:
        """Learn from all the values, beside at most so many trials on the `tested` columns."""
        dim = values.shape[1]

        def job(hidden: Bools | None) -> Any:
            if hidden is not None:
                return Trial.run(values, breaks, lags, floor, hidden)
            series = Series(values, breaks, lags)
            return learn(series, lags), Staleness.measure(series, reach(dim, lags))

        masks = hidings(np.isnan(values), tested, lags > 0, min(trials, MOST_TRIALS))
        (model, staleness), *outcomes = thread_map(job, chain([None], masks))
        trial = Trial.joined(outcomes)
        uses: list[Callable[[Trial, int], Any]] = [Calibration.fit, Tallies.of]
        calibration, tallies = thread_map(lambda use: use(trial, dim), uses)
        return cls(model, floor, staleness, calibration, tallies)

    def fill(
        self, values: Floats, breaks: Bools, own: slice
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For the gaps in the `own` rows: flat positions, fills and half intervals."""
        known, dim = ~np.isnan(values), values.shape[1]
        load = np.cumsum((dim - np.count_nonzero(known[own], axis=1)) ** 2) // CHUNK_LOAD
        cuts = own.start + 1 + np.flatnonzero(np.diff(load))
        for start, stop in pairwise([own.start, *cuts, own.stop]):
            if known[start:stop].all():
                continue
            low = start - self._margin(known[:start][::-1])
            high = stop + self._margin(known[stop:])
            series = Series(values[low:high], breaks[low:high], self.model.lags)
            fills, half = self.calibration.apply(Guesses.of(self.model, series, self.floor))
            if self.staleness.half.any():
                half = np.maximum(half, self.staleness.at(series.column, series.lines.distance))
            kept = slice(series.first[start - low], series.first[stop - low])
            yield series.place[kept] + (low - own.start) * dim, fills[kept], half[kept]

    def _margin(self, known: Bools) -> int:
        """How many neighbouring rows matter: those up to each column's next reading, and more."""
        known = known[: reach(known.shape[1], self.model.lags)]
        if not known.any(axis=0).all():
            return len(known)
        return min(int(known.argmax(axis=0).max()) + SETTLING_ROWS, len(known))


def partition(values: Floats, lags: int) -> Iterator[Ints]:
    """Groups of related columns, narrow enough that the cost is linear in their number."""
    rest = np.arange(values.shape[1])
    groups = -(-len(rest) * (lags + 1) // WIDEST_WINDOW)
    if groups > 1:
        lines = np.nan_to_num(values[:: 1 + len(values) // 2000].T, nan=0)
    for left in range(groups, 1, -1):
        likeness = np.abs(lines @ lines[rest[0]])[rest]
        nearest, size = rest[np.argsort(-likeness, kind="stable")], len(rest) // left
        yield np.sort(nearest[:size])
        rest = np.sort(nearest[size:])
    yield rest
