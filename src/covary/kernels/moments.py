"""Sums and cross products of the complete rows of a block, in one pass."""

from dataclasses import dataclass

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import Cells
from covary.kernels.jit import helper, inlined, kernel, signed, unsigned
from covary.kernels.simd import LANES, VECTOR_BYTES
from covary.kernels.tiles import load_tile, new_tile, upcoming
from covary.typing import Floats, Ints

_TILE_ROWS = 320
# The columns of a tile that stay in the second-level cache while the others pass them.
_PANEL = 72
_NO_WEIGHTS = np.empty(0)

# Products are summed about an origin that must lie near the mean, so it moves in stages. The first
# row keeps a constant column exactly zero. The mean of the first tile is nearly always near enough.
# If not, everything is summed again about the mean of all the rows.
_AT_ZERO, _AT_FIRST_ROW, _AT_TILE_MEAN, _AT_MEAN = range(4)


@dataclass(frozen=True)
class CentredSums:
    count: int
    incomplete: int
    weight: float
    origin: Floats
    offset: Floats
    scatter: Floats


def centred_sums(cells: Cells, weights: Floats | None) -> CentredSums:
    """The mean is origin + offset. A row with an infinite cell counts as incomplete."""
    cells = cells.readable()
    layout, dim = cells.layout(), cells.dim
    weights = _NO_WEIGHTS if weights is None else np.array(weights)
    # With 8 rows to spare, the columns start in different sets of the cache.
    tile = new_tile(dim, _TILE_ROWS + 8)
    origin, offset, products = np.zeros(dim), np.zeros(dim), np.zeros((dim + 2, dim + 4))
    sums = _sum_rows(layout, cells.rows, weights, tile, origin, offset, products)
    return CentredSums(*sums, origin, offset, products[:dim, :dim])


@kernel
def _sum_rows(
    layout: Ints,
    rows: int,
    weights: Floats,
    tile: Floats,
    origin: Floats,
    offset: Floats,
    products: Floats,
) -> tuple[int, int, float]:
    dim = len(origin)
    roots, tile_sums = np.empty(_TILE_ROWS), np.empty(dim)
    ones = np.empty(_TILE_ROWS)
    for i in range(_TILE_ROWS):
        ones[i] = 1.0
    first, stage = signed(0), _AT_ZERO
    kept = incomplete = 0
    weight = 0.0
    while first < rows:
        count = min(_TILE_ROWS, rows - first)
        load_tile(layout, first, count, origin, tile)
        if not len(weights) and _sum_columns(tile, count, ones, tile_sums):
            kept += count
            weight += count
            roots[0] = 1.0  # The first row counts, should the origin move to it.
        else:
            for i in range(count):
                roots[i] = np.sqrt(weights[first + i]) if len(weights) else 1.0
            incomplete += _weigh_complete_rows(tile, dim, count, roots)
            _sum_columns(tile, count, roots, tile_sums)
            for i in range(count):
                kept += roots[i] > 0
            weight += _total_weight(weights, first, count, roots)
        for j in range(dim):
            offset[j] += tile_sums[j]
        if stage >= _AT_TILE_MEAN:
            _add_products(tile, count, products, layout, first + count)
        first += count

        if weight == 0 or stage == _AT_MEAN:
            continue
        if stage == _AT_ZERO:
            row = 0
            while roots[row] == 0:
                row += 1
            load_tile(layout, first - count + row, signed(1), origin, tile)
        elif stage == _AT_TILE_MEAN and (first < rows or not _cancels(products, offset, weight)):
            continue
        # Move the origin, and start again.
        for j in range(dim):
            origin[j] += tile[j, 0] if stage == _AT_ZERO else offset[j] / weight
            offset[j] = 0.0
            if stage == _AT_TILE_MEAN:
                for k in range(dim):
                    products[j, k] = 0.0
        first = kept = incomplete = 0
        weight = 0.0
        stage += 1
    if weight > 0:
        _centre(products, offset, weight)
    return kept, incomplete, weight


@helper
def _sum_columns(tile: Floats, count: int, roots: Floats, sums: Floats) -> bool:
    """Whether all the sums are finite, which is the check for gaps."""
    probe = 0.0
    for j in range(len(sums)):
        total = 0.0
        for i in range(count):
            total += tile[j, i] * roots[i]
        sums[j] = total
        probe += total * 0.0
    return probe == 0.0


@helper
def _weigh_complete_rows(tile: Floats, dim: int, count: int, roots: Floats) -> int:
    """Scale each row by the root of its weight, which becomes zero for a row with a gap."""
    probes = tile[dim]
    for i in range(count):
        probes[i] = 0.0
    for j in range(dim):
        for i in range(count):
            probes[i] += tile[j, i] * 0.0
    incomplete = 0
    for i in range(count):
        if probes[i] != 0.0:
            incomplete += roots[i] > 0
            roots[i] = 0.0
    for j in range(dim):
        for i in range(count):
            tile[j, i] = tile[j, i] * roots[i] if roots[i] > 0 else 0.0
    return incomplete


@helper
def _total_weight(weights: Floats, first: int, count: int, roots: Floats) -> float:
    total = 0.0
    for i in range(count):
        total += weights[first + i] if len(weights) and roots[i] > 0 else roots[i]
    return total


@helper
def _add_products(tile: Floats, count: int, products: Floats, layout: Ints, following: int) -> None:
    """Add tile @ tile.T to the upper triangle, 4 x 3 sums at a time: they fit the registers."""
    dim, pitch, base = len(layout), tile.strides[0], signed(tile.ctypes.data)
    padded = count + -count % LANES
    for j in range(dim):
        for i in range(count, padded):
            tile[j, i] = 0.0
    piece = signed(0)
    for panel in range(0, dim, _PANEL):
        for j in range(panel, dim, 4):
            for k in range(panel, min(panel + _PANEL, j + 4, dim), 3):
                ahead = upcoming(layout, following, count, piece)
                piece += 1
                if piece > dim:  # The next tile is on its way; fetch the next columns of this one.
                    ahead = base + (j + 4 + (k - panel) // 3 % 4) * pitch
                left = base + j * pitch, pitch, signed(VECTOR_BYTES)
                right = base + k * pitch, pitch, signed(VECTOR_BYTES)
                a, b, c = simd.four_by_three_vectors(left, right, padded // LANES, ahead)
                _add_four(products, k, j, simd.sum_each(a))
                _add_four(products, k + 1, j, simd.sum_each(b))
                _add_four(products, k + 2, j, simd.sum_each(c))


@inlined
def _add_four(products: Floats, row: int, column: int, sums: tuple[float, ...]) -> None:
    for i in range(4):
        products[unsigned(row), unsigned(column + i)] += sums[i]


@helper
def _cancels(products: Floats, sums: Floats, weight: float) -> bool:
    """Whether centring would lose more than about three digits of some variance."""
    lossy = False
    for j in range(len(sums)):
        lossy |= sums[j] * (sums[j] / weight) > 0.999 * products[j, j]
    return lossy


@helper
def _centre(products: Floats, sums: Floats, weight: float) -> None:
    for j in range(len(sums)):
        total = sums[j]
        sums[j] /= weight
        for k in range(j + 1):
            products[j, k] = products[k, j] = products[k, j] - total * sums[k]
