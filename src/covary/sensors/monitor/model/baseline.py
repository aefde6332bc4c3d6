"""What each sensor should read, given the others in its row. Row order plays no part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.forms.gaps import filled_by_precision
from covary.typing import Bools, Floats, Ints

FEWEST_ROWS_FOR_COPIES = 25

_RIDGE = 1e-3  # Drift is judged on medians, which keep a linear rule only roughly.
_NEAR_COPY = 0.9995
_FURTHEST = 1e12


@dataclass(frozen=True, eq=False)
class Baseline:
    """A Gaussian over the d varying columns, kept as sums by block so that any can be left out."""

    columns: Ints
    centre: Floats
    scale: Floats
    sums: Floats
    """(blocks, d + 1, d + 1): the products of the standardised columns and a last one of ones."""
    shrinkage: float
    counters: Bools
    """The columns that only go one way, and so have no usual level."""

    def standardise(self, values: Floats) -> Floats:
        """(n, d), with gaps for the counters, whose levels are always new."""
        rows = np.subtract(values[:, self.columns], self.centre, order="C") / self.scale
        rows[:, self.counters] = np.nan
        return np.asarray(np.clip(rows, -_FURTHEST, _FURTHEST))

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

    def expected(self, values: Floats) -> Floats:
        """The varying columns in their own units, with expected values in the gaps."""
        mean, precision = self.mean_and_precision
        return (
            self.centre
            + (filled_by_precision(self.standardise(values), mean, precision) + mean) * self.scale
        )

    @cached_property
    def near_copies(self) -> list[Ints]:
        """The groups of columns that are duplicates or nearly so, if there are rows to tell."""
        if self.sums[:, -1, -1].sum() < FEWEST_ROWS_FOR_COPIES:
            return []
        cov = self.moments(ridge=1e-12 - self.shrinkage)[1]
        linked = cov**2 > _NEAR_COPY**2 * np.outer(cov.diagonal(), cov.diagonal())
        return sharing(linked.argmax(axis=1))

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
