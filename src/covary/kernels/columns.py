"""Each column's weight, mean and scatter, from the cells that it has."""

import numpy as np

from covary.kernels.cells import Cells
from covary.kernels.jit import kernel
from covary.kernels.tiles import load_tile, new_tile
from covary.typing import Floats, Ints


def column_sums(cells: Cells, weights: Floats | None) -> tuple[Floats, int]:
    """Rows of weight, origin, offset and scatter. The mean is origin + offset.

    Also the number of rows that had a value and a positive weight.
    """
    cells = cells.readable()
    sums = np.zeros((4, cells.dim))
    weights = np.ones(cells.rows) if weights is None else np.array(weights)
    rows = min(max((1 << 15) // cells.dim // 8 * 8, 8), 512)
    tile = new_tile(cells.dim, rows)
    return sums, _sum_columns(cells.layout(), weights, tile, np.zeros(cells.dim), sums)


@kernel
def _sum_columns(layout: Ints, weights: Floats, tile: Floats, zeros: Floats, sums: Floats) -> int:
    used, rows = tile[len(layout)], 0
    for first in range(0, len(weights), tile.shape[1]):
        count = min(tile.shape[1], len(weights) - first)
        load_tile(layout, first, count, zeros, tile)
        own = weights[first : first + count]
        for j in range(len(layout)):
            if sums[0, j] == 0:
                for i in range(count):
                    if own[i] > 0 and not np.isnan(tile[j, i]):
                        sums[1, j] = tile[j, i]
                        break
            origin, weight, total, scatter = sums[1, j], 0.0, 0.0, 0.0
            for i in range(count):
                counted = (own[i] > 0) & (tile[j, i] == tile[j, i])
                tile[j, i] = tile[j, i] - origin if counted else np.nan
                used[i] += counted
                weight += own[i] if counted else 0.0
                total += own[i] * tile[j, i] if counted else 0.0
            if weight > 0:
                mean = total / weight
                for i in range(count):
                    deviation = tile[j, i] - mean
                    scatter += own[i] * deviation * deviation if deviation == deviation else 0.0
                step, share = mean - sums[2, j], weight / (sums[0, j] + weight)
                sums[3, j] += scatter + step * step * sums[0, j] * share
                sums[2, j] += step * share
                sums[0, j] += weight
        for i in range(count):
            rows += used[i] > 0
            used[i] = 0.0
    return rows
