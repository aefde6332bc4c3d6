"""(rows - shift) @ matrix.T, and its squared row norms, with no temporary the size of the rows."""

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import Cells
from covary.kernels.jit import helper, kernel, signed
from covary.kernels.simd import LANES, VECTOR_BYTES
from covary.kernels.tiles import load_tile, new_tile, upcoming
from covary.typing import Floats, Ints

_STRIP = 4 * LANES
_TILE_BYTES = 16 << 10
_NO_OFFSET = np.empty(0)


class Projection:
    """A (k, d) matrix, laid out once for many blocks of rows.

    Zeros at either end of a row are skipped, so a triangular matrix costs half of a full one, and a
    gap reaches only those outputs that may depend on it.
    """

    def __init__(self, matrix: Floats) -> None:
        self.outputs, dim = matrix.shape
        padded = np.zeros((self.outputs + -self.outputs % 3, dim))
        padded[: self.outputs] = matrix
        self._triples = padded.reshape(-1, 3, dim).transpose(0, 2, 1).copy()
        used = (padded != 0).reshape(-1, 3, dim).any(axis=1)
        self._spans = np.stack([used.argmax(axis=1), dim - used[:, ::-1].argmax(axis=1)], axis=1)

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
        out = np.empty((cells.rows, 1))
        self._run(cells, shift, _NO_OFFSET, out)
        return out[:, 0]

    def _run(self, cells: Cells, shift: Floats, offset: Floats, out: Floats) -> None:
        cells, dim = cells.readable(), self._triples.shape[1]
        if (cells.dim, len(shift), len(out)) != (dim, dim, cells.rows):
            raise ValueError("the rows, the shift and the matrix do not fit together")
        rows = _STRIP * min(max(_TILE_BYTES // (8 * dim * _STRIP), 1), 16)
        tile, product = new_tile(dim, rows), new_tile(self.outputs + LANES, _STRIP)
        shift, offset = np.array(shift, dtype=float), np.array(offset, dtype=float)
        _project(cells.layout(), shift, self._triples, self._spans, offset, tile, product, out)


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


@helper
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
    for i in range(count):
        for j in range(wide if i < whole else 0, outputs):
            out[first + i, j] = product[j, i] + offset[j]
