"""Which sensors usually read higher, and each one's range."""

import re
from collections import Counter, defaultdict

import numpy as np

from covary.plot import series
from covary.reporting.analysis import MOST_LISTED, Analysis
from covary.reporting.page import Caption, Folded, Grid, Section
from covary.reporting.survey import Survey
from covary.reporting.wording import capitalised, named, names, number, percent, sentences
from covary.typing import Bools, Ints

_MOST_FAMILIES = 3
_MOST_BOXES = 30
_MOST_OPEN_ROWS = 40
# How many times wider or narrower than its family's a sensor's range may be.
_ALIKE, _ALIKE_IF_NAMED_SO = 2.5, 10
_KEY = (
    "Dots are means, boxes hold the middle half of the readings, and lines reach from 5% to 95%. "
    "Sensors are compared because their ranges are alike; that means something only if they share "
    "a unit."
)


def section(analysis: Analysis) -> Section:
    survey, means, levels = analysis.survey, analysis.means, Section("Levels")
    families = _families(survey)[:_MOST_FAMILIES]
    for family in families:
        order = family[np.argsort(-means[family], kind="stable")]
        shown = np.delete(order, np.s_[_MOST_BOXES // 2 : -_MOST_BOXES // 2])
        ranking = _ranking(analysis, order)
        levels.verdict.setdefault("Levels", ranking)
        cut = len(shown) < len(order) and f"The figure has the {len(shown)} at the two ends."
        labels = [named(survey.columns[column]) for column in shown]
        levels.add(
            sentences(ranking, _steadiness(survey, order), cut),
            series.levels(labels, survey.quantiles[:, shown], means[shown]),
        )
    if families:
        levels.add(Caption(_KEY))
    elif len(survey.varying) > 1:
        levels.add("The sensors' ranges are too unlike for them to be ranked.")

    grid, levels.facts["sensors"] = _statistics(analysis)
    sampled = len(survey.sample) < analysis.table.rows
    method = sentences(
        survey.gaps.any() and "The means allow for the gaps, by way of the other sensors.",
        sampled and f"Percentiles are of {len(survey.sample):,} random rows.",
    )
    long = len(grid.rows) > _MOST_OPEN_ROWS
    levels.add(Folded.listing("sensors", len(survey.columns), grid) if long else grid)
    if method:
        levels.add(Caption(method))
    return levels


def _families(survey: Survey) -> list[Ints]:
    """Sensors that seem to measure one thing: all, those named alike but for a number, or all but
    one or two.
    """
    varying = np.flatnonzero(survey.spread > 0)
    if len(varying) < 2:
        return []
    alike = varying[_typical(survey, varying, _ALIKE)]
    if len(alike) == len(varying):
        return [alike]
    stems = defaultdict(list)
    for column in varying:
        if isinstance(name := survey.columns[column], str):
            stems[re.sub(r"\d+", "", name)].append(column)
    numbered = [np.array(family) for family in stems.values() if len(family) > 2]
    numbered = [
        each for each in numbered if _typical(survey, each, _ALIKE_IF_NAMED_SO).mean() >= 0.75
    ]
    if numbered:
        return sorted(numbered, key=len, reverse=True)
    return [alike] if len(alike) >= max(len(varying) - 2, 0.75 * len(varying)) else []


def _typical(survey: Survey, columns: Ints, factor: float) -> Bools:
    """Which of the columns are like the middle one, in both spread and level."""
    spreads, levels = survey.spread[columns], survey.median[columns]
    spread, level = np.quantile([spreads, levels], 0.5, axis=1, method="lower")
    as_wide = (spreads <= factor * spread) & (spreads >= spread / factor)
    return np.asarray(as_wide & (np.abs(levels - level) <= factor / _ALIKE * spread))


def _ranking(analysis: Analysis, order: Ints) -> str:
    survey, means = analysis.survey, analysis.means[order]
    ranked = [survey.columns[column] for column in order]
    others = [name for name in survey.varying if name not in ranked]
    scope = f"among {names(survey.columns[column] for column in sorted(order))}, "
    if len(others) <= 2:
        scope = f"leaving out {names(others)}, " if others else ""
    scale = min(10 * np.ptp(means), survey.spread[order].max())
    if np.ptp(means) < 0.02 * survey.spread[order].min():
        ranking = f"the means differ little: all are near {number(means[0], scale)}."
    else:
        first, second, last = (
            f"{named(ranked[j])} ({number(means[j], scale)})" for j in (0, 1, -1)
        )
        runner_up = f", then {second}" if len(order) > 2 else ""
        ranking = f"the highest on average is {first}{runner_up}; the lowest is {last}."
    return capitalised(scope + ranking)


def _steadiness(survey: Survey, order: Ints) -> str:
    """A mean can rest on a few peaks, so say how often the order holds."""
    lead = survey.sample[:, order[0]] - survey.sample[:, order[-1]]
    lead = lead[~np.isnan(lead)]
    if not len(lead):
        return ""
    first, last = named(survey.columns[order[0]]), named(survey.columns[order[-1]])
    return f"In {percent(float(np.mean(lead > 0)))} of rows, {first} reads above {last}."


def _statistics(analysis: Analysis) -> tuple[Grid, list[dict[str, object]]]:
    """A row for each sensor, for people and for programs."""
    survey = analysis.survey
    blamed = Counter(event.sensors[0] for event in analysis.events if event.sensors)
    statistics = {
        "mean": analysis.means,
        "lowest": survey.lowest,
        "5%": survey.quantiles[0],
        "median": survey.median,
        "95%": survey.quantiles[-1],
        "highest": survey.highest,
    }
    rows, records = [], []
    for column, name in enumerate(survey.columns):
        values = {key: float(each[column]) for key, each in statistics.items()}
        gaps = int(survey.gaps[column])
        records.append({"name": name, **values, "gaps": gaps, "events": blamed[name]})
        readings = [survey.reading(column, value) for value in values.values()]
        rows.append(
            (named(name), *readings, percent(gaps / analysis.table.rows), f"{blamed[name]:,}")
        )
    if len(rows) > MOST_LISTED:  # Those most often blamed, and then those with most gaps.
        worst = np.lexsort(-np.array([survey.gaps, [blamed[name] for name in survey.columns]]))
        rows = [rows[column] for column in worst[:MOST_LISTED]]
    headings = ("Sensor", *map(str.capitalize, statistics), "Missing", "Events blamed")
    return Grid.of_numbers(headings, rows), records
