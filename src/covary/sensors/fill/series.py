"""Rows with gaps, laid out for an autoregression."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from covary.kernels.lines import interpolate
from covary.typing import Bools, Floats, Ints

BATCH_ROWS = 512


class Lines(NamedTuple):
    """For each gap: its linear interpolation, and the rows back and ahead to a reading."""

    value: Floats
    back: Ints
    ahead: Ints

    @classmethod
    def through(cls, values: Floats, place: Ints) -> Self:
        """`place` holds the flat positions of all the gaps."""
        lines = cls(np.empty(len(place)), np.empty_like(place), np.empty_like(place))
        interpolate(values.ravel(), place, values.shape[1], *lines)
        return lines

    @property
    def distance(self) -> Ints:
        return np.minimum(self.back, self.ahead)


class Series:
    """A working copy of some rows, in which the gaps hold their latest estimates.

    A window is `lags + 1` consecutive rows laid end to end. A row's depth is the number of rows
    before it that it may look back on, which is less than `lags` just after a break.
    """

    def __init__(self, values: Floats, breaks: Bools, lags: int) -> None:
        rows, dim = values.shape
        self.values, self.breaks, self.dim = values, breaks, dim
        self.cells = np.concatenate([np.zeros(lags * dim), values.reshape(-1)])
        self.body = self.cells[lags * dim :]
        self.windows = sliding_window_view(self.cells, (lags + 1) * dim)[::dim]
        self.depth = rows_since(breaks).clip(max=lags)
        self.place = np.flatnonzero(np.isnan(self.body))
        self.row = self.place // dim
        self.column = self.place - dim * self.row
        self.observed = dim - np.bincount(self.row, minlength=rows)
        self.first = np.append(0, np.cumsum(dim - self.observed))
        self.body[self.place] = 0

    @cached_property
    def lines(self) -> Lines:
        return Lines.through(self.values, self.place)

    def bridged(self, longest: int) -> Bools:
        """The gaps between two readings that are at most so many rows apart, with no break."""
        back, ahead = self.lines.back, self.lines.ahead
        unbroken = rows_since(self.breaks).take(self.row + ahead, mode="clip")
        return np.asarray(back + ahead <= np.minimum(unbroken, longest))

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
        for start in range(0, len(rows), BATCH_ROWS):
            batch = rows[start : start + BATCH_ROWS]
            yield batch, self.windows[batch]


def rows_since(breaks: Bools) -> Ints:
    rows = np.arange(len(breaks))
    return rows - np.maximum.accumulate(rows * breaks)
