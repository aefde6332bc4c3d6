"""Which rows to learn from, when faults are among them."""

import numpy as np

from covary.estimate.concentration import Units, concentrate
from covary.sensors import timeline
from covary.sensors.habits import Habits
from covary.sensors.limits import Core
from covary.sensors.validation import cross_validate
from covary.sensors.windows import Windows
from covary.typing import Bools, Floats

_TRUSTED_SHARE = 0.75
_SHORTEST_SPELL = 6
_FEWEST_SPELLS = 6


def steady_rows(habits: Habits) -> Bools:
    """The rows whose levels are near the robust fit, or far from it in a way that keeps recurring.

    Columns at rest are left out, since the robust fit would make them constant.
    """
    values = habits.values[:, np.setdiff1d(habits.varying, np.flatnonzero(habits.resting))]
    steady = np.ones(len(values), bool)
    if (known := ~np.isnan(values).all(axis=1)).any():
        rows = Units.of(values).standardise(values[known])
        distances = _distances(rows)
        best = distances <= np.quantile(distances, _TRUSTED_SHARE)
        near = within_fence(distances, best, serial=False)
        steady[known] = near | _recurring(rows, near)
    return steady


def within_fence(scores: Floats, trusted: Bools, serial: bool) -> Bools:
    """The rows whose scores are not far beyond those of the trusted ones."""
    for _ in range(3):
        trusted = scores <= Core.of(scores[trusted], serial).fence(0.01)
    return trusted


def _distances(rows: Floats) -> Floats:
    size, dim = int(np.ceil(_TRUSTED_SHARE * len(rows))), rows.shape[1]
    # With few rows for the columns, the rows that the fit leaves out look odd for that alone.
    if size >= 5 * dim + 10 and dim <= 100:
        return concentrate(rows, size).distances
    return np.asarray(np.nanmean(rows**2, axis=1) + np.nanmax(rows**2, axis=1) / 10)


def _recurring(rows: Floats, near: Bools) -> Bools:
    """The far rows that the rest of the table makes ordinary, as it does working hours or smog.

    A fault belongs to one stretch of time, so it stays far from a fit that leaves out its block.
    """
    lengths = np.diff(np.flatnonzero(np.diff(near)), prepend=-1, append=len(near) - 1)
    lasting = ~near & np.repeat(lengths >= _SHORTEST_SPELL, lengths)
    spells = np.count_nonzero(lasting[1:] & ~lasting[:-1])
    if spells < _FEWEST_SPELLS or not timeline.is_serial(rows[near]):
        return np.zeros_like(near)
    dim, counts = rows.shape[1], (~np.isnan(rows)).sum(axis=1)
    windows = Windows(rows, np.ones_like(counts), counts)
    scores = cross_validate(windows, near | lasting, np.zeros(dim), dim, cut_at=near)[1]
    return within_fence(scores, near | lasting, serial=True)
