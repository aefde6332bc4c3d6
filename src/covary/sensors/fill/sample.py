"""The rows that a fill is learnt from, and how far back its model should look."""

import math
from operator import itemgetter

import numpy as np

from covary.sensors import timeline
from covary.sensors.autocorrelation import is_serial
from covary.sensors.fill.readings import Readings
from covary.sensors.fill.series import SPARSE_SHARE
from covary.sensors.fill.survey import Survey
from covary.tables import Table
from covary.typing import Floats, Ints

SAMPLE_CELLS = 1 << 19
FEWEST_SAMPLE_ROWS = 10_000
STRETCHES = 8

LAGS = 2
NARROW_CELLS = 8
"""A narrow table looks back on this many cells, and so can tell a slow level from its noise."""
ROWS_PER_LAG = 100
WIDEST_WINDOW = 192
"""The most cells in a row and its lags together."""
SMOOTH = 0.5
FEW_ROWS = 64
GLANCE_ROWS = 512


def sample_rows(table: Table) -> int:
    return max(SAMPLE_CELLS // table.dim, FEWEST_SAMPLE_ROWS)


def take_sample(table: Table, survey: Survey) -> tuple[Readings, int]:
    """The whole of a small table, or stretches of a large one; and the sampling step, or 0."""
    stretches = _stretches(table, survey)
    step = timeline.sampling_step(np.concatenate([times for _, (_, times) in stretches]))
    parts = [Readings.of(*rows, start, step) for start, rows in stretches]
    if len(parts) == 1:
        return parts[0], step
    return Readings._make(map(np.concatenate, zip(*parts, strict=True))), step


def _stretches(table: Table, survey: Survey) -> list[tuple[int, tuple[Floats, Ints]]]:
    """The first row of each stretch, with its values and times."""

    def read(starts: list[int], length: int) -> list[tuple[int, tuple[Floats, Ints]]]:
        return list(zip(starts, timeline.runs_at(table, starts, length), strict=True))

    rows = sample_rows(table)
    if table.rows <= rows:
        return read([0], table.rows)
    length = rows // STRETCHES
    last = table.rows - length
    stretches = read(np.linspace(0, last, STRETCHES, dtype=int).tolist(), length)
    # A sensor that reported only for a while may have been missed.
    seen = sum(np.count_nonzero(~np.isnan(values), axis=0) for _, (values, _) in stretches)
    missed = seen <= np.minimum(length, table.rows - survey.gaps) // 2
    if starts := sorted(set((survey.peak[missed] - length // 2).clip(0, last).tolist())):
        stretches += read(starts, length // math.ceil(len(starts) / STRETCHES))
    return sorted(stretches, key=itemgetter(0))


def useful_lags(sample: Readings) -> int:
    """None unless rows depend on their neighbours, and no more than the breaks leave room for."""
    values, rows = sample.values, len(sample.values)
    roughness = _roughness(values)
    if LAGS * sample.dim > WIDEST_WINDOW and roughness > SMOOTH:
        return 0  # A wide table gains more from larger groups than from weak lags.
    # Few rows prove no correlation, but may be smoother than noise would be by chance.
    short_and_smooth = rows <= FEW_ROWS and roughness < min(rows / 50, SMOOTH)
    if not (short_and_smooth or is_serial(values[:GLANCE_ROWS]) or is_serial(_closed_up(values))):
        return 0
    lengths = np.diff(np.flatnonzero(sample.breaks), append=rows)
    most = max(LAGS, min(NARROW_CELLS // sample.dim, rows // len(lengths) // ROWS_PER_LAG))
    return next(k for k in range(most, -1, -1) if (lengths - k).clip(0).sum() > rows / 4)


def _closed_up(values: Floats) -> Floats:
    """With the readings of each sparse column, which may have no neighbours, moved together."""
    gaps = np.isnan(values)
    sparse = np.flatnonzero(gaps.mean(axis=0) > SPARSE_SHARE)
    closed = values.copy() if len(sparse) else values
    for column in sparse:
        closed[:, column] = values[np.argsort(gaps[:, column], kind="stable"), column]
    return closed


def _roughness(values: Floats) -> float:
    """The mean square second difference in the middle of the table, scaled to be 1 for noise."""
    start = max(len(values) - GLANCE_ROWS, 0) // 2
    bends = np.diff(values[start : start + GLANCE_ROWS], 2, axis=0).ravel()
    bends = bends[~np.isnan(bends)]
    return float(np.mean(bends**2)) / 6 if len(bends) > 1 else np.nan
