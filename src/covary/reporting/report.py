"""`covary.report`: from a table to one page."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from covary.errors import CovaryError, DataError
from covary.estimate.graphical_lasso import moments_of
from covary.plot.page import write_template
from covary.reporting import alarms, health, levels, structure, wording
from covary.reporting.page import Section
from covary.reporting.survey import Survey, survey
from covary.reporting.wording import counted
from covary.sensors.check import Check
from covary.sensors.monitor import Monitor
from covary.sensors.timeline import during
from covary.tables import Table, as_table, rows_for
from covary.typing import Data, FilePath

_ROWS_PER_COLUMN = 3


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What a report's page says."""

    path: Path
    headline: str
    verdict: tuple[tuple[str, str], ...]
    """(topic, sentences) pairs."""
    monitor: Monitor
    result: Check
    """The scores, events and findings."""
    facts: Mapping[str, Any]
    """The numbers behind the page, as `covary report --json` prints them."""

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"  {topic}: {text}" for topic, text in self.verdict)])

    def __repr__(self) -> str:
        return f"<Report {self.path}: {self}>"

    def _repr_html_(self) -> str:
        lines = "".join(f"<li>{topic}: {escape(text)}</li>" for topic, text in self.verdict)
        return f"<p><b>{escape(self.headline)}</b></p><ul>{lines}</ul>"


def report(
    data: Data,
    path: FilePath = "report.html",
    *,
    normal: Data = None,
    false_alarm: float = 0.01,
    title: str | None = None,
) -> Report:
    """Check a table of sensors, and write what was found to one offline HTML page.

    Args:
        data: Any table.
        path: The page to write.
        normal: Rows known to be normal: another table, or a period of this one, such as
            "2024-01-08..2024-02-04" or, in rows from 1, "1..400". Without it, what is normal is
            learnt from `data` by a fit that its faults cannot pull.
        false_alarm: The share of normal rows that may be over the alarm limit.
        title: The page's heading. By default, the file's name.
    """
    for source in (data, normal):
        if isinstance(source, str | PathLike) and Path(source).resolve() == Path(path).resolve():
            raise DataError(f"{path} is also the input; write the page elsewhere")
    table = as_table(data)
    if not table.rows:
        raise DataError("the table has no rows, so there is nothing to report on")
    monitor, basis = _learn(table, normal, false_alarm)
    result = monitor.check(table)
    overview = survey(table)
    moments = moments_of(table.select(overview.varying or table.columns[:1]))
    mean = overview.lowest.copy()
    mean[[table.columns.index(name) for name in moments.columns]] = moments.mean
    faults = health.faults(overview, result)

    data_health = health.health(overview, monitor, result)
    events = alarms.events(overview, monitor, result)
    sections = [
        data_health,
        alarms.timeline(overview, monitor, result, faults, basis),
        events,
        levels.levels(overview, mean, result),
        _attempt("Links", lambda: structure.links(overview, moments, monitor)),
        _attempt("Gaps", lambda: health.gaps(overview)),
        _attempt("Main patterns", lambda: structure.components(moments)),
    ]
    verdict = [
        (topic, text, sections.index(section))
        for section in (events, *(section for section in sections if section is not events))
        for topic, text in section.verdict.items()
    ]
    if monitor.rows < _ROWS_PER_COLUMN * (columns := len(overview.varying)) + 20:
        caution = (
            f"{counted(monitor.rows, 'row')} show very little about {counted(columns, 'sensor')}. "
            "Take all of this as a hint of where to look, not as a finding."
        )
        verdict.insert(0, ("Few rows", caution, 0))
    headline, file = _headline(result, len(faults)), table.source.file
    write_template(
        path,
        "reporting/report.html",
        title=title or (Path(file.summary.name).name if file is not None else "Sensor report"),
        extent=_extent(overview),
        headline=headline,
        verdict=verdict,
        sections=sections,
    )
    facts = {"rows": table.rows, "columns": table.columns, "gaps": int(overview.gaps.sum())}
    for section in sections:
        facts |= section.facts
    points = tuple((topic, text) for topic, text, _ in verdict)
    return Report(Path(path), headline, points, monitor, result, facts)


def is_period(normal: Data) -> bool:
    """Whether `normal` is text like 2024-01-08..2024-02-04, rather than a table or its path."""
    return isinstance(normal, str) and bool(re.fullmatch(r"[-+:\d\sTZ]*\.\.[-+:\d\sTZ]*", normal))


def _learn(table: Table, normal: Data, false_alarm: float) -> tuple[Monitor, str | None]:
    """The monitor, and words for the rows that it was told are normal."""
    if normal is None:
        return Monitor.fit(table, false_alarm, robust=True), None
    if is_period(normal):
        return Monitor.fit(during(table, normal), false_alarm), f"the period {normal}"
    rows = rows_for(as_table(normal), table.columns)[0]
    file = rows.source.file
    basis = "the normal data given" if file is None else Path(file.summary.name).name
    return replace(Monitor.fit(rows, false_alarm), columns=table.columns), basis


def _attempt(heading: str, build: Callable[[], Section]) -> Section:
    """A side topic that the data cannot support says so, and does not cost the reader the rest."""
    try:
        return build()
    except CovaryError as error:
        return Section(heading, [f"This could not be worked out: {error}."])


def _headline(result: Check, faults: int) -> str:
    clear = sum(event.severity >= alarms.CLEAR for event in result.event_list)
    found = [counted(clear, "abnormal event")] * bool(clear)
    found += [counted(faults, "sensor fault")] * bool(faults)
    if not found:
        return "Nothing stands out as clearly abnormal."
    return f"{wording.joined(found)} {'stands' if clear + faults == 1 else 'stand'} out."


def _extent(overview: Survey) -> str:
    table, clock = overview.table, overview.clock
    extent = f"{counted(table.dim, 'sensor')}, {counted(table.rows, 'row')}"
    if clock.timed:
        extent += f", {clock.period(*clock.rows(np.array([0, table.rows - 1])))}"
        extent += " (all times are UTC)" * clock.zoned
    if clock.step is not None:
        extent += f", usually {wording.duration(clock.step)} apart"
    return extent
