"""A vector autoregression of standardised columns, learnt by EM. With no lags it is a Gaussian."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.lapack import dtrtri

from covary.kernels.band import condition_gaps, interpolate
from covary.typing import Bools, Floats, Ints

MOST_STEPS = 40
IMAGINARY_ROWS = 1.5
"""For each cell of a window: the strength of the prior."""
LEAST_VARIANCE = 1e-9
"""Of a standardised column given the others: what an exact dependence is rounded up to."""
MOST_VARIANCE = 100
"""Past this, EM is feeding on its own guesses, as it can in a tiny table that is mostly gaps."""
SAME_ROW_WEIGHT = 0.04
"""One-step errors add up over a long gap, so each row is also drawn weakly to the same-row fit."""
DIFFICULTIES = 10


class Completion(NamedTuple):
    """Each gap's flat position, expected value and standard deviation.

    The rows of `traits` class the gaps by column, by whether the whole row is out, by distance
    from known cells and by the turbulence around them. The last two have `DIFFICULTIES` classes.
    """

    place: Ints
    mean: Floats
    std: Floats
    traits: Ints


class Series:
    """A working copy of some rows, in which the gaps hold their latest estimates.

    A window is `lags + 1` consecutive rows laid end to end. A row's depth is the number of rows
    before it that it may look back on, which is less than `lags` just after a break.
    """

    def __init__(self, values: Floats, breaks: Bools, lags: int) -> None:
        rows, dim = values.shape
        self.cells = np.concatenate([np.zeros(lags * dim), values.reshape(-1)])
        self.body = self.cells[lags * dim :]
        self.windows = sliding_window_view(self.cells, (lags + 1) * dim)[::dim]
        self.depth = _since(breaks).clip(max=lags)
        self.place = np.flatnonzero(np.isnan(self.body))
        self.dim, self.row = dim, self.place // dim
        self.column = self.place - dim * self.row
        self.observed = dim - np.bincount(self.row, minlength=rows)
        self.first = np.append(0, np.cumsum(dim - self.observed))
        self.body[self.place] = 0

    def gap_counts(self, chosen: Bools) -> Floats:
        """For each column, in the chosen rows."""
        return np.bincount(self.column, chosen[self.row], self.dim).astype(float)

    def moments(self, chosen: Bools) -> tuple[Floats, Floats]:
        """The mean and covariance of the chosen windows."""
        size, count = self.windows.shape[1], np.count_nonzero(chosen)
        total, square = np.zeros(size), np.zeros((size, size))
        for _, windows in self.batches(chosen):
            total += np.ones(len(windows)) @ windows
            square += windows.T @ windows
        return total / count, (square - np.outer(total, total / count)) / count

    def batches(self, chosen: Bools) -> Iterator[tuple[Ints, Floats]]:
        """The positions and windows of the chosen rows, a cacheful at a time."""
        rows = np.flatnonzero(chosen)
        for start in range(0, len(rows), 512):
            yield rows[start : start + 512], self.windows[rows[start : start + 512]]


@dataclass(frozen=True, eq=False)
class Autoregression:
    """`filters[k] @ window + offsets[k]` is white noise, for a row of depth k.

    `precisions` and `linear` are the same model in the form that `condition_gaps` takes.
    """

    filters: Floats
    offsets: Floats
    precisions: Floats
    linear: Floats

    @classmethod
    def learn(cls, values: Floats, breaks: Bools, lags: int) -> Self:
        series, dim = Series(values, breaks, lags), values.shape[1]
        # Outages say nothing about the model, and would only slow EM down.
        empty = series.observed == 0
        counted = ~empty & (_since(breaks | np.roll(empty, 1)) >= lags)
        if counted.sum() <= (~empty).sum() / 4:
            counted = series.depth == lags
        missing = series.gap_counts(counted) / counted.sum()
        chosen = _informative(values, counted, missing)
        unknown = series.gap_counts(chosen)
        if lags and missing.any():
            series.body[series.place] = interpolate(values.ravel(), series.place, dim)
        spread = np.diag(np.tile(unknown * (lags == 0 or unknown == chosen.sum()), lags + 1))
        # Each step leaves about the missing share of the error. With lags the start is close.
        steps = math.log(0.3 if lags else 0.001) / math.log(missing.max().clip(1e-9, 0.99))
        unexplained = np.ones(dim)
        for step in range(1, MOST_STEPS + 1):
            mean, cov = series.moments(chosen)
            cov, before = cov + spread / chosen.sum(), unexplained
            if step > 1 and cov.diagonal().max() > MOST_VARIANCE:
                break
            cov, unexplained = _shrink(cov, chosen.sum(), unexplained)
            model = cls.from_moments(mean, cov, dim)
            if not missing.any() or (step >= steps and (unexplained > 0.6 * before).all()):
                break
            spread, chosen = model.condition(series, counted)[1], counted
        return model

    @classmethod
    def from_moments(cls, mean: Floats, cov: Floats, dim: int) -> Self:
        """From the mean and covariance of a window."""
        filters = np.zeros((len(mean) // dim, dim, len(mean)))
        for depth, matrix in enumerate(filters):
            size = (depth + 1) * dim
            matrix[:, -size:] = dtrtri(np.linalg.cholesky(cov[-size:, -size:]), lower=True)[0][
                -dim:
            ]
        if len(filters) > 1:
            filters[-1] = _damped(filters[-1])
        precisions = filters.transpose(0, 2, 1) @ filters
        if len(filters) > 1:
            # Only what ties the columns together: a lone column is not drawn to its mean.
            strengths, axes = np.linalg.eigh(precisions[0, -dim:, -dim:])
            precisions[-1, -dim:, -dim:] += (
                SAME_ROW_WEIGHT * axes * (strengths - 1).clip(0) @ axes.T
            )
        return cls(filters, -filters @ mean, precisions, -precisions @ mean)

    @property
    def lags(self) -> int:
        return len(self.filters) - 1

    def complete(self, values: Floats, breaks: Bools) -> Completion:
        series = Series(values, breaks, self.lags)
        variance = self.condition(series, np.zeros(len(values), bool))[0].clip(LEAST_VARIANCE / 9)
        turbulence = self._turbulence(series)
        column = series.column
        # The precision of a lone gap. Deep in a long gap, the variance is many times its inverse.
        lone = (self.filters[-1] ** 2).sum(axis=0).reshape(self.lags + 1, -1).sum(axis=0)
        traits = np.empty((4, len(column)), np.int64)
        traits[0], traits[1] = column, series.observed[series.row] == 0
        traits[2] = np.log2(variance * lone[column]).clip(0, DIFFICULTIES - 1)
        traits[3] = (np.log2(turbulence) + DIFFICULTIES / 2).clip(0, DIFFICULTIES - 1)
        std = np.sqrt(variance * turbulence)
        return Completion(series.place, series.body[series.place], std, traits)

    def condition(self, series: Series, counted: Bools) -> tuple[Floats, Floats]:
        """Move the gaps to their expected values, given every observed cell.

        Returns their variances, and their covariance summed over the `counted` windows.
        """
        variance, spread = np.empty(len(series.place)), np.zeros_like(self.precisions[0])
        layout = series.cells, series.place, series.first, series.depth
        condition_gaps(*layout, self.precisions, self.linear, counted, variance, spread)
        return variance, spread + np.triu(spread, 1).T

    def _turbulence(self, series: Series) -> Floats:
        """The variance around each gap, relative to the model's: smog is harder than clean air."""
        rows, reach = len(series.depth), 2 * self.lags
        known = series.observed > 0
        near = _moving_sum(np.diff(series.first), reach) > 0
        distance = np.zeros(rows)
        for depth, (matrix, offset) in enumerate(zip(self.filters, self.offsets, strict=True)):
            for chosen, windows in series.batches(near & known & (series.depth == depth)):
                noise = windows @ matrix.T + offset
                distance[chosen] = np.einsum("ij,ij->i", noise, noise)
        ratio: Floats = (4 + _moving_sum(distance, reach)) / (
            4 + _moving_sum(series.observed, reach)
        )
        if self.lags and known.any():  # An outage is as rough as its two ends.
            ratio[~known] = np.interp(np.flatnonzero(~known), np.flatnonzero(known), ratio[known])
        return np.asarray(ratio[series.row])


