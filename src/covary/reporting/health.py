"""The sections on the state of the data: faulty sensors, and gaps."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from covary.errors import listed
from covary.plot import series
from covary.reporting import wording
from covary.reporting.evidence import comparisons
from covary.reporting.page import Caption, Card, Folded, Grid, Section
from covary.reporting.survey import Survey
from covary.reporting.wording import counted, named, percent
from covary.sensors.check import Check
from covary.sensors.events import Finding
from covary.sensors.fill import fill_accuracy
from covary.sensors.monitor import Monitor

_MOST_CARDS = 3
_MOST_LISTED = 200
_MOST_GAP_ROWS = 30
_VERBS = {"frozen": "froze", "drift": "drifted", "vanished": "went silent"}
_NOUNS = {"frozen": "freeze", "drift": "drift", "vanished": "silence"}


def faults(survey: Survey, result: Check) -> list[Finding]:
    """Frozen, drifting and vanished sensors: the longest of each kind first, then by length."""
    turn = survey.clock.turn
    found = [finding for finding in result.finding_list if finding.kind in _VERBS]
    found.sort(key=lambda finding: turn(finding.start_row) - turn(finding.end_row))
    longest = {finding.kind: finding for finding in reversed(found)}
    return sorted(found, key=lambda finding: finding is not longest[finding.kind])


def health(survey: Survey, monitor: Monitor, result: Check) -> Section:
    clock, file, found = survey.clock, survey.table.source.file, faults(survey, result)
    section = Section("Data health", facts={"findings": [f.record() for f in result.finding_list]})
    remarks = []
    if file is not None:  # A page gets sent around, so it names the file but not its folder.
        remarks.append(str(replace(file.summary, name=Path(file.summary.name).name)))
    if survey.table.unnamed:
        remarks.append("The columns have no names, and are numbered from 0; rows count from 1.")
    if survey.empty_rows:
        remarks.append(f"Rows with no reading at all: {survey.empty_rows:,}.")
    copies = [f"{wording.names(f.sensors)}" for f in result.finding_list if f.kind == "duplicate"]
    if copies:
        section.verdict["Copies"] = f"These are copies of each other: {'; '.join(copies[:3])}"
        section.verdict["Copies"] += (
            f"; and {len(copies) - 3:,} more groups." if copies[3:] else "."
        )
    section.parts.extend(filter(None, [" ".join([*remarks, *clock.remarks])]))
    section.parts.extend(map(Caption, monitor.notes))
    if not found:
        section.parts.append("No sensor froze, drifted or went silent.")
        return section

    kinds = Counter(finding.kind for finding in found)
    summary = "; ".join(_brief(survey, finding) for finding in found[:3]) + "."
    if len(found) > 3:
        totals = (counted(kinds[kind], noun) for kind, noun in _NOUNS.items() if kinds[kind])
        summary += f" In all: {wording.joined(totals)}."
    section.verdict["Sensor faults"] = summary
    rows = [
        (
            finding.detail.replace(listed(finding.sensors), _who(survey, finding), 1),
            clock.period(finding.start_row, finding.end_row),
            clock.length(finding.start_row, finding.end_row) + ", to the end" * finding.ongoing,
        )
        for finding in found[:_MOST_LISTED]
    ]
    drawn = found[:_MOST_CARDS]
    for finding, figure, (detail, period, length) in zip(
        drawn, comparisons(survey, monitor, drawn), rows, strict=False
    ):
        title = heading(survey, finding)
        section.parts.append(Card("", title, f"{period} ({length})", f"{detail}.", figure))
    if len(found) > len(drawn):
        extent = "All" if len(found) <= _MOST_LISTED else f"The longest {_MOST_LISTED} of"
        grid = Grid(("Fault", "When", "Length"), rows)
        section.parts.append(Folded(f"{extent} {len(found):,} sensor faults", grid))
    return section


def heading(survey: Survey, finding: Finding) -> str:
    return f"{_who(survey, finding)} {_VERBS[finding.kind]}"


def _who(survey: Survey, finding: Finding) -> str:
    everyone = len(finding.sensors) == survey.table.dim > 2
    return "all sensors" if everyone else wording.names(finding.sensors, 3)


def _brief(survey: Survey, finding: Finding) -> str:
    clock = survey.clock
    length = "" if finding.ongoing else f" for {clock.length(finding.start_row, finding.end_row)}"
    return (
        f"{heading(survey, finding)}{length} from "
        f"{clock.moment(finding.start_row)}{' to the end' * finding.ongoing}"
    )


def gaps(survey: Survey) -> Section:
    table, total = survey.table, int(survey.gaps.sum())
    section = Section("Gaps")
    if not total:
        section.parts.append("No reading is missing.")
        return section
    worst = np.argsort(-survey.gaps, kind="stable")[: np.count_nonzero(survey.gaps)]
    share, most = total / (table.rows * table.dim), survey.gaps[worst[0]] / table.rows
    sentence = f"{percent(share)} of readings are missing ({total:,})"
    if most > 1.2 * share:
        sentence += f"; {named(table.columns[worst[0]])} lacks the most ({percent(most)})"
    section.verdict["Gaps"] = sentence = f"{sentence}."
    section.parts.append(sentence)

    shown, places = np.sort(worst[:_MOST_GAP_ROWS]), survey.clock.places
    middles = places[0] + (places[-1] - places[0]) * np.linspace(0, 1, len(survey.missing))
    names = [named(table.columns[column]) for column in shown]
    section.parts.append(series.gaps(middles, names, survey.missing[:, shown]))
    if len(shown) < len(worst):
        section.parts.append(
            Caption(f"The worst {len(shown)} of {len(worst):,} sensors with gaps.")
        )

    accuracy = fill_accuracy(table.select(survey.varying))
    section.parts.append(f"The command “covary fill” can fill these gaps. {accuracy}")
    section.facts["fill"] = {
        name: getattr(accuracy, name)
        for name in ("error", "baseline", "baseline_error", "coverage")
    }
    headings = ("Sensor", "Missing", "Typical error of a fill", f"Of {accuracy.baseline}")
    rows = [
        (
            named(name),
            percent(count / table.rows),
            *(wording.number(e, 10 * rmse) for e in (rmse, baseline)),
        )
        for name, count, rmse, baseline in zip(
            accuracy.columns, accuracy.gaps, accuracy.rmse, accuracy.baseline_rmse, strict=True
        )
        if count and np.isfinite(rmse)
    ]
    if rows:
        grid = Grid(headings, rows, headings[1:])
        section.parts.append(Folded("Fill accuracy by sensor, in its own units (RMSE)", grid))
    return section
