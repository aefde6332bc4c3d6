"""Passing rows through a model, in any number of pieces, with the same outcome."""

from typing import NamedTuple

import numpy as np

from covary.kernels import runs as kernels
from covary.kernels.runs import FROZEN, POSITION, ROWS, RUN_FIELDS, TIME, VANISHED
from covary.sensors.column import NEVER, SHORTEST_RUN
from covary.sensors.drift import SPAN, drift_in
from covary.sensors.features import HISTORY
from covary.sensors.model import Model
from covary.tables import Block
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Ints, Name

DRIFT = kernels.MOVED + 1
"""One more kind of run."""

MOVED_SEVERITY = 10.0
"""A constant that moves is infinitely surprising. Its rows score at least this times the limit."""


class Extent(NamedTuple):
    """How many rows something took, and the stamps of the first and the last."""

    rows: int
    start_row: int
    start: int
    end_row: int
    end: int


class Run(NamedTuple):
    """A stretch of one column. `value` is what it read, or for drift how far off it was at most."""

    kind: int
    column: int
    extent: Extent
    value: float = 0.0


class Rows(NamedTuple):
    values: Floats
    stamps: Ints


class Alarm(NamedTuple):
    """An event that awaits its blame."""

    extent: Extent
    score: float
    leader: int
    """The feature that jumped out of its band at the peak, or -1."""
    peak: Rows
    """The most surprising row, after the few that its window needs."""


class _Drifting(NamedTuple):
    run: Run
    evidence: float
    quiet_spans: int


