"""What was read, and which sensors froze, drifted or went silent."""

from dataclasses import replace

from covary.display import counted
from covary.reporting.analysis import MOST_LISTED, Analysis, Fault, file_name
from covary.reporting.evidence import comparison, readings_at
from covary.reporting.page import Caption, Card, Folded, Grid, Section
from covary.reporting.wording import names, sentences
from covary.sensors.monitor import Finding, in_words

_VERBS = {"frozen": "froze", "drift": "drifted", "vanished": "went silent"}


def section(analysis: Analysis) -> Section:
    findings, faults = analysis.result.finding_list, analysis.faults
    health = Section("Data health", facts={"findings": [each.record() for each in findings]})
    health.add(_what_was_read(analysis), *map(Caption, analysis.monitor.notes))
    rows, sensors = analysis.monitor.rows, len(analysis.survey.varying)
    if rows < 20 + 3 * sensors:
        health.verdict["Few rows"] = (
            f"{counted(rows, 'row')} show very little about {counted(sensors, 'sensor')}. "
            "Take all of this as a hint of where to look, not as a finding."
        )
    if faults:
        health.verdict["Sensor faults"] = _summary(analysis)
        health.add(*(_card(analysis, fault) for fault in analysis.featured_faults))
    elif not analysis.shifts:
        health.add("No sensor froze, drifted or went silent.")
    spells = [spell for fault in faults for spell in fault.spells]
    if len(spells) > len(analysis.featured_faults):
        health.add(_listing(analysis, "faulty spells", spells))
    if shifted := [finding for each in analysis.shifts.values() for finding in each]:
        health.add(
            "Sensors that drifted or froze together during an event show a shift in the process, "
            "and are not counted as faulty.",
            _listing(analysis, "drifts and freezes during events", shifted),
        )

    copies = [names(finding.sensors) for finding in findings if finding.kind == "duplicate"]
    if copies:
        more = f"; and {counted(len(copies) - 3, 'more group')}" if len(copies) > 3 else ""
        health.verdict["Copies"] = f"These are copies of each other: {'; '.join(copies[:3])}{more}."
    return health


def heading(analysis: Analysis, fault: Finding) -> str:
    """'room 5 froze'"""
    return f"{_who(analysis, fault)} {_VERBS[fault.kind]}"


def _what_was_read(analysis: Analysis) -> str:
    table, empty_rows = analysis.table, analysis.survey.empty_rows
    file = table.source.file
    return sentences(
        file is not None and str(replace(file.summary, name=file_name(table))),
        table.unnamed and "The columns have no names, and are numbered from 0; rows count from 1.",
        empty_rows > 0 and f"Rows with no reading at all: {empty_rows:,}.",
        *analysis.clock.remarks,
    )


def _summary(analysis: Analysis) -> str:
    clock, briefs = analysis.clock, []
    for longest, spells in analysis.featured_faults:
        first, last = clock.span(longest)
        if longest.ongoing:
            when = f"from {clock.moment(first)} to the end"
        else:
            when = f"for {clock.length(first, last)} from {clock.moment(first)}"
        again = f" (the longest of {len(spells):,} spells)" if len(spells) > 1 else ""
        briefs.append(f"{heading(analysis, longest)} {when}{again}")
    if more := len(analysis.faults) - len(briefs):
        briefs.append(f"and {counted(more, 'more fault')}")
    return f"{'; '.join(briefs)}."


def _card(analysis: Analysis, fault: Fault) -> Card:
    longest, spells = fault
    detail, period, length = _particulars(analysis, longest)
    when = period if analysis.clock.step is None else f"{period}\n{length}"
    again = len(spells) > 1 and f"This is the longest of {len(spells):,} such spells."
    text = sentences(
        f"{detail}.", longest.kind == "frozen" and _saturation(analysis, longest), again
    )
    return Card("", heading(analysis, longest), when, text, comparison(analysis, longest))


def _saturation(analysis: Analysis, freeze: Finding) -> str:
    survey, column = analysis.survey, analysis.table.columns.index(freeze.sensors[0])
    held = readings_at(analysis, freeze, freeze.start_row)[column]
    end = {survey.lowest[column]: "lowest", survey.highest[column]: "highest"}.get(held)
    if end is None or len(freeze.sensors) > 1:
        return ""
    return f"It stood at its {end}, {survey.reading(column, held)}, so it may have been saturated."


def _listing(analysis: Analysis, things: str, findings: list[Finding]) -> Folded:
    rows = [_particulars(analysis, finding) for finding in findings[:MOST_LISTED]]
    return Folded.listing(things, len(findings), Grid(("Finding", "When", "Length"), rows))


def _particulars(analysis: Analysis, fault: Finding) -> tuple[str, str, str]:
    """What happened, when, and for how long."""
    span = analysis.clock.span(fault)
    detail = fault.detail.replace(in_words(fault.sensors), _who(analysis, fault), 1)
    length = analysis.clock.length(*span) + (", to the end" if fault.ongoing else "")
    return detail, analysis.clock.period(*span), length


def _who(analysis: Analysis, fault: Finding) -> str:
    everyone = len(fault.sensors) == analysis.table.dim > 2
    return "all sensors" if everyone else names(fault.sensors, 3)
