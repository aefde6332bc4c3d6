"""Sums and products of a sparse matrix in compressed rows."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from covary.kernels import simd
from covary.kernels.jit import kernel, signed, unsigned
from covary.kernels.simd import LANES, VECTOR_BYTES
from covary.kernels.tiles import new_tile
from covary.typing import Floats, Ints, read_only


class ColumnSums(NamedTuple):
    """Weighted, over each column's entries."""

    weight: Floats
    values: Floats
    squares: Floats


class SparseRows(NamedTuple):
    starts: Ints
    columns: NDArray[np.uint32]
    entries: Floats
    dim: int

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From a SciPy CSR array of float64, whose format has been checked."""
        indices = matrix.indices
        columns = indices.view(np.uint32) if indices.itemsize == 4 else indices.astype(np.uint32)
        starts = matrix.indptr.astype(np.int64)
        return cls(starts, read_only(columns), read_only(matrix.data), matrix.shape[1])

    def column_sums(self, weights: Floats) -> ColumnSums:
        sums = np.zeros((self.dim, 3))
        _sum_columns(self.starts, self.columns, self.entries, weights, sums)
        return ColumnSums(*sums.T)

    def scatter_product(self, vectors: Floats, left: Floats, along: Floats, rows: slice) -> Floats:
        """With s = row @ vectors - left * along, the sum of outer(row, s) over some rows.

        `vectors` is (dim, LANES). The result has one more row, which is the sum of left * s.
        """
        starts, total = self.starts[rows.start : rows.stop + 1], new_tile(self.dim, LANES)
        _add_scatter(starts, self.columns, self.entries, left[rows], along, vectors, total)
        return total[: self.dim + 1]


@kernel
def _sum_columns(
    starts: Ints, columns: NDArray[np.uint32], entries: Floats, weights: Floats, sums: Floats
) -> None:
    for row in range(len(weights)):
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            column, weighted = columns[at], weights[row] * entries[at]
            sums[column, 0] += weights[row]
            sums[column, 1] += weighted
            sums[column, 2] += weighted * entries[at]


@kernel
def _add_scatter(
    starts: Ints,
    columns: NDArray[np.uint32],
    entries: Floats,
    left: Floats,
    along: Floats,
    vectors: Floats,
    total: Floats,
) -> None:
    source, target = signed(vectors.ctypes.data), signed(total.ctypes.data)
    shift = simd.load(signed(along.ctypes.data))
    shifted = simd.splat(0.0)
    for row in range(len(left)):
        first, stop = unsigned(starts[row]), unsigned(starts[row + 1])
        score = simd.multiply(simd.splat(-left[row]), shift)
        for at in range(first, stop):
            vector = simd.load(source + columns[at] * VECTOR_BYTES)
            score = simd.multiply_add(simd.splat(entries[at]), vector, score)
        for at in range(first, stop):
            place = target + columns[at] * VECTOR_BYTES
            simd.store(place, simd.multiply_add(simd.splat(entries[at]), score, simd.load(place)))
        shifted = simd.multiply_add(simd.splat(left[row]), score, shifted)
    simd.store(target + len(vectors) * VECTOR_BYTES, shifted)
