"""The rows that a robust fit keeps: minimum covariance determinant, then reweighting."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtri, fdtri

from covary.errors import DataError, ParameterError
from covary.estimate.robust.concentration import concentrate
from covary.estimate.robust.units import Units
from covary.forms.limits import require_dense
from covary.moments import Moments, require_rows
from covary.tables import Block, Table
from covary.typing import Floats

DEFAULT_SHARE = 0.75
KEPT_SHARE = 0.975
"""The share of Gaussian rows that reweighting keeps."""

_SAMPLE_ROWS = 20_000


class Trimmed(NamedTuple):
    table: Table
    """The same rows, with no weight on the outliers."""
    inflation: float
    """What their covariance is multiplied by, to make up for the tail that went with them."""


def without_outliers(table: Table | Moments, robust: bool | float) -> Trimmed:
    """Fit the best share of a bounded sample, then keep every row that is near that fit."""
    share = DEFAULT_SHARE if isinstance(robust, bool | np.bool_) else robust
    if not isinstance(share, int | float | np.floating) or not 0.5 <= share <= 1:
        raise ParameterError(
            f"robust is {robust!r}; give True, or the share of rows to trust, from 0.5 to 1"
        )
    if isinstance(table, Moments):
        raise ParameterError("a robust fit chooses among rows; pass them, and not their Moments")
    require_dense(table.dim)
    if share == 1:
        return Trimmed(table, 1.0)
    sample = _sample(table)
    units = Units.of(sample)
    rows = units.standardise(sample)
    count, varying = len(rows), int((np.abs(rows) > 0).any(axis=0).sum())
    if count < varying + 2:
        raise DataError(
            f"a robust fit of {varying} varying columns needs at least {varying + 2} rows, and "
            f"there are {count}; use fewer columns, or shrinkage instead"
        )
    size = max(math.ceil(round(share * count, 6)), (count + varying + 1) // 2)
    raw = concentrate(rows, size)
    rank = max(round(raw.fit.freedom.sum()), 1)
    limit = _limit(raw.distances, size, rank)

    def reweighted(block: Block) -> tuple[Floats, Floats]:
        near = raw.fit.distances(units.standardise(block.values)) <= limit
        return block.values, np.where(near, 1.0 if block.weights is None else block.weights, 0.0)

    inflation = KEPT_SHARE / chdtr(rank + 2, chdtri(rank, 1 - KEPT_SHARE))
    return Trimmed(table.derive(reweighted, table.columns), float(inflation))


def _limit(distances: Floats, size: int, rank: int) -> float:
    """The squared distance up to which rows are kept. At least `size` rows are."""
    # The law of a new row's distance from a fit to `size` rows, which tends to chi-square.
    spare = max(size - rank, 1)
    quantile = fdtri(rank, spare, KEPT_SHARE) * rank * (size + 1) / spare
    scale = np.median(distances) / chdtri(rank, 0.5)
    return float(max(scale * quantile, np.sort(distances)[size - 1] * (1 + 1e-6), 1.0))


def _sample(table: Table) -> Floats:
    """Rows in their order, one from each equal stretch of the weight, and none empty.

    That is every row of a small table, repeated as often as a whole-number weight says.
    """

    def weights_of(block: Block) -> Floats:
        present = ~np.isnan(block.values[:, 0])
        present[~present] = ~np.isnan(block.values[~present]).all(axis=1)
        return np.where(present, 1.0 if block.weights is None else block.weights, 0.0)

    def totals(block: Block) -> list[tuple[int, float, int, bool]]:
        block.require_finite(table.columns)
        weights = weights_of(block)
        return [(block.start, weights.sum(), int((weights > 0).sum()), not (weights % 1).any())]

    starts, weights, counts, whole = zip(*table.reduce(totals), strict=True)
    edges = np.cumsum([0, *weights])
    require_rows(edges[-1])
    count = int(min(edges[-1] if all(whole) else sum(counts), max(_SAMPLE_ROWS, 10 * table.dim)))
    # A random place in each stretch keeps the sample from locking on to a daily cycle.
    places = np.arange(count) + np.random.default_rng(0).uniform(1e-6, 1 - 1e-6, count)
    places *= edges[-1] / count

    def picked(block: Block) -> list[Floats]:
        reached = edges[starts.index(block.start)] + np.cumsum(np.append(0, weights_of(block)))
        return [block.values.repeat(np.diff(np.searchsorted(places, reached)), axis=0)]

    return np.concatenate(table.reduce(picked))
