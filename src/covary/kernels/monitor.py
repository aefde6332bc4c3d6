"""The row-by-row loops of a monitor.

A stamp is a row's (position, time). A run is (rows, first stamp, last stamp), in five integers.
"""

import math

import numpy as np

from covary.kernels.jit import helper, kernel
from covary.typing import Floats, Ints

FROZEN, VANISHED, MOVED = 0, 1, 2
"""The kinds of run that are followed in each column."""

NOTICE = 4
"""An event ends after more than this many quiet rows, or missed sampling steps."""

LEVEL_SHARE = 0.2
"""The newest row's share of a sensor's smoothed level."""

_NO_TIME = -(1 << 63)
_NEWEST_SHARE = 0.35
_SLOW_SHARE = 0.03
_RECENT = 1.5
_LEEWAY = 2.0
_FLOOR = 0.05
_FURTHEST = 1e12


@kernel
def follow_sensors(
    values: Floats,
    stamps: Ints,
    bounds: Floats,
    patience: Ints,
    held: Floats,
    runs: Ints,
    overrides: Floats,
    ended: Ints,
) -> int:
    """Extend each column's runs, put those that end in `ended` as (kind, column, run), and
    return how many did; or -1 if a value is infinite.

    `bounds` is each column's usual (low, high), and equal bounds mark a constant. `held` is the
    value of each run. A sensor frozen within its bounds is made a gap, since it says nothing.
    `overrides` gets NaN for an empty row, 1 where a constant has moved, and otherwise 0.
    """
    count = 0
    for i in range(len(values)):
        empty, moved = True, False
        for j in range(values.shape[1]):
            value, low, high = values[i, j], bounds[0, j], bounds[1, j]
            if np.isnan(value):
                _extend(runs[VANISHED, j], stamps, i)
                continue
            if np.isinf(value):
                return -1
            empty = False
            for kind in (FROZEN, VANISHED):
                if kind == VANISHED or value != held[FROZEN, j]:
                    if runs[kind, j, 0] >= patience[kind, j]:
                        ended[count, 0], ended[count, 1] = kind, j
                        for k in range(5):
                            ended[count, 2 + k] = runs[kind, j, k]
                        count += 1
                    runs[kind, j, 0] = 0
            held[FROZEN, j] = value
            _extend(runs[FROZEN, j], stamps, i)
            if runs[FROZEN, j, 0] > patience[FROZEN, j] and low <= value <= high:
                values[i, j] = np.nan
            if low == high and abs(value - low) > 2e-7 * abs(low):  # Beyond float32's rounding.
                if not runs[MOVED, j, 0]:
                    held[MOVED, j] = value
                _extend(runs[MOVED, j], stamps, i)
                moved = True
        overrides[i] = np.nan if empty else 1.0 * moved
    return count


