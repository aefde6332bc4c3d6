"""The worst events in full, each with the sensors to blame, and then a list."""

from collections import Counter

import numpy as np

from covary.display import counted
from covary.reporting.analysis import CLEAR_ROWS, CLEAR_SEVERITY, MOST_LISTED, Analysis
from covary.reporting.page import Caption, Folded, Grid, Section
from covary.reporting.story import blamed_readings, tell
from covary.reporting.wording import (
    joined,
    multiple,
    named,
    names,
    percent,
    sentences,
)
from covary.sensors.monitor import note_on_alarms

_LONG_OPENING = 0.1  # Of the rows.
_KEY = (
    "Dotted lines are what the other sensors imply at each moment. A red mark joins the reading at "
    "the peak to the value expected there, which also allows for the rows just before. Where no "
    "sensor is to blame, they are medians."
)


def section(analysis: Analysis) -> Section:
    events, featured = analysis.events, analysis.featured_events
    found = Section("Events", facts={"events": [event.record() for event in events]})
    if not events:
        found.verdict["Events"] = _all_quiet(analysis)
        found.add(found.verdict["Events"])
        return found

    found.add(
        f"An event is a run of rows over the limit. It stands out if it reaches {CLEAR_SEVERITY} "
        f"times the limit, or lasts {CLEAR_ROWS} rows. {_tally(analysis)}"
    )
    for rank, event in enumerate(featured, 1):
        card, brief = tell(analysis, event, rank)
        found.add(card)
        if rank == 1:
            found.verdict["Worst event"] = brief
        elif rank == 2 <= len(analysis.clear_events):
            found.verdict["Next worst"] = brief
    if analysis.monitor.serial:
        found.add(Caption(_KEY))
    if len(events) > len(featured):
        found.add(Folded.listing("events", len(events), _listing(analysis)))
    if len(events) > len(found.verdict) or not analysis.clear_events:
        found.verdict["All events"] = _tally(analysis)
    found.verdict["Which is normal"] = (
        note_on_alarms(analysis.result, analysis.monitor.false_alarm)
        if analysis.normal
        else _odd_opening(analysis)
    )
    return found


def _all_quiet(analysis: Analysis) -> str:
    clock, ratios = analysis.clock, np.nan_to_num(analysis.result.score / analysis.result.limit)
    nearest = clock.moment(clock.turn(int(ratios.argmax())))
    reached = percent(ratios.max())
    return sentences(
        f"No row passed the alarm limit. The nearest was {nearest}, at {reached} of it.",
        not analysis.normal and "A fault that fills most of a table shows only with --normal.",
    )


def _odd_opening(analysis: Analysis) -> str:
    """The majority was taken for normal. If the table opens otherwise, that may be mistaken."""
    clock = analysis.clock
    for event in analysis.clear_events:
        first, last = clock.span(event)
        if first < CLEAR_ROWS <= event.rows and _LONG_OPENING < last / analysis.table.rows < 0.5:
            return (
                f"The start, up to {clock.moment(last)}, is unlike the rest, which was taken as "
                "normal because it is longer. If it is the start that is normal, name that period "
                "with --normal: it is then the rest that is at fault."
            )
    return ""


def _tally(analysis: Analysis) -> str:
    total, clear = len(analysis.events), analysis.clear_events
    blamed = Counter(event.sensors[0] for event in clear if event.sensors)
    repeated = [
        f"{named(name)} ({count:,} events)" for name, count in blamed.most_common(3) if count > 1
    ]
    count = f"{counted(total, 'event')} in all"
    if len(clear) < total:
        count += (
            f", of which {total - len(clear):,} could be chance" if clear else ", brief and mild"
        )
    return sentences(f"{count}.", len(repeated) > 0 and f"Most often to blame: {joined(repeated)}.")


def _listing(analysis: Analysis) -> Grid:
    clock, rows = analysis.clock, []
    for rank, event in enumerate(analysis.events[:MOST_LISTED], 1):
        first, last = clock.span(event)
        blamed = blamed_readings(analysis.usual, event)[:3]
        rows.append(
            (
                str(rank),
                clock.moment(first),
                clock.length(first, last),
                multiple(event.severity),
                names(event.sensors, 3) or "no single sensor",
                f"{event.share:.0%}" if blamed else "",
                "; ".join(reading.observed for reading in blamed),
                "; ".join(reading.reference for reading in blamed),
            )
        )
    severity, *numbers = "Times the limit", "Share", "Observed", "Expected"
    return Grid(
        ("#", "Start", "Length", severity, "To blame", *numbers), rows, (severity, *numbers)
    )
