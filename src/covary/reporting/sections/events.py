"""The worst events in full, each with the sensors to blame, and then a list."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from covary.reporting.analysis import CLEAR_ROWS, CLEAR_SEVERITY, MOST_LISTED, Analysis
from covary.reporting.evidence import comparison, first_mover, readings_at
from covary.reporting.page import Caption, Card, Folded, Grid, Section
from covary.reporting.survey import Survey
from covary.reporting.wording import (
    capitalised,
    counted,
    joined,
    multiple,
    named,
    names,
    percent,
    sentences,
)
from covary.sensors.monitor import Event, note_on_alarms
from covary.typing import Floats

_MOST_READINGS = 9
_LONG_OPENING = 0.1  # Of the rows.
_KEY = (
    "Dotted lines are what the other sensors imply at each moment. A red mark joins the reading at "
    "the peak to the value expected there, which also allows for the rows just before. Where no "
    "sensor is to blame, they are medians."
)


class _Reading(NamedTuple):
    sensor: str
    observed: str
    reference: str


def section(analysis: Analysis) -> Section:
    events, featured = analysis.events, analysis.featured_events
    found = Section("Events", facts={"events": [event.record() for event in events]})
    if not events:
        found.verdict["Events"] = _all_quiet(analysis)
        found.add(found.verdict["Events"])
        return found

    serial = analysis.monitor.serial
    found.add(
        f"An event is a run of rows over the limit. It stands out if it reaches {CLEAR_SEVERITY} "
        f"times the limit, or lasts {CLEAR_ROWS} rows. {_tally(analysis)}"
    )
    for order, event in enumerate(featured):
        peak = readings_at(analysis, event, event.peak_row)
        account = _account(analysis.usual, event, peak)
        shift = event in analysis.shifts and _shift(analysis, event, peak)
        where = "At the peak" if event.rows > 1 else "Here"
        onset = _onset(analysis, event)
        text = sentences(onset, f"{where}, {account}.", _strength(event), shift)
        evidence = comparison(analysis, event) if serial else _table(analysis.usual, event, peak)
        found.add(Card(str(order + 1), _heading(event), _when(analysis, event), text, evidence))
        if order == 0 or order == 1 < len(analysis.clear_events):
            brief = _brief(analysis, event, account)
            brief = sentences(
                onset, f"At its peak, {brief}" if onset else capitalised(brief), shift
            )
            found.verdict["Next worst" if order else "Worst event"] = brief
    if serial:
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


def _heading(event: Event) -> str:
    if not event.sensors:
        return "No single sensor"
    side = "high" if event.observed[0] > event.expected[0] else "low"
    return f"{named(event.sensors[0])} read {side}"


def _when(analysis: Analysis, event: Event) -> str:
    clock = analysis.clock
    first, last = clock.span(event)
    period = clock.period(first, last)
    return (
        period if clock.step is None or first == last else f"{period}\n{clock.length(first, last)}"
    )


def _onset(analysis: Analysis, event: Event) -> str:
    usual, clock = analysis.usual, analysis.clock
    for column in first_mover(analysis, event):
        reading = readings_at(analysis, event, event.start_row)[column]
        return (
            f"It began with {named(usual.columns[column])} ({clock.moment(clock.span(event)[0])}), "
            f"which read {usual.reading(column, reading)} against a median of "
            f"{usual.reading(column, usual.median[column])}."
        )
    return ""


def _brief(analysis: Analysis, event: Event, account: str) -> str:
    clock = analysis.clock
    moment = clock.moment(clock.turn(event.peak_row))
    first, last = clock.span(event)
    lasting = f"; in alarm for {clock.length(first, last)}" if event.rows > 1 else ""
    if first < clock.turn(event.peak_row):
        lasting += f" from {clock.moment(first)}"
    return f"{moment}: {account} ({multiple(event.severity)} times the limit{lasting})."


def _shift(analysis: Analysis, event: Event, peak: Floats) -> str:
    """The sensors whose levels moved together, the furthest at the peak first."""
    findings = analysis.shifts[event]
    moved = dict.fromkeys(each.sensors[0] for each in findings if each.kind == "drift")
    furthest = (analysis.table.columns[column] for column in analysis.usual.furthest(peak))
    ranked = dict.fromkeys(name for name in furthest if name in moved) | moved
    text = (
        f"The process shifted: {len(moved):,} sensors left their usual levels ({names(ranked, 5)})"
    )
    if freezes := [each for each in findings if each.kind == "frozen"]:
        stopped = {name for freeze in freezes for name in freeze.sensors}
        since = analysis.clock.moment(analysis.clock.span(freezes[0])[0])
        text += f", and from {since} on, {len(stopped):,} stopped changing"
    return f"{text}."


def _account(survey: Survey, event: Event, peak: Floats) -> str:
    """What the blamed sensor read; or if there is none, how the row as a whole looks."""
    if event.sensors:
        sensor, observed, expected = _blamed(survey, event)[0]
        account = f"{sensor} read {observed} where {expected} was expected"
        others = event.sensors[1:]
        verb = "shares" if len(others) == 1 else "share"
        return f"{account}, and {names(others, 3)} {verb} the blame" if others else account
    high, low = (peak > survey.quantiles[-1]).sum(), (peak < survey.quantiles[0]).sum()
    outside, read = max(high, low), np.isfinite(peak).sum()
    account = "the readings did not fit together"
    if outside >= max(2, read / 4):
        many = f"all {read:,}" if outside == read else f"{outside:,} of {read:,}"
        account = f"{many} sensors were unusually {'high' if high > low else 'low'} at once"
    if furthest := _furthest(survey, peak):
        sensor, observed, median = furthest[0]
        account += f"; the furthest out was {sensor}, at {observed} against a median of {median}"
    return account


def _strength(event: Event) -> str:
    reached = f"The score reached {multiple(event.severity)} times the limit"
    if not event.sensors:
        return f"{reached}."
    who = "this sensor explains" if len(event.sensors) == 1 else "these sensors explain"
    return f"{reached}, and {who} {event.share:.0%} of the excess."


def _blamed(survey: Survey, event: Event) -> list[_Reading]:
    readings = []
    for name, observed, expected in zip(event.sensors, event.observed, event.expected, strict=True):
        column, error = survey.columns.index(name), observed - expected
        both = (survey.reading(column, value, error) for value in (observed, expected))
        readings.append(_Reading(named(name), *both))
    return readings[:_MOST_READINGS]


def _furthest(survey: Survey, row: Floats) -> list[_Reading]:
    return [
        _Reading(
            named(survey.columns[column]),
            survey.reading(column, row[column]),
            survey.reading(column, survey.median[column]),
        )
        for column in survey.furthest(row)[:_MOST_READINGS]
    ]


def _table(survey: Survey, event: Event, peak: Floats) -> Grid:
    """The evidence where rows are independent, so that their neighbours show nothing."""
    if event.sensors:
        return Grid.of_numbers(("Sensor", "Observed", "Expected"), _blamed(survey, event))
    return Grid.of_numbers(("Furthest from usual", "Observed", "Median"), _furthest(survey, peak))


def _listing(analysis: Analysis) -> Grid:
    clock, rows = analysis.clock, []
    for rank, event in enumerate(analysis.events[:MOST_LISTED], 1):
        first, last = clock.span(event)
        blamed = _blamed(analysis.usual, event)[:3]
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
