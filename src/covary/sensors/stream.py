"""Passing rows through a model, in any number of pieces, with the same outcome."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.kernels.monitor import VANISHED, follow_scores, follow_sensors
from covary.sensors.habits import NEVER, SHORTEST_RUN
from covary.sensors.levels import SPAN
from covary.sensors.model import Model
from covary.sensors.windows import HISTORY
from covary.tables import Block
from covary.tables.batches import NO_TIME
from covary.typing import Floats, Ints, Name

DRIFT = 3
"""A kind of run, beside those of `kernels.monitor`."""

MOVED_SEVERITY = 10.0
"""A constant that moves is infinitely surprising. Its rows score at least this times the limit."""


class Run(NamedTuple):
    """A stretch of one column. `value` is what it read, or for drift how far off it was at most."""

    kind: int
    column: int
    rows: int
    start_row: int
    start: int
    end_row: int
    end: int
    value: float = 0.0


class Alarm(NamedTuple):
    """An event that awaits its blame, with the rows up to its most surprising one."""

    event: Sequence[int]
    """As `kernels.monitor.follow_scores` keeps it."""
    score: float
    values: Floats
    stamps: Ints


class Stream:
    """Where a check stands. It holds a few rows, and whatever has begun and not yet ended."""

    def __init__(
        self, model: Model, limit: float, columns: tuple[Name, ...], after: "Stream | None"
    ) -> None:
        self.model, self.limit, self.columns, dim = model, limit, columns, len(columns)
        self.alarms: list[Alarm] = []
        self.runs: list[Run] = []
        self.rows: int = after.rows if after else 0
        self.values: Floats = after.values if after else np.full((HISTORY, dim), np.nan)
        self.stamps: Ints = after.stamps if after else np.full((HISTORY, 2), NO_TIME)
        self.held: Floats = after.held.copy() if after else np.zeros((3, dim))
        self.sensor_runs: Ints = (
            after.sensor_runs.copy() if after else np.zeros((3, dim, 5), np.int64)
        )
        self.drifting: dict[int, tuple[Run, float, int]] = dict(after.drifting) if after else {}
        self.memory: Floats = after.memory.copy() if after else np.zeros(3 + 2 * model.features.dim)
        self.event: Ints = after.event.copy() if after else np.zeros(8, np.int64)
        self.peak: tuple[Floats, Ints] = after.peak if after else (self.values, self.stamps)

    def advance(self, new: Floats, times: Ints | None, positions: Ints | int) -> Floats:
        """Take in rows and return their scores. What ends is added to `alarms` and `runs`."""
        model, columns, rows, old = self.model, self.columns, len(new), len(self.values)
        values = np.empty((old + rows, len(columns)))
        values[:old], values[old:] = self.values, new
        stamps = np.empty((old + rows, 2), np.int64)
        stamps[:old] = self.stamps
        stamps[old:, 0] = positions
        stamps[old:, 1] = NO_TIME if times is None else times

        overrides = np.empty(rows)
        ended = np.empty((2 * len(columns) * (rows // SHORTEST_RUN + 1), 7), np.int64)
        state = model.bounds, model.patience, self.held, self.sensor_runs
        count = follow_sensors(values[old:], stamps[old:], *state, overrides, ended)
        if count < 0:
            Block(new, start=self.rows).require_finite(columns)
        if count:
            self.runs += (Run(*run) for run in ended[:count].tolist())

        windows = model.features.windows(values, stamps, rows)
        scores = model.detector.scores(windows)
        scores /= model.typical
        if overridden := np.count_nonzero(overrides):
            scores[np.isnan(overrides)] = np.nan
        self._follow_scores(scores, windows.cells, values, stamps)
        if overridden:
            scores = np.maximum(scores, overrides * MOVED_SEVERITY * self.limit)

        waiting = self.rows % SPAN
        if spans := (waiting + rows) // SPAN:
            whole = slice(old - waiting, old - waiting + spans * SPAN)
            self._follow_drift(values[whole], stamps[whole])
        self.rows += rows
        kept = max(self.rows % SPAN, HISTORY)
        self.values, self.stamps = values[-kept:], stamps[-kept:]
        return scores

    def open_alarms(self) -> list[Alarm]:
        return [Alarm(self.event.tolist(), self.memory[1], *self.peak)] if self.event[0] else []

    def open_runs(self, absent: list[int]) -> list[Run]:
        """The runs that are long enough to report and have not ended. An `absent` column has
        vanished at once, unless it was empty all along.
        """
        needed = np.vstack([self.model.patience, np.ones(len(self.columns), np.int64)])
        needed[VANISHED, [j for j in absent if needed[VANISHED, j] < NEVER]] = 1
        runs = [
            Run(kind, column, *self.sensor_runs[kind, column].tolist(), self.held[kind, column])
            for kind, column in np.argwhere(self.sensor_runs[:, :, 0] >= needed).tolist()
        ]
        return runs + [run for run, evidence, _ in self.drifting.values() if evidence >= 1]

    def _follow_scores(self, scores: Floats, cells: Floats, values: Floats, stamps: Ints) -> None:
        def peak(index: int) -> tuple[Floats, Ints]:
            rows = slice(index - HISTORY, index + 1)
            return self.peak if index < 0 else (values[rows].copy(), stamps[rows].copy())

        ended = np.empty((len(scores), 8), np.int64), np.empty(len(scores))
        self.event[6] = -1
        model = self.model
        settings = model.features.reach, model.serial, model.bands, model.edge_score, self.limit
        for k in range(
            follow_scores(scores, cells, stamps, *settings, self.memory, self.event, *ended)
        ):
            event = ended[0][k].tolist()
            self.alarms.append(Alarm(event, ended[1][k], *peak(event[6])))
        if self.event[0]:
            self.peak = peak(self.event[6])

    def _follow_drift(self, values: Floats, stamps: Ints) -> None:
        """A drift ends once its column has been back in place for two spans."""
        levels = self.model.levels
        evidence, offsets = levels.drift(values, self.model.drift_limits)
        for j in {*np.flatnonzero(evidence.any(axis=0)).tolist(), *self.drifting}:
            run, total, quiet = self.drifting.pop(j, (None, 0.0, 0))
            for span, more in enumerate(evidence[:, j].tolist()):
                if more:
                    first, last = stamps[[span * SPAN, (span + 1) * SPAN - 1]].tolist()
                    run = run or Run(DRIFT, int(levels.columns[j]), 0, *first, *last)
                    value = max(run.value, float(offsets[span, j]), key=abs)
                    run = run._replace(end_row=last[0], end=last[1], value=value)
                    total, quiet = total + more, 0
                elif run and (quiet := quiet + 1) >= (2 if total >= 1 else 1):
                    self.runs += [run] if total >= 1 else []
                    run, total = None, 0.0
            if run:
                self.drifting[j] = run, total, quiet
