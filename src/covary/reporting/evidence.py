"""Observed against expected, around the events and findings that get a figure."""

import numpy as np
from plotly.graph_objects import Figure

from covary.plot import series
from covary.plot.series import Panel, Peak
from covary.reporting.analysis import Analysis
from covary.reporting.wording import named
from covary.sensors.monitor import Episode, Event, Finding
from covary.typing import Floats

_MOST_PANELS = 3


def peak_readings(analysis: Analysis, event: Event) -> Floats:
    turns, readings = analysis.surroundings[event]
    return np.asarray(readings[np.searchsorted(turns, analysis.clock.turn(event.peak_row))])


def comparison(analysis: Analysis, episode: Episode) -> Figure:
    """A figure of a featured episode's sensors, with some time either side. An event that blames
    no sensor shows those that were furthest from their medians.
    """
    turns, readings = analysis.surroundings[episode]
    clock, usual, names = analysis.clock, analysis.usual, analysis.table.columns
    span, peak = clock.span(episode), None
    if isinstance(episode, Event):
        position = int(np.searchsorted(turns, clock.turn(episode.peak_row)))
        peak = Peak(position, episode.expected[0] if episode.sensors else np.nan)
    if peak is None or episode.sensors:
        columns = [names.index(name) for name in episode.sensors[:_MOST_PANELS]]
        expected = analysis.monitor.expected(readings, episode.sensors)
        expected[np.isnan(readings).all(axis=1)] = np.nan  # Nothing is known in an outage.
    else:
        columns, expected = usual.furthest(readings[peak.position])[:_MOST_PANELS] or [0], None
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
