"""What is ordinary for each column taken alone: its range, its repeats, its gaps, its steps."""

from typing import NamedTuple

import numpy as np

from covary.sensors.timeline import run_lengths
from covary.typing import Bools, Floats, Ints

NEVER = 1 << 62
"""The patience for a kind of run that is never reported."""

SHORTEST_RUN = 8
_SHORTEST_SILENCE = 24
_FEWEST_READINGS = 5
_MOST_SWITCHES = 16


class Habits(NamedTuple):
    values: Floats
    """The rows, with frozen stretches made gaps."""
    bounds: Floats
    """(2, d): the lowest and highest reading. Equal for a constant, NaN for an empty column."""
    patience: Ints
    """(2, d): how many rows make a column frozen, and vanished."""
    noise: Floats
    """A standard deviation to add, so that a stepping column's ordinary changes are no surprise."""
    resting: Bools
    """Whether the column mostly holds one value, like rain, or has only two."""

    @classmethod
    def of(cls, values: Floats, robust: bool) -> "Habits":
        """With `robust`, the few longest runs may be faults, and so may the largest changes."""
        columns = np.array(values.T, order="C")
        low, high, frozen, vanished, noise, resting = zip(
            *(_study(column, robust) for column in columns), strict=True
        )
        bounds, waits = np.array([low, high]), np.array([frozen, vanished], dtype=np.int64)
        return cls(columns.T.copy(), bounds, waits, np.array(noise), np.array(resting))

    @property
    def varying(self) -> Ints:
        return np.flatnonzero(self.bounds[0] < self.bounds[1])

    def drivers(self) -> tuple[Ints, Floats]:
        """For each column, an on/off column that it jumps with (or itself), and by how much."""
        dim = len(self.noise)
        drivers, effects, strongest = np.arange(dim), np.zeros(dim), np.full(dim, 3.0)
        at_bounds = (self.values == self.bounds[:, None]).any(axis=0) | np.isnan(self.values)
        binary = at_bounds.all(axis=0) & self.resting
        others = np.setdiff1d(self.varying, np.flatnonzero(binary))
        if not binary.any() or not len(others):
            return drivers, effects
        changes = np.nan_to_num(np.diff(self.values, axis=0))
        usual = np.maximum(np.median(np.abs(changes[:, others]), axis=0), self.noise[others])
        switchings = np.count_nonzero(changes, axis=0) * binary
        for switch in np.argsort(-switchings)[: min((switchings >= 4).sum(), _MOST_SWITCHES)]:
            at = changes[changes[:, switch] != 0]
            effect = np.median(at[:, others] / at[:, [switch]], axis=0)
            strength = np.abs(effect * at[0, switch]) / np.maximum(usual, 1e-300)
            led = strength > strongest[others]
            drivers[others[led]], effects[others[led]] = switch, effect[led]
            strongest[others[led]] = strength[led]
        return drivers, effects


def _study(column: Floats, robust: bool) -> tuple[float, float, int, int, float, bool]:
    """One column's habits. Its frozen stretches are overwritten with gaps."""
    seen = np.flatnonzero(~np.isnan(column))
    if len(seen) < min(_FEWEST_READINGS, len(column) / 2 + 0.5):
        return np.nan, np.nan, NEVER, NEVER, 0.0, False
    gaps = np.diff(seen, prepend=-1, append=len(column)) - 1
    vanished = max(patience(gaps, robust), _SHORTEST_SILENCE)
    readings = column[seen]
    lengths = run_lengths(readings)
    held = readings[np.cumsum(lengths) - 1]
    # Without a normal period, a column that leaves its one value only once counts as a constant.
    usual = held[lengths.argmax()]
    once = robust and len(held) <= 3 and (readings == usual).sum() > 0.75 * len(seen) + 2
    if len(held) == 1 or once:
        return usual, usual, NEVER, vanished, 0.0, False

    # The longest run is not counted, or a sensor that froze for good would seem to be at rest.
    longest = np.arange(len(held)) == lengths.argmax()
    levels, counts = np.unique(np.repeat(held, lengths * ~longest), return_counts=True)
    # The robust fit leaves rows out, so a smaller majority is enough to make it collapse.
    mostly_one = counts.max() > max((0.5 if robust else 0.7) * counts.sum(), SHORTEST_RUN)
    if mostly_one or len(np.union1d(levels, usual)) == 2:
        away = np.abs(readings - levels[counts.argmax()])
        reach = min(away.max(), 100 * np.median(away[away > 0]))
        return held.min(), held.max(), NEVER, vanished, reach / 4, True

    # A column that often comes down to a floor, as sunlight does at night, may stay there long.
    floored = np.count_nonzero(lengths[held == levels[0]] > 1) > 20
    frozen = patience(lengths, robust and not floored)
    ordinary = lengths < frozen
    column[seen[np.repeat(~ordinary, lengths)]] = np.nan
    stepping = lengths[ordinary].mean() > 3
    noise = np.quantile(np.abs(np.diff(held)), 0.9) / 2.5 if stepping else 0.0
    return held[ordinary].min(), held[ordinary].max(), frozen, vanished, float(noise), False


def patience(lengths: Ints, robust: bool) -> int:
    """Twice the longest run; or with `robust`, the longest but for a few that may be faults."""
    suspects = 4 if robust and len(lengths) >= 10 else 0
    return max(2 * int(np.partition(lengths, -1 - suspects)[-1 - suspects]) + 2, SHORTEST_RUN)
