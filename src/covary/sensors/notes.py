"""What a monitor decided by itself, in plain sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covary.errors import listed
from covary.sensors.habits import Habits
from covary.sensors.model import Model
from covary.sensors.windows import MOST_LAGS
from covary.typing import Name


def notes_on(model: Model, habits: Habits, columns: Sequence[Name], rows: int) -> tuple[str, ...]:
    features, (low, high) = model.features, model.bounds
    notes = []
    if model.levels.shrinkage:
        notes.append(
            f"{rows:,} rows say little about how {features.dim:,} columns move together, so the "
            "model is simplified and its limit is rough."
        )
    if not model.serial:
        notes.append("Rows show no dependence on each other, so each is scored alone.")
    elif features.lags < MOST_LAGS:
        notes.append(
            f"Rows depend on each other, but for this many rows and columns the model looks back "
            f"{features.lags} rather than {MOST_LAGS}."
        )
    sentences: list[tuple[str, Any]] = [
        ("Empty, and not watched", np.isnan(low)),
        ("Constant, so any move is an event", low == high),
        ("On/off or mostly one value, so ordinary changes are not events", habits.resting),
        (
            "Wandering, so scored on their changes and watched for drift",
            features.sources[0, features.terms[3] > 0],
        ),
        *(
            ("Duplicates or nearly so, and blamed together", model.levels.columns[group])
            for group in model.levels.twins[:5]
        ),
    ]
    for text, which in sentences:
        if names := [columns[j] for j in np.arange(len(columns))[which]]:
            notes.append(f"{text}: {listed(names)}.")
    return tuple(notes)
