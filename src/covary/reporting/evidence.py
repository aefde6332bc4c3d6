"""Observed against expected, around the events and findings that get a figure."""

from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Figure

from covary.plot import series
from covary.reporting.clock import Clock
from covary.reporting.survey import Survey, rows_at
from covary.reporting.wording import named
from covary.sensors.events import Episode, Event
from covary.sensors.monitor import Monitor
from covary.typing import Ints

MOST_PANELS = 3
_MOST_POINTS = 400
_MARGIN = 24


def comparisons(survey: Survey, monitor: Monitor, episodes: Sequence[Episode]) -> list[Figure]:
    """A figure of each episode's sensors, with some time either side, all from one pass.

    An event that blames no sensor shows those furthest from their medians.
    """
    if not episodes:
        return []
    clock, columns = survey.clock, survey.table.columns
    windows = [_window(clock, episode) for episode in episodes]
    rows = rows_at(survey.table, clock.rows(np.concatenate([turns for turns, _ in windows])))
    parts = np.split(rows, np.cumsum([len(turns) for turns, _ in windows])[:-1])
    figures = []
    for episode, (turns, peak), values in zip(episodes, windows, parts, strict=True):
        if episode.sensors:
            shown = [columns.index(name) for name in episode.sensors[:MOST_PANELS]]
            reference = "expected", monitor.expected(values, episode.sensors)
            reference[1][np.isnan(values).all(axis=1)] = np.nan
        else:
            shown = survey.furthest(values[peak])[:2] or [0]
            reference = "median", np.tile(survey.median[shown], (len(values), 1))
        names = [named(columns[column]) for column in shown]
        span = clock.places[[clock.turn(episode.start_row), clock.turn(episode.end_row)]]
        mark = None if peak is None else (peak, getattr(episode, "expected", ()) or reference[1][0])
        places = clock.places[turns]
        figures.append(series.comparison(places, names, values[:, shown], reference, span, mark))
    return figures


def _window(clock: Clock, episode: Episode) -> tuple[Ints, int | None]:
    """The turns to draw, and where an event's peak is among them."""
    first, last = clock.turn(episode.start_row), clock.turn(episode.end_row)
    margin = max(_MARGIN, (last - first) // 2)
    low, high = max(first - margin, 0), min(last + margin, len(clock.places) - 1)
    turns = np.linspace(low, high, min(high - low + 1, _MOST_POINTS)).round().astype(np.int64)
    if not isinstance(episode, Event):
        return turns, None
    turns = np.union1d(turns, [peak := clock.turn(episode.peak_row)])
    return turns, int(np.searchsorted(turns, peak))