@kernel
def build_windows(
    values: Floats,
    stamps: Ints,
    reach: float,
    sources: Ints,
    terms: Floats,
    windows: Floats,
    depths: Ints,
    counts: Ints,
) -> None:
    """Lay the features of each of the last rows beside those of the rows before it, newest first.

    Feature j is (x - centre) gain, where x is column `sources[0, j]` less `effect` times column
    `sources[1, j]`, and is replaced by its change if `differenced`; `terms` holds those four. No
    window spans more time than `reach`. `depths` is how many rows it holds, `counts` its cells.
    """
    dim = sources.shape[1]
    centre, gain, effect, differenced = terms[0], terms[1], terms[2], terms[3]
    for n in range(len(windows)):
        newest = len(values) - len(windows) + n
        depth, count, joined = 1, 0, True
        for lag in range(windows.shape[1] // dim):
            i = newest - lag
            elapsed = _elapsed(stamps, i)
            follows = 0 <= elapsed <= reach
            for j in range(dim):
                column, driver = sources[0, j], sources[1, j]
                value = values[i, column] - effect[j] * values[i, driver]
                if differenced[j]:
                    before = values[i - 1, column] - effect[j] * values[i - 1, driver]
                    value = value - before if follows else np.nan
                if joined and not np.isnan(value):
                    value = min(max((value - centre[j]) * gain[j], -_FURTHEST), _FURTHEST)
                    depth, count = lag + 1, count + 1
                else:
                    value = np.nan
                windows[n, lag * dim + j] = value
            joined &= follows
        depths[n], counts[n] = depth, count


def blended(distance: float, count: int, largest: float, dim: int, depth: int, width: int) -> float:
    """A window's score. Three parts are its squared distance per cell, and one is the largest
    sensor's part of that distance, without which one bad sensor among many would be lost.
    """
    # A mean over fewer cells varies more, so it is drawn towards 1 to vary as much.
    overall = 1 + (distance - count) / math.sqrt(max(count, 1) * width)
    return max(0.75 * overall + 0.25 * largest / (depth + 2 * math.log(dim)), 1e-3)


_blended = helper(blended)


@kernel
def weigh_windows(products: Floats, counts: Ints, dim: int, width: int, scores: Floats) -> None:
    """Score windows of `dim` sensors and up to `width` cells, of which `counts` were seen.

    A row of `products` is the window whitened, and then each sensor's whitened residuals given
    the others.
    """
    cells = products.shape[1] // 2
    depth = cells // dim
    for i in range(len(products)):
        distance, largest = 0.0, 0.0
        for k in range(cells):
            distance += products[i, k] * products[i, k]
        for j in range(dim):
            own = 0.0
            for k in range(cells + j * depth, cells + (j + 1) * depth):
                own += products[i, k] * products[i, k]
            largest = max(largest, own)
        scores[i] = _blended(distance, counts[i], largest, dim, depth, width)


@kernel
def follow_scores(
    scores: Floats,
    windows: Floats,
    stamps: Ints,
    reach: float,
    smooth: bool,
    bands: Floats,
    edge_score: float,
    limit: float,
    memory: Floats,
    event: Ints,
    ended: Ints,
    highest: Floats,
) -> int:
    """Smooth the scores of the last rows in place, and gather those over the limit into events.

    A sensor that jumps to the edge of its band scores `edge_score`, however the rest behave.
    `memory` is (smoothed log score, highest score, highest unsmoothed score, two levels a sensor).
    `event` is (run, quiet rows, that highest row's index or -1 if it came earlier, the sensor whose
    band made it highest or -1). An event that ends goes in `ended`, and its score in `highest`.
    Returns how many did.
    """
    count = 0
    for n in range(len(scores)):
        i = len(stamps) - len(scores) + n
        fresh = not 0 <= _elapsed(stamps, i) <= (NOTICE - 1) * reach
        if event[0] and (fresh or event[5] > NOTICE):
            for k in range(len(event)):
                ended[count, k] = event[k]
            highest[count], event[0], count = memory[1], 0, count + 1
        if fresh:
            for k in range(len(memory)):
                memory[k] = 0.0
        own, shifted = scores[n], -1
        if smooth and not np.isnan(own):
            # Within a factor of the row's own score, so alarms start and stop with a gross fault.
            newest = max(own, _FLOOR)
            memory[0] += _NEWEST_SHARE * (math.log(newest) - memory[0])
            memory[0] = min(memory[0], math.log(_LEEWAY * newest))
            scores[n] = max(math.exp(memory[0]), own / _LEEWAY)
            sensor, passed = _follow_levels(windows, n, bands, memory)
            if edge_score * passed**2 > scores[n]:
                scores[n] = edge_score * passed**2
                if scores[n] > own:
                    own, shifted = scores[n], sensor
        event[5] += 1
        if scores[n] > limit:
            if not event[0] or own > memory[2]:
                event[6], event[7], memory[2] = i, shifted, own
            memory[1] = max(memory[1], scores[n]) if event[0] else scores[n]
            _extend(event, stamps, i)
            event[5] = 0
    return count


@helper
def _follow_levels(windows: Floats, n: int, bands: Floats, memory: Floats) -> tuple[int, float]:
    """The sensor whose smoothed level has jumped furthest towards the edge of its band, and the
    share of the way. A level that crept there, or has been there long, is a matter of drift.
    """
    sensor, furthest = -1, 0.0
    for j in range(bands.shape[1]):
        if not np.isnan(windows[n, j]):
            value = min(max(windows[n, j], 2 * bands[0, j]), 2 * bands[1, j])
            quick, slow = 3 + 2 * j, 4 + 2 * j
            memory[quick] += LEVEL_SHARE * (value - memory[quick])
            memory[slow] += _SLOW_SHARE * (value - memory[slow])
            edge = bands[1, j] if memory[quick] > 0 else bands[0, j]
            passed = min(memory[quick] / edge, _RECENT * (memory[quick] - memory[slow]) / edge)
            if passed > furthest:
                sensor, furthest = j, passed
    return sensor, furthest


@helper
def _extend(run: Ints, stamps: Ints, i: int) -> None:
    if not run[0]:
        run[1], run[2] = stamps[i, 0], stamps[i, 1]
    run[0], run[3], run[4] = run[0] + 1, stamps[i, 0], stamps[i, 1]


@helper
def _elapsed(stamps: Ints, i: int) -> int:
    """The time since the row before, or 0 if that is unknown."""
    now, before = stamps[i, 1], stamps[i - 1, 1]
    return 0 if now == _NO_TIME or before == _NO_TIME else now - before  # noqa: SIM109
