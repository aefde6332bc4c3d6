"""PCA of a SciPy sparse matrix. The mean is taken off its products, so the zeros stay implicit."""

from typing import Any

import numpy as np
from scipy import sparse

from covary.decomposition.choice import Choice
from covary.decomposition.krylov import Multiply
from covary.decomposition.large import residual_variance
from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales
from covary.errors import DataError
from covary.tables import Table
from covary.threads import thread_map
from covary.typing import Floats

_WIDTH = 4
_PART_ENTRIES = 1 << 17
_MOST_PARTS = 16


def fit(matrix: Any, table: Table, components: float | None, standardize: bool) -> PCA:
    """`table` is the matrix with its weights."""
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if not (finite := np.isfinite(matrix.data)).all():
        raise DataError(
            f"column {matrix.indices[finite.argmin()]} of the sparse matrix holds NaN or infinity; "
            "its empty cells are zeros, so pass a dense table to have gaps"
        )
    weights = np.ones(table.rows)
    if table.weighted:
        weights = np.concatenate([block.weights for block in table.select([0]).blocks()])
    freedom, total = divisor(weights.sum()), weights.sum()
    choice = Choice.of(components, table.rows, table.dim)
    # Only a column that is over half full can have a mean larger than its spread, and so cancel.
    # Shifting such columns by one of their values at most doubles their entries.
    origin = matrix[[weights.argmax()]].toarray() * (weights @ (matrix != 0) > total / 2)
    matrix -= sparse.csr_array(np.ones((table.rows, 1))) @ sparse.csr_array(origin)
    offset = weights @ matrix / total
    variances = (weights @ matrix.power(2) - total * offset**2).clip(0) / freedom
    scale, roots = scales(variances, standardize), np.sqrt(weights / freedom)
    matrix.data *= roots.repeat(np.diff(matrix.indptr)) / scale[matrix.indices]
    shift, diagonal = offset / scale, variances / scale**2

    if table.dim <= table.rows:
        values, axes = choice.search(_gram(matrix, roots, shift), table.dim, diagonal.sum(), _WIDTH)
    else:
        multiply = _gram(matrix.T.tocsr(), shift, roots)
        values, mixes = choice.search(multiply, table.rows, diagonal.sum(), _WIDTH)
        Choice(len(values)).check_size(table.dim)
        axes = np.linalg.qr(matrix.T @ mixes.T - np.outer(shift, mixes @ roots))[0].T
    rest = residual_variance(diagonal, values, axes)
    return PCA(table.columns, origin[0] + offset, scale, axes, values, rest)


def _gram(matrix: Any, left: Floats, right: Floats) -> Multiply:
    """Products with Z' Z, where Z = matrix - outer(left, right)."""
    entries = max(_PART_ENTRIES, 8 * len(right))
    step = -(-len(left) // min(1 + matrix.nnz // entries, _MOST_PARTS))
    parts = [(matrix[i : i + step], left[i : i + step]) for i in range(0, len(left), step)]

    def multiply(vectors: Floats) -> Floats:
        columns, along = vectors.T.copy(), vectors @ right

        def product(part: tuple[Any, Floats]) -> Any:
            rows, factors = part
            halfway = rows @ columns
            halfway -= np.dot(factors[:, None], along[None])
            return rows.T @ halfway, factors @ halfway

        products, sums = map(sum, zip(*thread_map(product, parts), strict=True))
        return np.asarray(np.transpose(products) - np.outer(sums, right))

    return multiply
