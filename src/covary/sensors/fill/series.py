"""Rows with gaps, laid out for an autoregression."""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from covary.kernels.band import Band
from covary.kernels.cells import Cells
from covary.kernels.lines import interpolate
from covary.kernels.moments import centred_sums
from covary.typing import Bools, Floats, Ints

SPARSE_SHARE = 0.45
"""A column that lacks more of its cells may be read at a slower rate than the rest."""


class Lines(NamedTuple):
    """Linear interpolation. For each gap, in row order: where it is, and its value on the line."""

    place: Ints
    """The flat position."""
    value: Floats
    distance: Ints
    """In rows, to the nearest reading of its column."""
    top: Ints
    """The row of the reading before it, or else the first row."""
    bottom: Ints
    """The row of the reading after it, or else the last row."""

    @classmethod
    def through(cls, values: Floats) -> Self:
        (rows, dim), place = values.shape, np.flatnonzero(np.isnan(values))
        value, back, ahead = np.empty(len(place)), np.empty_like(place), np.empty_like(place)
        interpolate(values.ravel(), place, dim, value, back, ahead)
        row = place // dim
        top, bottom = np.maximum(row - back, 0), np.minimum(row + ahead, rows - 1)
        return cls(place, value, np.minimum(back, ahead), top, bottom)

    @property
    def span(self) -> Ints:
        """The length of the line: one more than that of the gap, if it has both its ends."""
        return self.bottom - self.top


class Series:
    """A working copy of (n, d) values, in which the gaps hold their latest estimates.

    A window is `lags + 1` consecutive rows laid end to end. A row's depth is the number of rows
    before it that it may look back on, which is less than `lags` just after a break.
    """

    def __init__(self, values: Floats, breaks: Bools, lags: int) -> None:
        rows, dim = values.shape
        self.values, self.breaks, self.lags, self.dim = values, breaks, lags, dim
        self.cells = np.concatenate([np.zeros(lags * dim), values.ravel(), np.zeros(lags * dim)])
        """Row by row, with `lags` rows of padding at each end. The next two are views of it."""
        self.filled = self.cells.reshape(-1, dim)[lags : lags + rows]
        self.windows = sliding_window_view(self.cells, (lags + 1) * dim)[: rows * dim : dim]
        self.unbroken = rows_since(breaks)
        self.depth = np.minimum(self.unbroken, lags)

        self.lines = Lines.through(values)
        self.place = self.lines.place
        self.row = self.place // dim
        self.column = self.place - dim * self.row
        self.observed = dim - np.bincount(self.row, minlength=rows)
        self.first = np.append(0, np.cumsum(dim - self.observed))
        """For each row, and for the end, the number of gaps before it."""
        self.estimates = self.lines.value if lags else np.zeros(len(self.place))
        self.band = self._band()

    @property
    def estimates(self) -> Floats:
        """One for each gap."""
        return self.filled.take(self.place)

    @estimates.setter
    def estimates(self, values: Floats) -> None:
        self.filled.reshape(-1)[self.place] = values

    def _band(self) -> Band:
        """A gap's stencil goes by its column, its row's depth and the rows that look back on it."""
        is_last = np.append(self.breaks[1:], True)
        followers = np.minimum(rows_since(is_last[::-1])[::-1], self.lags)
        kind = self.depth * (self.lags + 1) + followers
        end = self.first[np.arange(len(kind)) + followers + 1]
        return Band(self.place, kind[self.row] * self.dim + self.column, end[self.row])

    def bridged(self, longest: int) -> Bools:
        """The gaps whose line spans at most so many rows, and no break."""
        return self.lines.span <= np.minimum(self.unbroken[self.lines.bottom], longest)

    def gap_counts(self, chosen: Bools) -> Floats:
        """For each column, in the chosen rows."""
        return np.bincount(self.column, chosen[self.row], self.dim).astype(float)

    def gap_covariance(self, chosen: Bools) -> Floats:
        """Summed over the chosen windows, under the model that last conditioned the gaps."""
        return self.band.covariance_sum(self.first, chosen, self.lags, self.dim)

    def moments(self, chosen: Bools, gap_covariance: Floats) -> tuple[Floats, Floats]:
        """The expected mean and covariance of the chosen windows."""
        sums = centred_sums(Cells(self.windows), chosen.astype(float))
        return sums.origin + sums.offset, (sums.scatter + gap_covariance) / sums.weight


def rows_since(breaks: Bools) -> Ints:
    """For each row, how far back the latest break is: 0 at a break, and at the first row."""
    rows = np.arange(len(breaks))
    return rows - np.maximum.accumulate(rows * breaks)
