"""Standard units for each column, and the readings too wild to have them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covary.sensors.fill.survey import Survey
from covary.typing import Bools, Floats, Ints

WILD = 5
"""A reading this many times its column's usual range outside that range would swamp the model."""
FEWEST_READINGS = 30
"""With fewer, no reading can be called wild."""
RANGE_ROWS = 1000
"""A column's usual range is that of this many rows, less the highest and the lowest 1%."""
COMPANY_ROWS = 3


@dataclass(frozen=True, eq=False)
class Units:
    """For each column: its mean and sd, the least that a fill may be, and its (2, d) `fences`.

    A reading beyond a fence is wild. A fence that no reading crosses is infinite.
    """

    centre: Floats
    scale: Floats
    floor: Floats
    fences: Floats

    @classmethod
    def standardise(cls, values: Floats, survey: Survey) -> Self:
        """Bring a sample's columns, in place, to mean 0 and variance 1, without wild readings."""
        fences = _fences(values, survey)
        if np.isfinite(fences).any():
            values[_outside(values, fences)] = np.nan
        low, high = np.clip([survey.low, survey.high], *fences)
        span = np.where(low < high, high - low, 1)
        values -= low  # By way of the range, so that no square overflows.
        values /= span
        mean, std = _standardise(values)
        return cls(low + mean * span, std * span, np.where(survey.low >= 0, 0, -np.inf), fences)

    @property
    def any_wild(self) -> bool:
        return bool(np.isfinite(self.fences).any())

    def standard(self, values: Floats, column: Ints) -> Floats:
        """Single cells, in standard units."""
        return (values - self.centre[column]) / self.scale[column]

    def tame(self, values: Floats, column: Ints) -> Floats:
        """The same, with the mean in place of a wild one."""
        return np.where(_outside(values, self.fences[:, column]), 0, self.standard(values, column))

    def believed(self, values: Floats, serial: bool) -> Floats:
        """In standard units, with a gap for each wild reading that has no company.

        Company is another wild reading in its row, or in a nearby row if rows are `serial`.
        """
        standard = np.subtract(values, self.centre, order="C")
        standard /= self.scale
        if self.any_wild:
            wild = _outside(values, self.fences)
            alone = wild & (wild.sum(axis=1) == 1)[:, None]
            for lag in range(1, COMPANY_ROWS + 1) if serial else ():
                alone[lag:] &= ~wild[:-lag]
                alone[:-lag] &= ~wild[lag:]
            standard[alone] = np.nan
        return standard


def _fences(values: Floats, survey: Survey) -> Floats:
    rows = np.random.default_rng(0).permutation(len(values))  # A stride could meet a cycle.
    ordered = np.sort(values[rows[:RANGE_ROWS]], axis=0)
    count, columns = np.count_nonzero(~np.isnan(ordered), axis=0), np.arange(values.shape[1])
    enough = count >= FEWEST_READINGS
    rank = count // 100 + enough
    low, high = ordered[rank, columns], ordered[count - 1 - rank, columns]
    fences = np.array([low, high]) + np.outer([-WILD, WILD], high - low)
    crossed = enough & (low < high) & [survey.low < fences[0], survey.high > fences[1]]
    return np.where(crossed, fences, [[-np.inf], [np.inf]])


def _outside(values: Floats, fences: Floats) -> Bools:
    return np.asarray((values < fences[0]) | (values > fences[1]))


def _standardise(values: Floats) -> tuple[Floats, Floats]:
    """In place, for values from 0 to 1. Returns the old means and standard deviations."""
    rows, dim = values.shape
    cells, gaps = values.reshape(-1), np.flatnonzero(np.isnan(values))
    count = np.maximum(rows - np.bincount(gaps % dim, minlength=dim), 1)
    cells[gaps] = 0
    mean = np.ones(rows) @ values / count
    values -= mean
    cells[gaps] = 0
    std = np.sqrt(np.einsum("ij,ij->j", values, values) / count)
    std[std < 1e-12] = 1
    values /= std
    cells[gaps] = np.nan
    return mean, std