class Stream:
    """Where a check stands. It holds a few rows, and whatever has begun and not yet ended."""

    def __init__(
        self, model: Model, limit: float, columns: tuple[Name, ...], after: "Stream | None"
    ) -> None:
        self.model, self.limit, self.columns = model, limit, columns
        self.ended_alarms: list[Alarm] = []
        self.ended_runs: list[Run] = []
        if after is None:
            dim = len(columns)
            self.rows: int = 0
            self._recent: Rows = Rows(
                np.full((HISTORY, dim), np.nan), np.full((HISTORY, 2), NO_TIME)
            )
            self._peak: Rows = self._recent
            self._runs: Ints = np.zeros((DRIFT, dim, RUN_FIELDS), np.int64)
            self._held: Floats = np.zeros((DRIFT, dim))
            self._memory: Floats = model.smoother.new_memory()
            self._event: Ints = np.zeros(kernels.EVENT_FIELDS, np.int64)
            self._records: Floats = np.zeros(2)
            self._drifting: dict[int, _Drifting] = {}
        else:  # What the kernels write to is copied, so that `after` stays as it is.
            self.rows, self._recent, self._peak = after.rows, after._recent, after._peak
            self._runs, self._held = after._runs.copy(), after._held.copy()
            self._memory, self._event = after._memory.copy(), after._event.copy()
            self._records, self._drifting = after._records.copy(), after._drifting.copy()
        self.first_row = self.rows

    def advance(self, new: Floats, times: Ints | None, positions: Ints | int) -> Floats:
        """Take in rows and return their scores. What ends joins `ended_alarms` or `ended_runs`."""
        model, old, rows = self.model, len(self._recent.values), len(new)
        values = np.empty((old + rows, len(self.columns)))
        values[:old], values[old:] = self._recent.values, new
        stamps = np.empty((old + rows, 2), np.int64)
        stamps[:old] = self._recent.stamps
        stamps[old:, POSITION] = positions
        stamps[old:, TIME] = NO_TIME if times is None else times

        moves = self._follow_columns(values[old:], stamps[old:])
        unusual = np.count_nonzero(moves)
        windows, fresh = model.features.windows(values, stamps, rows)
        surprises = model.detector.surprises(windows) / model.typical
        if unusual:
            surprises[np.isnan(moves)] = np.nan
        if model.features.serial:
            scores, leaders = model.smoother.scores(surprises, windows.cells, fresh, self._memory)
        else:
            scores, leaders = surprises, np.full(rows, -1)
        self._follow_alarms(scores, surprises, leaders, fresh, values, stamps)

        waiting = self.rows % SPAN
        if spans := (waiting + rows) // SPAN:
            whole = slice(old - waiting, old - waiting + spans * SPAN)
            self._follow_drift(values[whole], stamps[whole])
        self.rows += rows
        kept = max(self.rows % SPAN, HISTORY)
        self._recent = Rows(values[-kept:], stamps[-kept:])
        return np.maximum(scores, moves * MOVED_SEVERITY * self.limit) if unusual else scores

    def open_alarms(self) -> list[Alarm]:
        if not self._event[ROWS]:
            return []
        return [_alarm(self._event, self._records[kernels.HIGHEST], self._peak)]

    def open_runs(self, absent: list[int]) -> list[Run]:
        """The runs that are long enough to report and have not ended. An `absent` column has
        vanished at once, unless it was empty all along.
        """
        bounds, needed = self.model.bounds, np.ones(self._held.shape, np.int64)
        pinned = (self._held[FROZEN] == bounds.low) | (self._held[FROZEN] == bounds.high)
        needed[FROZEN] = np.where(pinned, bounds.pinned_after, bounds.frozen_after)
        needed[VANISHED] = bounds.vanished_after
        needed[VANISHED, [j for j in absent if bounds.vanished_after[j] < NEVER]] = 1
        runs = [
            Run(kind, j, Extent(*self._runs[kind, j].tolist()), float(self._held[kind, j]))
            for kind, j in np.argwhere(self._runs[:, :, ROWS] >= needed).tolist()
        ]
        return runs + [drift.run for drift in self._drifting.values() if drift.evidence >= 1]

    def _follow_columns(self, values: Floats, stamps: Ints) -> Floats:
        """For each row: 1 if a constant moved, NaN if it is empty, and otherwise 0."""
        most = 2 * len(self.columns) * (len(values) // SHORTEST_RUN + 1)
        moves, ended = np.empty(len(values)), np.empty((most, 2 + RUN_FIELDS), np.int64)
        count = kernels.follow_columns(
            values, stamps, *self.model.bounds, self._runs, self._held, moves, ended
        )
        if count < 0:
            first = int(np.isinf(values).any(axis=1).argmax())
            Block(values[first:], start=stamps[first, POSITION]).require_finite(self.columns)
        if count:
            lines = ended[:count].tolist()
            self.ended_runs += (Run(kind, j, Extent(*extent)) for kind, j, *extent in lines)
        return moves

    def _follow_alarms(
        self,
        scores: Floats,
        surprises: Floats,
        leaders: Ints,
        fresh: Bools,
        values: Floats,
        stamps: Ints,
    ) -> None:
        old = len(values) - len(scores)

        def peak_of(event: Ints) -> Rows:
            if event[kernels.PEAK] < 0:
                return self._peak
            end = old + event[kernels.PEAK] + 1
            return Rows(
                values[end - HISTORY - 1 : end].copy(), stamps[end - HISTORY - 1 : end].copy()
            )

        ended = np.empty((len(scores), kernels.EVENT_FIELDS), np.int64)
        highest = np.empty(len(scores))
        rows = scores, surprises, leaders, fresh, stamps[old:]
        count = kernels.follow_alarms(*rows, self.limit, self._event, self._records, ended, highest)
        for k in range(count):
            self.ended_alarms.append(_alarm(ended[k], highest[k], peak_of(ended[k])))
        if self._event[ROWS]:
            self._peak = peak_of(self._event)

    def _follow_drift(self, values: Floats, stamps: Ints) -> None:
        """A drift ends once its column has been back in place for two spans."""
        levels = self.model.levels
        evidence, offsets = drift_in(values, levels, self.model.drift_limits)
        for j in {*np.flatnonzero(evidence.any(axis=0)).tolist(), *self._drifting}:
            run, total, quiet_spans = self._drifting.pop(j, (None, 0.0, 0))
            for span, more in enumerate(evidence[:, j].tolist()):
                if more:
                    first, last = stamps[[span * SPAN, (span + 1) * SPAN - 1]].tolist()
                    run = run or Run(DRIFT, int(levels.columns[j]), Extent(0, *first, *last))
                    extent = run.extent._replace(end_row=last[POSITION], end=last[TIME])
                    furthest = max(run.value, float(offsets[span, j]), key=abs)
                    run = run._replace(extent=extent, value=furthest)
                    total, quiet_spans = total + more, 0
                elif run and total >= 1 and not quiet_spans:
                    quiet_spans = 1
                elif run:
                    self.ended_runs += [run] if total >= 1 else []
                    run, total = None, 0.0
            if run:
                self._drifting[j] = _Drifting(run, total, quiet_spans)


def _alarm(event: Ints, score: float, peak: Rows) -> Alarm:
    return Alarm(
        Extent(*event[:RUN_FIELDS].tolist()), float(score), int(event[kernels.LEADER]), peak
    )
