"""From rows to a monitor's score: lay rows side by side, weigh each window, and smooth."""

import math

import numpy as np

from covary.kernels.jit import helper, kernel
from covary.kernels.runs import TIME
from covary.typing import Bools, Floats, Ints

QUICK_SHARE = 0.2
"""The newest row's share of a sensor's quickly smoothed level."""

_SLOW_SHARE = 0.03
_SCORE_SHARE = 0.35
# A level has jumped if the last few dozen rows brought it at least this share of its way.
_JUMP = 2 / 3
_LEEWAY = 2.0
_LEAST_SMOOTHED = 0.05  # Or one very quiet row would mask the next few.
_LEAST_SCORE = 1e-3
_FURTHEST = 1e12  # Keeps the scores of absurd readings finite.
_LONG_BREAK = 3
_NO_TIME = -(1 << 63)


@kernel
def build_windows(
    values: Floats,
    stamps: Ints,
    reach: float,
    columns: Ints,
    drivers: Ints,
    effects: Floats,
    differenced: Bools,
    centre: Floats,
    gain: Floats,
    windows: Floats,
    depths: Ints,
    counts: Ints,
    fresh: Bools,
) -> None:
    """Lay the features of each of the last rows beside those of the rows before it, newest first.

    No window joins rows more than `reach` apart in time. `sensors.features` explains the rest.
    """
    dim = len(columns)
    for n in range(len(windows)):
        newest = len(values) - len(windows) + n
        fresh[n] = not 0 <= _elapsed(stamps, newest) <= _LONG_BREAK * reach
        depth, count, joined = 1, 0, True
        for lag in range(windows.shape[1] // dim):
            i = newest - lag
            follows = 0 <= _elapsed(stamps, i) <= reach
            for j in range(dim):
                value = values[i, columns[j]] - effects[j] * values[i, drivers[j]]
                if differenced[j]:
                    before = values[i - 1, columns[j]] - effects[j] * values[i - 1, drivers[j]]
                    value = value - before if follows else np.nan
                if joined and not np.isnan(value):
                    value = min(max((value - centre[j]) * gain[j], -_FURTHEST), _FURTHEST)
                    depth, count = lag + 1, count + 1
                else:
                    value = np.nan
                windows[n, lag * dim + j] = value
            joined &= follows
        depths[n], counts[n] = depth, count


def surprise(
    distance: float, count: int, largest: float, dim: int, depth: int, width: int
) -> float:
    """About 1 for an ordinary window, in which `count` of up to `width` cells were seen.

    Three parts are its squared distance per cell, and one is the largest sensor's part of that
    distance, without which one bad sensor among many would be lost.
    """
    # A mean over fewer cells varies more, so it is drawn towards 1 to vary as much.
    overall = 1 + (distance - count) / math.sqrt(max(count, 1) * width)
    usual_largest = depth + 2 * math.log(dim)
    return max(0.75 * overall + 0.25 * largest / usual_largest, _LEAST_SCORE)


_surprise = helper(surprise)


@kernel
def weigh_windows(products: Floats, counts: Ints, dim: int, width: int, surprises: Floats) -> None:
    """A row of `products` is a window whitened, and then each sensor's whitened residuals given
    the other sensors.
    """
    cells = products.shape[1] // 2
    depth = cells // dim
    for i in range(len(products)):
        distance, largest = 0.0, 0.0
        for k in range(cells):
            distance += products[i, k] * products[i, k]
        for j in range(dim):
            part = 0.0
            for k in range(cells + j * depth, cells + (j + 1) * depth):
                part += products[i, k] * products[i, k]
            largest = max(largest, part)
        surprises[i] = _surprise(distance, counts[i], largest, dim, depth, width)


@kernel
def smooth_surprises(
    surprises: Floats,
    windows: Floats,
    fresh: Bools,
    band_low: Floats,
    band_high: Floats,
    edge_score: float,
    memory: Floats,
    scores: Floats,
    leaders: Ints,
) -> None:
    """Each row's score: a running geometric mean of the surprises, within a factor of the row's
    own so that alarms start and stop with a gross fault.

    A sensor that jumps to the edge of its band scores `edge_score` however the rest behave, and is
    then the row's leader. `memory` is each sensor's quick and slow level, then the running mean.
    """
    for i in range(len(surprises)):
        if fresh[i]:
            for k in range(len(memory)):
                memory[k] = 0.0
        scores[i], leaders[i] = surprises[i], -1
        if np.isnan(surprises[i]):
            continue
        newest = max(surprises[i], _LEAST_SMOOTHED)
        memory[-1] += _SCORE_SHARE * (math.log(newest) - memory[-1])
        memory[-1] = min(memory[-1], math.log(_LEEWAY * newest))
        scores[i] = max(math.exp(memory[-1]), surprises[i] / _LEEWAY)

        for j in range(len(band_low)):
            if np.isnan(windows[i, j]):
                continue
            value = min(max(windows[i, j], 2 * band_low[j]), 2 * band_high[j])
            quick, slow = 2 * j, 2 * j + 1
            memory[quick] += QUICK_SHARE * (value - memory[quick])
            memory[slow] += _SLOW_SHARE * (value - memory[slow])
            # A level that crept to the edge, or has been there long, is a matter of drift.
            edge = band_high[j] if memory[quick] > 0 else band_low[j]
            way = min(memory[quick] / edge, (memory[quick] - memory[slow]) / (_JUMP * edge))
            if way > 0 and edge_score * way * way > scores[i]:
                scores[i] = edge_score * way * way
                if scores[i] > surprises[i]:
                    surprises[i], leaders[i] = scores[i], j


@helper
def _elapsed(stamps: Ints, i: int) -> int:
    """The time since the row before, or 0 if that is unknown."""
    now, before = stamps[i, TIME], stamps[i - 1, TIME]
    return 0 if min(now, before) == _NO_TIME else now - before
