"""PCA from products with the covariance, for tables that are both tall and wide, or sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covary.decomposition.choice import Choice
from covary.decomposition.krylov import Multiply
from covary.decomposition.model import PCA
from covary.decomposition.scaling import counted, divisor, scales
from covary.errors import DataError
from covary.estimate.columns import ColumnMoments
from covary.tables import Block, Table
from covary.threads import thread_map
from covary.typing import Floats, Name

_SPARSE_WIDTH = 8
_SPARSE_PART_ENTRIES = 1 << 20


class _Gap(Exception):
    """The first product met a gap."""


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if there are gaps."""
    from covary.kernels.thin import WIDTH, scatter_product

    spread = ColumnMoments.of(table)

    def multiply(vectors: Floats) -> Floats:
        def product(block: Block) -> Floats:
            block, weights = counted(block)
            return scatter_product(block.cells, weights, spread.mean, vectors)

        if np.isnan(image := table.reduce(product)).any():
            raise _Gap
        return image

    choice = Choice.of(components, table.rows, table.dim)
    try:
        return _solve(table.columns, spread, multiply, choice, standardize, WIDTH)
    except _Gap:
        return None


def fit_sparse(matrix: Any, table: Table, components: float | None, standardize: bool) -> PCA:
    """The zeros stay implicit: the mean is taken off the products, not off the matrix."""
    from scipy import sparse

    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    weights = np.ones(table.rows)
    if table.weighted:
        weights = np.concatenate([block.weights for block in table.select([0]).blocks()])
    if not np.isfinite(matrix.data).all():
        column = matrix.indices[np.isfinite(matrix.data).argmin()]
        raise DataError(
            f"column {column} of the sparse matrix holds NaN or infinity; "
            "its empty cells are zeros, so pass a dense table to have gaps"
        )
    total = divisor(weights.sum()) + 1
    # Only a column that is over half full can have a mean larger than its spread, and so cancel.
    # Shifting such columns by one of their values at most doubles their entries.
    full = weights @ (matrix != 0) > total / 2
    origin = sparse.csr_array(matrix[[weights.argmax()]].toarray() * full)
    matrix -= sparse.csr_array(np.ones((table.rows, 1))) @ origin
    offset = weights @ matrix / total
    squares = (weights @ matrix.power(2) - total * offset**2).clip(0)
    step = -(-table.rows // (1 + min(matrix.nnz // _SPARSE_PART_ENTRIES, 15)))
    parts = [
        (matrix[i : i + step], weights[i : i + step, None]) for i in range(0, table.rows, step)
    ]

    def multiply(vectors: Floats) -> Floats:
        columns, shift = vectors.T.copy(), vectors @ offset

        def product(part: tuple[Any, Floats]) -> Any:
            return part[0].T @ (part[1] * (part[0] @ columns - shift))

        return np.transpose(sum(thread_map(product, parts)))

    spread = ColumnMoments(
        np.full(table.dim, total), origin.toarray()[0], offset, squares, table.rows
    )
    choice = Choice.of(components, table.rows, table.dim)
    return _solve(table.columns, spread, multiply, choice, standardize, _SPARSE_WIDTH)


def _solve(
    columns: Sequence[Name],
    spread: ColumnMoments,
    times_scatter: Multiply,
    choice: Choice,
    standardize: bool,
    width: int,
) -> PCA:
    freedom = divisor(spread.weight[0])
    scale = scales(spread.scatter / freedom, standardize)
    diagonal = spread.scatter / (freedom * scale**2)
    variances, axes = choice.search(
        lambda vectors: times_scatter(vectors / scale) / (freedom * scale),
        len(columns),
        diagonal.sum(),
        width,
    )
    # Column by column, so that one in huge units does not swamp what is left of the others.
    left = diagonal - variances @ axes**2
    rest = max(left[np.abs(left) > 1e-10 * diagonal].sum(), 0) if variances[-1] else 0.0
    return PCA(tuple(columns), spread.mean, scale, axes, variances, rest)
