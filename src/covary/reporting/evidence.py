"""Observed against expected, around the events and findings that get a figure."""

import numpy as np
from plotly.graph_objects import Figure

from covary.plot import series
from covary.plot.series import Panel, Peak
from covary.reporting.analysis import CLEAR_ROWS, Analysis
from covary.reporting.wording import named
from covary.sensors.monitor import Episode, Event, Finding
from covary.typing import Floats

_MOST_PANELS = 3


def readings_at(analysis: Analysis, episode: Episode, row: int) -> Floats:
    """The readings in a featured episode's first row, or at its peak."""
    turns, readings = analysis.surroundings[episode]
    return np.asarray(readings[np.searchsorted(turns, analysis.clock.turn(row))])


def first_mover(analysis: Analysis, event: Event) -> list[int]:
    """The column that was furthest out when a long event began, if no sensor is blamed for it.

    By its peak an upset has spread through a plant, but its cause often shows at its start.
    """
    clock = analysis.clock
    if event.sensors or clock.turn(event.peak_row) - clock.turn(event.start_row) < CLEAR_ROWS:
        return []
    onset, usual = readings_at(analysis, event, event.start_row), analysis.usual
    furthest = usual.furthest(onset)[:1]
    return [j for j in furthest if abs(onset[j] - usual.median[j]) > usual.spread[j]]


def comparison(analysis: Analysis, episode: Episode) -> Figure:
    """A figure of a featured episode's sensors, with some time either side. An event that blames
    no sensor shows those that were furthest from their medians.
    """
    turns, readings = analysis.surroundings[episode]
    clock, usual, names = analysis.clock, analysis.usual, analysis.table.columns
    span, peak, expected = clock.span(episode), None, None
    columns = [names.index(name) for name in episode.sensors]
    if isinstance(episode, Event):
        position = int(np.searchsorted(turns, clock.turn(episode.peak_row)))
        peak = Peak(position, episode.expected[0] if columns else np.nan)
        columns = columns or first_mover(analysis, episode) + usual.furthest(readings[position])
    columns = list(dict.fromkeys(columns))[:_MOST_PANELS] or [0]
    if episode.sensors:
        expected = analysis.monitor.expected(readings, episode.sensors)
        expected[np.isnan(readings).all(axis=1)] = np.nan  # Nothing is known in an outage.
    medians = np.tile(usual.median[columns], (len(turns), 1))
    if expected is not None and isinstance(episode, Finding) and episode.kind == "drift":
        inside = (span[0] <= turns) & (turns <= span[1])
        if _followed(readings[inside, columns[0]], expected[inside, 0], medians[0, 0]):
            expected = None
    reference, values = ("median", medians) if expected is None else ("expected", expected)
    panels = [
        Panel(named(names[column]), readings[:, column], values[:, order])
        for order, column in enumerate(columns)
    ]
    return series.comparison(clock.places[turns], panels, reference, clock.places[span], peak)


def _followed(observed: Floats, expected: Floats, median: float) -> bool:
    """Whether the other sensors went along with a drift, so that what they imply would hide it."""
    return bool(np.nansum(np.abs(observed - expected)) < np.nansum(np.abs(observed - median)) / 4)
