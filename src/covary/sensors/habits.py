"""The habits of all the columns, side by side."""

from typing import NamedTuple

import numpy as np

from covary.sensors.column import study
from covary.typing import Bools, Floats, Ints, frozen

_MOST_SWITCHES = 16
_FEWEST_SWITCHINGS = 4
_CLEAR_JUMP = 3  # Times a column's usual change.


class Bounds(NamedTuple):
    """For each column."""

    low: Floats
    """The lowest reading: equal to `high` for a constant, and NaN for an empty column."""
    high: Floats
    frozen_after: Ints
    """How many equal readings on end make it frozen."""
    pinned_after: Ints
    """The same for readings of exactly `low` or `high`, where a sensor may saturate."""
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
    counters: Bools
    """Whether it only goes one way, like a meter's total, and so has no usual level."""

    @classmethod
    def of(cls, values: Floats, robust: bool) -> "Habits":
        """With `robust`, the few longest runs may be faults, and so may the largest changes."""
        columns = np.array(values.T, order="C")
        low, high, *waits, noise, resting, counters = map(
            np.array, zip(*(study(column, robust) for column in columns), strict=True)
        )
        bounds = Bounds(frozen(low), frozen(high), *(frozen(wait, np.int64) for wait in waits))
        return cls(columns.T.copy(), bounds, noise, resting, counters)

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
