"""Z' Z times one register of vectors, where Z is a sparse matrix less an outer product."""

import numpy as np
from numpy.typing import NDArray

from covary.kernels import simd
from covary.kernels.jit import kernel, signed, unsigned
from covary.kernels.simd import VECTOR_BYTES
from covary.typing import Floats, Ints


@kernel
def add_scatter(
    starts: Ints,
    columns: NDArray[np.uint32],
    entries: Floats,
    left: Floats,
    along: Floats,
    vectors: Floats,
    total: Floats,
) -> None:
    """For each CSR row, with s = row @ vectors - left * along, add outer(row, s) to `total`.

    `vectors` has `LANES` columns. `total` has one more row, which receives the sum of left * s.
    """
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
