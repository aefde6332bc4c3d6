"""The section on which sensors usually read higher."""

import re
from collections import Counter, defaultdict

import numpy as np

from covary.plot import series
from covary.reporting import wording
from covary.reporting.page import Caption, Grid, Section
from covary.reporting.survey import Survey
from covary.reporting.wording import named, percent
from covary.sensors.check import Check
from covary.typing import Bools, Floats, Ints

_MOST_FAMILIES = 3
_MOST_BOXES = 30


def levels(survey: Survey, mean: Floats, result: Check) -> Section:
    section, columns = Section("Levels"), survey.table.columns
    rankings = []
    for family in _families(survey)[:_MOST_FAMILIES]:
        order = family[np.argsort(-mean[family], kind="stable")]
        rankings.append(_ranking(survey, mean, order))
        shown = np.delete(order, np.s_[_MOST_BOXES // 2 : -_MOST_BOXES // 2])
        names = [named(columns[column]) for column in shown]
        section.parts.append(
            f"{rankings[-1]} {_steadiness(survey, order)}"
            + f" The figure has the {len(shown)} at the two ends." * (len(shown) < len(order))
        )
        section.parts.append(series.levels(names, survey.quantiles[:, shown], mean[shown]))
    if rankings:
        section.verdict["Levels"] = rankings[0]
        section.parts.append(
            Caption(
                "Dots are means, boxes hold the middle half of the readings, and lines reach from "
                "5% to 95%. Sensors are compared because their ranges are alike; the comparison "
                "means something only if they share a unit."
            )
        )
    elif len(columns) > 1:
        section.parts.append("The sensors' ranges are too unlike for them to be ranked.")

    blamed = Counter(event.sensors[0] for event in result.event_list if event.sensors)
    low, _, median, _, high = survey.quantiles
    statistics = {"mean": mean, "lowest": survey.lowest, "5%": low, "median": median}
    statistics |= {"95%": high, "highest": survey.highest}
    records, rows = [], []
    for column, name in enumerate(columns):
        values, gaps = {key: each[column] for key, each in statistics.items()}, survey.gaps[column]
        records.append({"name": name, **values, "gaps": gaps, "events": blamed[name]})
        readings = (survey.reading(column, value) for value in values.values())
        rows.append(
            (named(name), *readings, percent(gaps / survey.table.rows), f"{blamed[name]:,}")
        )
    headings = ("Sensor", *map(str.capitalize, statistics), "Missing", "Events blamed")
    section.parts.append(Grid(headings, rows, headings[1:]))
    if survey.gaps.any():
        section.parts.append(Caption("The means allow for the gaps, by way of the other sensors."))
    if len(survey.sample) < survey.table.rows:
        section.parts.append(Caption(f"Percentiles are of {len(survey.sample):,} random rows."))
    section.facts["sensors"] = records
    return section


def _families(survey: Survey) -> list[Ints]:
    """Sensors that seem to measure one thing: all, those named alike but for a number, or most."""
    varying = np.flatnonzero(survey.spread > 0)
    if len(varying) < 2:
        return []
    alike = varying[_typical(survey, varying, 2.5)]
    stems = defaultdict(list)
    for column in varying:
        if isinstance(name := survey.table.columns[column], str):
            stems[re.sub(r"\d+", "", name)].append(column)
    numbered = [np.array(family) for family in stems.values() if len(family) > 2]
    numbered = [family for family in numbered if _typical(survey, family, 10).mean() >= 0.75]
    if numbered and len(alike) < len(varying):
        return sorted(numbered, key=len, reverse=True)
    return [alike] if len(alike) >= 0.75 * len(varying) else []


def _typical(survey: Survey, columns: Ints, factor: float) -> Bools:
    """Which of the columns are like the middle one, in both spread and level."""
    spread, level = survey.spread[columns], survey.median[columns]
    middle = np.quantile(spread, 0.5, method="lower")
    near = np.abs(level - np.quantile(level, 0.5, method="lower")) <= 0.4 * factor * middle
    return np.asarray(near & (np.abs(np.log(spread / middle)) <= np.log(factor)))


def _ranking(survey: Survey, mean: Floats, order: Ints) -> str:
    range_of_means = mean[order[0]] - mean[order[-1]]
    scale = min(10 * range_of_means, survey.spread[order].max())
    among = f" of {len(order):,} like sensors" * (len(order) < len(survey.varying))
    if range_of_means < 0.02 * survey.spread[order].min():
        return (
            f"The means{among} differ little: all are near {wording.number(mean[order[0]], scale)}."
        )
    first, second, *_, last = (
        f"{named(survey.table.columns[column])} ({wording.number(mean[column], scale)})"
        for column in (*order[:2], order[-1])
    )
    runner_up = f", then {second}" * (len(order) > 2)
    return f"The highest{among} on average is {first}{runner_up}; the lowest is {last}."


def _steadiness(survey: Survey, order: Ints) -> str:
    """A mean can rest on a few peaks, so say how often the order holds."""
    top, bottom = survey.sample[:, order[0]], survey.sample[:, order[-1]]
    if not (both := np.count_nonzero(~np.isnan(top - bottom))):
        return ""
    first, last = (named(survey.table.columns[column]) for column in order[[0, -1]])
    return f"In {percent((top > bottom).sum() / both)} of rows, {first} reads above {last}."
