"""What a monitor decided by itself, and what a check suggests, in plain sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covary.sensors.monitor.checking.check import Check
from covary.sensors.monitor.checking.episodes import in_words
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model import Model
from covary.sensors.monitor.model.features import MOST_LAGS
from covary.typing import Name

_MOST_COPY_NOTES = 5
_FAR_TOO_MANY = 3  # Times the promised rate.
_SCATTERED_EVENTS = 10


def notes_on(model: Model, sample: Sample, columns: Sequence[Name], rows: int) -> tuple[str, ...]:
    features, bounds, notes = model.features, model.bounds, []

    def note(text: str, which: Any) -> None:
        if names := [columns[j] for j in np.arange(len(columns))[which]]:
            notes.append(f"{text}: {in_words(names)}.")

    if model.baseline.shrinkage:
        notes.append(
            f"{rows:,} rows say little about how {features.dim:,} columns move together, so the "
            "model is simplified and its limit is rough."
        )
    if not features.serial:
        notes.append("Rows show no dependence on each other, so each is scored alone.")
    elif features.lags < MOST_LAGS:
        notes.append(
            "Rows depend on each other, but with this many rows and columns the model takes in "
            f"{features.lags} of the usual {MOST_LAGS} earlier rows."
        )
    wandering = features.columns[features.differenced & ~model.baseline.counters]
    note("Empty, and not watched", np.isnan(bounds.low))
    note("Constant, so any move is an event", bounds.low == bounds.high)
    note("On/off or mostly one value, so ordinary changes are not events", sample.resting)
    note("Counters, so not watched for drift", sample.counters)
    note("Wandering, so scored on their changes and watched for drift", wandering)
    for group in model.baseline.near_copies[:_MOST_COPY_NOTES]:
        note("Duplicates or nearly so, and blamed together", features.columns[group])
    return tuple(notes)


def note_on_alarms(check: Check, false_alarm: float) -> str:
    """A warning if alarms are far too many and scattered, as when the season has changed."""
    lengths = [event.rows for event in check.event_list]
    many = sum(lengths) > _FAR_TOO_MANY * false_alarm * len(check.score)
    if not many or sum(lengths) < _SCATTERED_EVENTS * max(lengths):
        return ""
    return (
        "Alarms are many and scattered. If these rows are sound, then the normal rows did not show "
        "their season or mode: learn from a period that does."
    )
