"""Everything that is worked out about a table before its page is written."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from covary.errors import DataError
from covary.estimate.shrinkage import stable_moments
from covary.moments import Moments
from covary.reporting.clock import Clock
from covary.reporting.survey import Survey, rows_at, survey
from covary.sensors.monitor import SPAN, Check, Episode, Event, Finding, Monitor
from covary.sensors.timeline import during
from covary.tables import Table, as_table, rows_for
from covary.typing import Data, Floats, Ints

# False alarms are brief and stay near the limit. An event that is either of these stands out.
CLEAR_SEVERITY = 2
CLEAR_ROWS = 30

MOST_LISTED = 200
"""The rows in a page's list of events, faults or sensors."""

_FEWEST_SHIFTED = 4
_FEWEST_FEATURED, _MOST_FEATURED = 3, 6


class Fault(NamedTuple):
    """The findings of one kind about the same sensors, longest first."""

    longest: Finding
    spells: list[Finding]


@dataclass(frozen=True)
class Analysis:
    table: Table
    clock: Clock
    survey: Survey
    usual: Survey
    """That of the rows given as normal, or else the table's own."""
    monitor: Monitor
    result: Check
    normal: str | None
    """Words for the rows that were given as normal, if any were."""

    @classmethod
    def of(cls, table: Table, normal: Data, false_alarm: float) -> Self:
        if not table.rows:
            raise DataError("the table has no rows, so there is nothing to report on")
        known, words = _normal_rows(table, normal)
        monitor = Monitor.fit(known, false_alarm, robust=normal is None)
        monitor = replace(monitor, columns=table.columns)  # They may be matched by position.
        result, clock = monitor.check(table), Clock(table)
        whole = usual = survey(table, clock)
        if normal is not None:
            untimed = known.derive(lambda block: (block.values, None), table.columns)
            usual = survey(untimed, Clock(untimed))
        return cls(table, clock, whole, usual, monitor, result, words)

    @cached_property
    def moments(self) -> Moments:
        """Of all the rows, faulty or not, and of the columns that vary."""
        return stable_moments(self.table.select(self.survey.varying))

    @cached_property
    def means(self) -> Floats:
        """By maximum likelihood, so that it doesn't matter when a sensor was off."""
        means = self.survey.lowest.copy()
        if self.survey.varying:
            means[self.survey.highest > self.survey.lowest] = self.moments.mean
        return means

    @cached_property
    def alarm_share(self) -> float:
        return float(self.result.alarm.sum() / max(np.isfinite(self.result.score).sum(), 1))

    @cached_property
    def events(self) -> list[Event]:
        """Those that stand out first, and the highest scores first."""
        return sorted(self.result.event_list, key=lambda e: (not _stands_out(e), -e.severity))

    @cached_property
    def clear_events(self) -> list[Event]:
        return [event for event in self.events if _stands_out(event)]

    @property
    def featured_events(self) -> list[Event]:
        """Those that the page shows in full."""
        return self.events[: np.clip(len(self.clear_events), _FEWEST_FEATURED, _MOST_FEATURED)]

    @cached_property
    def shifts(self) -> dict[Event, list[Finding]]:
        """The events during which several sensors began to drift, with the drifts and freezes that
        began then. It is the process that has moved, and not each sensor that is at fault.
        """
        findings = [each for each in self.result.finding_list if each.kind in ("drift", "frozen")]
        starts = np.array([self.clock.span(finding)[0] for finding in findings])
        shifts = {}
        for event in self.clear_events:
            first, last = self.clock.span(event)
            begun = [
                findings[k] for k in np.flatnonzero((first - SPAN < starts) & (starts <= last))
            ]
            if len({each.sensors for each in begun if each.kind == "drift"}) >= _FEWEST_SHIFTED:
                shifts[event] = begun
        return shifts

    @cached_property
    def faults(self) -> list[Fault]:
        """Frozen, drifting and vanished sensors: the longest of each kind, then by length."""
        shifted = {finding for findings in self.shifts.values() for finding in findings}
        spells = defaultdict(list)
        for finding in sorted(self.result.finding_list, key=lambda f: -np.ptp(self.clock.span(f))):
            if finding.kind != "duplicate" and finding not in shifted:
                spells[finding.kind, finding.sensors].append(finding)
        faults = [Fault(findings[0], findings) for findings in spells.values()]
        leaders = {fault.longest.kind: fault for fault in reversed(faults)}
        return sorted(faults, key=lambda fault: fault is not leaders[fault.longest.kind])

    @property
    def featured_faults(self) -> list[Fault]:
        return self.faults[:_FEWEST_FEATURED]

    @cached_property
    def surroundings(self) -> dict[Episode, tuple[Ints, Floats]]:
        """For each featured event and fault, the turns to draw and their readings, in one pass."""
        episodes = [*self.featured_events, *(fault.longest for fault in self.featured_faults)]
        turns = [self.clock.around(episode) for episode in episodes]
        readings = rows_at(self.table, self.clock.rows(np.concatenate(turns)))
        parts = np.split(readings, np.cumsum([len(each) for each in turns])[:-1])
        return dict(zip(episodes, zip(turns, parts, strict=True), strict=True))


def is_period(normal: Data) -> bool:
    """Whether `normal` is text like 2024-01-08..2024-02-04, rather than a table or its path.

    A near miss, such as 1-400, counts too, so that the error shows how to write it.
    """
    if not isinstance(normal, str) or not re.fullmatch(r"[-+:/.,\d\sTZ]+", normal):
        return False
    return normal == ".." or not Path(normal).exists()


def file_name(table: Table) -> str | None:
    """A page gets sent around, so it names a file but not its folder."""
    file = table.source.file
    return None if file is None else Path(file.summary.name).name


def _normal_rows(table: Table, normal: Data) -> tuple[Table, str | None]:
    if normal is None:
        return table, None
    if is_period(normal):
        return during(table, normal), f"the period {normal}"
    rows, _ = rows_for(as_table(normal), table.columns)
    return rows, file_name(rows) or "the normal data given"


def _stands_out(event: Event) -> bool:
    return event.severity >= CLEAR_SEVERITY or event.rows >= CLEAR_ROWS
