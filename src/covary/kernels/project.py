"""(rows - shift) @ matrix.T, and its squared row norms, with no temporary the size of the rows."""

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import Cells
from covary.kernels.jit import inlined, kernel, signed
from covary.kernels.simd import LANES, VECTOR_BYTES
from covary.kernels.tiles import load_tile, new_tile, upcoming
from covary.typing import Floats, Ints

_STRIP = 4 * LANES
_TILE_BYTES = 16 << 10
# A tile of more columns than this, and their part of the matrix, would not stay in the cache.
_PANEL = 1024
_NO_OFFSET = np.empty(0)


class Projection:
    """A (k, d) matrix, laid out once for many blocks of rows.

    Zeros at either end of a row are skipped, so a triangular matrix costs half of a full one, and a
    gap reaches only those outputs that may depend on it.
    """

    def __init__(self, matrix: Floats) -> None:
        self.outputs, self._dim = matrix.shape
        # Splitting the columns means adding up the parts' outputs, so those must be few.
        self._width = _PANEL if 4 * self.outputs < self._dim else max(self._dim, 1)
        starts = range(0, self._dim, self._width)
        self._panels = [_packed(matrix[:, start : start + self._width]) for start in starts]

    def apply(
        self, cells: Cells, shift: Floats, offset: Floats | None = None, out: Floats | None = None
    ) -> Floats:
        """(cells - shift) @ matrix.T + offset, into a C-ordered `out` if one is given."""
        out = np.empty((cells.rows, self.outputs)) if out is None else out
        if out.size:
            self._run(cells, shift, np.zeros(self.outputs) if offset is None else offset, out)
        return out

    def squared_norms(self, cells: Cells, shift: Floats) -> Floats:
        """|matrix @ (row - shift)|^2 for each row."""
        if len(self._panels) > 1:
            return np.asarray(np.square(self.apply(cells, shift)).sum(axis=1))
        out = np.empty((cells.rows, 1))
        self._run(cells, shift, _NO_OFFSET, out)
        return out[:, 0]

    def _run(self, cells: Cells, shift: Floats, offset: Floats, out: Floats) -> None:
        if (cells.dim, len(shift), len(out)) != (self._dim, self._dim, cells.rows):
            raise ValueError("the rows, the shift and the matrix do not fit together")
        cells, width = cells.readable(), min(self._width, self._dim)
        rows = _STRIP * min(max(_TILE_BYTES // (8 * width * _STRIP), 1), 16)
        tile, product = new_tile(width, rows), new_tile(self.outputs + LANES, _STRIP)
        layout, shift, offset = cells.layout(), np.array(shift, float), np.array(offset, float)
        _project(layout[:width], shift, *self._panels[0], offset, tile, product, out)
        for number, panel in enumerate(self._panels[1:], 1):
            own, part = slice(number * width, (number + 1) * width), np.empty_like(out)
            _project(layout[own], shift[own], *panel, np.zeros(self.outputs), tile, product, part)
            out += part


def _packed(matrix: Floats) -> tuple[Floats, Ints]:
    """The rows in threes, as (k / 3, d, 3), and the span of the non-zero columns of each three."""
    outputs, dim = matrix.shape
    triples = np.zeros((-(-outputs // 3), dim, 3))
    for row in range(3):
        triples[: len(matrix[row::3]), :, row] = matrix[row::3]
    used = (triples[..., 0] != 0) | (triples[..., 1] != 0) | (triples[..., 2] != 0)
    return triples, np.stack([used.argmax(axis=1), dim - used[:, ::-1].argmax(axis=1)], axis=1)


@kernel
def _project(
    layout: Ints,
    shift: Floats,
    triples: Floats,
    spans: Ints,
    offset: Floats,
    tile: Floats,
    product: Floats,
    out: Floats,
) -> None:
    """Three outputs of a strip of rows at a time: their sums fill the registers."""
    rows, tile_rows, pitch = len(out), tile.shape[1], tile.strides[0]
    scratch, zero = signed(product.ctypes.data), simd.splat(0.0)
    share = -(-len(layout) // max(len(triples), 1))
    for first in range(0, rows, tile_rows):
        count = min(tile_rows, rows - first)
        load_tile(layout, first, count, shift, tile)
        for strip in range(0, count, _STRIP):
            base = signed(tile.ctypes.data) + 8 * strip
            simd.store_four(scratch, (zero, zero, zero, zero))
            for t in range(len(triples)):
                for piece in range(t * share, min((t + 1) * share, len(layout))):
                    ahead = upcoming(layout, first + count + strip, signed(_STRIP), piece)
                    for line in range(0, 8 * _STRIP, 64):
                        simd.prefetch(ahead + line)
                low, high = spans[t, 0], spans[t, 1]
                entry = signed(triples.ctypes.data) + 24 * (t * len(layout) + low)
                left = base + low * pitch, signed(VECTOR_BYTES), pitch
                right = entry, signed(8), signed(24)
                a, b, c = simd.four_by_three_numbers(left, right, high - low, entry + 1024)
                if len(offset):
                    simd.store_four(scratch + 8 * _STRIP * (3 * t), a)
                    simd.store_four(scratch + 8 * _STRIP * (3 * t + 1), b)
                    simd.store_four(scratch + 8 * _STRIP * (3 * t + 2), c)
                else:
                    norms = simd.multiply_add_four(a, a, simd.load_four(scratch))
                    norms = simd.multiply_add_four(c, c, simd.multiply_add_four(b, b, norms))
                    simd.store_four(scratch, norms)
            done = min(_STRIP, count - strip)
            if len(offset):
                _write_rows(product, offset, out, first + strip, done)
            elif done == _STRIP:
                target = signed(out.ctypes.data) + 8 * (first + strip)
                simd.store_four(target, simd.load_four(scratch))
            else:
                for i in range(done):
                    out[first + strip + i, 0] = product[0, i]


@inlined
def _write_rows(product: Floats, offset: Floats, out: Floats, first: int, count: int) -> None:
    outputs, stride = len(offset), out.strides[0]
    wide, whole = outputs - outputs % LANES, count - count % LANES
    source, target = signed(product.ctypes.data), signed(out.ctypes.data) + first * stride
    no_shift = simd.splat(0.0)
    for i in range(0, whole, LANES):
        for j in range(0, wide, LANES):
            corner = target + i * stride + 8 * j
            simd.transpose(source + 8 * (j * _STRIP + i), 8 * _STRIP, no_shift, corner, stride)
            origin = simd.load(signed(offset.ctypes.data) + 8 * j)
            for row in range(corner, corner + LANES * stride, stride):
                simd.store(row, simd.add(simd.load(row), origin))
    for j in range(outputs):
        for i in range(whole if j < wide else 0, count):
            out[first + i, j] = product[j, i] + offset[j]
