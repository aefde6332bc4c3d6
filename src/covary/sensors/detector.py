"""The detector: one Gaussian over a row and the rows just before it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.kernels.gaps import fill_gaps
from covary.kernels.windows import weigh_windows
from covary.sensors.features import Windows
from covary.typing import Floats, Ints, frozen, read_only

_NONE = np.empty((0, 0))
_NO_WEIGHTS = frozen([])


@dataclass(frozen=True, eq=False)
class Detector:
    """A Gaussian over windows of `dim` sensors, with precision `whitener @ whitener.T`.

    The whitener is upper triangular, so its leading block whitens a window with fewer lags.
    """

    dim: int
    mean: Floats
    whitener: Floats

    def surprises(self, windows: Windows) -> Floats:
        """About 1 for an ordinary window, whichever cells it has."""
        cells, depths, counts = windows
        if len(depths) == 1:
            return self._surprises(cells, int(depths[0]), counts)
        surprises = np.empty(len(depths))
        for depth in np.flatnonzero(np.bincount(depths)).tolist():
            rows = depths == depth
            surprises[rows] = self._surprises(
                cells if rows.all() else cells[rows], depth, counts[rows]
            )
        return surprises

    def precision(self, depth: int) -> Floats:
        return self._matrices(depth)[0]

    def _surprises(self, cells: Floats, depth: int, counts: Ints) -> Floats:
        size = depth * self.dim
        precision, weights = self._matrices(depth)
        rows, mean = cells[:, :size], self.mean[:size]
        whole = len(counts) == 1 and counts[0] == size  # Spares a live row the search for gaps.
        centred = rows - mean if whole else filled(rows, mean, precision)
        surprises = np.empty(len(cells))
        weigh_windows(centred @ weights, counts, self.dim, len(self.mean), surprises)
        return surprises

    def _matrices(self, depth: int) -> tuple[Floats, Floats]:
        """The precision, and what turns a window into the products that are weighed."""
        if depth not in self._by_depth:
            size = depth * self.dim
            whitener = self.whitener[:size, :size]
            precision = whitener @ whitener.T
            by_sensor = whitener.reshape(depth, self.dim, size).transpose(1, 2, 0)
            # Whitened, a sensor's cells span a subspace. What lies in it is that sensor's part.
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
    if not math.isnan(rows.sum()):
        return np.subtract(rows, mean, order="C")
    weights = read_only(np.ones(len(rows))) if spread.size else _NO_WEIGHTS
    centred = np.empty(rows.shape)
    logdets, counts = np.empty(len(rows)), np.empty(len(rows), np.int64)
    inputs = read_only(rows), read_only(mean), read_only(precision), weights
    fill_gaps(*inputs, centred, logdets, counts, spread, _NONE)
    if spread.size:
        spread += np.tril(spread, -1).T
    return centred


def residuals_given_rest(centred: Floats, precision: Floats) -> Floats:
    """Each cell's residual given the other cells of its row, in its standard deviations."""
    pulls = filled(centred, np.zeros(len(precision)), precision) @ precision
    return np.asarray(pulls / np.sqrt(precision.diagonal()))
