"""Passing rows through a model, in any number of pieces, with the same outcome.

A piece is admitted, measured and concluded. The first and last steps carry state from piece to
piece, so they go in order. Measuring is most of the work and needs no state, so it runs on threads.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from covary.sensors.monitor.checking.rows import Rows, Run
from covary.sensors.monitor.checking.trackers import (
    Alarms,
    AlarmTracker,
    DriftTracker,
    RunTracker,
    Scored,
)
from covary.sensors.monitor.model import Model
from covary.sensors.monitor.model.drift import SPAN, Drift, drift_in
from covary.sensors.monitor.model.features import HISTORY
from covary.tables.batches import NO_TIME
from covary.threads import thread_map
from covary.typing import Bools, Floats, Name

MOVED_SEVERITY = 10.0
"""A constant that moves is infinitely surprising. Its rows score at least this times the limit."""


class _Admitted(NamedTuple):
    rows: Rows
    """The new ones, after a few earlier ones."""
    moves: Floats
    """For each new row: 1 if a constant moved, NaN if it is empty, and otherwise 0."""
    span_start: int
    """Where, in `rows`, the first span begins that has not been judged for drift."""


class _Measured(NamedTuple):
    piece: _Admitted
    windows: Floats
    fresh: Bools
    surprises: Floats
    drift: Drift | None


@dataclass(slots=True)
class Stream:
    """Where a check stands: its last few rows, what is still going on, and what has ended."""

    model: Model
    columns: tuple[Name, ...]
    first_row: int
    """How many rows came before this check."""
    rows: int
    recent: Rows
    memory: Floats
    """The smoother's."""
    runs: RunTracker
    alarms: AlarmTracker
    drifts: DriftTracker
    ended_alarms: list[Alarms] = field(default_factory=list)
    ended_runs: list[Run] = field(default_factory=list)

    @classmethod
    def new(cls, model: Model, limit: float, columns: tuple[Name, ...]) -> Stream:
        unknown = np.full(HISTORY, NO_TIME)
        recent = Rows(np.full((HISTORY, len(columns)), np.nan), unknown, unknown)
        drifts = DriftTracker(model.baseline.columns, {})
        trackers = RunTracker.new(model.bounds), AlarmTracker(limit), drifts
        return cls(model, columns, 0, 0, recent, model.smoother.new_memory(), *trackers)

    def continued(self, limit: float) -> Stream:
        """The stream for the next check. This one stays as it is."""
        trackers = self.runs.continued(), self.alarms.continued(limit), self.drifts.continued()
        rows, memory = self.rows, self.memory.copy()
        return Stream(self.model, self.columns, rows, rows, self.recent, memory, *trackers)

    @staticmethod
    def joined(streams: list[Stream]) -> Stream:
        """Streams that each continued the one before, as that of a single check."""
        return replace(
            streams[-1],
            first_row=streams[0].first_row,
            ended_alarms=[alarms for stream in streams for alarms in stream.ended_alarms],
            ended_runs=[run for stream in streams for run in stream.ended_runs],
        )

    def score(self, piece: Rows) -> Floats:
        return self._conclude(self._measure(self._admit(piece)))

    def score_all(self, pieces: Iterable[Rows]) -> Iterator[Floats]:
        return map(self._conclude, thread_map(self._measure, map(self._admit, pieces)))

    def _admit(self, piece: Rows) -> _Admitted:
        earlier = len(self.recent.values)
        values = np.empty((earlier + len(piece.values), len(self.columns)))
        values[:earlier], values[earlier:] = self.recent.values, piece.values
        positions = np.concatenate((self.recent.positions, piece.positions))
        rows = Rows(values, positions, np.concatenate((self.recent.times, piece.times)))
        ended, moves = self.runs.follow(rows.between(earlier), self.columns)
        self.ended_runs += ended
        span_start = earlier - self.rows % SPAN
        self.rows += len(moves)
        self.recent = rows.between(-max(self.rows % SPAN, HISTORY))
        return _Admitted(rows, moves, span_start)

    def _measure(self, piece: _Admitted) -> _Measured:
        model, (values, _, times) = self.model, piece.rows
        windows, fresh = model.features.windows(values, times, len(piece.moves))
        surprises = model.detector.surprises(windows) / model.typical
        drift = None
        if len(values) - piece.span_start >= SPAN:
            drift = drift_in(values[piece.span_start :], model.baseline, model.drift_limits)
        return _Measured(piece, windows.cells, fresh, surprises, drift)

    def _conclude(self, measured: _Measured) -> Floats:
        (rows, moves, span_start), windows, fresh, surprises, drift = measured
        if unusual := np.count_nonzero(moves):
            surprises[np.isnan(moves)] = np.nan
        if self.model.features.serial:
            scores, jumpers = self.model.smoother.scores(surprises, windows, fresh, self.memory)
        else:
            scores, jumpers = surprises, np.full(len(surprises), -1)
        scored = Scored(scores, surprises, jumpers, windows, fresh)
        self.ended_alarms += self.alarms.follow(rows, scored)
        if drift is not None:
            self.ended_runs += self.drifts.follow(rows.between(span_start), drift)
        if unusual:
            return np.maximum(scores, moves * MOVED_SEVERITY * self.alarms.limit)
        return scores
