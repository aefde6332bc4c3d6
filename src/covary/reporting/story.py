"""One event in words: how it began, what was read at its peak, and what moved with it."""

from typing import NamedTuple

import numpy as np

from covary.reporting.analysis import Analysis
from covary.reporting.evidence import comparison, first_mover, readings_at
from covary.reporting.page import Card, Grid
from covary.reporting.survey import Survey
from covary.reporting.wording import capitalised, multiple, named, names, sentences
from covary.sensors.monitor import Event
from covary.typing import Floats

_MOST_READINGS = 9


class Reading(NamedTuple):
    sensor: str
    observed: str
    reference: str


def tell(analysis: Analysis, event: Event, rank: int) -> tuple[Card, str]:
    """A featured event's card, and its lines for the verdict."""
    peak = readings_at(analysis, event, event.peak_row)
    onset, account = _onset(analysis, event), _account(analysis.usual, event, peak)
    shift = event in analysis.shifts and _shift(analysis, event, peak)

    where = "At the peak" if event.rows > 1 else "Here"
    text = sentences(onset, f"{where}, {account}.", _strength(event), shift)
    serial = analysis.monitor.serial
    evidence = comparison(analysis, event) if serial else _table(analysis.usual, event, peak)
    card = Card(str(rank), _heading(event), _when(analysis, event), text, evidence)

    brief = _brief(analysis, event, account)
    return card, sentences(onset, f"At its peak, {brief}" if onset else capitalised(brief), shift)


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
        sensor, observed, expected = blamed_readings(survey, event)[0]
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


def blamed_readings(survey: Survey, event: Event) -> list[Reading]:
    readings = []
    for name, observed, expected in zip(event.sensors, event.observed, event.expected, strict=True):
        column, error = survey.columns.index(name), observed - expected
        both = (survey.reading(column, value, error) for value in (observed, expected))
        readings.append(Reading(named(name), *both))
    return readings[:_MOST_READINGS]


def _furthest(survey: Survey, row: Floats) -> list[Reading]:
    return [
        Reading(
            named(survey.columns[column]),
            survey.reading(column, row[column]),
            survey.reading(column, survey.median[column]),
        )
        for column in survey.furthest(row)[:_MOST_READINGS]
    ]


def _table(survey: Survey, event: Event, peak: Floats) -> Grid:
    """The evidence where rows are independent, so that their neighbours show nothing."""
    if event.sensors:
        return Grid.of_numbers(("Sensor", "Observed", "Expected"), blamed_readings(survey, event))
    return Grid.of_numbers(("Furthest from usual", "Observed", "Median"), _furthest(survey, peak))
