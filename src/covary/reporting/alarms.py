"""The sections on what was abnormal: the score's timeline, and the events."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from covary.plot import series
from covary.reporting import health, wording
from covary.reporting.evidence import comparisons
from covary.reporting.page import Caption, Card, Folded, Grid, Section
from covary.reporting.survey import Survey, rows_at
from covary.reporting.wording import counted, named, percent
from covary.sensors.check import Check
from covary.sensors.events import Event, Finding
from covary.sensors.monitor import Monitor
from covary.typing import Floats, Name

CLEAR = 2
"""Chance alarms stay near the limit. An event stands out from this many times the limit."""

MOST_CARDS = 6
MOST_LISTED = 200
_MOST_LANES = 6


def ranked(result: Check) -> list[Event]:
    return sorted(result.event_list, key=lambda event: -event.severity)


def _featured(found: Sequence[Event]) -> Sequence[Event]:
    """Those of the ranked events that get a card: a few, and more only if they stand out."""
    return [e for rank, e in enumerate(found[:MOST_CARDS]) if rank < 3 or e.severity >= CLEAR]


def timeline(
    survey: Survey, monitor: Monitor, result: Check, faults: Sequence[Finding], normal: str | None
) -> Section:
    clock, events = survey.clock, ranked(result)
    score = result.score[clock.rows(np.arange(len(result.score)))]
    marks = {}
    for rank, event in enumerate(_featured(events), 1):
        first = clock.turn(event.start_row)
        during = score[first : max(clock.turn(event.end_row), first) + 1]
        marks[first + int(np.nan_to_num(during).argmax())] = str(rank)
    lanes = defaultdict(list)
    for fault in faults[:MOST_LISTED]:
        heading = health.heading(survey, fault)
        lane = heading if len(faults) <= _MOST_LANES else fault.kind
        ends = clock.places[[clock.turn(fault.start_row), clock.turn(fault.end_row)]]
        lanes[lane].append((heading, *ends))
    share = result.alarm.sum() / max(np.isfinite(score).sum(), 1)
    basis = normal or "this table, leaving out the rows that fit worst so that faults cannot hide"
    rates = monitor.block_rates
    parts = [
        f"Each row is scored by how unusual its readings are together. {percent(share)} of rows "
        f"are over the limit, which is set to be passed by {percent(monitor.false_alarm)} of "
        "normal ones.",
        series.timeline(score, result.limit, clock.places, marks, lanes),
        Caption(
            "Drag to zoom; double-click to go back. "
            + "Numbers mark the events below. " * bool(marks)
            + "Bars mark sensor faults. " * bool(lanes)
            + "The line is thinned, keeping its peaks. " * (len(score) > series.MOST_LINE_POINTS)
            + f"What is normal was learnt from {basis}. On blocks of those data held out of the "
            f"fit, {percent(monitor.measured_rate)} of rows were over the limit (from "
            f"{percent(rates.min())} to {percent(rates.max())} by block)"
            + ("." if normal else ", faults included.")
        ),
    ]
    facts = {"limit": result.limit, "alarm_share": share, "false_alarm": monitor.false_alarm}
    return Section("Score over time", parts, {}, facts | {"measured_rate": monitor.measured_rate})


def events(survey: Survey, monitor: Monitor, result: Check) -> Section:
    """The worst events in full, then a list. Each names its sensors, or says that none stands out."""
    found = ranked(result)
    facts = {"events": [event.record() for event in found]}
    if not found:
        row = int(np.nan_to_num(result.score).argmax())
        sentence = (
            f"No row went over the alarm limit. The nearest was {survey.clock.moment(row)}, at "
            f"{percent(result.score[row] / result.limit)} of it."
        )
        return Section("Events", [sentence], {"Events": sentence}, facts)
    clear = sum(event.severity >= CLEAR for event in found)
    top = _featured(found)
    peaks = rows_at(survey.table, np.array([event.peak_row for event in top]))
    figures = comparisons(survey, monitor, top) if monitor.serial else []
    cards = [
        Card(
            str(rank),
            _heading(event),
            f"{survey.clock.period(event.start_row, event.end_row)}{_length(survey, event)}",
            f"{'At the peak' if event.rows > 1 else 'Here'}, {_account(survey, event, row)}. "
            + _strength(event),
            figures[rank - 1] if figures else _readings(survey, event, row),
        )
        for rank, (event, row) in enumerate(zip(top, peaks, strict=True), 1)
    ]
    tally = _tally(found, clear)
    section = Section("Events", [f"An event is a run of rows over the limit. {tally}", *cards])
    if figures:
        note = "Dotted lines are what the other sensors imply at each moment. A red mark joins the "
        note += "reading at the peak to the value expected there, given the rows just before too."
        section.parts.append(Caption(note))
    if len(found) > len(top):
        extent = "All" if len(found) <= MOST_LISTED else f"The worst {MOST_LISTED} of"
        section.parts.append(Folded(f"{extent} {len(found):,} events", _listing(survey, found)))
    for topic, event, row in zip(
        ("Worst event", "Next worst"), top[: max(clear, 1)], peaks, strict=False
    ):
        moment = survey.clock.moment(event.peak_row)
        section.verdict[topic] = (
            f"{moment[0].upper()}{moment[1:]}: {_account(survey, event, row)} "
            f"({wording.multiple(event.severity)} times the alarm limit)."
        )
    if len(found) > len(section.verdict) or not clear:
        section.verdict["All events"] = tally
    section.facts.update(facts)
    return section


def _tally(found: Sequence[Event], clear: int) -> str:
    if clear == len(found):
        sentence = f"{counted(clear, 'event')} passed twice the limit."
    else:
        sentence = (
            f"{counted(len(found), 'event')} in all, of which {clear or 'none'} passed twice "
        )
        sentence += "the limit. Those below that may be chance."
    blamed = Counter(event.sensors[0] for event in found[:clear] if event.sensors).most_common(3)
    if repeated := [f"{named(name)} ({count:,} times)" for name, count in blamed if count > 1]:
        sentence += f" Most often to blame for the worst: {wording.joined(repeated)}."
    return sentence


def _heading(event: Event) -> str:
    if not event.sensors:
        return "No single sensor"
    return f"{named(event.sensors[0])} read {'high' if event.observed[0] > event.expected[0] else 'low'}"


def _length(survey: Survey, event: Event) -> str:
    clock = survey.clock
    several = event.start_row != event.end_row and clock.timed
    return f" ({clock.length(event.start_row, event.end_row)})" if several else ""


def _account(survey: Survey, event: Event, row: Floats) -> str:
    """What the blamed sensors read; or if there are none, how the row as a whole looks."""
    if event.sensors:
        name, observed, expected = _blamed(survey, event)[0]
        others = wording.names(event.sensors[1:], 3)
        shared = f", and {others} share{'s' * (len(event.sensors) == 2)} the blame" * bool(others)
        return f"{named(name)} read {observed} where {expected} was expected{shared}"
    high, low = (row > survey.quantiles[-1]).sum(), (row < survey.quantiles[0]).sum()
    most, read = max(high, low), np.isfinite(row).sum()
    account = "the readings did not fit together"
    if most >= max(2, read / 4):
        many = f"all {read:,}" if most == read else f"{most:,} of {read:,}"
        account = f"{many} sensors were unusually {'high' if high > low else 'low'} at once"
    for column in survey.furthest(row)[:1]:
        value, median = (survey.reading(column, each[column]) for each in (row, survey.median))
        name = named(survey.table.columns[column])
        account += f"; the furthest out was {name}, at {value} against a median of {median}"
    return account


def _strength(event: Event) -> str:
    sentence = f"The score reached {wording.multiple(event.severity)} times the limit"
    if not event.sensors:
        return f"{sentence}."
    who = "this sensor explains" if len(event.sensors) == 1 else "these sensors explain"
    return f"{sentence}, and {who} {percent(round(event.share, 2))} of the excess."


def _blamed(survey: Survey, event: Event) -> list[tuple[Name, str, str]]:
    found = []
    for name, observed, expected in zip(event.sensors, event.observed, event.expected, strict=True):
        column = survey.table.columns.index(name)
        reading = partial(survey.reading, column, change=observed - expected)
        found.append((name, reading(observed), reading(expected)))
    return found


def _readings(survey: Survey, event: Event, row: Floats) -> Grid:
    """The blamed sensors; or if there are none, those that were furthest from their medians."""
    if event.sensors:
        rows = [(named(name), *values) for name, *values in _blamed(survey, event)[:10]]
        return Grid(("Sensor", "Observed", "Expected"), rows, ("Observed", "Expected"))
    rows = [
        (named(survey.table.columns[j]), *(survey.reading(j, v[j]) for v in (row, survey.median)))
        for j in survey.furthest(row)[:9]
    ]
    return Grid(("Furthest from usual", "Observed", "Median"), rows, ("Observed", "Median"))


def _listing(survey: Survey, found: Sequence[Event]) -> Grid:
    clock, rows = survey.clock, []
    for rank, event in enumerate(found[:MOST_LISTED], 1):
        blamed = _blamed(survey, event)[:3]
        rows.append(
            (
                str(rank),
                clock.moment(event.start_row),
                clock.length(event.start_row, event.end_row),
                wording.multiple(event.severity),
                wording.names(event.sensors, 3) or "no single sensor",
                percent(round(event.share, 2)) if blamed else "",
                "; ".join(observed for _, observed, _ in blamed),
                "; ".join(expected for _, _, expected in blamed),
            )
        )
    numeric = ("Times the limit", "Share", "Observed", "Expected")
    return Grid(("#", "Start", "Length", numeric[0], "To blame", *numeric[1:]), rows, numeric)
