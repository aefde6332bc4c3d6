"""One table's fill: learnt once, and then applied block by block."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from covary.progress import track
from covary.sensors.fill.accuracy import Accuracy
from covary.sensors.fill.calibration import Tallies
from covary.sensors.fill.cells import FilledCells
from covary.sensors.fill.cycles import useful_periods
from covary.sensors.fill.group import Fills, Group, partition
from covary.sensors.fill.model import Design
from covary.sensors.fill.readings import Readings
from covary.sensors.fill.sample import sample_rows, take_sample, useful_lags
from covary.sensors.fill.survey import Survey
from covary.sensors.fill.units import Units
from covary.tables import Block, Table
from covary.threads import single_threaded_blas, thread_map
from covary.typing import Floats, Ints, Name

TRIAL_CELLS = 1 << 20
"""The trials together go over about this many cells."""
MOST_TRIALS = 10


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
    def learn(cls, table: Table, survey: Survey) -> tuple[Self, FilledCells | None]:
        """Also returns the table's cells, if learning has filled them all on its way."""
        sample, step = take_sample(table, survey)
        units = Units.standardise(sample.values, survey)
        lags = useful_lags(sample.select(np.flatnonzero(survey.varying)))
        members = _groups_to_learn(sample, survey, lags)
        learn_group = partial(_learn_group, sample, survey, units, step, lags)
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
        return (self.survey.reach, self.survey.reach) if self.lags else (0, 0)

    def __call__(self, block: Block) -> FilledCells:
        values = self.units.believed(block.values, serial=self.lags > 0)
        first = block.start - block.own.start
        readings = Readings.of(values, block.times, first, self.step)
        fills = (
            (columns, chunk)
            for columns, group in self.groups
            for chunk in group.fill(readings.select(columns), block.own)
        )
        with single_threaded_blas():
            cells = self._cells(fills, readings.between(block.own.start, block.own.stop))
        if self.units.any_wild:  # They were filled as if they were gaps, but must stay.
            return cells.take(np.isnan(block.values[cells.row - first, cells.column]))
        return cells

    def _cells(self, fills: Iterable[tuple[Ints, Fills]], readings: Readings) -> FilledCells:
        """The groups' fills in their columns' units, and those of the constant columns."""
        constant = np.flatnonzero(self.survey.low == self.survey.high)
        row, member = np.nonzero(np.isnan(readings.values[:, constant]))
        value = self.survey.low[constant[member]]
        parts = [FilledCells(readings.position[row], constant[member], value, value, value)]
        for columns, (position, member, standard, standard_half) in fills:
            column = columns[member]
            scale = self.units.scale[column]
            value = self.units.centre[column] + standard * scale
            parts.append(self._plausible(position, column, value, standard_half * scale))
        return FilledCells.gathered(parts)

    def _plausible(self, row: Ints, column: Ints, value: Floats, half: Floats) -> FilledCells:
        """A fill leaves its column's range only as far as it is sure, and keeps to the floor."""
        low, high = self.survey.low[column], self.survey.high[column]
        floor = self.units.floor[column]
        inside = value.clip(low, high)
        value = np.maximum(inside + (value - inside) / (1 + (half / (high - low)) ** 2), floor)
        return FilledCells(row, column, value, np.maximum(value - half, floor), value + half)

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


def _groups_to_learn(sample: Readings, survey: Survey, lags: int) -> list[Ints]:
    varying = np.flatnonzero(survey.varying)
    parts = (varying[part] for part in partition(sample.select(varying).values, lags))
    return [columns for columns in parts if survey.tested[columns].any()]


def _learn_group(
    sample: Readings, survey: Survey, units: Units, step: int, lags: int, columns: Ints
) -> tuple[Group, Fills]:
    own = sample.select(columns)
    design = Design(
        lags=lags,
        periods=useful_periods(own, step) if lags else [],
        reach=survey.reach if lags else 0,
        long_gap=survey.long_gap,
        floor=units.standard(units.floor[columns], columns),
    )
    ends = survey.ends._replace(value=units.tame(survey.ends.value, survey.ends.column))
    trials = min(max(TRIAL_CELLS // sample.values.size, 1), MOST_TRIALS)
    return Group.learn(own, design, ends.select(columns), survey.tested[columns], trials)
