"""A quick fit to standardised rows, which is good enough to rank them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf

from covary.forms.dense import Dense
from covary.forms.gaps import filled_by_precision, zero_filled
from covary.forms.rank import Factor, invert_lower
from covary.kernels.cells import Cells
from covary.kernels.gaps import sum_fills
from covary.typing import Floats

LEAST_VARIANCE = 2e-9
"""It keeps distances finite when the rows lie on a hyperplane, and reaches no fitted Gaussian."""


@dataclass(frozen=True)
class Ellipsoid:
    """Its form has full rank, thanks to a floor under the variances."""

    mean: Floats
    cov: Floats
    form: Dense
    whitener: Floats
    """Upper triangular, with precision = whitener @ whitener.T."""

    @classmethod
    def of(cls, mean: Floats, cov: Floats) -> Ellipsoid:
        floored = cov.copy()
        floored.flat[:: len(cov) + 1] += LEAST_VARIANCE * (1 + cov.diagonal())
        root = dpotrf(floored.T, lower=1, overwrite_a=1)[0]
        inverse = invert_lower(root)
        return cls(mean, cov, Dense(Factor(root, np.arange(len(cov)), inverse)), inverse.T)

    @classmethod
    def around(cls, rows: Floats, spread: Floats | float = 0.0) -> Ellipsoid:
        """The fit to (n, d) complete rows, with a (d, d) `spread` added to their scatter."""
        mean = np.ones(len(rows)) @ rows / len(rows)
        centred = rows - mean
        return cls.of(mean, (centred.T @ centred + spread) / len(rows))

    def refitted(self, rows: Floats, spread: Floats | float = 0.0) -> Ellipsoid:
        """Like `around`, but if the rows have gaps it is one step of EM from this fit."""
        if not math.isnan(rows.sum()):
            return self.around(rows, spread)
        ones = np.ones(len(rows))
        centre = ones @ zero_filled(rows) / np.maximum(ones @ ~np.isnan(rows), 1)
        centred = rows - centre
        fills = sum_fills(centred, ones, self.mean - centre, self.form.precision())
        centred = zero_filled(centred)
        shift = fills.cells / len(rows)
        scatter = centred.T @ centred + fills.products + fills.hidden + spread
        return self.of(centre + shift, scatter / len(rows) - shift * shift[:, None])

    @cached_property
    def freedom(self) -> Floats:
        """What each column adds to the rank: 1, or 0 if constant, or 1/2 for each of two twins."""
        precisions = (self.whitener**2).sum(axis=1)
        return np.asarray(1 - LEAST_VARIANCE * (1 + self.cov.diagonal()) * precisions)

    def centred(self, rows: Floats) -> Floats:
        """The rows less the mean, with expected values in their gaps."""
        return filled_by_precision(rows, self.mean, self.form.precision())

    def distances(self, rows: Floats) -> Floats:
        """Squared distances. A row with gaps gets that of an equally rare complete row."""
        distances = self.form.distances(Cells(rows), self.mean)
        if math.isnan(distances.sum()):
            gappy = np.flatnonzero(np.isnan(distances))
            rows = rows.take(gappy, axis=0)
            own = self.form.distances(Cells(self.centred(rows)), np.zeros(len(self.mean)))
            seen = np.maximum(~np.isnan(rows) @ self.freedom, 1)
            distances[gappy] = _as_rare(own, seen, max(self.freedom.sum(), 1))
        return distances


def _as_rare(distances: Floats, freedom: Floats, rank: float) -> Floats:
    """Match chi-square tails by the cube root, which is nearly normal (Wilson and Hilferty)."""
    scores = (np.cbrt(distances / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(freedom / rank)
    return np.asarray(rank * (scores + 1 - 2 / (9 * rank)) ** 3)
