"""The outcome of a check. Blame is worked out when the events are first asked for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from covary.display import html_table
from covary.kernels.runs import FROZEN, MOVED, POSITION, TIME, VANISHED
from covary.sensors.blame import blame
from covary.sensors.events import (
    EVENT_COLUMNS,
    FINDING_COLUMNS,
    Episode,
    Event,
    Finding,
    as_frame,
    in_words,
)
from covary.sensors.levels import sharing
from covary.sensors.stream import DRIFT, MOVED_SEVERITY, Alarm, Extent, Run, Stream
from covary.sensors.timeline import as_datetime
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Ints, Name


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

    @property
    def limit(self) -> float:
        return self.stream.limit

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
        events = [self._event(alarm, False) for alarm in self.stream.ended_alarms]
        events += (self._event(alarm, True) for alarm in self.stream.open_alarms())
        moves = [run for run in self.stream.open_runs(self.absent) if run.kind == MOVED]
        events += map(self._move, _together(moves))
        return tuple(sorted(events, key=_chronologically))

    @cached_property
    def finding_list(self) -> tuple[Finding, ...]:
        """Frozen, drifting, vanished and duplicate sensors, in time order."""
        still = [run for run in self.stream.open_runs(self.absent) if run.kind != MOVED]
        findings = [self._finding(runs, False) for runs in _together(self.stream.ended_runs)]
        findings += (self._finding(runs, True) for runs in _together(still))
        findings.sort(key=_chronologically)
        return (*findings, *self._duplicates())

    def __repr__(self) -> str:
        return (
            f"Check({len(self.score):,} rows, {self.alarm.sum():,} in alarm, "
            f"{len(self.event_list):,} events, {len(self.finding_list):,} findings)"
        )

    def _repr_html_(self) -> str:
        def table(caption: str, episodes: Sequence[Episode], names: Sequence[str]) -> str:
            records = [episode.record() for episode in episodes]
            return html_table(caption, {name: [row[name] for row in records] for name in names})

        events = table(
            repr(self), self.event_list, ("start", "end", "severity", "sensors", "share")
        )
        return events + table("Findings", self.finding_list, ("kind", "start", "end", "detail"))

    def _event(self, alarm: Alarm, ongoing: bool) -> Event:
        model, features = self.stream.model, self.stream.model.features
        values, stamps = alarm.peak
        window = features.windows(values, stamps, 1)[0].cells[0]
        limit = self.limit * model.typical
        sensors, share, errors = blame(
            model.detector, window, model.levels.twins, model.typical, limit, alarm.leader
        )
        columns = features.columns[sensors]
        lags, errors = _worst_errors(errors, features.differenced[sensors])
        observed = values[-1 - lags, columns]
        expected = observed - errors / features.gain[sensors]

        extent, peak = alarm.extent, len(stamps) - 1 - (lags[0] if sensors else 0)
        if extent.start_row in stamps[peak + 1 :, POSITION]:  # The score was a row or two late.
            extent = extent._replace(
                start_row=int(stamps[peak, POSITION]), start=stamps[peak, TIME]
            )
        return Event(
            **self._episode(extent, columns, ongoing),
            peak_row=int(stamps[peak, POSITION]),
            rows=extent.rows,
            severity=alarm.score / self.limit,
            share=share,
            observed=tuple(observed.tolist()),
            expected=tuple(expected.tolist()),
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
        if kind == FROZEN:
            detail = f"{names} did not change in {extent.rows:,} readings"
            return Finding(**episode, kind="frozen", detail=detail)
        if kind == VANISHED:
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


def _worst_errors(errors: Floats, differenced: Bools) -> tuple[Ints, Floats]:
    """For each sensor, the lag at which its level was most wrong, and by how much."""
    # The errors of a column's changes add up, from the oldest, to the error of its level.
    summed = np.where(np.isnan(errors), np.nan, np.nancumsum(errors[::-1], axis=0)[::-1])
    errors = np.where(differenced, summed, errors)
    lags = np.nan_to_num(np.abs(errors), nan=-1).argmax(axis=0)
    return lags, errors[lags, np.arange(len(lags))]


def _together(runs: list[Run]) -> list[list[Run]]:
    """Columns that stop or move over the very same rows do so for one reason. Each drift has its
    own size, though, and so stands alone.
    """
    groups = defaultdict(list)
    for run in sorted(runs):
        groups[run.kind, run.extent, run.column if run.kind == DRIFT else None].append(run)
    return list(groups.values())


def _chronologically(episode: Episode) -> tuple[Any, ...]:
    names = [(isinstance(name, str), name) for name in episode.sensors]
    return str(episode.start), episode.start_row, names
