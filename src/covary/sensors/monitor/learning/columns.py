"""What is ordinary for one column taken alone: its range, its repeats, its gaps, its steps."""

from typing import NamedTuple

import numpy as np

from covary.sensors.monitor.model.bounds import NEVER, SHORTEST_RUN
from covary.sensors.timeline import run_lengths
from covary.typing import Bools, Floats, Ints

_SHORTEST_SILENCE = 24
_FEWEST_READINGS = 5
_SUSPECT_RUNS = 4
_RUN_DEVIATIONS = 14  # A geometric run is this much longer than its mean once in three million.
_FURTHEST_ORDINARY = 100  # Times a resting column's usual departure. Rain comes near that.
_ORDINARY_DEVIATIONS = 4  # Added noise brings a column's ordinary leaps to this many of its own.
_FEWEST_COUNTS = 20
_MOST_RESET_SHARE = 0.05
_FEWEST_RECURRENCES = 3


class Column(NamedTuple):
    """One column's entries in `Bounds` and `Sample`."""

    low: float
    high: float
    frozen_after: int = NEVER
    pinned_after: int = NEVER
    vanished_after: int = NEVER
    noise: float = 0.0
    resting: bool = False
    counter: bool = False


def study(column: Floats, robust: bool) -> Column:
    """What is ordinary for one column. Its frozen stretches are overwritten with gaps."""
    seen = np.flatnonzero(~np.isnan(column))
    if len(seen) < _FEWEST_READINGS and 2 * len(seen) <= len(column):
        return Column(np.nan, np.nan)
    gaps = np.diff(seen, prepend=-1, append=len(column)) - 1
    vanished_after = max(_patience(gaps, robust), _SHORTEST_SILENCE)
    readings = column[seen]
    lengths = run_lengths(readings)
    held = readings[np.cumsum(lengths) - 1]
    if still := _constant(held, lengths, robust) or _resting(held, lengths, robust):
        return still._replace(vanished_after=vanished_after)

    pinned = _at_a_stop(held, lengths, robust)
    frozen_after = pinned_after = _patience(lengths[~pinned], robust)
    if pinned.any():
        pinned_after = max(_patience(lengths[pinned], robust), frozen_after)
    ordinary = lengths < np.where(pinned, pinned_after, frozen_after)
    column[seen[np.repeat(~ordinary, lengths)]] = np.nan

    changes = np.diff(held)
    one_way = _goes_one_way(changes)
    leap = max(_reset(changes) if one_way else 0, _wrap(held))
    counter = one_way and not leap
    if counter:  # Its rate leaps with whatever is switched on.
        leap = np.ptp(np.quantile(changes, [0.01, 0.99]))
    noise = leap / _ORDINARY_DEVIATIONS
    if lengths[ordinary].mean() > 3:  # A set point, or a coarse scale: still, then a whole step.
        noise = max(noise, np.quantile(np.abs(changes), 0.9) / 2.5)
    low, high = held[ordinary].min(), held[ordinary].max()
    return Column(low, high, frozen_after, pinned_after, vanished_after, noise, counter=counter)


def _constant(held: Floats, lengths: Ints, robust: bool) -> Column | None:
    """Without a normal period, a column that leaves its one value only once is a constant too."""
    usual = held[lengths.argmax()]
    once = robust and len(held) <= 3 and lengths[held == usual].sum() > 0.75 * lengths.sum() + 2
    return Column(usual, usual) if len(held) == 1 or once else None


def _resting(held: Floats, lengths: Ints, robust: bool) -> Column | None:
    """A column that mostly holds one value, like rain, or has only two."""
    # The longest run is not counted, or a sensor that froze for good would seem to be at rest.
    longest = lengths.argmax()
    others = np.repeat(np.delete(held, longest), np.delete(lengths, longest))
    levels, counts = np.unique(others, return_counts=True)
    # The robust fit leaves rows out, so a smaller majority is enough to make it collapse.
    mostly_one = counts.max() > max((0.5 if robust else 0.7) * counts.sum(), SHORTEST_RUN)
    if not mostly_one and len(np.union1d(levels, held[longest])) != 2:
        return None
    away = np.abs(np.repeat(held, lengths) - levels[counts.argmax()])
    furthest = min(away.max(), _FURTHEST_ORDINARY * np.median(away[away > 0]))
    return Column(held.min(), held.max(), noise=furthest / _ORDINARY_DEVIATIONS, resting=True)


def _at_a_stop(held: Floats, lengths: Ints, robust: bool) -> Bools:
    """The runs at an end of the range where the column keeps staying, as sunlight does at night
    and a valve when fully open.
    """
    pinned = np.zeros(len(held), bool)
    fewest = _FEWEST_RECURRENCES + (_SUSPECT_RUNS if robust else 0)
    for end in held.min(), held.max():
        if np.count_nonzero(lengths[held == end] > 1) >= fewest:
            pinned |= held == end
    return pinned


def _goes_one_way(changes: Floats) -> bool:
    """As a meter's total does."""
    against = min((changes > 0).mean(), (changes < 0).mean())
    return len(changes) >= _FEWEST_COUNTS and bool(against <= _MOST_RESET_SHARE)


def _reset(changes: Floats) -> float:
    """How far back a count goes if it keeps starting over, as a daily total does; or else 0."""
    onward = changes * np.sign(np.median(changes))
    back = -onward[onward < 0]
    # A dropout also goes back, but then leaps as far forward.
    resets = len(back) >= _FEWEST_RECURRENCES and np.median(back) > 2 * onward.max()
    return float(back.max()) if resets else 0.0


def _wrap(held: Floats) -> float:
    """The range, if the column creeps over all of it and keeps leaping from one end to the other,
    as a wind's direction does; or else 0.
    """
    steps, span = np.abs(np.diff(held)), float(np.ptp(held))
    if np.count_nonzero(steps > 0.9 * span) < _FEWEST_RECURRENCES or np.median(steps) > span / 10:
        return 0.0
    return span if np.histogram((held - held.min()) / span, bins=10)[0].all() else 0.0


def _patience(lengths: Ints, robust: bool) -> int:
    """Twice the longest run, and up to four times where the runs are few and unequal, so that they
    have not shown how long one can be. With `robust`, the few longest may be faults.
    """
    if robust and len(lengths) >= 10:
        lengths = np.partition(lengths, -1 - _SUSPECT_RUNS)[:-_SUSPECT_RUNS]
    longest, rare = lengths.max(), lengths.mean() + _RUN_DEVIATIONS * lengths.std()
    return max(int(np.clip(rare, 2 * longest, 4 * longest)) + 2, SHORTEST_RUN)
