"""The outcome of a check. Blame is worked out when the events are first asked for."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import numpy as np

from covary.errors import listed
from covary.kernels.monitor import FROZEN, MOVED, VANISHED
from covary.sensors.blame import blame
from covary.sensors.events import EVENT_COLUMNS, FINDING_COLUMNS, Event, Finding, as_frame
from covary.sensors.levels import sharing
from covary.sensors.stream import DRIFT, MOVED_SEVERITY, Alarm, Run, Stream
from covary.sensors.timeline import as_datetime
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
    first_row: int
    """Where these rows begin in their stream."""
    package: str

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
        events = [self._event(alarm, False) for alarm in self.stream.alarms]
        events += (self._event(alarm, True) for alarm in self.stream.open_alarms())
        moves = [run for run in self.stream.open_runs(self.absent) if run.kind == MOVED]
        events += map(self._move, _together(moves))
        return tuple(sorted(events, key=_chronologically))

    @cached_property
    def finding_list(self) -> tuple[Finding, ...]:
        """Frozen, drifting, vanished and duplicate sensors, in time order."""
        still = [run for run in self.stream.open_runs(self.absent) if run.kind != MOVED]
        findings = [self._finding(runs, False) for runs in _together(self.stream.runs)]
        findings += (self._finding(runs, True) for runs in _together(still))
        findings.sort(key=_chronologically)
        if self.first_row == 0 and len(self.score):
            rows = {"start_row": 0, "end_row": len(self.score) - 1, "start": None, "end": None}
            for group in sharing(self.stream.model.copies):
                names = tuple(self.columns[j] for j in self.stream.model.levels.columns[group])
                detail = f"{listed(names)} are copies of each other"
                findings.append(Finding(kind="duplicate", sensors=names, detail=detail, **rows))  # type: ignore[arg-type]
        return tuple(findings)

    def __repr__(self) -> str:
        return (
            f"Check({len(self.score):,} rows, {self.alarm.sum():,} in alarm, "
            f"{len(self.event_list):,} events, {len(self.finding_list):,} findings)"
        )

    def _repr_html_(self) -> str:
        tables = (
            as_frame(self.event_list, EVENT_COLUMNS[:7], ""),
            as_frame(self.finding_list, FINDING_COLUMNS[:5], ""),
        )
        return f"<p>{escape(repr(self))}</p>" + "".join(t._repr_html_() for t in tables if len(t))

    def _event(self, alarm: Alarm, ongoing: bool) -> Event:
        model, features = self.stream.model, self.stream.model.features
        window = features.windows(alarm.values, alarm.stamps, 1).cells[0]
        limit = self.limit * model.typical
        sensors, share, errors = blame(
            model.detector, window, model.levels.twins, model.typical, limit, alarm.event[7]
        )
        _, gain, _, differenced = features.terms[:, sensors]
        # The errors of a column's changes add up, from the oldest, to the error of its level.
        summed = np.nancumsum(errors[::-1], axis=0)[::-1] + 0 * errors
        errors = np.where(differenced, summed, errors)
        lags = np.nan_to_num(np.abs(errors), nan=-1).argmax(axis=0)
        errors = errors[lags, np.arange(len(lags))] / gain
        columns, lag = features.sources[0, sensors], lags[0] if sensors else 0
        observed, peak = alarm.values[-1 - lags, columns], alarm.stamps[-1 - lag].tolist()

        rows, start_row, start, end_row, end = alarm.event[:5]
        if start_row in alarm.stamps[len(alarm.stamps) - lag :, 0]:
            start_row, start = peak  # The smoothed score took a row or two to pass the limit.
        return Event(
            **_span(start_row, start, end_row, end),
            sensors=tuple(self.columns[j] for j in columns),
            ongoing=ongoing,
            peak_row=peak[0],
            rows=rows,
            severity=float(alarm.score / self.limit),
            share=share,
            observed=tuple(observed.tolist()),
            expected=tuple((observed - errors).tolist()),
        )

    def _move(self, runs: list[Run]) -> Event:
        """All the moves of a column that had been constant are one event."""
        return Event(
            **_span(*runs[0][3:7]),
            sensors=tuple(self.columns[run.column] for run in runs),
            ongoing=True,
            peak_row=runs[0].start_row,
            rows=runs[0].rows,
            severity=MOVED_SEVERITY,
            share=1.0,
            observed=tuple(float(run.value) for run in runs),
            expected=tuple(float(self.stream.model.bounds[0, run.column]) for run in runs),
        )

    def _finding(self, runs: list[Run], ongoing: bool) -> Finding:
        first, names = runs[0], tuple(self.columns[run.column] for run in runs)
        side = "above" if first.value > 0 else "below"
        kind, words = {
            FROZEN: ("frozen", f"did not change in {first.rows:,} readings"),
            VANISHED: ("vanished", f"gave no reading in {first.rows:,} rows"),
            DRIFT: (
                "drift",
                f"drifted as far as {_rounded(first.value)} {side} the expected level",
            ),
        }[first.kind]
        return Finding(
            **_span(*first[3:7]),
            kind=kind,  # type: ignore[arg-type]
            sensors=names,
            ongoing=ongoing,
            detail=f"{listed(names)} {words}",
        )


def _together(runs: list[Run]) -> list[list[Run]]:
    """Columns that stop or move over the very same rows do so for one reason."""
    groups = defaultdict(list)
    for run in sorted(runs):
        groups[run.kind, run.column if run.kind == DRIFT else 0, *run[2:7]].append(run)
    return list(groups.values())


def _span(start_row: int, start: int, end_row: int, end: int) -> dict[str, Any]:
    times = {"start": as_datetime(start), "end": as_datetime(end)}
    return {"start_row": start_row, "end_row": end_row, **times}


def _chronologically(episode: Event | Finding) -> tuple[Any, ...]:
    return str(episode.start), episode.start_row, str(episode.sensors)


def _rounded(value: float) -> str:
    return f"{float(f'{abs(value):.3g}'):g}"
