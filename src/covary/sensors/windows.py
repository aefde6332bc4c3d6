"""The detector: one Gaussian over a row and the rows just before it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.kernels.gaps import fill_gaps
from covary.kernels.monitor import build_windows, weigh_windows
from covary.typing import Floats, Ints

MOST_LAGS = 2
HISTORY = MOST_LAGS + 1
"""The earlier rows that a window may need: its lags, and one more to take a change from."""

_NONE = np.empty((0, 0))


class Windows(NamedTuple):
    cells: Floats
    depths: Ints
    counts: Ints

    def take(self, rows: object) -> "Windows":
        return Windows(*(part[rows] for part in self))  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Features:
    """How readings become standardised windows. `kernels.monitor.build_windows` has the terms."""

    sources: Ints
    terms: Floats
    lags: int
    reach: float

    @property
    def dim(self) -> int:
        return int(self.sources.shape[1])

    def windows(self, values: Floats, stamps: Ints, rows: int) -> Windows:
        """The windows of the last rows, which at least `HISTORY` others must precede."""
        cells = np.empty((rows, (self.lags + 1) * self.dim))
        depths, counts = np.empty(rows, np.int64), np.empty(rows, np.int64)
        build_windows(values, stamps, self.reach, self.sources, self.terms, cells, depths, counts)
        return Windows(cells, depths, counts)


@dataclass(frozen=True, eq=False)
class Detector:
    """A Gaussian over windows of `dim` sensors, with precision `whitener @ whitener.T`.

    The whitener is upper triangular, so its leading block whitens a window with fewer lags.
    """

    dim: int
    mean: Floats
    whitener: Floats

    def scores(self, windows: Windows) -> Floats:
        """About 1 for an ordinary window, whichever cells it has."""
        cells, depths, counts = windows
        if len(depths) == 1:
            return self._scores(cells, int(depths[0]), counts)
        scores = np.empty(len(depths))
        for depth in np.flatnonzero(np.bincount(depths)).tolist():
            rows = depths == depth
            scores[rows] = self._scores(cells if rows.all() else cells[rows], depth, counts[rows])
        return scores

    def precision(self, depth: int) -> Floats:
        return self._matrices(depth)[0]

    def _scores(self, cells: Floats, depth: int, counts: Ints) -> Floats:
        size = depth * self.dim
        precision, weights = self._matrices(depth)
        rows, mean = cells[:, :size], self.mean[:size]
        whole = len(counts) == 1 and counts[0] == size  # Spares a live row the search for gaps.
        centred = rows - mean if whole else filled(rows, mean, precision)
        scores = np.empty(len(cells))
        weigh_windows(centred @ weights, counts, self.dim, len(self.mean), scores)
        return scores

    def _matrices(self, depth: int) -> tuple[Floats, Floats]:
        """The precision, and what turns a window into the products that are weighed."""
        if depth not in self._by_depth:
            size = depth * self.dim
            whitener = self.whitener[:size, :size]
            precision = whitener @ whitener.T
            by_sensor = whitener.reshape(depth, self.dim, size).transpose(1, 2, 0)
            directions = np.linalg.qr(by_sensor).Q.transpose(1, 0, 2).reshape(size, size)
            self._by_depth[depth] = precision, np.hstack([whitener, whitener @ directions])
        return self._by_depth[depth]

    @cached_property
    def _by_depth(self) -> dict[int, tuple[Floats, Floats]]:
        return {}


def filled(rows: Floats, mean: Floats, precision: Floats, spread: Floats = _NONE) -> Floats:
    """The rows less the mean, with expected values in the gaps, whose summed covariance is put in
    `spread`.
    """
    if not np.isnan(rows).any():
        return np.subtract(rows, mean, order="C")
    inputs = [np.ascontiguousarray(a).view() for a in (rows, mean, precision, np.ones(len(rows)))]
    for array in inputs:  # The kernel is compiled for read-only inputs alone.
        array.setflags(write=False)
    centred, unused = np.empty(rows.shape), (np.empty(len(rows)), np.empty(len(rows), np.int64))
    fill_gaps(*inputs, centred, *unused, spread, _NONE)
    spread += np.tril(spread, -1).T if spread.size else 0
    return centred
