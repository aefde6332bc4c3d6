"""PCA of a SciPy sparse matrix. The mean is taken off its products, so the zeros stay implicit."""

import operator
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from covary.decomposition.choice import Choice, check_size
from covary.decomposition.krylov import Multiply
from covary.decomposition.large import residual_variance
from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales
from covary.errors import DataError
from covary.kernels.simd import LANES
from covary.kernels.sparse_rows import add_scatter
from covary.kernels.tiles import new_tile
from covary.moments import require_squarable
from covary.tables import Table
from covary.threads import thread_map
from covary.typing import Floats

_PART_ENTRIES = 1 << 18  # Enough to be worth handing to a thread.
_MOST_PARTS = 16


def fit(matrix: Any, table: Table, components: float | None, standardize: bool) -> PCA:
    """`table` is the matrix with its weights."""
    matrix, weights = _own_copy(matrix), _weights(table)
    freedom = divisor(weights.sum())
    choice = Choice.of(components, table.rows, table.dim)
    matrix, origin = _shift_full_columns(matrix, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        offset = weights @ matrix / weights.sum()
        scatter = (weights @ matrix.power(2) - weights.sum() * offset**2).clip(0)
    require_squarable(scatter, offset, table.columns)
    scale = scales(scatter / freedom, standardize)
    diagonal = scatter / (freedom * scale**2)

    # The covariance is Z' Z, where Z = matrix - outer(roots, shift).
    roots, shift = np.sqrt(weights / freedom), offset / scale
    matrix.data *= roots.repeat(np.diff(matrix.indptr))
    if standardize:
        matrix.data /= scale[matrix.indices]
    if table.dim <= table.rows:
        values, axes = choice.search(_gram(matrix, roots, shift), table.dim, diagonal.sum(), LANES)
    else:
        multiply = _gram(matrix.T.tocsr(), shift, roots)
        values, mixes = choice.search(multiply, table.rows, diagonal.sum(), LANES)
        check_size(len(values), table.dim)
        axes = np.linalg.qr(matrix.T @ mixes.T - np.outer(shift, mixes @ roots))[0].T
    rest = residual_variance(diagonal, values, axes)
    return PCA(table.columns, origin + offset, scale, axes, values, rest)


def _own_copy(matrix: Any) -> Any:
    if matrix.dtype.kind == "c":
        raise DataError("the sparse matrix is complex; pass its real or its imaginary part")
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.check_format()  # The kernel trusts the indices.
    matrix.sum_duplicates()
    if not (finite := np.isfinite(matrix.data)).all():
        raise DataError(
            f"column {matrix.indices[finite.argmin()]} of the sparse matrix holds NaN or infinity; "
            "its empty cells are zeros, so pass a dense table to have gaps"
        )
    return matrix


def _weights(table: Table) -> Floats:
    if not table.weighted:
        return np.ones(table.rows)
    return np.concatenate([block.weights for block in table.select([0]).blocks()])


def _shift_full_columns(matrix: Any, weights: Floats) -> tuple[Any, Floats]:
    """The matrix less an origin: one of its values for a column over half full, or else zero.

    Only such a column can have a mean larger than its spread, and so cancel. Shifting it at most
    doubles its entries.
    """
    full = weights @ matrix.astype(bool) > weights.sum() / 2
    origin: Floats = matrix[[weights.argmax()]].toarray()[0] * full
    if origin.any():
        matrix -= sparse.csr_array(np.ones((len(weights), 1))) @ sparse.csr_array([origin])
    return matrix, origin


def _gram(matrix: Any, left: Floats, right: Floats) -> Multiply:
    """Products with Z' Z, where Z = matrix - outer(left, right)."""
    rows, dim = matrix.shape
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
    # Each part has a total of its own, which its entries must outweigh.
    count = min(1 + matrix.nnz // max(_PART_ENTRIES, 16 * dim), _MOST_PARTS)
    if count > 1:
        count += count % 2
    edges = [*np.searchsorted(starts, np.arange(count) * matrix.nnz // count), rows]

    def multiply_register(vectors: Floats) -> Floats:
        given = new_tile(dim, LANES)[:dim]
        given[:, : len(vectors)] = vectors.T
        along = right @ given

        def product(part: tuple[int, int]) -> Floats:
            first, stop = part
            total = new_tile(dim, LANES)[: dim + 1]
            own_starts, own_left = starts[first : stop + 1], left[first:stop]
            add_scatter(own_starts, columns, matrix.data, own_left, along, given, total)
            return total

        total = reduce(operator.iadd, thread_map(product, pairwise(edges))).T[: len(vectors)]
        return np.asarray(total[:, :-1] - np.outer(total[:, -1], right))

    def multiply(vectors: Floats) -> Floats:
        firsts = range(0, len(vectors), LANES)
        return np.vstack([multiply_register(vectors[first : first + LANES]) for first in firsts])

    return multiply
