"""Columns that are filled from each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from covary.sensors.fill.autoregression import Autoregression
from covary.sensors.fill.calibration import Calibration, Trial, hidings
from covary.threads import thread_map
from covary.typing import Bools, Floats, Ints

WIDEST_WINDOW = 192
SETTLING_ROWS = 128
"""After this many rows of readings, what lies beyond them no longer changes a fill."""
_CHUNK_LOAD = 1 << 21


@dataclass(frozen=True, eq=False)
class Group:
    """The model of some standardised columns, the size of its intervals, and its test's tallies."""

    model: Autoregression
    calibration: Calibration
    tallies: Floats

    @classmethod
    def learn(
        cls, values: Floats, breaks: Bools, lags: int, floor: Floats, tested: Bools, most: int
    ) -> Self:
        """Learn from all the values, beside at `most` so many trials. No fill is below `floor`."""

        def job(hidden: Bools | None) -> Any:
            if hidden is None:
                return Autoregression.learn(values, breaks, lags)
            return Trial.run(values, breaks, lags, floor, hidden)

        masks = hidings(np.isnan(values), tested, lags > 0, most)
        *trials, model = thread_map(job, [*masks, None])
        trial = Trial(*(np.concatenate(parts, axis=-1) for parts in zip(*trials, strict=True)))
        return cls(model, Calibration.fit(trial, len(floor)), trial.tallies(len(floor)))

    def fill(
        self, values: Floats, breaks: Bools, own: slice
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For the gaps in the `own` rows: flat positions, fills and half intervals."""
        known, dim = ~np.isnan(values), values.shape[1]
        # The solver's memory goes with the squares of the rows' gap counts, so cut by those.
        load = np.cumsum((dim - np.count_nonzero(known[own], axis=1)) ** 2) // _CHUNK_LOAD
        cuts = own.start + 1 + np.flatnonzero(np.diff(load))
        for start, stop in pairwise([own.start, *cuts, own.stop]):
            if known[start:stop].all():
                continue
            low, high = start - self._margin(known[:start][::-1]), stop + self._margin(known[stop:])
            place, mean, std, traits = self.model.complete(values[low:high], breaks[low:high])
            kept = slice(*np.searchsorted(place, [(start - low) * dim, (stop - low) * dim]))
            half = std[kept] * self.calibration.multiples(traits[:, kept])
            yield place[kept] + (low - own.start) * dim, mean[kept], half

    def _margin(self, known: Bools) -> int:
        """How many neighbouring rows matter: those up to each column's next reading, and more."""
        known = known[: reach(known.shape[1], self.model.lags)]
        return min(known.argmax(axis=0).max() + SETTLING_ROWS, len(known)) if len(known) else 0


def reach(dim: int, lags: int) -> int:
    """The furthest that a fill looks along the rows."""
    return int(np.clip((1 << 22) // dim**2, 2 * SETTLING_ROWS, 2048)) if lags else 0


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
