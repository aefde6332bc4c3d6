"""From rows to a monitor's score: lay rows side by side, weigh each window, and smooth."""

import math

import numpy as np

from covary.kernels.jit import helper, kernel, unsigned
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
    times: Ints,
    reach: float,
    columns: Ints,
    switches: Ints,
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

    No window joins rows more than `reach` apart in time. `Features` explains the rest.
    """
    dim, width = unsigned(len(columns)), unsigned(windows.shape[1])
    depth, earlier = windows.shape[1] // len(columns), len(values) - len(windows)
    for n in range(len(windows)):
        newest = earlier + n
        fresh[n] = not 0 <= _elapsed(times, newest) <= _LONG_BREAK * reach
        depths[n], counts[n], joined = 1, 0, True
        for lag in range(depth):
            i, start, seen = newest - lag, unsigned(lag) * dim, 0
            follows = 0 <= _elapsed(times, i) <= reach
            if not joined:
                for j in range(start, width):
                    windows[n, j] = np.nan
                break
            if n > 0 and lag > 0:  # The window before this one has these features already.
                for j in range(start, start + dim):
                    value = windows[n - 1, j - dim]
                    windows[n, j], seen = value, seen + (value == value)
            else:
                for j in range(dim):
                    column, switch = unsigned(columns[j]), unsigned(switches[j])
                    value = values[i, column] - effects[j] * values[i, switch]
                    if differenced[j]:
                        before = values[i - 1, column] - effects[j] * values[i - 1, switch]
                        value = value - before if follows else np.nan
                    value = (value - centre[j]) * gain[j]
                    if abs(value) > _FURTHEST:
                        value = _FURTHEST if value > 0 else -_FURTHEST
                    windows[n, start + j], seen = value, seen + (value == value)
            if seen:
                depths[n], counts[n] = lag + 1, counts[n] + seen
            joined = follows


def surprise(
    distance: float, count: int, largest: float, dim: int, depth: int, width: int
) -> float:
    """About 1 for an ordinary window, in which `count` of up to `width` cells were seen.

    Three parts are its squared distance per cell, and one is the largest sensor's part of that
    distance, without which one bad sensor among many would be lost.
    """
    # A mean over fewer cells varies more, so it is drawn towards 1 to vary as much.
    overall = 1 + (distance - count) / math.sqrt((count or 1) * width)
    mixed = 0.75 * overall + 0.25 * largest / (depth + 2 * math.log(dim))
    return mixed if mixed > _LEAST_SCORE else _LEAST_SCORE


_surprise = helper(surprise)


@kernel
def weigh_windows(
    centred: Floats,
    pulls: Floats,
    own_covs: Floats,
    counts: Ints,
    width: int,
    parts: Floats,
    surprises: Floats,
) -> None:
    """Each window's surprise, where `pulls` is `centred` times the precision.

    A sensor's part of the squared distance is p' C p, with p the pulls on its own cells and C their
    covariance given all the others, which is `own_covs[:, :, sensor]`. `parts` is scratch.
    """
    depth, dim = unsigned(len(own_covs)), unsigned(len(parts))
    for i in range(len(centred)):
        distance, largest = 0.0, 0.0
        for k in range(depth * dim):
            distance += centred[i, k] * pulls[i, k]
        for j in range(dim):
            parts[j] = 0.0
        for a in range(depth):
            for b in range(a, depth):
                times = 1.0 if a == b else 2.0
                for j in range(dim):
                    both = pulls[i, a * dim + j] * pulls[i, b * dim + j]
                    parts[j] += times * own_covs[a, b, j] * both
        for j in range(dim):
            largest = parts[j] if parts[j] > largest else largest
        surprises[i] = _surprise(distance, counts[i], largest, len(parts), len(own_covs), width)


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
    jumpers: Ints,
) -> None:
    """Each row's score: a running geometric mean of the surprises, within a factor of the row's
    own so that alarms start and stop with a gross fault.

    A feature that jumps to the edge of its band scores `edge_score` however the rest behave, and is
    then the row's jumper. The rows of `memory` are each feature's quick level and its slow one;
    and the running mean's logarithm.
    """
    quick, slow, running = memory[0], memory[1], memory[2]
    for i in range(len(surprises)):
        if fresh[i]:
            for j in range(len(quick)):
                quick[j] = slow[j] = running[j] = 0.0
        scores[i], jumpers[i] = surprises[i], -1
        if surprises[i] != surprises[i]:
            continue
        newest = math.log(max(surprises[i], _LEAST_SMOOTHED))
        running[0] += _SCORE_SHARE * (newest - running[0])
        running[0] = min(running[0], math.log(_LEEWAY) + newest)
        score = max(math.exp(running[0]), surprises[i] / _LEEWAY)

        for j in range(len(band_low)):
            if windows[i, j] != windows[i, j]:
                continue
            value = min(max(windows[i, j], 2 * band_low[j]), 2 * band_high[j])
            quick[j] += QUICK_SHARE * (value - quick[j])
            slow[j] += _SLOW_SHARE * (value - slow[j])
            # A level that crept to the edge, or has been there long, is a matter of drift.
            edge = band_high[j] if quick[j] > 0 else band_low[j]
            way = max(min(quick[j] * edge, (quick[j] - slow[j]) * edge * (1 / _JUMP)), 0.0)
            if edge_score * way * way > score * edge**4:
                score = edge_score * way * way / edge**4
                if score > surprises[i]:
                    surprises[i], jumpers[i] = score, j
        scores[i] = score


@helper
def _elapsed(times: Ints, i: int) -> int:
    """The time since the row before, or 0 if that is unknown."""
    now, before = times[i], times[i - 1]
    return 0 if now == _NO_TIME or before == _NO_TIME else now - before
