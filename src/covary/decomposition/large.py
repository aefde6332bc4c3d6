"""PCA from products with the covariance, one pass each, for tables both tall and wide."""

import numpy as np

from covary.decomposition.choice import Choice
from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales, weighed_rows
from covary.estimate.columns import ColumnMoments
from covary.tables import Block, Table
from covary.typing import Floats
lazy from covary.kernels.thin import WIDTH, scatter_product


class _GapError(Exception):
    """The first product met a gap."""


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if there are gaps."""
    choice = Choice.of(components, table.rows, table.dim)
    columns = ColumnMoments.of(table)
    mean, freedom = columns.mean, divisor(columns.weight.max())
    scale = scales(columns.scatter / freedom, standardize)
    diagonal = columns.scatter / (freedom * scale**2)

    def multiply(vectors: Floats) -> Floats:
        def product(block: Block) -> Floats:
            block, weights = weighed_rows(block)
            return scatter_product(block.cells, weights, mean, vectors / scale)

        image = table.reduce(product)
        if np.isnan(image).any():
            raise _GapError
        return image / (freedom * scale)

    try:
        variances, axes = choice.search(multiply, table.dim, diagonal.sum(), WIDTH)
    except _GapError:
        return None
    rest = residual_variance(diagonal, variances, axes)
    return PCA(table.columns, mean, scale, axes, variances, rest)


def residual_variance(diagonal: Floats, variances: Floats, axes: Floats) -> float:
    """Summed column by column, so that one in huge units does not swamp the others' share."""
    if variances[-1] == 0:
        return 0.0
    left = diagonal - variances @ axes**2
    beyond_rounding = np.abs(left) > 1e-10 * diagonal
    return max(float(left[beyond_rounding].sum()), 0.0)
