"""`covary.normality`: Mardia's test that the columns are jointly Gaussian."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from covary.errors import DataError, LimitError, ParameterError
from covary.estimate.fit import fit
from covary.estimate.summary import complete_moments
from covary.gaussian import Gaussian
from covary.gaussian.imputing import with_drawn_fills
from covary.moments import Moments
from covary.tables import Block, Table, add_each, as_table
from covary.typing import Data, Floats

MAX_TENSOR_RANK = 256
MAX_PAIRED_ROWS = 50_000
_STRIP_CELLS = 1 << 23


class Normality(NamedTuple):
    """A small `p_value` is evidence that the rows are not Gaussian."""

    p_value: float
    """Of both tests together: twice the smaller of the two."""
    skewness: float
    """The mean of (z_i . z_j)^3 over all pairs of whitened rows. Near 0 for a Gaussian."""
    skewness_p_value: float
    kurtosis: float
    """The mean of |z_i|^4. Near rank (rank + 2) for a Gaussian."""
    kurtosis_p_value: float
    rank: int


def normality(data: Data, *, weights: Any = None) -> Normality:
    """Mardia's tests of multivariate skewness and kurtosis, corrected for small samples.

    Rows are taken to be independent. Constant and dependent columns drop out. Gaps are filled by
    seeded draws from the fitted Gaussian, which can hide a departure but does not make one up.
    """
    if isinstance(data, Gaussian | Moments):
        raise ParameterError("a test of normality needs the rows themselves, not a summary")
    table = as_table(data, weights)
    if table.dim > MAX_TENSOR_RANK and table.rows > MAX_PAIRED_ROWS:
        raise LimitError(
            f"the test takes at most {MAX_TENSOR_RANK} columns, or else {MAX_PAIRED_ROWS:,} rows; "
            "give it a sample of the rows, or the leading principal components"
        )
    gaussian, moments = fit(table), complete_moments(table)
    if moments.incomplete:
        table = _without_gaps(table, gaussian)
        gaussian, moments = fit(table), complete_moments(table)
    n, rank = moments.weight, gaussian.rank
    if not rank or n <= max(rank + 1, 3):
        raise DataError(
            f"{n:g} rows that vary in {rank} directions cannot show a departure from normality; "
            "give more rows, or fewer columns"
        )
    third, fourth = _higher_moments(table, gaussian)
    skewness, kurtosis = third / n**2, fourth / n
    skewness_p, kurtosis_p = _skewness_p(skewness, n, rank), _kurtosis_p(kurtosis, n, rank)
    together = min(1.0, 2 * skewness_p, 2 * kurtosis_p)
    return Normality(together, skewness, skewness_p, kurtosis, kurtosis_p, rank)


def _skewness_p(skewness: float, n: float, rank: int) -> float:
    """Chi-square, scaled to the statistic's exact mean (Mardia, 1974)."""
    correction = (rank + 1) * (n + 1) * (n + 3) / ((n + 1) * (rank + 1) - 6)
    return float(chdtrc(math.comb(rank + 2, 3), skewness * correction / 6))


def _kurtosis_p(kurtosis: float, n: float, rank: int) -> float:
    """Normal, with the statistic's exact mean and variance."""
    expected = rank * (rank + 2) * (n - 1) / (n + 1)
    variance = 8 * rank * (rank + 2) * (n - 3) * (n - rank - 1) * (n - rank + 1)
    variance /= (n + 1) ** 2 * (n + 3) * (n + 5)
    return 2 * float(ndtr(-abs(kurtosis - expected) / math.sqrt(variance)))


def _without_gaps(table: Table, gaussian: Gaussian) -> Table:
    def filled(block: Block) -> tuple[Floats, Floats]:
        gaps = np.isnan(block.values)
        weights = np.where(gaps.all(axis=1), 0.0, 1.0 if block.weights is None else block.weights)
        return with_drawn_fills(gaussian, 0, block), weights

    return table.derive(filled, table.columns)


def _higher_moments(table: Table, gaussian: Gaussian) -> tuple[float, float]:
    """The weighted sums of (z_i . z_j)^3 and of |z_i|^4.

    The first is also the squared norm of the sum of z x z x z, which takes time linear in the rows.
    """
    rank = gaussian.rank
    by_pairs = rank > MAX_TENSOR_RANK or table.rows < rank**2 / 3

    def sums(block: Block) -> tuple[Floats, float]:
        weights = np.ones(block.cells.rows) if block.weights is None else block.weights
        white = gaussian.form.whiten(block.values[weights > 0] - gaussian.mean)
        weights = weights[weights > 0]
        fourth = float(weights @ np.einsum("ij,ij->i", white, white) ** 2)
        white *= np.cbrt(weights)[:, None]
        return white if by_pairs else _third_moments(np.asfortranarray(white)), fourth

    if not by_pairs:
        tensor, fourth = table.reduce(sums, add_each)
        return float(tensor @ tensor), fourth
    parts, fourths = zip(*table.map(sums), strict=True)
    white = np.concatenate(parts)
    strips = np.array_split(white, 1 + len(white) ** 2 // _STRIP_CELLS)
    products = (strip @ white.T for strip in strips)
    return float(sum(np.vdot(dots * dots, dots) for dots in products)), sum(fourths)


def _third_moments(white: Floats) -> Floats:
    """The sums of z_a z_b z_c with a <= b, c, scaled so that they have the whole tensor's norm."""
    slices = []
    for a in range(white.shape[1]):
        later = white[:, a:]
        sums = (later * white[:, a, None]).T @ later
        repeats = np.full(sums.shape, 3.0)
        repeats[0, :] = repeats[:, 0] = 1.5
        repeats[0, 0] = 1.0
        slices.append((sums * np.sqrt(repeats)).ravel())
    return np.concatenate(slices)
