"""The classifier's loops: sums for each class, the shape of each column, and each row's winner."""

import numpy as np

from covary.kernels.cells import Cells
from covary.kernels.jit import helper, kernel, unsigned
from covary.kernels.normal import exp
from covary.kernels.tiles import load_tile, new_tile
from covary.typing import Floats, Ints

# A wide table is read a panel of columns at a time, so that a tile of it fits the cache.
_PANEL = 64
_TILE_ROWS = 264
# If centring leaves less than this share of a sum of squares, too many digits have cancelled.
_LEAST_KEPT = 1e-3


def class_sums(cells: Cells, codes: Ints, weights: Floats, classes: int) -> Floats:
    """The weight, origin, offset and scatter of each class and column: (4, classes, columns).

    The mean is origin + offset. `codes` gives the class of each row that has a positive weight.
    """
    cells = cells.readable()
    layout, tile = cells.layout(), new_tile(min(cells.dim, _PANEL), _TILE_ROWS)
    sums = np.zeros((cells.dim, classes, 4))
    sums[:, :, 1] = np.nan  # A class's first value becomes its origin.
    _add_by_class(layout, codes, weights, tile, np.zeros(_PANEL), sums)
    if not _centre(sums):  # Start again, with the means as origins.
        sums[:, :, 1] += sums[:, :, 2]
        sums[:, :, [0, 2, 3]] = 0.0
        _add_by_class(layout, codes, weights, tile, np.zeros(_PANEL), sums)
        _centre(sums)
    return sums.T.copy()


@kernel
def _add_by_class(
    layout: Ints, codes: Ints, weights: Floats, tile: Floats, no_shift: Floats, sums: Floats
) -> None:
    for start in range(0, len(layout), _PANEL):
        panel = layout[start : start + _PANEL]
        for first in range(0, len(codes), _TILE_ROWS):
            count = min(_TILE_ROWS, len(codes) - first)
            load_tile(panel, first, count, no_shift, tile)
            for row in range(count):
                i = unsigned(row)
                weight, code = weights[unsigned(first) + i], unsigned(codes[unsigned(first) + i])
                for column in range(len(panel) if weight > 0 else 0):
                    value, j = tile[unsigned(column), i], unsigned(start + column)
                    if np.isnan(value):
                        continue
                    if np.isnan(sums[j, code, 1]):
                        sums[j, code, 1] = value
                    step = value - sums[j, code, 1]
                    sums[j, code, 0] += weight
                    sums[j, code, 2] += weight * step
                    sums[j, code, 3] += weight * step * step


@kernel
def _centre(sums: Floats) -> bool:
    """Turn the sums about each origin into an offset and a scatter. False if that lost digits."""
    accurate = True
    for j in range(sums.shape[0]):
        for code in range(sums.shape[1]):
            weight, total, squares = sums[j, code, 0], sums[j, code, 2], sums[j, code, 3]
            if weight > 0:
                sums[j, code, 2] = total / weight
                sums[j, code, 3] = squares - total * sums[j, code, 2]
                accurate &= sums[j, code, 3] >= _LEAST_KEPT * squares
            else:
                sums[j, code, 1] = 0.0
    return accurate


def column_shapes(cells: Cells, weights: Floats, mean: Floats, std: Floats) -> Floats:
    """Five rows, which describe each column's deviations from its mean.

    They are the greatest deviation above, the greatest below, the weight of the rows at each of
    those two, and the weighted sum of (deviation / std)^4.
    """
    cells = cells.readable()
    tile, shapes = new_tile(min(cells.dim, _PANEL), _TILE_ROWS), np.zeros((5, cells.dim))
    shapes[:2] = -np.inf
    _add_shapes(cells.layout(), weights, tile, np.array(mean), 1 / std, shapes)
    return shapes


@kernel
def _add_shapes(
    layout: Ints, weights: Floats, tile: Floats, mean: Floats, units: Floats, shapes: Floats
) -> None:
    for start in range(0, len(layout), _PANEL):
        panel = layout[start : start + _PANEL]
        for first in range(0, len(weights), _TILE_ROWS):
            own = weights[first : first + _TILE_ROWS]
            load_tile(panel, first, len(own), mean[start : start + _PANEL], tile)
            for j in range(len(panel)):
                # Once a few tiles are read the ends seldom move, so one try is usually enough.
                if not _try_shape(tile[j], own, units[start + j], shapes[:, start + j]):
                    _move_ends(tile[j], own, shapes[:, start + j])
                    _try_shape(tile[j], own, units[start + j], shapes[:, start + j])


@helper
def _try_shape(deviations: Floats, weights: Floats, unit: float, shape: Floats) -> bool:
    """Add these deviations to a column's shape, unless one lies beyond the ends seen so far."""
    high, low = shape[0], -shape[1]
    beyond = at_high = at_low = fourth = 0.0
    for i in range(len(weights)):
        deviation, weight = deviations[i], weights[i]
        beyond += weight if (deviation > high) | (deviation < low) else 0.0
        at_high += weight if deviation == high else 0.0
        at_low += weight if deviation == low else 0.0
        standard = deviation * unit if (weight > 0) & (deviation == deviation) else 0.0
        fourth += weight * standard**4
    if beyond == 0:
        shape[2] += at_high
        shape[3] += at_low
        shape[4] += fourth
    return beyond == 0


@helper
def _move_ends(deviations: Floats, weights: Floats, shape: Floats) -> None:
    for i in range(len(weights)):
        if weights[i] > 0 and deviations[i] > shape[0]:
            shape[0], shape[2] = deviations[i], 0.0
        if weights[i] > 0 and -deviations[i] > shape[1]:
            shape[1], shape[3] = -deviations[i], 0.0


@kernel
def find_winners(scores: Floats, offsets: Floats, winners: Ints) -> None:
    """Add the offsets to each row of scores, note its greatest, and subtract that from them all.

    A row with a NaN, or with no finite greatest score, gets the winner -1.
    """
    for i in range(len(scores)):
        top, winner, broken = -np.inf, 0, False
        for code in range(len(offsets)):
            score = scores[i, code] + offsets[code]
            scores[i, code] = score
            winner = code if score > top else winner
            top = score if score > top else top
            broken |= score != score
        for code in range(len(offsets)):
            scores[i, code] -= top
        winners[i] = -1 if broken or np.isinf(top) else winner


@kernel
def normalise(scores: Floats, probabilities: Floats, totals: Floats) -> None:
    """For rows of scores that are at most 0: exp(score) / total, and each row's total."""
    source, target = scores.reshape(-1), probabilities.reshape(-1)
    for cell in range(len(source)):
        target[cell] = exp(source[cell])
    for i in range(len(totals)):
        total = 0.0
        for code in range(scores.shape[1]):
            total += probabilities[i, code]
        totals[i], share = total, 1 / total
        for code in range(scores.shape[1]):
            probabilities[i, code] *= share
