"""A vector autoregression of standardised columns. With no lags it is a Gaussian."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from covary.sensors.fill.series import Series
from covary.typing import Floats, Ints

LEAST_VARIANCE = 1e-9
"""Of a standardised column given the others: what an exact dependence is rounded up to."""
SAME_ROW_WEIGHT = 0.04
"""One-step errors add up over a long gap, so each row is also drawn weakly to the same-row fit."""
HARMLESS_GROWTH = 1e-4
"""For each row."""
TURBULENT_ROWS = 4
"""On each side of a gap: the readings whose surprises tell how turbulent it is."""
CALM_CELLS = 4
"""Imaginary readings of ordinary size, which steady the turbulence where real ones are few."""


class Completion(NamedTuple):
    """For each gap: its expected value and standard deviation, and what went into the latter."""

    mean: Floats
    std: Floats
    difficulty: Floats
    """Its variance over that of a lone gap in its column: large deep in a long gap."""
    turbulence: Floats
    """The variance around it over the model's: smog is harder than clean air."""


@dataclass(frozen=True, eq=False)
class Autoregression:
    """`filters[k] @ window + offsets[k]` is white noise, for a row of depth k.

    Such a window w adds w'Pw/2 + b'w to minus the log density, with P `precisions[k]` and b
    `linear[k]`. The filters are (lags + 1, d, window).
    """

    filters: Floats
    offsets: Floats
    precisions: Floats
    linear: Floats

    @classmethod
    def from_moments(cls, mean: Floats, cov: Floats, dim: int) -> Self:
        """From the mean and covariance of a window."""
        lags = len(mean) // dim - 1
        filters = np.zeros((lags + 1, dim, len(mean)))
        for depth, matrix in enumerate(filters):
            size = (depth + 1) * dim
            whitener, _ = dtrtri(np.linalg.cholesky(cov[-size:, -size:]), lower=True)
            matrix[:, -size:] = whitener[-dim:]
        if lags:
            filters[-1] = _damped(filters[-1])
        precisions = filters.transpose(0, 2, 1) @ filters
        if lags:
            # Only what ties the columns together: a lone column is not drawn to its mean.
            strengths, axes = np.linalg.eigh(precisions[0, -dim:, -dim:])
            ties = axes * (strengths - 1).clip(0) @ axes.T
            precisions[-1, -dim:, -dim:] += SAME_ROW_WEIGHT * ties
        return cls(filters, -filters @ mean, precisions, -precisions @ mean)

    @property
    def lags(self) -> int:
        return len(self.filters) - 1

    def complete(self, series: Series) -> Completion:
        variance = np.maximum(self.condition(series), LEAST_VARIANCE / 9)
        turbulence = self._turbulence(series)
        lone_precision = (self.filters[-1] ** 2).sum(axis=0).reshape(-1, series.dim).sum(axis=0)
        return Completion(
            mean=series.estimates,
            std=np.sqrt(variance * turbulence),
            difficulty=variance * lone_precision[series.column],
            turbulence=turbulence,
        )

    def condition(self, series: Series) -> Floats:
        """Move the gaps to their expected values given every reading. Returns their variances."""
        return series.band.condition(series.cells, *self._stencils(), series.dim)

    def _stencils(self) -> tuple[Floats, Floats]:
        """Each column's line of the whole series' precision, and its linear term.

        They sum the windows that hold a row, and so go by its depth and its number of followers.
        """
        (kinds, dim, size), lags = self.filters.shape, self.lags
        stencils = np.zeros((kinds, kinds, dim, size + lags * dim))
        offsets = np.zeros((kinds, kinds, dim))
        for later in range(kinds):
            depths = np.minimum(np.arange(kinds) + later, lags)
            own = slice((lags - later) * dim, (kinds - later) * dim)
            window = slice(later * dim, later * dim + size)
            stencils[:, later:, :, window] += self.precisions[depths, None, own]
            offsets[:, later:] += self.linear[depths, None, own]
        return stencils.reshape(offsets.size, -1), offsets.ravel()

    def _turbulence(self, series: Series) -> Floats:
        rows, reach = len(series.depth), TURBULENT_ROWS if self.lags else 0
        known = series.observed > 0
        near = _moving_sum(np.diff(series.first), reach) > 0
        distance = np.zeros(rows)
        for depth, (matrix, offset) in enumerate(zip(self.filters, self.offsets, strict=True)):
            for chosen, windows in series.batches(near & known & (series.depth == depth)):
                noise = windows @ matrix.T + offset
                distance[chosen] = np.einsum("ij,ij->i", noise, noise)
        ratio = CALM_CELLS + _moving_sum(distance, reach)
        ratio /= CALM_CELLS + _moving_sum(series.observed, reach)
        if self.lags and known.any():  # An outage is as rough as its two ends.
            ratio[~known] = np.interp(np.flatnonzero(~known), np.flatnonzero(known), ratio[known])
        return np.asarray(ratio[series.row])


def _moving_sum(values: Floats | Ints, reach: int) -> Floats:
    return np.convolve(values, np.ones(2 * reach + 1))[reach : reach + len(values)]


def _damped(matrix: Floats) -> Floats:
    """The filter, changed if need be so that it cannot explode, as one from few rows may."""
    dim, size = matrix.shape
    power = np.eye(size - dim, k=dim)
    power[-dim:] = -dtrtri(matrix[:, -dim:], lower=True)[0] @ matrix[:, :-dim]
    log_radius = 0.0  # By Gelfand's formula, which is quicker than eigenvalues.
    for squarings in range(20):
        norm = np.linalg.norm(power) + 1e-300
        log_radius += math.log(norm) / 2**squarings
        if log_radius <= HARMLESS_GROWTH:  # It is an upper bound, which only falls.
            return matrix
        power /= norm
        power = power @ power
    ages = np.arange(size)[::-1] // dim
    return np.asarray(matrix * np.exp(-ages * log_radius))
