"""Learning to fill one table, from a bounded sample of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from covary.progress import track
from covary.sensors import timeline
from covary.sensors.fill.accuracy import Accuracy
from covary.sensors.fill.group import WIDEST_WINDOW, Group, partition, reach
from covary.tables import Block, Table
from covary.threads import single_threaded_blas, thread_map
from covary.typing import Bools, Floats, Ints

LAGS = 2
SAMPLE_CELLS = 1 << 19
FEWEST_SAMPLE_ROWS = 10_000
STRETCHES = 8
MOST_TRIALS = 10
TRIAL_CELLS = 1 << 20
WILD = 5
"""A reading this many times its column's usual range outside that range would swamp the model."""
BRIDGED_STEPS = 3
"""A row still says much about the next one when a few rows between them were never logged."""


class Cells(NamedTuple):
    """Gaps in row order, with their fills and 95% intervals."""

    row: Ints
    column: Ints
    value: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def gathered(cls, parts: "list[Cells]") -> "Cells":
        nothing = cls(*np.empty((2, 0), np.int64), *np.empty((3, 0)))
        cells = cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))
        keys = cells.row * (cells.column.max(initial=0) + 1) + cells.column
        if (keys[1:] > keys[:-1]).all():
            return cells
        return cells.take(np.argsort(keys, kind="stable"))

    def within(self, block: Block) -> "Cells":
        first, end = np.searchsorted(self.row, [block.start, block.start + block.cells.rows])
        return self.take(slice(first, end))

    def take(self, index: Any) -> "Cells":
        return Cells(*(field[index] for field in self))


@dataclass(frozen=True)
class Survey:
    """Each column's count of gaps, its extremes, and a row in which it is highest."""

    gaps: Ints
    low: Floats
    high: Floats
    peak: Ints

    @classmethod
    def of(cls, table: Table) -> Self:
        def survey(block: Block) -> Self:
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


class Filler:
    """The models that fill a table's gaps, as a function of a block that has this `overlap`."""

    def __init__(self, table: Table, survey: Survey) -> None:
        values, self._step, breaks = _sample(table, survey)
        self._low, self._constant = survey.low, survey.low == survey.high
        self._floor = np.where(survey.low >= 0, 0, -np.inf)
        self._fences = _fences(values, survey)
        if np.isfinite(self._fences).any():
            values[_outside(values, self._fences)] = np.nan
        low, high = np.clip([survey.low, survey.high], *self._fences)
        self._centre, self._scale = _standardise(values, low, high)
        floor = (self._floor - self._centre) / self._scale
        varying = np.flatnonzero(survey.low < survey.high)
        tested = survey.gaps > 0 if survey.gaps[varying].any() else np.ones(table.dim, bool)
        lags = _lags(_take(values, varying), breaks)
        self.overlap = (reach(table.dim, lags),) * 2
        parts = [varying[part] for part in partition(_take(values, varying), lags)]
        most = min(max(TRIAL_CELLS // values.size, 1), MOST_TRIALS)

        def learn(part: Ints) -> tuple[Ints, Group]:
            return part, Group.learn(
                _take(values, part), breaks, lags, floor[part], tested[part], most
            )

        parts = [part for part in parts if tested[part].any()]
        with single_threaded_blas():
            self._groups = list(track(thread_map(learn, parts), "Learning to fill", len(parts)))
        tallies = np.zeros((4, table.dim))
        for part, group in self._groups:
            tallies[:, part] = group.tallies
        hidden, covered = tallies[:2].astype(np.int64)
        rmse, baseline = self._scale * np.sqrt(tallies[2:] / np.where(hidden, hidden, np.nan))
        std = np.where(survey.low < survey.high, self._scale, survey.high - survey.low)
        coverage = float(covered.sum() / hidden.sum()) if hidden.any() else np.nan
        self.accuracy = Accuracy(
            table.columns, survey.gaps, hidden, rmse, baseline, std, coverage, lags > 0
        )

    def __call__(self, block: Block) -> Cells:
        breaks, parts = timeline.breaks(timeline.times_of(block), self._step), []
        readings = block.values
        if np.isfinite(self._fences).any():  # A wild reading is believed only if it has company.
            wild = _outside(readings, self._fences)
            readings = np.where(wild & (wild.sum(axis=1) == 1)[:, None], np.nan, readings)
        for columns, group in self._groups:
            centre, scale = self._centre[columns], self._scale[columns]
            values = np.subtract(_take(readings, columns), centre, order="C")
            values /= scale
            for place, mean, half in group.fill(values, breaks, block.own):
                row, member = np.divmod(place, len(columns))
                column, half = columns[member], half * scale[member]
                value = np.maximum(centre[member] + mean * scale[member], self._floor[column])
                lower = np.maximum(value - half, self._floor[column])
                parts.append(Cells(block.start + row, column, value, lower, value + half))
        row, member = np.nonzero(np.isnan(block.values[block.own, self._constant]))
        column = np.flatnonzero(self._constant)[member]
        cells = Cells.gathered([*parts, Cells(block.start + row, column, *[self._low[column]] * 3)])
        if readings is block.values:
            return cells
        return cells.take(np.isnan(block.values[block.own][cells.row - block.start, cells.column]))


def _sample(table: Table, survey: Survey) -> tuple[Floats, int, Bools]:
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


def _fences(values: Floats, survey: Survey) -> Floats:
    """For each column, the bounds past which a reading is wild, or infinity if none is past."""
    ordered = np.sort(values[:: 1 + len(values) // 1000], axis=0)
    count, columns = np.count_nonzero(~np.isnan(ordered), axis=0), np.arange(values.shape[1])
    rank = count // 100 + (count >= 30)
    low, high = ordered[rank, columns], ordered[count - 1 - rank, columns]
    fences = np.array([low, high]) + np.outer([-WILD, WILD], high - low)
    crossed = (count >= 30) & (low < high) & [survey.low < fences[0], survey.high > fences[1]]
    return np.where(crossed, fences, [[-np.inf], [np.inf]])


def _outside(values: Floats, fences: Floats) -> Bools:
    outside: Bools = (values < fences[0]) | (values > fences[1])
    return outside


def _standardise(values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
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


def _lags(values: Floats, breaks: Bools) -> int:
    """None unless rows depend on their neighbours, and no more than the breaks leave room for."""
    bends = np.diff(values[max(len(values) // 2 - 256, 0) :][:512], 2, axis=0).ravel()
    bends = bends[~np.isnan(bends)]
    roughness = np.mean(bends**2) / 6 if len(bends) > 1 else np.nan  # It is 1 for noise.
    if LAGS * values.shape[1] > WIDEST_WINDOW and roughness > 0.5:
        return 0  # A wide table gains more from larger groups than from weak lags.
    short_and_smooth = len(values) <= 64 and roughness < 0.15  # Too few rows to prove anything.
    if not (short_and_smooth or timeline.is_serial(values[:512]) or timeline.is_serial(values)):
        return 0
    lengths = np.diff(np.flatnonzero(breaks), append=len(breaks))
    return next(k for k in range(LAGS, -1, -1) if (lengths - k).clip(0).sum() > len(values) / 4)


def _take(values: Floats, columns: Ints) -> Floats:
    return values if len(columns) == values.shape[1] else values.take(columns, axis=1)
