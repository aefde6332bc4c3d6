"""Following runs from row to row: of one value, of gaps, and of alarms.

The state is kept in plain arrays, so that a later call goes on where an earlier one stopped.
"""

import numpy as np

from covary.kernels.jit import helper, kernel
from covary.typing import Bools, Floats, Ints

POSITION, TIME = 0, 1
"""The fields of a row's stamp."""

ROWS, START_ROW, START, END_ROW, END, RUN_FIELDS = range(6)
"""The fields of a run."""

QUIET_ROWS, PEAK, LEADER, EVENT_FIELDS = range(RUN_FIELDS, RUN_FIELDS + 4)
"""The further fields of an event: the rows since its last alarm; the index of its most surprising
row, or -1 if that came in an earlier call; and the sensor that led there, or -1."""

HIGHEST, MOST_SURPRISING = 0, 1
"""An event's two records: of the score, and of a row's own surprise."""

FROZEN, VANISHED, MOVED = range(3)
"""The kinds of run that are followed in each column."""

_MOST_QUIET_ROWS = 4
_FLOAT32_ROUNDING = 2e-7


@kernel
def follow_columns(
    values: Floats,
    stamps: Ints,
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
    count = 0
    for i in range(len(values)):
        moves[i] = np.nan
        for j in range(values.shape[1]):
            value = values[i, j]
            if np.isnan(value):
                _extend(runs[VANISHED, j], stamps, i)
                continue
            if np.isinf(value):
                return -1
            if np.isnan(moves[i]):
                moves[i] = 0

            if runs[VANISHED, j, ROWS] >= vanished_after[j]:
                _report(np.int64(VANISHED), j, runs, ended[count])
                count += 1
            runs[VANISHED, j, ROWS] = 0

            pinned = held[FROZEN, j] == low[j] or held[FROZEN, j] == high[j]
            patience = pinned_after[j] if pinned else frozen_after[j]
            if value != held[FROZEN, j]:
                if runs[FROZEN, j, ROWS] >= patience:
                    _report(np.int64(FROZEN), j, runs, ended[count])
                    count += 1
                runs[FROZEN, j, ROWS], held[FROZEN, j] = 0, value
            _extend(runs[FROZEN, j], stamps, i)
            if runs[FROZEN, j, ROWS] > patience and low[j] <= value <= high[j]:
                values[i, j] = np.nan

            if low[j] == high[j] and abs(value - low[j]) > _FLOAT32_ROUNDING * abs(low[j]):
                if not runs[MOVED, j, ROWS]:
                    held[MOVED, j] = value
                _extend(runs[MOVED, j], stamps, i)
                moves[i] = 1
    return count


@kernel
def follow_alarms(
    scores: Floats,
    surprises: Floats,
    leaders: Ints,
    fresh: Bools,
    stamps: Ints,
    limit: float,
    event: Ints,
    records: Floats,
    ended: Ints,
    highest: Floats,
) -> int:
    """Gather the rows over the limit into `event`, until a few quiet rows or a `fresh` start.

    Each event that ends goes in `ended`, and its score in `highest`. Returns how many did.
    """
    count, event[PEAK] = 0, -1
    for i in range(len(scores)):
        if event[ROWS] and (fresh[i] or event[QUIET_ROWS] > _MOST_QUIET_ROWS):
            for field in range(EVENT_FIELDS):
                ended[count, field] = event[field]
            highest[count] = records[HIGHEST]
            count += 1
            event[ROWS], records[HIGHEST], records[MOST_SURPRISING] = 0, 0, 0
        event[QUIET_ROWS] += 1
        if scores[i] > limit:
            if surprises[i] > records[MOST_SURPRISING]:
                event[PEAK], event[LEADER], records[MOST_SURPRISING] = i, leaders[i], surprises[i]
            records[HIGHEST] = max(records[HIGHEST], scores[i])
            _extend(event, stamps, i)
            event[QUIET_ROWS] = 0
    return count


@helper
def _extend(run: Ints, stamps: Ints, i: int) -> None:
    if not run[ROWS]:
        run[START_ROW], run[START] = stamps[i, POSITION], stamps[i, TIME]
    run[END_ROW], run[END] = stamps[i, POSITION], stamps[i, TIME]
    run[ROWS] += 1


@helper
def _report(kind: np.int64, column: int, runs: Ints, line: Ints) -> None:
    line[0], line[1] = kind, column
    for field in range(RUN_FIELDS):
        line[2 + field] = runs[kind, column, field]
