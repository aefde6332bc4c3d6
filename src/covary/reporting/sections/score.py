"""The score over time, and how far its limit can be trusted."""

from collections import defaultdict

import numpy as np

from covary.plot import timelines
from covary.reporting.analysis import MOST_LISTED, Analysis
from covary.reporting.page import Caption, Section
from covary.reporting.sections import health
from covary.reporting.wording import percent, sentences

_MOST_LANES = 6


def section(analysis: Analysis) -> Section:
    clock, monitor, result = analysis.clock, analysis.monitor, analysis.result
    score = result.score[clock.rows(np.arange(len(result.score)))]
    marks = {}
    for rank, event in enumerate(analysis.featured_events, 1):
        first, last = clock.span(event)
        marks[first + np.nan_to_num(score[first : last + 1]).argmax()] = str(rank)
    lanes = _lanes(analysis)
    text = sentences(
        "Each row is scored by how unusual its readings are, taken together.",
        f"The alarm limit is set so that {percent(monitor.false_alarm)} of normal rows pass it;",
        f"here {percent(analysis.alarm_share)} did.",
    )
    caption = sentences(
        "Drag to zoom; double-click to go back.",
        len(marks) > 0 and "Numbers mark the events below.",
        len(lanes) > 0 and "Bars mark sensor faults.",
        len(score) > timelines.MOST_POINTS and "The line is thinned, keeping its peaks.",
        _method(analysis),
    )
    figure = timelines.timeline(score, result.limit, clock.places, marks, lanes)
    facts = {
        "limit": result.limit,
        "false_alarm": monitor.false_alarm,
        "measured_rate": monitor.measured_rate,
        "alarm_share": analysis.alarm_share,
    }
    return Section("Score over time", [text, figure, Caption(caption)], facts=facts)


def _lanes(analysis: Analysis) -> dict[str, list[timelines.Bar]]:
    """A lane for each fault if there are few, and otherwise one for each kind."""
    clock, lanes = analysis.clock, defaultdict(list)
    for spell in [spell for fault in analysis.faults for spell in fault.spells][:MOST_LISTED]:
        heading = health.heading(analysis, spell)
        lane = heading if len(analysis.faults) <= _MOST_LANES else spell.kind
        lanes[lane].append(timelines.Bar(heading, *clock.places[clock.span(spell)]))
    return lanes


def _method(analysis: Analysis) -> str:
    monitor = analysis.monitor
    robust = "this table, leaving out the rows that fit worst so that faults cannot hide"
    return (
        f"What is normal was learnt from {analysis.normal or robust}. In blocks of those rows that "
        f"were held out of the fit, {percent(monitor.measured_rate)} passed the limit (from "
        f"{percent(monitor.block_rates.min())} to {percent(monitor.block_rates.max())} by block)"
        f"{'' if analysis.normal else ', some faults included'}."
    )
