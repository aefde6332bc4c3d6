"""Three trackers follow what has begun and not yet ended: runs, alarms and drifts.

Each takes rows in time order, in pieces of any size, and returns what ended in them. `continued`
gives a tracker that goes on from the same point and leaves the first as it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.kernels.runs import FROZEN, ROWS, RUN_FIELDS, VANISHED, follow_columns
from covary.sensors.monitor.checking.rows import Extent, Rows, Run
from covary.sensors.monitor.model.bounds import NEVER, SHORTEST_RUN, Bounds
from covary.sensors.monitor.model.drift import SPAN, Drift
from covary.sensors.monitor.model.features import MOST_LAGS
from covary.tables import Block
from covary.typing import Bools, Floats, Ints, Name

_RUN_KINDS = "frozen", "vanished", "moved"  # In the kernel's order.
_MOST_QUIET_ROWS = 4


@dataclass(slots=True)
class RunTracker:
    """Each column's current run of one value, of gaps, and of moves from its constant."""

    bounds: Bounds
    runs: Ints
    """(kinds, columns, the fields of an `Extent`)"""
    held: Floats
    """(kinds, columns): each run's value."""

    @classmethod
    def new(cls, bounds: Bounds) -> RunTracker:
        shape = len(_RUN_KINDS), len(bounds.low)
        return cls(bounds, np.zeros((*shape, RUN_FIELDS), np.int64), np.zeros(shape))

    def continued(self) -> RunTracker:
        return RunTracker(self.bounds, self.runs.copy(), self.held.copy())

    def follow(self, rows: Rows, columns: tuple[Name, ...]) -> tuple[list[Run], Floats]:
        """The runs that ended; and for each row, 1 if a constant moved, NaN if it is empty, and
        otherwise 0. The readings of frozen sensors are made gaps, in place.
        """
        values, positions, times = rows
        most = 2 * values.shape[1] * (len(values) // SHORTEST_RUN + 1)
        moves, ended = np.empty(len(values)), np.empty((most, 2 + RUN_FIELDS), np.int64)
        count = follow_columns(
            values, positions, times, *self.bounds, self.runs, self.held, moves, ended
        )
        if count < 0:
            first = int(np.isinf(values).any(axis=1).argmax())
            Block(values[first:], start=positions[first]).require_finite(columns)
        lines = ended[:count].tolist() if count else []
        return [Run(_RUN_KINDS[kind], j, Extent(*extent)) for kind, j, *extent in lines], moves

    def ongoing(self, absent: list[int]) -> list[Run]:
        """The runs that are long enough to report. An `absent` column has vanished at once, unless
        it was empty all along.
        """
        bounds, needed = self.bounds, np.ones(self.held.shape, np.int64)
        pinned = (self.held[FROZEN] == bounds.low) | (self.held[FROZEN] == bounds.high)
        needed[FROZEN] = np.where(pinned, bounds.pinned_after, bounds.frozen_after)
        needed[VANISHED] = bounds.vanished_after
        if absent:
            needed[VANISHED, [j for j in absent if bounds.vanished_after[j] < NEVER]] = 1
        kinds, columns = (self.runs[:, :, ROWS] >= needed).nonzero()
        return [
            Run(_RUN_KINDS[kind], j, Extent(*self.runs[kind, j].tolist()), self.held.item(kind, j))
            for kind, j in zip(kinds.tolist(), columns.tolist(), strict=True)
        ]


class Scored(NamedTuple):
    """What is known of each new row once it has its score."""

    scores: Floats
    surprises: Floats
    jumpers: Ints
    """The feature that jumped out of its band, or -1."""
    windows: Floats
    fresh: Bools
    """Whether a long break in time came before it."""


class Peak(NamedTuple):
    """The most surprising row of an event, which is what blame goes by."""

    surprise: float
    jumper: int
    window: Floats
    rows: Rows
    """The row itself, after those that its window reaches back over."""


class Alarms(NamedTuple):
    """An event that awaits its blame."""

    extent: Extent
    score: float
    """The highest."""
    peak: Peak

    def followed_by(self, later: Alarms) -> Alarms:
        extent = Extent(self.extent.rows + later.extent.rows, *self.extent[1:3], *later.extent[3:])
        peak = later.peak if later.peak.surprise > self.peak.surprise else self.peak
        return Alarms(extent, max(self.score, later.score), peak)


@dataclass(slots=True)
class AlarmTracker:
    """Gathers the rows over the limit into events, each until a few quiet rows or a long break."""

    limit: float
    ongoing: Alarms | None = None
    quiet_rows: int = 0
    """Since the last alarm."""

    def continued(self, limit: float) -> AlarmTracker:
        return AlarmTracker(limit, self.ongoing, self.quiet_rows)

    def follow(self, rows: Rows, scored: Scored) -> list[Alarms]:
        """`rows` are the scored ones, after a few earlier ones."""
        (over,) = (scored.scores > self.limit).nonzero()
        if self.ongoing is None and not len(over):
            return []
        # Each alarm, and then the last row, is held against the alarm before it.
        breaks = scored.fresh.cumsum()
        turns = np.concatenate(([-1 - self.quiet_rows], over, [len(breaks) - 1]))
        periods = np.concatenate(([0], breaks[over], breaks[-1:]))
        apart = (turns[1:] - turns[:-1] > _MOST_QUIET_ROWS + 1) | (periods[1:] > periods[:-1])

        starts = np.concatenate(([0], apart[1:-1].nonzero()[0] + 1))
        events = _gathered(rows, scored, over, starts) if len(over) else []
        if self.ongoing is not None:
            if events and not apart[0]:
                events[0] = self.ongoing.followed_by(events[0])
            else:
                events.insert(0, self.ongoing)
        self.ongoing = None if apart[-1] else events.pop()
        self.quiet_rows = int(turns[-1] - turns[-2])
        return events


def _gathered(rows: Rows, scored: Scored, over: Ints, starts: Ints) -> list[Alarms]:
    """The rows that are `over` the limit, as events that begin at these `starts` among them."""
    earlier, stops = len(rows.values) - len(scored.scores), np.append(starts[1:], len(over))
    counts, first, last = stops - starts, earlier + over[starts], earlier + over[stops - 1]
    ends = rows.positions[first], rows.times[first], rows.positions[last], rows.times[last]
    extents = map(Extent, counts.tolist(), *(each.tolist() for each in ends), strict=True)

    at = over[np.lexsort((-scored.surprises[over], starts.repeat(counts)))[starts]]
    around = earlier + at[:, None] + np.arange(-MOST_LAGS, 1)
    nearby = map(Rows, rows.values[around], rows.positions[around], rows.times[around], strict=True)
    surprises, jumpers = scored.surprises[at].tolist(), scored.jumpers[at].tolist()
    peaks = map(Peak, surprises, jumpers, scored.windows[at], nearby, strict=True)
    highest = np.maximum.reduceat(scored.scores[over], starts).tolist()
    return list(map(Alarms, extents, highest, peaks, strict=True))


class _Drifting(NamedTuple):
    run: Run
    evidence: float
    last_span: int

    def is_over_by(self, span: int) -> bool:
        """A drift ends after two quiet spans. Evidence that is not yet one lapses after one."""
        return span - self.last_span > (2 if self.evidence >= 1 else 1)


@dataclass(slots=True)
class DriftTracker:
    """Adds up each column's evidence of drift over spans that follow each other."""

    columns: Ints
    """The varying ones."""
    drifting: dict[int, _Drifting]
    spans: int = 0

    def continued(self) -> DriftTracker:
        return DriftTracker(self.columns, self.drifting.copy(), self.spans)

    def follow(self, rows: Rows, drift: Drift) -> list[Run]:
        """`rows` begin with the drift's first span."""
        over = []
        for span, j in np.argwhere(drift.evidence).tolist():
            if j in self.drifting and self.drifting[j].is_over_by(self.spans + span):
                over.append(self.drifting.pop(j))
            first, last = rows.stamp(span * SPAN), rows.stamp((span + 1) * SPAN - 1)
            evidence, offset = drift.evidence.item(span, j), drift.offsets.item(span, j)
            if so_far := self.drifting.get(j):
                first, evidence = so_far.run.extent[1:3], evidence + so_far.evidence
                offset = max(so_far.run.value, offset, key=abs)
            run = Run("drift", self.columns.item(j), Extent(0, *first, *last), offset)
            self.drifting[j] = _Drifting(run, evidence, self.spans + span)
        self.spans += len(drift.evidence)
        lapsed = [j for j, so_far in self.drifting.items() if so_far.is_over_by(self.spans)]
        over += map(self.drifting.pop, lapsed)
        return [each.run for each in over if each.evidence >= 1]

    def ongoing(self) -> list[Run]:
        return [each.run for each in self.drifting.values() if each.evidence >= 1]
