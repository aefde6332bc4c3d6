"""One table's fill: learnt once, and then applied block by block."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from covary.errors import DataError
from covary.progress import track
from covary.sensors import timeline
from covary.sensors.fill import sample
from covary.sensors.fill.accuracy import Accuracy
from covary.sensors.fill.calibration import Tallies
from covary.sensors.fill.group import Group, partition
from covary.sensors.fill.trial import reach
from covary.tables import Block, Table
from covary.threads import single_threaded_blas, thread_map
from covary.typing import Bools, Floats, Ints

TRIAL_CELLS = 1 << 20
"""The trials together go over about this many cells."""
COMPANY_ROWS = 3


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


class Filler:
    """The models that fill a table's gaps, as a function of a block that has this `overlap`."""

    def __init__(self, table: Table, survey: sample.Survey) -> None:
        if not table.rows:
            raise DataError("the table is empty: it has no rows")
        values, self._step, breaks = sample.stretches(table, survey)
        self._low, self._constant = survey.low, survey.low == survey.high
        self._floor = np.where(survey.low >= 0, 0, -np.inf)
        self._fences = sample.wild_bounds(values, survey)
        if np.isfinite(self._fences).any():
            values[sample.outside(values, self._fences)] = np.nan
        low, high = np.clip([survey.low, survey.high], *self._fences)
        self._centre, self._scale = sample.standardise(values, low, high)
        lags = sample.useful_lags(_take(values, np.flatnonzero(survey.low < survey.high)), breaks)
        self.overlap = (reach(table.dim, lags),) * 2
        self._groups = self._learnt(values, breaks, lags, survey)
        self.accuracy = self._accuracy(table, survey, lags)

    def _learnt(
        self, values: Floats, breaks: Bools, lags: int, survey: sample.Survey
    ) -> list[tuple[Ints, Group]]:
        """The groups that have gaps, or else all of them, each with its columns."""
        floor = (self._floor - self._centre) / self._scale
        varying = np.flatnonzero(survey.low < survey.high)
        tested = survey.gaps > 0 if survey.gaps[varying].any() else np.ones(len(floor), bool)
        parts = [varying[part] for part in partition(_take(values, varying), lags)]
        parts = [part for part in parts if tested[part].any()]
        trials = max(TRIAL_CELLS // values.size, 1)

        def learn(part: Ints) -> tuple[Ints, Group]:
            own = _take(values, part)
            return part, Group.learn(own, breaks, lags, floor[part], tested[part], trials)

        with single_threaded_blas():
            return list(track(thread_map(learn, parts), "Learning to fill", len(parts)))

    def _accuracy(self, table: Table, survey: sample.Survey, lags: int) -> Accuracy:
        sums = np.zeros((len(Tallies._fields), table.dim))
        for columns, group in self._groups:
            sums[:, columns] = group.tallies
        hidden, covered, squares, baseline_squares = sums
        count = np.where(hidden, hidden, np.nan)
        return Accuracy(
            table.columns,
            survey.gaps,
            hidden.astype(np.int64),
            rmse=self._scale * np.sqrt(squares / count),
            baseline_rmse=self._scale * np.sqrt(baseline_squares / count),
            std=np.where(survey.low < survey.high, self._scale, survey.high - survey.low),
            coverage=float(covered.sum() / hidden.sum()) if hidden.any() else np.nan,
            uses_time=lags > 0,
        )

    def __call__(self, block: Block) -> Cells:
        readings = self._believed(block.values)
        cells = Cells.gathered([*self._varying(block, readings), self._constants(block)])
        if readings is block.values:
            return cells
        return cells.take(np.isnan(block.values[block.own][cells.row - block.start, cells.column]))

    def _varying(self, block: Block, readings: Floats) -> Iterator[Cells]:
        breaks = timeline.breaks(block.times, self._step)
        for columns, group in self._groups:
            centre, scale = self._centre[columns], self._scale[columns]
            values = np.subtract(_take(readings, columns), centre, order="C")
            values /= scale
            for place, mean, half in group.fill(values, breaks, block.own):
                row, member = np.divmod(place, len(columns))
                column, half = columns[member], half * scale[member]
                value = np.maximum(centre[member] + mean * scale[member], self._floor[column])
                lower = np.maximum(value - half, self._floor[column])
                yield Cells(block.start + row, column, value, lower, value + half)

    def _constants(self, block: Block) -> Cells:
        row, member = np.nonzero(np.isnan(block.values[block.own, self._constant]))
        column = np.flatnonzero(self._constant)[member]
        value = self._low[column]
        return Cells(block.start + row, column, value, value, value)

    def _believed(self, values: Floats) -> Floats:
        """With a gap for each wild reading that has no company, in its row or in nearby rows."""
        if np.isinf(self._fences).all():
            return values
        wild = sample.outside(values, self._fences)
        alone = wild & (wild.sum(axis=1) == 1)[:, None]
        for lag in range(1, COMPANY_ROWS + 1) if self.accuracy.uses_time else ():
            alone[lag:] &= ~wild[:-lag]
            alone[:-lag] &= ~wild[lag:]
        return np.where(alone, np.nan, values)


def _take(values: Floats, columns: Ints) -> Floats:
    return values if len(columns) == values.shape[1] else values.take(columns, axis=1)
