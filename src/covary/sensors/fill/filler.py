"""One table's fill: learnt once, and then applied block by block."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from covary.progress import track
from covary.sensors.fill.accuracy import Accuracy
from covary.sensors.fill.calibration import Tallies
from covary.sensors.fill.cycles import useful_periods
from covary.sensors.fill.group import Fills, Group, partition
from covary.sensors.fill.model import Design
from covary.sensors.fill.readings import Readings
from covary.sensors.fill.sample import sample_rows, take_sample, useful_lags
from covary.sensors.fill.survey import Ends, Survey, long_gap, reach
from covary.sensors.fill.units import Units
from covary.tables import Block, Table
from covary.threads import single_threaded_blas, thread_map
from covary.typing import Floats, Ints, Name

TRIAL_CELLS = 1 << 20
"""The trials together go over about this many cells."""
MOST_TRIALS = 10


class Cells(NamedTuple):
    """Gaps in row order, with their fills and 95% intervals."""

    row: Ints
    column: Ints
    value: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def gathered(cls, parts: "Iterable[Cells]") -> "Cells":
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
        return Cells._make(field[index] for field in self)


@dataclass(frozen=True, eq=False)
class Filler:
    """A function from a block that has this `overlap` to the cells of its gaps."""

    survey: Survey
    units: Units
    step: int
    """The usual time from row to row, or 0."""
    lags: int
    groups: list[tuple[Ints, Group]]
    """Each with its columns."""

    @classmethod
    def learn(cls, table: Table, survey: Survey) -> tuple[Self, Cells | None]:
        """Also returns the table's cells, if learning has filled them all on its way."""
        sample, step = take_sample(table, survey)
        units, varying = Units.standardise(sample.values, survey), np.flatnonzero(survey.varying)
        changing = sample.select(varying)
        lags = useful_lags(changing)
        # A table without gaps is tested on all its columns.
        tested = survey.gaps > 0 if survey.gaps[varying].any() else survey.varying
        parts = (varying[part] for part in partition(changing.values, lags))
        members = [part for part in parts if tested[part].any()]
        trials = min(max(TRIAL_CELLS // sample.values.size, 1), MOST_TRIALS)

        def learn_group(columns: Ints) -> tuple[Group, Fills]:
            own, floor = sample.select(columns), units.standard(units.floor[columns], columns)
            periods = useful_periods(own, step) if lags else []
            design = Design(lags, periods, reach(table.dim) if lags else 0, long_gap(table), floor)
            return Group.learn(own, design, _ends(survey, units, columns), tested[columns], trials)

        with single_threaded_blas():
            learnt = list(track(thread_map(learn_group, members), "Learning to fill", len(members)))
        groups = [(columns, group) for columns, (group, _) in zip(members, learnt, strict=True)]
        filler = cls(survey, units, step, lags, groups)
        if table.rows > sample_rows(table) or units.any_wild:
            return filler, None
        fills = zip(members, (fills for _, fills in learnt), strict=True)
        return filler, filler._cells(fills, sample)

    @property
    def overlap(self) -> tuple[int, int]:
        rows = reach(len(self.survey.gaps)) if self.lags else 0
        return rows, rows

    def __call__(self, block: Block) -> Cells:
        values, times = self.units.believed(block.values, self.lags > 0), block.times
        first = block.start - block.own.start
        readings = Readings.of(values, times, first, self.step)
        fills = (
            (columns, chunk)
            for columns, group in self.groups
            for chunk in group.fill(readings.select(columns), block.own)
        )
        cells = self._cells(fills, readings.between(block.own.start, block.own.stop))
        if self.units.any_wild:  # They were filled as if they were gaps, but must stay.
            return cells.take(np.isnan(block.values[cells.row - first, cells.column]))
        return cells

    def _cells(self, fills: Iterable[tuple[Ints, Fills]], readings: Readings) -> Cells:
        """The groups' fills in their columns' units, and those of the constant columns."""
        constant = np.flatnonzero(self.survey.low == self.survey.high)
        row, member = np.nonzero(np.isnan(readings.values[:, constant]))
        value = self.survey.low[constant[member]]
        parts = [Cells(readings.position[row], constant[member], value, value, value)]
        for columns, (position, member, standard, standard_half) in fills:
            column = columns[member]
            scale, floor = self.units.scale[column], self.units.floor[column]
            value = np.maximum(self.units.centre[column] + standard * scale, floor)
            half = standard_half * scale
            parts.append(
                Cells(position, column, value, np.maximum(value - half, floor), value + half)
            )
        return Cells.gathered(parts)

    def accuracy(self, names: tuple[Name, ...]) -> Accuracy:
        sums = np.zeros((len(Tallies._fields), len(names)))
        for columns, group in self.groups:
            sums[:, columns] = group.tallies
        hidden, covered, squares, baseline_squares = sums
        survey, scale, count = self.survey, self.units.scale, np.where(hidden, hidden, np.nan)
        return Accuracy(
            names,
            survey.gaps,
            hidden.astype(np.int64),
            rmse=scale * np.sqrt(squares / count),
            baseline_rmse=scale * np.sqrt(baseline_squares / count),
            std=np.where(survey.varying, scale, survey.high - survey.low),
            coverage=float(covered.sum() / hidden.sum()) if hidden.any() else np.nan,
            uses_time=self.lags > 0,
        )


def _ends(survey: Survey, units: Units, columns: Ints) -> Ends:
    """Those of a group, in standard units, with its columns numbered from 0."""
    column, position, clock, value = (f[np.isin(survey.ends.column, columns)] for f in survey.ends)
    return Ends(np.searchsorted(columns, column), position, clock, units.tame(value, column))
