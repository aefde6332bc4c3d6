"""How a model's guesses turn out on known cells that were hidden from it."""

from typing import NamedTuple, Self

import numpy as np

from covary.sensors.fill.model import Design, Guesses, Model
from covary.sensors.fill.readings import Readings
from covary.sensors.fill.series import Lines
from covary.typing import Bools, Floats, Ints


class Trial(NamedTuple):
    """The outcome for each hidden cell, in standard deviations of its column."""

    guesses: Guesses
    row: Ints
    truth: Floats
    baseline: Floats
    """Linear interpolation, or the column's mean if rows are independent."""
    starts_run: Bools
    """The errors within a run of hidden cells go together, so evidence is counted in runs."""
    starts_kind: Bools
    """Whether it starts a run of hidden cells of one `Guesses.kind`."""

    @classmethod
    def run(cls, sample: Readings, design: Design, hidden: Bools) -> Self:
        """Learn without the hidden cells, and fill them."""
        shown = sample._replace(values=np.where(hidden, np.nan, sample.values))
        model, series = Model.learn(shown, design)
        chosen = np.flatnonzero(hidden.take(series.place))
        place, guesses = series.place[chosen], model.guess(series, sample.clock).take(chosen)
        kind, kinds = guesses.kind, np.full(hidden.size, -1, np.int16)
        baseline = np.zeros(len(place))
        if design.lags:
            kinds[place] = kind
            baseline = (Lines.through(shown.values) if model.cycles else series.lines).value[chosen]
        kind_above = kinds[place - sample.dim]
        truth = sample.values.take(place)
        return cls(guesses, series.row[chosen], truth, baseline, kind_above < 0, kind_above != kind)

    @classmethod
    def joined(cls, trials: list[Self]) -> Self:
        if len(trials) == 1:
            return trials[0]
        guesses, *rest = zip(*trials, strict=True)
        fields = map(np.concatenate, zip(*guesses, strict=True))
        return cls(Guesses(*fields), *map(np.concatenate, rest))
