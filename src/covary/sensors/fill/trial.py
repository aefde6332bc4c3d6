"""A model's guesses at gaps, and how they turn out on hidden cells."""

from typing import NamedTuple, Self

import numpy as np

from covary.sensors.fill.autoregression import Autoregression
from covary.sensors.fill.learning import learn
from covary.sensors.fill.series import Series
from covary.typing import Bools, Floats, Ints

CLASSES = 10
"""Of difficulty and of turbulence. Each is a doubling."""
DEEP = 2
"""The class of difficulty from which a gap is far from its column's readings."""
SETTLING_ROWS = 128
"""After this many rows of readings, what lies beyond them no longer changes a fill."""


class Guesses(NamedTuple):
    """For each gap: the model's answer, and the traits by which it is calibrated."""

    mean: Floats
    std: Floats
    pull: Floats
    """From the mean to the straight line across the gap; zero where there is none."""
    column: Ints
    outage: Ints
    difficulty: Ints
    turbulence: Ints

    @classmethod
    def of(cls, model: Autoregression, series: Series, floor: Floats) -> Self:
        completion = model.complete(series)
        mean = np.maximum(completion.mean, floor[series.column])
        pull = np.zeros(len(mean))
        if model.lags:
            bridged = series.bridged(reach(series.dim, model.lags))
            np.subtract(series.lines.value, mean, out=pull, where=bridged)
        return cls(
            mean,
            completion.std,
            pull,
            series.column,
            outage=(series.observed == 0).astype(int)[series.row],
            difficulty=_classes(np.log2(completion.difficulty)),
            turbulence=_classes(np.log2(completion.turbulence) + CLASSES / 2),
        )

    @property
    def traits(self) -> tuple[Ints, ...]:
        return self.column, self.outage, self.difficulty, self.turbulence

    @property
    def kind(self) -> Ints:
        """Two for each column: its shallow gaps and its deep ones."""
        return 2 * self.column + (self.difficulty >= DEEP)

    def take(self, index: Ints | slice) -> "Guesses":
        return Guesses._make(field[index] for field in self)


class Trial(NamedTuple):
    """The outcome for each hidden cell, in standard deviations of its column."""

    guesses: Guesses
    row: Ints
    truth: Floats
    baseline: Floats
    starts_run: Bools
    """The errors within a run of hidden cells go together, so evidence is counted in runs."""
    starts_kind: Bools

    @classmethod
    def run(cls, values: Floats, breaks: Bools, lags: int, floor: Floats, hidden: Bools) -> Self:
        """Learn without the hidden cells, and fill them."""
        series = Series(np.where(hidden, np.nan, values), breaks, lags)
        chosen = np.flatnonzero(hidden.take(series.place))
        place = series.place[chosen]
        guesses = Guesses.of(learn(series, lags), series, floor).take(chosen)
        kinds = np.full(values.size, -1, np.int16)
        if lags:
            kinds[place] = guesses.kind
        kind_above = kinds[place - series.dim]
        return cls(
            guesses,
            row=series.row[chosen],
            truth=values.take(place),
            baseline=series.lines.value[chosen] if lags else np.zeros(len(place)),
            starts_run=kind_above < 0,
            starts_kind=kind_above != guesses.kind,
        )

    @classmethod
    def joined(cls, trials: list[Self]) -> Self:
        if len(trials) == 1:
            return trials[0]
        guesses, *rest = zip(*trials, strict=True)
        fields = map(np.concatenate, zip(*guesses, strict=True))
        return cls(Guesses(*fields), *map(np.concatenate, rest))

    def take(self, index: Ints) -> "Trial":
        return Trial._make(field.take(index) for field in self)


def reach(dim: int, lags: int) -> int:
    """The furthest that a fill looks along the rows."""
    return min(max((1 << 22) // dim**2, 2 * SETTLING_ROWS), 2048) if lags else 0


def _classes(doublings: Floats) -> Ints:
    return doublings.clip(0, CLASSES - 1).astype(int)
