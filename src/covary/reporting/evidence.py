"""Observed against expected, around the events and findings that get a figure."""

from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Figure

from covary.plot.series import Panel, Peak, comparison
from covary.reporting.analysis import Analysis
from covary.reporting.clock import Clock
from covary.reporting.survey import rows_at
from covary.reporting.wording import named
from covary.sensors.monitor import Episode, Event, Finding
from covary.typing import Floats, Ints

_MOST_PANELS = 3
_MOST_POINTS = 300
_LEAST_MARGIN_ROWS = 24


def comparisons(analysis: Analysis, episodes: Sequence[Episode]) -> list[Figure]:
    """A figure of each episode's sensors, with some time either side, all from one pass."""
    windows = [_window(analysis.clock, episode) for episode in episodes]
    rows = rows_at(analysis.table, analysis.clock.rows(np.concatenate(windows)))
    readings = np.split(rows, np.cumsum([len(window) for window in windows])[:-1])
    return [_figure(analysis, *each) for each in zip(episodes, windows, readings, strict=True)]


def _window(clock: Clock, episode: Episode) -> Ints:
    """The turns to draw. An event's peak is always among them."""
    first, last = clock.span(episode)
    margin = max(_LEAST_MARGIN_ROWS, (last - first) // 2)
    low, high = max(first - margin, 0), min(last + margin, len(clock.places) - 1)
    turns = np.linspace(low, high, _MOST_POINTS).round().astype(np.int64)
    return np.union1d(
        turns, [clock.turn(episode.peak_row) if isinstance(episode, Event) else first]
    )


def _figure(analysis: Analysis, episode: Episode, turns: Ints, readings: Floats) -> Figure:
    """An event that blames no sensor shows those that were furthest from their medians."""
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
    return comparison(clock.places[turns], panels, reference, clock.places[span], peak)


def _followed(observed: Floats, expected: Floats, median: float) -> bool:
    """Whether the other sensors went along with a drift, so that what they imply would hide it."""
    return bool(np.nansum(np.abs(observed - expected)) < np.nansum(np.abs(observed - median)) / 4)
