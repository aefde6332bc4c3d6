"""The columns' levels, row order aside, summed by block so that any block can be left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.estimate.robust import Units
from covary.sensors.detector import filled
from covary.sensors.habits import Habits
from covary.sensors.limits import BLOCKS
from covary.sensors.validation import blocks, fit_rows, shrinkage_for, thinned
from covary.typing import Bools, Floats, Ints

_RIDGE = 1e-3  # Drift is judged on medians, which keep a linear rule only roughly.
_TWIN_CORRELATION = 0.9995
_EXACT_CORRELATION = 1 - 1e-11
_FEWEST_TWIN_ROWS = 25


@dataclass(frozen=True, eq=False)
class Levels:
    """The moments of the standardised columns in each of a few blocks of rows."""

    columns: Ints
    centre: Floats
    scale: Floats
    sums: Floats
    """(blocks, d + 1, d + 1): the sums of products of the columns and a last one of ones."""
    shrinkage: float
    counters: Bools

    @classmethod
    def of(cls, habits: Habits, trusted: Bools) -> "Levels":
        columns, values = habits.varying, habits.values[:, habits.varying]
        centre = Units.of(values[trusted]).centre
        scale = habits.spread(values[trusted] - centre)
        rows = (values - centre) / scale
        shrinkage = shrinkage_for(trusted.sum(), len(columns))
        fit = fit_rows(rows[thinned(trusted, len(columns))], np.full(len(columns), shrinkage))
        sums, precision = [], fit.whitener @ fit.whitener.T
        for block in blocks(trusted, BLOCKS):
            spread = np.zeros_like(fit.cov)
            whole = filled(rows[block][trusted[block]], fit.mean, precision, spread) + fit.mean
            with_ones = np.column_stack([whole, np.ones(len(whole))])
            sums.append(with_ones.T @ with_ones + np.pad(spread, (0, 1)))
        return cls(columns, centre, scale, np.array(sums), shrinkage, habits.counters[columns])

    def standardise(self, values: Floats) -> Floats:
        rows = np.subtract(values[..., self.columns], self.centre, order="C")
        return np.asarray(np.clip(rows / self.scale, -1e12, 1e12))

    def comparable(self, values: Floats) -> Floats:
        """Standardised, with gaps for the counters, whose levels are always new."""
        return np.where(self.counters, np.nan, self.standardise(values))

    def moments(self, without: int | None = None, ridge: float = _RIDGE) -> tuple[Floats, Floats]:
        """The mean and covariance of all the blocks, or all but one."""
        total = self.sums.sum(axis=0) - (0 if without is None else self.sums[without])
        total = total / total[-1, -1]
        mean = total[-1, :-1]
        cov = total[:-1, :-1] - np.outer(mean, mean)
        return mean, cov + (ridge + self.shrinkage) * np.eye(len(mean))

    @cached_property
    def mean_and_precision(self) -> tuple[Floats, Floats]:
        mean, cov = self.moments()
        return mean, np.asarray(np.linalg.inv(cov), float)

    @cached_property
    def twins(self) -> list[Ints]:
        """The groups of columns that are duplicates or nearly so, if there are rows to tell."""
        if self.sums[:, -1, -1].sum() < _FEWEST_TWIN_ROWS:
            return []
        cov = self.moments(ridge=1e-12 - self.shrinkage)[1]
        linked = cov**2 > _TWIN_CORRELATION**2 * np.outer(cov.diagonal(), cov.diagonal())
        return sharing(linked.argmax(axis=1))

    def exact_copies(self, values: Floats) -> Ints:
        """For each column, the first of which it is a linear copy. That may be itself."""
        copies = np.arange(len(self.columns))
        for group in self.twins:
            rows = self.standardise(values)[:, group]
            rows = rows[~np.isnan(rows).any(axis=1)]
            if len(rows) >= _FEWEST_TWIN_ROWS and rows.std(axis=0).all():
                exact = np.abs(np.corrcoef(rows.T)) > _EXACT_CORRELATION
                copies[group] = group[exact.argmax(axis=1)]
        return copies

    def held_out_errors(self, given: Ints, rest: Ints) -> tuple[Floats, Floats]:
        """The RMS error of predicting `rest` from `given` in blocks left out of the fit, and its
        degrees of freedom, which are few where the blocks disagree (Satterthwaite).
        """
        squares = np.empty((len(self.sums), len(rest)))
        for block, sums in enumerate(self.sums):
            mean, cov = self.moments(block, ridge=1e-9)
            slopes = np.linalg.solve(cov[np.ix_(given, given)], cov[np.ix_(given, rest)])
            weights = np.zeros((len(sums), len(rest)))
            weights[rest, np.arange(len(rest))], weights[given] = 1, -slopes
            weights[-1] = -mean @ weights[:-1]
            squares[block] = np.abs((weights * (sums @ weights)).sum(axis=0)) / sums[-1, -1]
        square = squares.mean(axis=0)
        freedom = 2 * len(squares) * square**2 / (squares.var(axis=0, ddof=1) + 1e-100)
        return np.sqrt(square) * self.scale[rest], np.clip(freedom, len(squares) - 1, 1e6)


def sharing(labels: Ints) -> list[Ints]:
    """The positions of each label that occurs more than once."""
    unique, counts = np.unique(labels, return_counts=True)
    return [np.flatnonzero(labels == label) for label in unique[counts > 1]]
