"""From windows to surprises, by one Gaussian over a row and the rows just before it."""

from dataclasses import dataclass, field

import numpy as np

from covary.forms.gaps import filled_by_precision
from covary.kernels.windows import weigh_windows
from covary.sensors.monitor.model.features import Windows
from covary.typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Detector:
    """A Gaussian over windows of `dim` features, with precision `whitener @ whitener.T`.

    The whitener is upper triangular, so its leading block whitens a window with fewer lags.
    """

    dim: int
    mean: Floats
    whitener: Floats
    _by_depth: dict[int, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    @property
    def depth(self) -> int:
        """The number of rows in a whole window."""
        return len(self.mean) // self.dim

    def surprises(self, windows: Windows) -> Floats:
        """About 1 for an ordinary window, whichever cells it has."""
        cells, depths, counts = windows
        if np.count_nonzero(counts == len(self.mean)) == len(counts):
            return self._weigh(cells - self.mean, self.depth, counts)
        surprises = np.empty(len(depths))
        for depth in np.flatnonzero(np.bincount(depths)).tolist():
            rows, size = np.flatnonzero(depths == depth), depth * self.dim
            chosen = cells[:, :size] if len(rows) == len(cells) else cells[rows, :size]
            centred = filled_by_precision(chosen, self.mean[:size], self.precision(depth))
            surprises[rows] = self._weigh(centred, depth, counts[rows])
        return surprises

    def precision(self, depth: int) -> Floats:
        return self._matrices(depth)[0]

    def _weigh(self, centred: Floats, depth: int, counts: Ints) -> Floats:
        precision, own_covs = self._matrices(depth)
        surprises, parts = np.empty(len(centred)), np.empty(self.dim)
        pulls = centred @ precision
        weigh_windows(centred, pulls, own_covs, counts, len(self.mean), parts, surprises)
        return surprises

    def _matrices(self, depth: int) -> tuple[Floats, Floats]:
        """The precision of windows this deep, and the covariance of each sensor's own cells given
        all the others: (depth, depth, dim).
        """
        if depth not in self._by_depth:
            whitener = self.whitener[: depth * self.dim, : depth * self.dim]
            precision = whitener @ whitener.T
            own = np.einsum("ajbj->jab", precision.reshape(depth, self.dim, depth, self.dim))
            self._by_depth[depth] = precision, np.linalg.inv(own).transpose(1, 2, 0).copy()
        return self._by_depth[depth]
