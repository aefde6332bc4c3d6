"""When readings are missing, and how well they could be filled."""

import numpy as np

from covary.plot import series
from covary.reporting.analysis import MOST_LISTED, Analysis
from covary.reporting.page import Caption, Folded, Grid, Section
from covary.reporting.wording import named, number, percent
from covary.sensors.fill import Accuracy, fill_accuracy

_MOST_SENSORS = 30


def section(analysis: Analysis) -> Section:
    table, survey, places = analysis.table, analysis.survey, analysis.clock.places
    if not survey.gaps.any():
        return Section("Gaps", ["No reading is missing."])
    shares = survey.gaps / table.rows
    worst = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    summary = f"{percent(shares.mean())} of readings are missing ({survey.gaps.sum():,})"
    if shares.max() > 1.2 * shares.mean():
        summary += f"; {named(table.columns[worst[0]])} lacks the most ({percent(shares.max())})"
    gaps = Section("Gaps", [f"{summary}."], {"Gaps": f"{summary}."})

    shown = np.sort(worst[:_MOST_SENSORS])
    periods = places[0] + (places[-1] - places[0]) * np.linspace(0, 1, len(survey.missing))
    labels = [named(table.columns[column]) for column in shown]
    gaps.add(series.gaps(periods, labels, survey.missing[:, shown]))
    if len(shown) < len(worst):
        gaps.add(Caption(f"The worst {len(shown)} of {len(worst):,} sensors with gaps."))

    if survey.varying:
        accuracy = fill_accuracy(table.select(survey.varying))
        gaps.add(f"The command “covary fill” can fill the gaps. {accuracy}")
        if (by_sensor := _errors(accuracy)).rows:
            gaps.add(Folded("Fill errors by sensor, in its own units (RMSE)", by_sensor))
        fields = ("error", "baseline", "baseline_error", "coverage")
        gaps.facts["fill"] = {field: getattr(accuracy, field) for field in fields}
    return gaps


def _errors(accuracy: Accuracy) -> Grid:
    """For the sensors with most gaps."""
    tested = np.flatnonzero((accuracy.gaps > 0) & np.isfinite(accuracy.rmse))
    rows = []
    for column in sorted(tested, key=lambda column: -accuracy.gaps[column])[:MOST_LISTED]:
        ours, baseline = accuracy.rmse[column], accuracy.baseline_rmse[column]
        errors = number(ours, 10 * ours), number(baseline, 10 * ours)
        rows.append((named(accuracy.columns[column]), f"{accuracy.gaps[column]:,}", *errors))
    return Grid.of_numbers(("Sensor", "Gaps", "By covary fill", f"By {accuracy.baseline}"), rows)
