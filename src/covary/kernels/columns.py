"""Sums in which each column counts on its own, in time linear in the number of columns."""

from typing import NamedTuple

import numpy as np

from covary.kernels.cells import Cells
from covary.kernels.jit import kernel
from covary.kernels.tiles import load_tile, new_tile
from covary.typing import Floats, Ints

# A wide table is read a panel of columns at a time, so that a tile of it fits the cache.
_PANEL = 128
_TILE_ROWS = 264


class ColumnSums(NamedTuple):
    """The mean is origin + offset. So many `rows` had a value and a positive weight."""

    weight: Floats
    origin: Floats
    offset: Floats
    scatter: Floats
    rows: int


def column_sums(cells: Cells, weights: Floats | None) -> ColumnSums:
    """Each column's weight, mean and scatter, from the cells that it has."""
    cells = cells.readable()
    layout, tile = cells.layout(), new_tile(min(cells.dim, _PANEL), _TILE_ROWS)
    weights = np.ones(cells.rows) if weights is None else np.array(weights)
    sums, seen = np.zeros((4, cells.dim)), np.zeros(cells.rows)
    for start in range(0, cells.dim, _PANEL):
        panel = slice(start, start + _PANEL)
        _sum_columns(layout[panel], weights, tile, np.zeros(_PANEL), seen, *sums[:, panel])
    weight, origin, offset, scatter = sums
    return ColumnSums(weight, origin, offset, scatter, int(np.count_nonzero(seen)))


def scaled_norms(cells: Cells, shift: Floats, factors: Floats) -> Floats:
    """|(row - shift) * factors|^2 for each row."""
    cells, norms = cells.readable(), np.zeros(cells.rows)
    tile = new_tile(min(cells.dim, _PANEL), _TILE_ROWS)
    _add_squares(cells.layout(), np.array(shift), np.array(factors), tile, norms)
    return norms


@kernel
def _add_squares(layout: Ints, shift: Floats, factors: Floats, tile: Floats, norms: Floats) -> None:
    for first in range(0, len(norms), _TILE_ROWS):
        own = norms[first : first + _TILE_ROWS]
        for start in range(0, len(layout), _PANEL):
            panel = layout[start : start + _PANEL]
            load_tile(panel, first, len(own), shift[start:], tile)
            for j in range(len(panel)):
                factor = factors[start + j]
                for i in range(len(own)):
                    own[i] += (tile[j, i] * factor) ** 2


@kernel
def _sum_columns(
    layout: Ints,
    row_weights: Floats,
    tile: Floats,
    no_shift: Floats,
    seen: Floats,
    weights: Floats,
    origins: Floats,
    offsets: Floats,
    scatters: Floats,
) -> None:
    """`seen` gets each row's number of counted cells. A column's origin is its first of them."""
    for first in range(0, len(seen), _TILE_ROWS):
        count = min(_TILE_ROWS, len(seen) - first)
        load_tile(layout, first, count, no_shift, tile)
        own, used = row_weights[first : first + count], seen[first : first + count]
        for j in range(len(layout)):
            if weights[j] == 0:
                for i in range(count):
                    if own[i] > 0 and not np.isnan(tile[j, i]):
                        origins[j] = tile[j, i]
                        break
            origin, weight, total, scatter = origins[j], 0.0, 0.0, 0.0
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
                step, share = mean - offsets[j], weight / (weights[j] + weight)
                scatters[j] += scatter + step * step * weights[j] * share
                offsets[j] += step * share
                weights[j] += weight
