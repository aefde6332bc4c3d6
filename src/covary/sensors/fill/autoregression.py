"""A vector autoregression of standardised columns. With no lags it is a Gaussian."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from covary.forms.maps import LinearMap
from covary.kernels.cells import Cells
from covary.sensors.fill.series import Series
from covary.typing import Floats, Ints

LEAST_VARIANCE = 1e-9
"""Of a standardised column given the others: what an exact dependence is rounded up to."""
SAME_ROW_WEIGHT = 0.04
"""One-step errors add up over a long gap, so each row is also drawn weakly to the same-row fit."""
HARMLESS_GROWTH = 1e-4
"""The share by which a model's forecasts may grow with each row."""
TURBULENT_ROWS = 4
"""On each side of a gap: the rows whose surprises tell how turbulent it is."""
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
    """A model of windows w, each a row of d cells after its lags, about their `mean`.

    The (d, window) `whitener` turns w - mean into the row's own white noise. A row of depth k adds
    (w - mean)' P (w - mean) / 2 to minus the log density, where P is `precisions[k]`.
    """

    mean: Floats
    whitener: Floats
    precisions: Floats

    @classmethod
    def from_moments(cls, mean: Floats, cov: Floats, dim: int) -> Self:
        """From the mean and covariance of a window."""
        lags = len(mean) // dim - 1
        whiteners = np.zeros((lags + 1, dim, len(mean)))
        for depth, whitener in enumerate(whiteners):
            size = (depth + 1) * dim
            whitener[:, -size:] = dtrtri(np.linalg.cholesky(cov[-size:, -size:]), True)[0][-dim:]
        if lags:
            whiteners[-1] = _damped(whiteners[-1])
        precisions = whiteners.transpose(0, 2, 1) @ whiteners
        if lags:
            precisions[-1, -dim:, -dim:] += SAME_ROW_WEIGHT * _ties(precisions[0, -dim:, -dim:])
        return cls(mean, whiteners[-1], precisions)

    def complete(self, series: Series) -> Completion:
        variance = np.maximum(self.condition(series), LEAST_VARIANCE / 9)
        turbulence = self._turbulence(series)[series.row]
        lone_precision = (self.whitener**2).sum(axis=0).reshape(-1, series.dim).sum(axis=0)
        return Completion(
            mean=series.estimates,
            std=np.sqrt(variance * turbulence),
            difficulty=variance * lone_precision[series.column],
            turbulence=turbulence,
        )

    def condition(self, series: Series) -> Floats:
        """Move the gaps to their expected values given every reading. Returns their variances."""
        stencils, offsets = self._stencils(series.lags, series.dim)
        return series.band.condition(series.cells, stencils, offsets, series.dim)

    def _stencils(self, lags: int, dim: int) -> tuple[Floats, Floats]:
        """A cell's line of the whole series' precision, and its linear term.

        They sum the windows that hold the cell, so there is one for each depth of its row, each
        number of later rows that look back on it, and each column.
        """
        kinds, linear = lags + 1, -self.precisions @ self.mean
        stencils = np.zeros((kinds, kinds, dim, (kinds + lags) * dim))
        offsets = np.zeros((kinds, kinds, dim))
        for later in range(kinds):
            depths = np.minimum(np.arange(kinds) + later, lags)
            own = slice((lags - later) * dim, (kinds - later) * dim)
            window = slice(later * dim, (later + kinds) * dim)
            stencils[:, later:, :, window] += self.precisions[depths, None, own]
            offsets[:, later:] += linear[depths, None, own]
        return stencils.reshape(offsets.size, -1), offsets.ravel()

    def _turbulence(self, series: Series) -> Floats:
        """For each row: the mean square of the noise in the readings around it."""
        known, reach = series.observed > 0, TURBULENT_ROWS if series.lags else 0
        counted = known & (series.depth == series.lags)
        squares = LinearMap(self.whitener).squared_norms(Cells(series.windows), self.mean)
        ratio = CALM_CELLS + _moving_sum(squares * counted, reach)
        ratio /= CALM_CELLS + _moving_sum(series.observed * counted, reach)
        if series.lags and known.any():  # An outage is as rough as its two ends.
            ratio[~known] = np.interp(np.flatnonzero(~known), np.flatnonzero(known), ratio[known])
        return ratio


def _moving_sum(values: Floats | Ints, reach: int) -> Floats:
    return np.convolve(values, np.ones(2 * reach + 1))[reach : reach + len(values)]


def _ties(precision: Floats) -> Floats:
    """The part that ties columns together, and so does not draw a lone one to its mean."""
    strengths, axes = np.linalg.eigh(precision)
    return np.asarray(axes * np.maximum(strengths - 1, 0) @ axes.T)


def _damped(whitener: Floats) -> Floats:
    """The same, changed if need be so that it cannot explode, as one from few rows may."""
    dim, size = whitener.shape
    power = np.eye(size - dim, k=dim)  # Of the matrix that steps the lags on by one row.
    power[-dim:] = -dtrtri(whitener[:, -dim:], True)[0] @ whitener[:, :-dim]
    log_radius = 0.0  # By Gelfand's formula, which is quicker than eigenvalues.
    for squarings in range(20):
        norm = np.linalg.norm(power) + 1e-300
        log_radius += math.log(norm) / 2**squarings
        if log_radius <= HARMLESS_GROWTH:  # It is an upper bound, which only falls.
            return whitener
        power /= norm
        power = power @ power
    ages = np.arange(size)[::-1] // dim
    return np.asarray(whitener * np.exp(-ages * log_radius))
