"""PCA of a SciPy sparse matrix. The mean is taken off its products, so the zeros stay implicit."""

import operator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from covary.decomposition import spectrum
from covary.decomposition.choice import Choice, check_size
from covary.decomposition.krylov import Multiply
from covary.decomposition.large import residual_variance
from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales
from covary.errors import DataError
from covary.kernels.simd import LANES
from covary.kernels.sparse_rows import ColumnSums, SparseRows
from covary.kernels.tiles import new_tile
from covary.moments import require_squarable
from covary.tables import Table
from covary.threads import even_slices, thread_map
from covary.typing import Floats

_PART_ENTRIES = 1 << 19  # Enough to be worth handing to a thread.
_MOST_PARTS = 16
_FEW_PRODUCTS = 1 << 22  # They take no longer than the Krylov solver's own work.
_GRAM_SIDE_PER_COMPONENT = 50
_LARGEST_GRAM_SIDE = 4000


def fit(matrix: Any, table: Table, components: float | None, standardize: bool) -> PCA:
    """`table` is the matrix with its weights."""
    matrix, weights = _in_rows(matrix), _weights(table)
    freedom = divisor(weights.sum())
    choice = Choice.of(components, table.rows, table.dim)
    matrix, origin, sums = _near_the_mean(matrix, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        offset = sums.values / weights.sum()
        scatter = (sums.squares - sums.values * offset).clip(0)
    require_squarable(scatter, offset, table.columns)
    scale = scales(scatter / freedom, standardize)
    diagonal = scatter / (freedom * scale**2)

    roots = np.sqrt(weights / freedom)
    entries = roots.repeat(np.diff(matrix.indptr))
    entries *= matrix.data / scale[matrix.indices] if standardize else matrix.data
    scaled = sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)
    centred = _Centred(scaled, roots, offset / scale)  # The covariance is centred' centred.
    if table.dim <= table.rows:
        values, axes = centred.eigenpairs(choice, diagonal.sum(), table.rows - 1)
    else:
        values, mixes = centred.transposed().eigenpairs(choice, diagonal.sum(), table.rows - 1)
        check_size(len(values), table.dim)
        axes = np.linalg.qr(centred.transposed_times(mixes.T))[0].T
    rest = residual_variance(diagonal, values, axes)
    return PCA(table.columns, origin + offset, scale, axes, values, rest)


def _in_rows(matrix: Any) -> Any:
    """Compressed rows of floats, each cell once. They may share the user's memory."""
    if matrix.dtype.kind == "c":
        raise DataError("the sparse matrix is complex; pass its real or its imaginary part")
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    matrix.check_format()  # The kernels trust the indices.
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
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


def _near_the_mean(matrix: Any, weights: Floats) -> tuple[Any, Floats, ColumnSums]:
    """The matrix less an origin, that origin, and the sums of what is left.

    Only a column that is over half full can have a mean larger than its spread, and so cancel. Its
    origin is one of its values, which at most doubles its entries. The others' is zero.
    """
    sums = SparseRows.of(matrix).column_sums(weights)
    full = sums.weight > weights.sum() / 2
    origin: Floats = matrix[[weights.argmax()]].toarray()[0] * full
    if not origin.any():
        return matrix, origin, sums
    matrix = matrix - sparse.csr_array(np.ones((len(weights), 1))) @ sparse.csr_array([origin])
    return matrix, origin, SparseRows.of(matrix).column_sums(weights)


@dataclass(frozen=True)
class _Centred:
    """Z = matrix - outer(left, right), where the matrix is in compressed sparse rows."""

    matrix: Any
    left: Floats
    right: Floats

    def transposed(self) -> _Centred:
        return _Centred(self.matrix.T.tocsr(), self.right, self.left)

    def transposed_times(self, columns: Floats) -> Floats:
        return np.asarray(self.matrix.T @ columns - np.outer(self.right, self.left @ columns))

    def eigenpairs(self, choice: Choice, trace: float, rank: int) -> tuple[Floats, Floats]:
        """The chosen ones of Z' Z, whose rank is at most `rank`."""
        dim = len(self.right)
        cheap = self._gram_is_cheap(max(choice.count, 10))
        if cheap and (found := spectrum.of_gram(self._gram(), choice, min(rank, dim))):
            return found.values, found.vectors
        return choice.search(self._multiplier(), dim, trace, LANES)

    def _gram_is_cheap(self, count: int) -> bool:
        """Beside the Krylov solver's search for `count` vectors."""
        products = np.square(np.diff(self.matrix.indptr), dtype=float).sum()
        small = len(self.right) <= min(_GRAM_SIDE_PER_COMPONENT * count, _LARGEST_GRAM_SIDE)
        return bool(small and products <= 2 * count * self.matrix.nnz + _FEW_PRODUCTS)

    def _gram(self) -> Floats:
        matrix, left, right = self.matrix, self.left, self.right
        half = np.outer(left @ matrix - left @ left / 2 * right, right)
        return np.asarray((matrix.T @ matrix).toarray() - half - half.T)

    def _multiplier(self) -> Multiply:
        rows, nonzeros = SparseRows.of(self.matrix), self.matrix.nnz
        # Each part has a total of its own, which its entries must outweigh.
        size = max(_PART_ENTRIES, 16 * rows.dim, nonzeros // _MOST_PARTS + 1)
        firsts = np.searchsorted(rows.starts, [s.start for s in even_slices(nonzeros or 1, size)])
        parts = [slice(*edges) for edges in pairwise([*firsts, len(self.left)])]

        def multiply_register(vectors: Floats) -> Floats:
            given = new_tile(rows.dim, LANES)[: rows.dim]
            given[:, : len(vectors)] = vectors.T
            product = partial(rows.scatter_product, given, self.left, self.right @ given)
            total = reduce(operator.iadd, thread_map(product, parts)).T[: len(vectors)]
            return np.asarray(total[:, :-1] - np.outer(total[:, -1], self.right))

        return lambda vectors: np.vstack(
            [multiply_register(vectors[i : i + LANES]) for i in range(0, len(vectors), LANES)]
        )
