"""The outcome of a check. Blame is worked out when the events are first asked for."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from covary.display import counted, html_table
from covary.sensors.monitor.checking.blame import Blame, blame
from covary.sensors.monitor.checking.episodes import (
    EVENT_COLUMNS,
    FINDING_COLUMNS,
    Episode,
    Event,
    Finding,
    as_frame,
    in_words,
)
from covary.sensors.monitor.checking.rows import Extent, Run
from covary.sensors.monitor.checking.stream import MOVED_SEVERITY, Stream
from covary.sensors.monitor.checking.trackers import Alarms
from covary.sensors.monitor.model.baseline import sharing
from covary.sensors.timeline import as_datetime
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Name


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The scores of some rows, and the events and findings that went on during them."""

    score: Floats
    """About 1 for an ordinary row, and NaN for an empty one."""
    alarm: Bools
    """Whether each row's score is over the limit."""
    stream: Stream
    absent: list[int]
    """The columns that these rows came without."""
    package: str
    """Where the rows' type is from, which decides that of the tables."""
    unwanted: frozenset[int] = frozenset()
    """The columns that were left out on purpose, and so have not vanished."""

    @property
    def limit(self) -> float:
        return self.stream.alarms.limit

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.stream.columns

    @cached_property
    def events(self) -> Any:
        """`event_list` as a table: pandas or Arrow if the rows came so, and otherwise Polars."""
        return as_frame(self.event_list, EVENT_COLUMNS, self.package)

    @cached_property
    def findings(self) -> Any:
        """`finding_list` as a table."""
        return as_frame(self.finding_list, FINDING_COLUMNS, self.package)

    @cached_property
    def event_list(self) -> tuple[Event, ...]:
        """The events, in time order."""
        events: list[Event] = []
        ongoing = self.stream.alarms.ongoing
        if alarms := self.stream.ended_alarms + ([ongoing] if ongoing else []):
            blames = blame(self.stream.model, [each.peak for each in alarms], self.limit)
            events += map(self._event, alarms, blames, strict=True)
        moves = [run for run in self._ongoing_runs if run.kind == "moved"]
        events += map(self._move, _together(moves))
        return tuple(sorted(events, key=_chronologically))

    @cached_property
    def finding_list(self) -> tuple[Finding, ...]:
        """Frozen, drifting, vanished and duplicate sensors, in time order."""
        still = [run for run in self._ongoing_runs if run.kind != "moved"]
        findings = [self._finding(runs, False) for runs in _together(self.stream.ended_runs)]
        findings += (self._finding(runs, True) for runs in _together(still))
        findings.sort(key=_chronologically)
        return (*findings, *self._duplicates())

    def __repr__(self) -> str:
        return (
            f"Check({counted(len(self.score), 'row')}, {int(self.alarm.sum()):,} in alarm, "
            f"{counted(len(self.event_list), 'event')}, "
            f"{counted(len(self.finding_list), 'finding')})"
        )

    def _repr_html_(self) -> str:
        def table(caption: str, episodes: Sequence[Episode], names: Sequence[str]) -> str:
            records = [episode.record() for episode in episodes]
            return html_table(caption, {name: [row[name] for row in records] for name in names})

        events = table(
            repr(self), self.event_list, ("start", "end", "severity", "sensors", "share")
        )
        return events + table("Findings", self.finding_list, ("kind", "start", "end", "detail"))

    @cached_property
    def _ongoing_runs(self) -> list[Run]:
        runs = self.stream.runs.ongoing(self.absent) + self.stream.drifts.ongoing()
        return [run for run in runs if run.kind != "vanished" or run.column not in self.unwanted]

    def _event(self, alarms: Alarms, blamed: Blame) -> Event:
        extent, rows = alarms.extent, alarms.peak.rows
        columns = [self.stream.model.features.columns.item(j) for j in blamed.features]
        observed = [
            rows.values.item(-1 - lag, j) for lag, j in zip(blamed.lags, columns, strict=True)
        ]
        peak = len(rows.values) - 1 - (blamed.lags[0] if columns else 0)
        peak_row, peak_time = rows.stamp(peak)
        if extent.start_row in rows.positions[peak + 1 :].tolist():  # The score came a little late.
            extent = extent._replace(start_row=peak_row, start=peak_time)
        return Event(
            **self._episode(extent, columns, ongoing=alarms is self.stream.alarms.ongoing),
            peak_row=peak_row,
            rows=extent.rows,
            severity=alarms.score / self.limit,
            share=blamed.share,
            observed=tuple(observed),
            expected=tuple(map(operator.sub, observed, blamed.errors, strict=True)),
        )

    def _move(self, runs: list[Run]) -> Event:
        """All the moves of a column that had been constant are one event."""
        extent, columns = runs[0].extent, [run.column for run in runs]
        return Event(
            **self._episode(extent, columns, ongoing=True),
            peak_row=extent.start_row,
            rows=extent.rows,
            severity=MOVED_SEVERITY,
            share=1.0,
            observed=tuple(run.value for run in runs),
            expected=tuple(self.stream.model.bounds.low[columns].tolist()),
        )

    def _finding(self, runs: list[Run], ongoing: bool) -> Finding:
        kind, _, extent, value = runs[0]
        episode = self._episode(extent, [run.column for run in runs], ongoing)
        names = in_words(episode["sensors"])
        if kind == "frozen":
            detail = f"{names} did not change in {extent.rows:,} readings"
            return Finding(**episode, kind="frozen", detail=detail)
        if kind == "vanished":
            detail = f"{names} gave no reading in {extent.rows:,} rows"
            return Finding(**episode, kind="vanished", detail=detail)
        size, side = float(f"{abs(value):.3g}"), "above" if value > 0 else "below"
        detail = f"{names} drifted as far as {size:g} {side} the expected level"
        return Finding(**episode, kind="drift", detail=detail)

    def _duplicates(self) -> Iterator[Finding]:
        """The columns that were copies in the normal rows. A stream is told only at its start."""
        model, rows = self.stream.model, len(self.score)
        for group in sharing(model.copies) if rows and not self.stream.first_row else []:
            extent = Extent(rows, 0, NO_TIME, rows - 1, NO_TIME)
            episode = self._episode(extent, model.features.columns[group], ongoing=False)
            detail = f"{in_words(episode['sensors'])} are copies of each other"
            yield Finding(**episode, kind="duplicate", detail=detail)

    def _episode(self, extent: Extent, columns: Iterable[int], ongoing: bool) -> dict[str, Any]:
        """The fields that events and findings share."""
        return {
            "start_row": extent.start_row,
            "end_row": extent.end_row,
            "start": as_datetime(extent.start),
            "end": as_datetime(extent.end),
            "sensors": tuple(self.columns[j] for j in columns),
            "ongoing": ongoing,
        }


def _together(runs: list[Run]) -> list[list[Run]]:
    """Columns that stop or move over the very same rows do so for one reason. Each drift has its
    own size, though, and so stands alone.
    """
    groups = defaultdict(list)
    for run in sorted(runs):
        groups[run.kind, run.extent, run.column if run.kind == "drift" else None].append(run)
    return list(groups.values())


def _chronologically(episode: Episode) -> tuple[Any, ...]:
    names = [(isinstance(name, str), name) for name in episode.sensors]
    return str(episode.start), episode.start_row, names