def _informative(values: Floats, counted: Bools, missing: Floats) -> Bools:
    """The rows to start EM from: those that hold the mostly missing columns, as far as they meet.

    From all rows, EM would take thousands of steps to forget its first guess at such a column.
    """
    chosen = counted
    for column in np.argsort(-missing, kind="stable")[: np.count_nonzero(missing > 0.5)]:
        known = counted & ~np.isnan(values[:, column])
        if (chosen & known).sum() > max(known.sum() / 2, 2):
            chosen = chosen & known
    return chosen


def _since(breaks: Bools) -> Ints:
    rows = np.arange(len(breaks))
    return rows - np.maximum.accumulate(rows * breaks)


def _moving_sum(values: Floats | Ints, reach: int) -> Floats:
    return np.convolve(values, np.ones(2 * reach + 1))[reach : reach + len(values)]


def _shrink(cov: Floats, count: int, unexplained: Floats) -> tuple[Floats, Floats]:
    """Add imaginary rows in which the columns are independent, so that few rows are enough.

    In them each column has only the share of its variance that the others leave `unexplained`,
    so an exact dependence stays exact. Returns the covariance and the updated shares.
    """
    size, dim = len(cov), len(unexplained)
    floor = LEAST_VARIANCE * np.eye(size)
    column = np.arange(size) % dim
    alone = np.where(column[:, None] == column, cov, 0) + floor
    alone += np.diag(cov.diagonal() < LEAST_VARIANCE)  # A column varies, if not in these rows.
    weight = IMAGINARY_ROWS * size / (IMAGINARY_ROWS * size + count)
    precision_alone = _last_precisions(alone, dim)
    for _ in range(3):
        shrunk = (1 - weight) * cov + weight * alone * unexplained[column] + floor
        unexplained = (precision_alone / _last_precisions(shrunk, dim)).clip(max=1)
    return shrunk, unexplained


def _damped(matrix: Floats) -> Floats:
    """The filter, changed if need be so that it cannot explode, as one from few rows may."""
    dim, size = matrix.shape
    power = np.eye(size - dim, k=dim)
    power[-dim:] = -dtrtri(matrix[:, -dim:], lower=True)[0] @ matrix[:, :-dim]
    log_radius = 0.0  # By Gelfand's formula, which is quicker than eigenvalues.
    for squarings in range(20):
        norm = np.linalg.norm(power) + 1e-300
        log_radius += math.log(norm) / 2**squarings
        power = (power / norm) @ (power / norm)
    ages = np.arange(size)[::-1] // dim
    return matrix * np.exp(-ages * log_radius) if log_radius > 1e-4 else matrix


def _last_precisions(cov: Floats, count: int) -> Floats:
    """The last entries on the diagonal of the inverse."""
    corner = np.linalg.cholesky(cov)[-count:, -count:]
    precisions: Floats = (dtrtri(corner, lower=True)[0] ** 2).sum(axis=0)
    return precisions
