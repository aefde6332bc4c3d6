"""The rows that a monitor learns from, with what was noticed about each column."""

from typing import NamedTuple

import numpy as np

from covary.sensors.monitor.learning.columns import study
from covary.sensors.monitor.model.bounds import Bounds
from covary.typing import Bools, Floats, Ints, frozen


class Sample(NamedTuple):
    values: Floats
    """(n, columns), with frozen stretches made gaps."""
    times: Ints
    bounds: Bounds
    noise: Floats
    """A standard deviation to add, so that a stepping column's ordinary changes are no surprise."""
    resting: Bools
    """Whether the column mostly holds one value, like rain, or has only two."""
    counters: Bools
    """Whether it only goes one way, like a meter's total, and so has no usual level."""

    @classmethod
    def of(cls, values: Floats, times: Ints, robust: bool) -> Sample:
        """With `robust`, the few longest runs may be faults, and so may the largest changes."""
        columns = np.array(values.T, order="C")
        low, high, *waits, noise, resting, counters = map(
            np.array, zip(*(study(column, robust) for column in columns), strict=True)
        )
        bounds = Bounds(frozen(low), frozen(high), *(frozen(wait, np.int64) for wait in waits))
        return cls(columns.T.copy(), times, bounds, noise, resting, counters)

    @property
    def varying(self) -> Ints:
        return np.flatnonzero(self.bounds.low < self.bounds.high)

    @property
    def on_off(self) -> Bools:
        """Whether each column has only two values."""
        between = (self.values > self.bounds.low) & (self.values < self.bounds.high)
        return np.asarray(self.resting & ~between.any(axis=0))

    def spread(self, centred: Floats) -> Floats:
        """Each varying column's root mean square, with its noise; or a hundredth of its range if
        that comes to nothing.
        """
        span = (self.bounds.high - self.bounds.low)[self.varying]
        counts = np.maximum((~np.isnan(centred)).sum(axis=0), 1)
        plain = np.sqrt(np.nansum((centred / span) ** 2, axis=0) / counts) * span
        spread = np.hypot(plain, self.noise[self.varying])
        return np.where(spread > 0, spread, span / 100)
