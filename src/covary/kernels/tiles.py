"""A tile holds a few rows, shifted and transposed, so that a vector spans rows of one column.

Every layout and float type is turned into this one shape while it is in the cache.
"""

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import INTEGER
from covary.kernels.jit import inlined, kernel
from covary.kernels.simd import LANES
from covary.typing import Floats, Ints


def new_tile(columns: int, rows: int) -> Floats:
    """Zeros on a cache-line boundary, with spare columns for kernels that work on several."""
    size = (columns + 4) * rows
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(columns + 4, rows)


@kernel
def load_tile(layout: Ints, first: int, count: int, shift: Floats, tile: Floats) -> None:
    """tile[j, i] = cell(first + i, j) - shift[j], for `count` rows."""
    dim, pitch = len(layout), tile.strides[0]
    whole = count - count % LANES
    j = 0
    while j < dim:
        stride, size = layout[j, 1], layout[j, 2]
        source = layout[j, 0] + first * stride
        target = np.int64(tile.ctypes.data) + j * pitch
        width, done = 1, whole
        if size == INTEGER:
            for i in range(count):
                tile[j, i] = simd.peek_integer(source + i * stride) - shift[j]
            done = count
        elif stride == size:
            origin = simd.splat(shift[j])
            for i in range(0, whole, LANES):
                cells = simd.load(source + 8 * i) if size == 8 else simd.load32(source + 4 * i)
                simd.store(target + 8 * i, simd.subtract(cells, origin))
        elif _side_by_side(layout, j):
            width = LANES
            origin = simd.load(np.int64(shift.ctypes.data) + 8 * j)
            for i in range(0, whole, LANES):
                if size == 8:
                    simd.transpose(source + i * stride, stride, origin, target + 8 * i, pitch)
                else:
                    simd.transpose32(source + i * stride, stride, origin, target + 8 * i, pitch)
        else:
            done = 0
        for k in range(j, j + width):
            for i in range(done, count):
                address = layout[k, 0] + (first + i) * stride
                tile[k, i] = (simd.peek(address) if size == 8 else simd.peek32(address)) - shift[k]
        j += width


@inlined
def _side_by_side(layout: Ints, j: int) -> bool:
    """Whether one vector load reads a row of the columns from j on."""
    if j + LANES > len(layout):
        return False
    address, stride, size = layout[j, 0], layout[j, 1], layout[j, 2]
    for k in range(1, LANES):
        at, step, kind = layout[j + k, 0], layout[j + k, 1], layout[j + k, 2]
        if at != address + k * size or step != stride or kind != size:
            return False
    return True


@inlined
def upcoming(layout: Ints, first: int, count: int, piece: int) -> int:
    """The address of one of the d pieces of memory that hold `count` rows from `first`.

    Kernels prefetch these as they compute, so that the next tile never waits for memory.
    """
    piece = min(piece, len(layout) - 1)
    stride = layout[piece, 1]
    if stride <= 8:
        return int(layout[piece, 0] + first * stride)
    return int(layout[0, 0] + first * stride + piece * count * (layout[piece, 2] or 8))
