"""Following each column's runs from row to row: of one value, of gaps, and of moves.

The state is kept in plain arrays, so that a later call goes on where an earlier one stopped.
"""

import numpy as np

from covary.kernels.jit import helper, inlined, kernel, signed
from covary.typing import Floats, Ints

ROWS, START_ROW, START, END_ROW, END, RUN_FIELDS = range(6)
"""The fields of a run."""

FROZEN, VANISHED, MOVED = range(3)
"""The kinds of run."""

_FLOAT32_ROUNDING = 2e-7


@kernel
def follow_columns(
    values: Floats,
    positions: Ints,
    times: Ints,
    low: Floats,
    high: Floats,
    frozen_after: Ints,
    pinned_after: Ints,
    vanished_after: Ints,
    runs: Ints,
    held: Floats,
    moves: Floats,
    ended: Ints,
) -> int:
    """Extend `runs[kind, column]`, whose values are `held[kind, column]`.

    The long runs that end go in `ended` as (kind, column, *run). Returns how many did, or -1 if a
    value is infinite. `moves` gets 1 where a constant has moved, NaN for an empty row, and else 0.
    A sensor that is frozen within its usual range says nothing, so its value is made a gap.
    """
    count, finite = signed(0), True
    frozen, vanished, moved = signed(FROZEN), signed(VANISHED), signed(MOVED)
    for i in range(len(values)):
        position, time, seen, move = positions[i], times[i], False, 0.0
        for j in range(values.shape[1]):
            value = values[i, j]
            if value != value:
                _extend(runs, vanished, j, position, time)
                continue
            seen, finite = True, finite & (abs(value) < np.inf)
            if runs[vanished, j, ROWS] >= vanished_after[j]:
                count = _report(runs, vanished, j, ended, count)
            runs[vanished, j, ROWS] = 0

            pinned = (held[frozen, j] == low[j]) | (held[frozen, j] == high[j])
            long = runs[frozen, j, ROWS] >= (pinned_after[j] if pinned else frozen_after[j])
            if value != held[frozen, j]:
                if long:
                    count = _report(runs, frozen, j, ended, count)
                runs[frozen, j, ROWS], held[frozen, j] = 0, value
            elif long and low[j] <= value <= high[j]:
                values[i, j] = np.nan
            _extend(runs, frozen, j, position, time)

            if low[j] == high[j] and abs(value - low[j]) > _FLOAT32_ROUNDING * abs(low[j]):
                if not runs[moved, j, ROWS]:
                    held[moved, j] = value
                _extend(runs, moved, j, position, time)
                move = 1.0
        moves[i] = move if seen else np.nan
    return count if finite else -1


@inlined
def _extend(runs: Ints, kind: int, j: int, position: int, time: int) -> None:
    if not runs[kind, j, ROWS]:
        runs[kind, j, START_ROW], runs[kind, j, START] = position, time
    runs[kind, j, END_ROW], runs[kind, j, END] = position, time
    runs[kind, j, ROWS] += 1


@helper
def _report(runs: Ints, kind: int, j: int, ended: Ints, count: int) -> int:
    """Add a run to the `count` that are in `ended`. Returns the new count."""
    ended[count, 0], ended[count, 1] = kind, j
    for field in range(RUN_FIELDS):
        ended[count, 2 + field] = runs[kind, j, field]
    return count + 1
