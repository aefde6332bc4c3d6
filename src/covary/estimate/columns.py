"""Each column on its own: all that a diagonal fit needs, in memory linear in d."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from covary.errors import DataError, listed
from covary.moments import Moments, require_rows, require_squarable
from covary.tables import Block, Table
from covary.typing import Floats, Name
lazy from covary.kernels.columns import column_sums


@dataclass(frozen=True)
class ColumnMoments:
    """Like `Moments` without cross products, so that every observed cell counts."""

    weight: Floats
    origin: Floats
    offset: Floats
    scatter: Floats
    count: int
    """The rows with a value and a positive weight."""

    @classmethod
    def of(cls, table: Table) -> ColumnMoments:
        """A column with no values is an error."""
        columns = table.reduce(partial(cls.of_block, columns=table.columns))
        if not columns.weight.all():
            require_rows(columns.weight.max())
            empty = listed(table.columns[j] for j in np.flatnonzero(columns.weight == 0))
            raise DataError(f"column {empty} has no values; leave it out")
        return columns

    @classmethod
    def of_block(cls, block: Block, columns: Sequence[Name]) -> ColumnMoments:
        """Here a column may have no values."""
        sums = column_sums(block.cells, block.weights)
        if not np.isfinite([sums.origin, sums.offset, sums.scatter]).all():
            block.require_finite(columns)
        require_squarable(sums.scatter, sums.offset, columns)
        return cls(*sums)

    @classmethod
    def from_moments(cls, moments: Moments) -> ColumnMoments:
        weight = np.full(moments.dim, moments.divisor())
        return cls(
            weight, moments.origin, moments.offset, moments.scatter.diagonal(), moments.count
        )

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @property
    def variance(self) -> Floats:
        return self.scatter / self.weight

    def about(self, mean: Floats | None) -> ColumnMoments:
        if mean is None:
            return self
        scatter = self.scatter + self.weight * ((self.origin - mean) + self.offset) ** 2
        return ColumnMoments(self.weight, mean, np.zeros(len(mean)), scatter, self.count)

    def __add__(self, other: ColumnMoments) -> ColumnMoments:
        weight = self.weight + other.weight
        origin = np.where(self.weight > 0, self.origin, other.origin)
        share = other.weight / np.where(weight > 0, weight, 1.0)
        step = np.where(share > 0, (other.origin - origin) + (other.offset - self.offset), 0.0)
        scatter = self.scatter + other.scatter + step**2 * self.weight * share
        offset = self.offset + step * share
        return ColumnMoments(weight, origin, offset, scatter, self.count + other.count)
