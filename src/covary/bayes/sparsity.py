"""Columns that mostly rest at one end of their range, as ink, counts and flags do.

Their variance is small because they seldom move, not because they move little. A Gaussian would
take any move for a wild event, and let it decide the class alone.
"""

from dataclasses import dataclass

import numpy as np

from covary.estimate.columns import ColumnMoments
from covary.tables import Block, Table
from covary.typing import Floats

_GAUSSIAN_KURTOSIS = 3
_CACHED_CELLS = 1 << 16


@dataclass(frozen=True)
class _Shape:
    ends: Floats
    """Two rows: each column's greatest value, and its least one negated."""
    resting: Floats
    """The weight of the rows at each end."""
    fourth: Floats
    """The weighted sum of the standardised values' fourth powers."""

    def __add__(self, other: "_Shape") -> "_Shape":
        ends = np.fmax(self.ends, other.ends)
        resting = sum(np.where(part.ends == ends, part.resting, 0) for part in (self, other))
        return _Shape(ends, np.asarray(resting), self.fourth + other.fourth)


def widening(table: Table, columns: ColumnMoments) -> Floats:
    """A factor for each variance: kurtosis / 3, but at most 1 / (the share of rows that move).

    The second leaves a continuous column about as it is, however heavy its tails.
    """
    mean, std = columns.mean, np.sqrt(np.where(columns.variance > 0, columns.variance, 1))

    def shape(block: Block) -> _Shape:
        values, weights = block.values, np.ones(block.cells.rows)
        if block.weights is not None:
            values, weights = values[block.weights > 0], block.weights[block.weights > 0]
        if len(values) > table.dim:  # NumPy is quick only along a long axis.
            values = np.asfortranarray(values)
        high = np.fmax.reduce(values, initial=-np.inf)
        low = np.fmin.reduce(values, initial=np.inf)
        powers = values - mean
        powers /= std
        powers *= powers
        np.fmax(powers, 0, out=powers)  # A gap adds nothing.
        powers *= powers
        resting = [weights @ (values == end) for end in (high, low)]
        return _Shape(np.array([high, -low]), np.array(resting), weights @ powers)

    found = table.in_blocks_of(_CACHED_CELLS).reduce(shape)
    kurtosis = found.fourth / columns.weight
    moving = 1 - found.resting.max(axis=0) / columns.weight
    return np.asarray(np.minimum(kurtosis / _GAUSSIAN_KURTOSIS, 1 / np.maximum(moving, 1e-12)))
