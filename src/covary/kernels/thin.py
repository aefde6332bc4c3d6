"""vectors @ X' W X for a few vectors, where X is centred rows, in one reading of the rows.

A tile is a few lines of X, rows or columns as they lie in memory. Either way the product needs one
set of dot products with the lines and one set of weighted sums of them.
"""

from typing import Any

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import ADDRESS, STRIDE, TYPE, Cells
from covary.kernels.jit import helper, kernel, signed
from covary.kernels.simd import LANES, VECTOR_BYTES
from covary.kernels.tiles import load_tile, new_tile
from covary.typing import Floats, Ints

WIDTH = 6 if LANES == 4 else 9
"""So many vectors keep the processor about as busy as the memory."""

_STRIP = 4 * LANES
_FEW_ROWS = 16
_MANY_ROWS = 256
_LINES_AT_ONCE = 32
_SPARE = 8  # A spare cache line keeps a tile's lines from falling in the same cache sets.


def scatter_product(cells: Cells, weights: Floats, mean: Floats, vectors: Floats) -> Floats:
    """vectors (b, d) times the weighted sum of (row - mean)(row - mean)'."""
    cells = cells.readable()
    layout = cells.layout()
    weights, mean = np.array(weights), np.array(mean)  # One array type, so one compilation.
    count, dim = vectors.shape
    width = count + -count % 3  # The inner loops take three vectors at a time.
    length = dim + -dim % _STRIP + _SPARE
    given, total = new_tile(width, length)[:width], new_tile(width, length)[:width]
    given[:count, :dim] = vectors
    if _rows_are_runs_of_floats(layout):
        _by_rows(layout, weights, mean, given, new_tile(_FEW_ROWS, length), total)
    else:
        tile = new_tile(dim, _MANY_ROWS + _SPARE)
        scores = new_tile(width, _MANY_ROWS + _SPARE)[:width]
        _by_columns(layout, weights, mean, given.T.copy(), tile, scores, total)
    return total[:count, :dim]


def _rows_are_runs_of_floats(layout: Ints) -> bool:
    size = layout[0, TYPE]
    side_by_side = (np.diff(layout, axis=0) == (size, 0, 0, 0)).all()
    return bool(size <= 8 and len(layout) > 1 and side_by_side)


@kernel
def _by_rows(
    layout: Ints, weights: Floats, mean: Floats, vectors: Floats, tile: Floats, total: Floats
) -> None:
    """The tile's lines are rows: dot products give their scores, and sums the total."""
    start, stride, size = layout[0, ADDRESS], layout[0, STRIDE], layout[0, TYPE]
    scores, whole = np.empty((_FEW_ROWS, len(vectors))), len(mean) - len(mean) % LANES
    for first in range(0, len(weights), _FEW_ROWS):
        count = min(_FEW_ROWS, len(weights) - first)
        for i in range(count):
            source = start + (first + i) * stride
            target = signed(tile.ctypes.data) + i * tile.strides[0]
            for j in range(0, whole, LANES):
                cells = simd.load(source + 8 * j) if size == 8 else simd.load32(source + 4 * j)
                origin = simd.load(signed(mean.ctypes.data) + 8 * j)
                simd.store(target + 8 * j, simd.subtract(cells, origin))
            for j in range(whole, len(mean)):
                at = source + size * j
                tile[i, j] = (simd.peek(at) if size == 8 else simd.peek32(at)) - mean[j]
        ahead, half = start + (first + count) * stride, _FEW_ROWS // 2 * stride
        scores.fill(0.0)
        _add_dots(tile, count, vectors, scores, ahead, half)
        for i in range(count):
            for v in range(len(vectors)):
                scores[i, v] *= weights[first + i]
        _add_sums(tile, signed(0), count, scores, total, ahead + half, half)


@kernel
def _by_columns(
    layout: Ints,
    weights: Floats,
    mean: Floats,
    vectors: Floats,
    tile: Floats,
    scores: Floats,
    total: Floats,
) -> None:
    """The tile's lines are columns: sums give the rows' scores, and dot products the total."""
    dim, start, nothing = len(mean), signed(tile.ctypes.data), signed(0)
    sums = np.zeros(vectors.shape)
    for first in range(0, len(weights), _MANY_ROWS):
        count = min(_MANY_ROWS, len(weights) - first)
        load_tile(layout, first, count, mean, tile)
        scores.fill(0.0)
        span = _LINES_AT_ONCE * tile.strides[0]
        for line in range(0, dim, _LINES_AT_ONCE):
            ahead = start + line * tile.strides[0] + span
            _add_sums(tile, line, min(_LINES_AT_ONCE, dim - line), vectors, scores, ahead, span)
        for v in range(len(scores)):
            for i in range(_MANY_ROWS):
                scores[v, i] = scores[v, i] * weights[first + i] if i < count else 0.0
        _add_dots(tile, dim, scores, sums, start, nothing)
    for v in range(len(total)):
        for j in range(dim):
            total[v, j] = sums[j, v]


@helper
def _add_dots(
    tile: Floats, lines: int, vectors: Floats, out: Floats, ahead: Any, span: Any
) -> None:
    """out[line, v] += tile[line] . vectors[v], while `span` bytes from `ahead` are prefetched."""
    pitch, step = tile.strides[0], signed(VECTOR_BYTES)
    share = span // ((lines + 3) // 4 * (len(vectors) // 3))
    for line in range(0, lines, 4):
        for v in range(0, len(vectors), 3):
            left = signed(tile.ctypes.data) + line * pitch, pitch, step
            right = signed(vectors.ctypes.data) + v * pitch, pitch, step
            a, b, c = simd.four_by_three_vectors(left, right, (pitch - 8 * _SPARE) // step, ahead)
            ahead += share
            sums = simd.sum_each(a), simd.sum_each(b), simd.sum_each(c)
            for down in range(4):
                for across in range(3):
                    out[line + down, v + across] += sums[across][down]


@helper
def _add_sums(
    tile: Floats, first: Any, lines: int, factors: Floats, out: Floats, ahead: Any, span: Any
) -> None:
    """out[v] += factors[line, v] * tile[line], for `lines` lines from the `first`."""
    pitch, step, factor_pitch = tile.strides[0], signed(VECTOR_BYTES), factors.strides[0]
    share = span // ((pitch - 8 * _SPARE) // (4 * step) * (len(out) // 3))
    for place in range(0, pitch - 8 * _SPARE, 4 * step):
        for v in range(0, len(out), 3):
            left = signed(tile.ctypes.data) + first * pitch + place, step, pitch
            entry = signed(factors.ctypes.data) + first * factor_pitch + 8 * v
            right = entry, signed(8), factor_pitch
            a, b, c = simd.four_by_three_numbers(left, right, lines, ahead)
            ahead += share
            target = signed(out.ctypes.data) + v * pitch + place
            _add_four(target, a)
            _add_four(target + pitch, b)
            _add_four(target + 2 * pitch, c)


@helper
def _add_four(target: Any, four: Any) -> None:
    for part in range(4):
        at = target + part * VECTOR_BYTES
        simd.store(at, simd.add(simd.load(at), four[part]))
