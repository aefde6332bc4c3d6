"""What is ordinary for each column taken alone: its range, its repeats, its gaps, its steps."""

from typing import NamedTuple

import numpy as np

from covary.typing import Bools, Floats, Ints

NEVER = 1 << 62
"""The patience for a kind of run that is never reported."""

SHORTEST_RUN = 8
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
        bounds, patience = np.array([low, high]), np.array([frozen, vanished], dtype=np.int64)
        return cls(columns.T.copy(), bounds, patience, np.array(noise), np.array(resting))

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
    vanished = _patience(np.diff(seen, prepend=-1, append=len(column)) - 1, robust)
    readings = column[seen]
    changes = np.diff(readings)
    lengths = np.diff(np.flatnonzero(changes), prepend=-1, append=len(changes))
    frozen = _patience(lengths, robust)
    kept = np.repeat(lengths < frozen, lengths)
    levels, counts = np.unique(readings[kept], return_counts=True)

    # Without a normal period, a column that leaves its one value only once counts as a constant.
    if len(lengths) == 1 or (robust and len(lengths) <= 3 and counts.max() > 0.75 * len(seen)):
        constant = levels[counts.argmax()]
        return constant, constant, NEVER, vanished, 0.0, False
    # The robust fit leaves rows out, so a smaller majority is enough to make it collapse.
    if len(levels) <= 2 or counts.max() > (0.5 if robust else 0.7) * counts.sum():
        away = np.abs(readings - levels[counts.argmax()])
        reach = min(away.max(), 100 * np.median(away[away > 0]))
        return readings.min(), readings.max(), NEVER, vanished, reach / 4, True
    column[seen[~kept]] = np.nan
    stepping = (lengths < frozen).sum() < 0.3 * counts.sum()
    noise = np.quantile(np.abs(changes[changes != 0]), 0.9) / 2.5 if stepping else 0.0
    return levels[0], levels[-1], frozen, vanished, float(noise), False


def _patience(lengths: Ints, robust: bool) -> int:
    """Twice the longest ordinary run."""
    suspects = 4 if robust and len(lengths) >= 10 else 0
    return max(2 * int(np.partition(lengths, -1 - suspects)[-1 - suspects]) + 2, SHORTEST_RUN)
