"""`covary.report`: from a table to one page."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from covary.display import counted
from covary.errors import CovaryError, DataError
from covary.plot.page import require_page_name, write_template
from covary.reporting.analysis import Analysis, file_name, is_period
from covary.reporting.page import Section
from covary.reporting.sections import events, gaps, health, levels, links, patterns, score
from covary.reporting.wording import duration, joined, percent
from covary.sensors.monitor import Check, Monitor
from covary.tables import Table, as_table
from covary.typing import Data, FilePath

_LEADING_TOPICS = (
    "Few rows",
    "Which is normal",
    "Worst event",
    "Next worst",
    "All events",
    "Events",
)
"""These lead the verdict. The rest follow in the order of their sections."""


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
    out: FilePath = "report.html",
    *,
    normal: Data = None,
    false_alarm: float = 0.01,
    title: str | None = None,
) -> Report:
    """Check a table of sensors, and write what was found to one offline HTML page.

    Args:
        data: Any table.
        out: The page to write.
        normal: Rows known to be normal: another table, or a period of this one, such as
            "2024-01-08..2024-02-04" or, in rows from 1, "1..400". Without it, what is normal is
            learnt from `data` by a fit that its faults cannot pull.
        false_alarm: The share of normal rows that may be over the alarm limit.
        title: The page's heading. By default, the file's name.
    """
    table = as_table(data)
    known = normal if normal is None or is_period(normal) else as_table(normal)
    if any(_was_read_from(each, out) for each in (table, known)):
        raise DataError(f"{out} is also the input; write the page elsewhere")
    require_page_name(out)
    analysis = Analysis.of(table, known, false_alarm)
    headline = _headline(analysis)
    sections = [
        health.section(analysis),
        score.section(analysis),
        events.section(analysis),
        _optional("Levels", levels.section, analysis),
        _optional("Links", links.section, analysis),
        _optional("Gaps", gaps.section, analysis),
        _optional("Main patterns", patterns.section, analysis),
    ]
    verdict = dict.fromkeys(_LEADING_TOPICS, "")
    facts = {"rows": table.rows, "columns": table.columns, "gaps": int(analysis.survey.gaps.sum())}
    for section in sections:
        verdict |= section.verdict
        facts |= section.facts
    points = tuple((topic, text) for topic, text in verdict.items() if text)
    write_template(
        out,
        "reporting/report.html",
        title=title or file_name(table) or "Sensor report",
        extent=_extent(analysis),
        headline=headline,
        verdict=points,
        sections=sections,
    )
    return Report(Path(out), headline, points, analysis.monitor, analysis.result, facts)


def _was_read_from(table: object, path: FilePath) -> bool:
    file, target = table.source.file if isinstance(table, Table) else None, Path(path).expanduser()
    if file is None or not target.exists():
        return False
    return any(each.exists() and each.samefile(target) for each in file.paths)


def _optional(heading: str, build: Callable[[Analysis], Section], analysis: Analysis) -> Section:
    """A side topic that the data cannot support says so, and does not cost the reader the rest."""
    try:
        return build(analysis)
    except CovaryError as error:
        return Section(heading, [f"This could not be worked out: {error}."])


def _headline(analysis: Analysis) -> str:
    counts = {"abnormal event": len(analysis.clear_events), "sensor fault": len(analysis.faults)}
    found = joined(counted(count, noun) for noun, count in counts.items() if count)
    if found:
        return f"{found} {'stands' if sum(counts.values()) == 1 else 'stand'} out."
    by_chance = analysis.monitor.false_alarm * analysis.table.rows
    if analysis.result.alarm.sum() > 3 * by_chance + 5:
        share = percent(analysis.alarm_share)
        return f"No one event stands out, but {share} of rows are in alarm, more than by chance."
    return "Nothing stands out as clearly abnormal."


def _extent(analysis: Analysis) -> str:
    table, clock = analysis.table, analysis.clock
    size = f"{counted(table.dim, 'sensor')}, {counted(table.rows, 'row')}"
    if clock.step is None:
        return size
    return f"{size}, {clock.period(0, table.rows - 1)}, usually {duration(clock.step)} apart"
