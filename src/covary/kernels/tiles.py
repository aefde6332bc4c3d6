"""A tile holds a few rows, shifted and transposed, so that a vector spans rows of one column.

Every layout and type is turned into this one shape while it is in the cache.
"""

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import ADDRESS, MASK, SIZE_BITS, STRIDE, TYPE
from covary.kernels.jit import inlined, kernel, signed
from covary.kernels.simd import LANES
from covary.typing import Floats, Ints

_MASK_WORD_ROWS = 56


def new_tile(columns: int, rows: int) -> Floats:
    """Zeros on a cache-line boundary, with spare columns for kernels that work on several."""
    size = (columns + 4) * rows
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(columns + 4, rows)


@kernel
def load_tile(layout: Ints, first: int, count: int, shift: Floats, tile: Floats) -> None:
    """tile[j, i] = cell(first + i, j) - shift[j], for `count` rows. A null becomes NaN."""
    dim, pitch, base = len(layout), tile.strides[0], signed(tile.ctypes.data)
    whole = count - count % LANES
    j = 0
    while j < dim:
        stride, code = layout[j, STRIDE], layout[j, TYPE]
        source, target = layout[j, ADDRESS] + first * stride, base + j * pitch
        width, done = 1, 0
        if code <= 8 and stride == code:  # A run of floats.
            done, origin = whole, simd.splat(shift[j])
            for i in range(0, whole, LANES):
                cells = simd.load(source + 8 * i) if code == 8 else simd.load32(source + 4 * i)
                simd.store(target + 8 * i, simd.subtract(cells, origin))
        elif code <= 8 and _side_by_side(layout, j):
            width, done = LANES, whole
            origin = simd.load(signed(shift.ctypes.data) + 8 * j)
            for i in range(0, whole, LANES):
                if code == 8:
                    simd.transpose(source + i * stride, stride, origin, target + 8 * i, pitch)
                else:
                    simd.transpose32(source + i * stride, stride, origin, target + 8 * i, pitch)
        if done < count:
            for k in range(j, j + width):
                rest = layout[k, ADDRESS] + (first + done) * stride, stride, code
                simd.convert(rest, count - done, shift[k], base + k * pitch + 8 * done)
        if layout[j, MASK]:
            _mark_nulls(layout[j, MASK] + first, count, tile, j)
        j += width


@inlined
def _side_by_side(layout: Ints, j: int) -> bool:
    """Whether one vector load reads a row of the columns from j on."""
    if j + LANES > len(layout):
        return False
    address, stride, size = layout[j, ADDRESS], layout[j, STRIDE], layout[j, TYPE]
    for k in range(1, LANES):
        at, step, code = layout[j + k, ADDRESS], layout[j + k, STRIDE], layout[j + k, TYPE]
        if at != address + k * size or step != stride or code != size:
            return False
    return True


@inlined
def _mark_nulls(first_bit: int, count: int, tile: Floats, j: int) -> None:
    """Arrow's mask has a zero bit for each null. They are rare, so it is read a word at a time."""
    for row in range(0, count, _MASK_WORD_ROWS):
        bits = min(_MASK_WORD_ROWS, count - row)
        address, skipped = (first_bit + row) >> 3, (first_bit + row) & 7
        word = byte = 0
        while 8 * byte < skipped + bits:  # Reading a whole word could pass the mask's end.
            word |= simd.peek_byte(address + byte) << (8 * byte)
            byte += 1
        nulls = ~(word >> skipped) & ((1 << bits) - 1)
        while nulls:
            tile[j, row + simd.lowest_set_bit(nulls)] = np.nan
            nulls &= nulls - 1


@inlined
def upcoming(layout: Ints, first: int, count: int, piece: int) -> int:
    """The address of one of the d pieces of memory that hold `count` rows from `first`.

    Kernels prefetch these as they compute, so that the next tile never waits for memory.
    """
    dim = len(layout)
    piece = min(piece, dim - 1)
    stride, size = layout[piece, STRIDE], layout[piece, TYPE] & SIZE_BITS
    if stride <= 8:
        return int(layout[piece, ADDRESS] + first * stride)
    if stride < 2 * dim * size:
        return int(layout[0, ADDRESS] + first * stride + piece * count * size)
    # These columns are a small part of each row.
    row = piece * count // dim
    return int(layout[piece * count - row * dim, ADDRESS] + (first + row) * stride)
