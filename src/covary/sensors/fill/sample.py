"""What a table's fill is learnt from: one pass over all rows, and a bounded sample of them."""

from dataclasses import dataclass

import numpy as np

from covary.sensors import timeline
from covary.sensors.autocorrelation import is_serial
from covary.sensors.fill.group import WIDEST_WINDOW
from covary.tables import Block, Table
from covary.typing import Bools, Floats, Ints

LAGS = 2
SAMPLE_CELLS = 1 << 19
FEWEST_SAMPLE_ROWS = 10_000
STRETCHES = 8
WILD = 5
"""A reading this many times its column's usual range outside that range would swamp the model."""
BRIDGED_STEPS = 3
"""A row still says much about the next one when a few rows between them were never logged."""
SMOOTH = 0.5
FEW_ROWS = 64
GLANCE_ROWS = 512
FEWEST_READINGS = 30
"""With fewer, no reading can be called wild."""


@dataclass(frozen=True)
class Survey:
    """Each column's count of gaps, its extremes, and a row in which it is highest."""

    gaps: Ints
    low: Floats
    high: Floats
    peak: Ints

    @classmethod
    def of(cls, table: Table) -> "Survey":
        def survey(block: Block) -> "Survey":
            lines = np.full((table.dim, block.cells.rows + 1), np.nan)
            lines[:, :-1] = block.values.T
            low, high = np.fmin.reduce(lines, axis=1), np.fmax.reduce(lines, axis=1)
            if np.isinf([low, high]).any():
                block.require_finite(table.columns)
            peak = block.start + (lines == high[:, None]).argmax(axis=1)
            return cls(np.count_nonzero(np.isnan(lines), axis=1) - 1, low, high, peak)

        return table.reduce(survey)

    def __add__(self, other: "Survey") -> "Survey":
        high = np.fmax(self.high, other.high)
        peak = np.where(self.high == high, self.peak, other.peak)
        return Survey(self.gaps + other.gaps, np.fmin(self.low, other.low), high, peak)


def stretches(table: Table, survey: Survey) -> tuple[Floats, int, Bools]:
    """Some stretches of rows: their values, the longest step in time, and their breaks."""
    rows = max(SAMPLE_CELLS // table.dim, FEWEST_SAMPLE_ROWS)
    if table.rows <= rows:
        runs = timeline.runs_at(table, [0], table.rows)
    else:
        length = rows // STRETCHES
        last = table.rows - length
        runs = timeline.runs_at(table, np.linspace(0, last, STRETCHES, dtype=int).tolist(), length)
        # A sensor that reported only for a while may have been missed.
        seen = sum(np.count_nonzero(~np.isnan(values), axis=0) for values, _ in runs)
        missed = seen < np.minimum(length, table.rows - survey.gaps) // 2 + 1
        if starts := set((survey.peak[missed] - length // 2).clip(0, last).tolist()):
            runs += timeline.runs_at(table, sorted(starts), length // -(-len(starts) // STRETCHES))
    step = BRIDGED_STEPS * timeline.sampling_step(np.concatenate([times for _, times in runs]))
    breaks = np.concatenate([timeline.breaks(times, step) for _, times in runs])
    return runs[0][0] if len(runs) == 1 else np.concatenate([v for v, _ in runs]), step, breaks


def wild_bounds(values: Floats, survey: Survey) -> Floats:
    """For each column, the bounds past which a reading is wild, or infinity if none is past."""
    rows = np.random.default_rng(0).permutation(len(values))[:1000]  # A stride could meet a cycle.
    ordered = np.sort(values[rows], axis=0)
    count, columns = np.count_nonzero(~np.isnan(ordered), axis=0), np.arange(values.shape[1])
    rank = count // 100 + (count >= FEWEST_READINGS)
    low, high = ordered[rank, columns], ordered[count - 1 - rank, columns]
    fences = np.array([low, high]) + np.outer([-WILD, WILD], high - low)
    crossed = (
        (count >= FEWEST_READINGS)
        & (low < high)
        & [survey.low < fences[0], survey.high > fences[1]]
    )
    return np.where(crossed, fences, [[-np.inf], [np.inf]])


def outside(values: Floats, fences: Floats) -> Bools:
    return np.asarray((values < fences[0]) | (values > fences[1]))


def standardise(values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Bring each column, in place, to mean 0 and variance 1. Returns the old mean and sd."""
    # By way of the range, so that no square overflows.
    span = np.where(low < high, high - low, 1)
    values -= low
    values /= span
    cells, gaps = values.reshape(-1), np.flatnonzero(np.isnan(values))
    count = np.maximum(len(values) - np.bincount(gaps % len(span), minlength=len(span)), 1)
    cells[gaps] = 0
    mean = np.ones(len(values)) @ values / count
    values -= mean
    cells[gaps] = 0
    std = np.sqrt(np.einsum("ij,ij->j", values, values) / count)
    std[std < 1e-12] = 1
    values /= std
    cells[gaps] = np.nan
    return low + mean * span, std * span


def _roughness(values: Floats) -> float:
    """The mean square second difference in the middle of the table, scaled to be 1 for noise."""
    start = max(len(values) - GLANCE_ROWS, 0) // 2
    bends = np.diff(values[start : start + GLANCE_ROWS], 2, axis=0).ravel()
    bends = bends[~np.isnan(bends)]
    return float(np.mean(bends**2)) / 6 if len(bends) > 1 else np.nan


def useful_lags(values: Floats, breaks: Bools) -> int:
    """None unless rows depend on their neighbours, and no more than the breaks leave room for."""
    roughness = _roughness(values)
    if LAGS * values.shape[1] > WIDEST_WINDOW and roughness > SMOOTH:
        return 0  # A wide table gains more from larger groups than from weak lags.
    # Few rows prove no correlation, but may be smoother than noise would be by chance.
    short_and_smooth = len(values) <= FEW_ROWS and roughness < min(len(values) / 50, SMOOTH)
    serial = is_serial(values[:GLANCE_ROWS]) or is_serial(values)
    if not (short_and_smooth or serial):
        return 0
    lengths = np.diff(np.flatnonzero(breaks), append=len(breaks))
    return next(k for k in range(LAGS, -1, -1) if (lengths - k).clip(0).sum() > len(values) / 4)
