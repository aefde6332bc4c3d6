"""`covary check`: events, blame and findings, for a file or a live stream."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from covary.cli import output
from covary.cli.models import load_kind
from covary.cli.reading import Reader, TableFile, reads_tables
lazy from covary.sensors.monitor import Check, Episode, Event, Monitor, note_on_alarms

_MOST_SHOWN = 40


@reads_tables
def check(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `covary monitor`.")],
    file: TableFile,
    reader: Reader,
    false_alarm: Annotated[
        float | None, typer.Option(metavar="RATE", help="Another rate than the monitor's own.")
    ] = None,
    as_json: output.AsJson = False,
) -> None:
    """Check rows against a monitor. Exits with 1 if anything is found.

    With - as FILE, rows are checked as they arrive, and each event or finding is printed as a
    line of JSON when it begins and again when it ends.
    """
    monitor: Monitor = load_kind(model, "monitor")
    if false_alarm is not None:
        monitor = monitor.with_false_alarm(false_alarm)
    unwanted = reader.unwanted(monitor.columns)
    if file == "-":
        found = _follow(monitor, reader.follow(file, monitor.columns), unwanted)
    else:
        result = replace(monitor.check(reader.scan(file)), unwanted=unwanted)
        (_show_json if as_json else _show)(result, monitor)
        found = bool(_news(result))
    raise typer.Exit(int(found))


def _news(result: Check) -> list[Episode]:
    """All but the duplicate columns, which were there in the normal rows too."""
    return [*result.event_list, *(f for f in result.finding_list if f.kind != "duplicate")]


def _follow(monitor: Monitor, batches: Iterable[Any], unwanted: frozenset[int]) -> bool:
    """Tell each episode when it begins and when it ends. Returns whether there was any."""
    result, found = None, False
    ongoing: dict[tuple[object, ...], dict[str, Any]] = {}
    for batch in batches:
        result = replace(monitor.check(batch, after=result), unwanted=unwanted)
        told, ongoing = ongoing, {}
        for episode in _news(result):
            record = {"kind": "event"} | episode.record()
            # An event's blame may change as it goes on, so only findings are known by sensor.
            sensors = () if record["kind"] == "event" else episode.sensors
            key = record["kind"], episode.start_row, sensors
            if episode.ongoing:
                ongoing[key] = record
            if not (episode.ongoing and key in told):
                output.show_json(record)
            found = True
    for record in ongoing.values():  # The stream is over, and so is whatever went on in it.
        output.show_json(record | {"ongoing": False})
    return found


def _show_json(result: Check, monitor: Monitor) -> None:
    output.show_json(
        {
            "rows": len(result.score),
            "alarms": result.alarm.sum(),
            "limit": result.limit,
            "false_alarm": monitor.false_alarm,
            "events": [event.record() for event in result.event_list],
            "findings": [finding.record() for finding in result.finding_list],
        }
    )


def _show(result: Check, monitor: Monitor) -> None:
    rows, alarms = len(result.score), int(result.alarm.sum())
    output.say(
        f"{alarms:,} of {rows:,} rows in alarm ({alarms / max(rows, 1):.1%}; "
        f"{100 * monitor.false_alarm:.3g}% would be by chance). "
        f"Events: {len(result.event_list):,}. Findings: {len(result.finding_list):,}."
    )
    if note := note_on_alarms(result, monitor.false_alarm):
        output.say(note)
    if any(episode.start is None for episode in _news(result)):
        output.say("Rows count from 0.")
    events = _foremost(result.event_list, lambda event: event.severity, "most severe events")
    findings = _foremost(result.finding_list, lambda f: f.end_row - f.start_row, "longest findings")
    if events:
        output.say()
        header = "start", "end", "severity", "sensors", "share", "observed", "expected"
        output.show_table(header, map(_event_row, events))
    if findings:
        output.say()
        lines = ((f.kind, f.record()["start"], f.record()["end"], f.detail) for f in findings)
        output.show_table(("finding", "start", "end", "detail"), lines)


def _foremost[E](episodes: Sequence[E], size: Callable[[E], float], words: str) -> Sequence[E]:
    """As many of the largest as a terminal can show, in their order."""
    if len(episodes) <= _MOST_SHOWN:
        return episodes
    output.say(f"These are the {_MOST_SHOWN} {words}; --json gives them all.")
    largest = set(sorted(episodes, key=size)[-_MOST_SHOWN:])
    return [episode for episode in episodes if episode in largest]


def _event_row(event: Event) -> tuple[object, ...]:
    record = event.record()
    blamed = event.sensors, f"{event.share:.0%}", event.observed, event.expected
    unblamed = "no single sensor", None, None, None
    severity = float(f"{event.severity:.3g}")
    return record["start"], record["end"], severity, *(blamed if event.sensors else unblamed)
