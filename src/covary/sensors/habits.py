"""What is ordinary for each column taken alone: its range, its repeats, its gaps, its steps."""

from typing import NamedTuple

import numpy as np

from covary.sensors.timeline import run_lengths
from covary.typing import Bools, Floats, Ints, frozen

NEVER = 1 << 62
"""The patience for a kind of run that is never reported."""

SHORTEST_RUN = 8
_SHORTEST_SILENCE = 24
_FEWEST_READINGS = 5
_MOST_SWITCHES = 16
_FEWEST_SWITCHINGS = 4
_CLEAR_JUMP = 3  # Times a column's usual change.
_FURTHEST_ORDINARY = 100  # Times a resting column's usual departure. Rain comes near that.
_OFTEN = 20


class Bounds(NamedTuple):
    """For each column."""

    low: Floats
    """The lowest reading: equal to `high` for a constant, and NaN for an empty column."""
    high: Floats
    frozen_after: Ints
    """How many equal readings on end make it frozen."""
    vanished_after: Ints
    """How many gaps on end make it vanished."""

    @property
    def known(self) -> Ints:
        """The columns that are not empty."""
        return np.flatnonzero(~np.isnan(self.low))


class Habits(NamedTuple):
    values: Floats
    """The rows, with frozen stretches made gaps."""
    bounds: Bounds
    noise: Floats
    """A standard deviation to add, so that a stepping column's ordinary changes are no surprise."""
    resting: Bools
    """Whether the column mostly holds one value, like rain, or has only two."""

    @classmethod
    def of(cls, values: Floats, robust: bool) -> "Habits":
        """With `robust`, the few longest runs may be faults, and so may the largest changes."""
        columns = np.array(values.T, order="C")
        low, high, frozen_after, vanished_after, noise, resting = zip(
            *(_study(column, robust) for column in columns), strict=True
        )
        waits = frozen(frozen_after, np.int64), frozen(vanished_after, np.int64)
        bounds = Bounds(frozen(low), frozen(high), *waits)
        return cls(columns.T.copy(), bounds, np.array(noise), np.array(resting))

    @property
    def varying(self) -> Ints:
        return np.flatnonzero(self.bounds.low < self.bounds.high)

    def spread(self, centred: Floats) -> Floats:
        """Each varying column's root mean square, with its noise; or a hundredth of its range if
        that comes to nothing.
        """
        span = (self.bounds.high - self.bounds.low)[self.varying]
        counts = np.maximum((~np.isnan(centred)).sum(axis=0), 1)
        plain = np.sqrt(np.nansum((centred / span) ** 2, axis=0) / counts) * span
        spread = np.hypot(plain, self.noise[self.varying])
        return np.where(spread > 0, spread, span / 100)

    def drivers(self) -> tuple[Ints, Floats]:
        """For each varying column, an on/off column that it jumps with (or else itself), and by
        how much for each unit of that one. A flow is then no surprise while its pump runs.
        """
        drivers, effects = np.arange(len(self.noise)), np.zeros(len(self.noise))
        between = (self.values > self.bounds.low) & (self.values < self.bounds.high)
        binary = self.resting & ~between.any(axis=0)
        others = np.setdiff1d(self.varying, np.flatnonzero(binary))
        if binary.any() and len(others):
            changes = np.nan_to_num(np.diff(self.values, axis=0))
            usual = np.maximum(np.median(np.abs(changes[:, others]), axis=0), self.noise[others])
            least_jump = _CLEAR_JUMP * usual
            switchings = np.count_nonzero(changes, axis=0) * binary
            count = min((switchings >= _FEWEST_SWITCHINGS).sum(), _MOST_SWITCHES)
            for switch in np.argsort(-switchings)[:count]:
                at_switchings = changes[changes[:, switch] != 0]
                effect = np.median(at_switchings[:, others] / at_switchings[:, [switch]], axis=0)
                jump = np.abs(effect * at_switchings[0, switch])
                led = jump > least_jump
                drivers[others[led]], effects[others[led]] = switch, effect[led]
                least_jump[led] = jump[led]
        return drivers[self.varying], effects[self.varying]


class _Column(NamedTuple):
    low: float
    high: float
    frozen_after: int = NEVER
    vanished_after: int = NEVER
    noise: float = 0.0
    resting: bool = False


def _study(column: Floats, robust: bool) -> _Column:
    """One column's habits. Its frozen stretches are overwritten with gaps."""
    seen = np.flatnonzero(~np.isnan(column))
    if len(seen) < _FEWEST_READINGS and 2 * len(seen) <= len(column):
        return _Column(np.nan, np.nan)
    gaps = np.diff(seen, prepend=-1, append=len(column)) - 1
    vanished_after = max(_patience(gaps, robust), _SHORTEST_SILENCE)
    readings = column[seen]
    lengths = run_lengths(readings)
    held = readings[np.cumsum(lengths) - 1]

    # Without a normal period, a column that leaves its one value only once counts as a constant.
    usual = held[lengths.argmax()]
    once = robust and len(held) <= 3 and (readings == usual).sum() > 0.75 * len(seen) + 2
    if len(held) == 1 or once:
        return _Column(usual, usual, NEVER, vanished_after)

    # The longest run is not counted, or a sensor that froze for good would seem to be at rest.
    longest = np.arange(len(held)) == lengths.argmax()
    levels, counts = np.unique(np.repeat(held, lengths * ~longest), return_counts=True)
    # The robust fit leaves rows out, so a smaller majority is enough to make it collapse.
    mostly_one = counts.max() > max((0.5 if robust else 0.7) * counts.sum(), SHORTEST_RUN)
    if mostly_one or len(np.union1d(levels, usual)) == 2:
        away = np.abs(readings - levels[counts.argmax()])
        furthest = min(away.max(), _FURTHEST_ORDINARY * np.median(away[away > 0]))
        noise = furthest / 4  # So the furthest ordinary reading lies four deviations out.
        return _Column(held.min(), held.max(), NEVER, vanished_after, noise, resting=True)

    # A column that often comes down to a floor, as sunlight does at night, may stay there long.
    floored = np.count_nonzero(lengths[held == levels[0]] > 1) > _OFTEN
    frozen_after = _patience(lengths, robust and not floored)
    ordinary = lengths < frozen_after
    column[seen[np.repeat(~ordinary, lengths)]] = np.nan
    # A set point, or a slow sensor with a coarse scale, holds still and then takes a whole step.
    stepping = lengths[ordinary].mean() > 3
    noise = np.quantile(np.abs(np.diff(held)), 0.9) / 2.5 if stepping else 0.0
    return _Column(held[ordinary].min(), held[ordinary].max(), frozen_after, vanished_after, noise)


def _patience(lengths: Ints, robust: bool) -> int:
    """Twice the longest run; or with `robust`, the longest but for a few that may be faults."""
    suspects = 4 if robust and len(lengths) >= 10 else 0
    return max(2 * int(np.partition(lengths, -1 - suspects)[-1 - suspects]) + 2, SHORTEST_RUN)
