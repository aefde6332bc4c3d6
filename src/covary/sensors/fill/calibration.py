"""Correcting a model's fills and intervals by its errors on hidden cells."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from covary.sensors.fill.trial import CLASSES, Guesses, Trial
from covary.typing import Floats

LEVEL = 0.95
NORMAL_QUANTILE = 1.96
FEWEST_RUNS = 30
"""Fewer cannot show where 95% of the errors end."""
PRIOR_RUNS = 15
"""A class of gaps needs this many runs before its own errors count as much as the default."""
LARGEST_SQUARE = 9
"""Of an error over the 95% quantile: one freak must not widen its whole class."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fill is the model's mean, moved a `share` of the way to the straight line across its gap.

    Half an interval is the model's sd times one of the `factors` for each of the gap's traits.
    """

    shares: Floats
    factors: Floats

    @classmethod
    def fit(cls, trial: Trial, dim: int) -> Self:
        guesses, shares = trial.guesses, _shares(trial, dim)
        errors = _moved(guesses, shares) - trial.truth
        return cls(shares, _factors(trial, np.abs(errors) / guesses.std, dim))

    def apply(self, guesses: Guesses) -> tuple[Floats, Floats]:
        """The fills and half their intervals."""
        multiples = math.prod(map(np.take, self.factors, guesses.traits))
        return _moved(guesses, self.shares), guesses.std * multiples


class Tallies(NamedTuple):
    """For each column: cells hidden and covered, and the sums of the squared errors."""

    hidden: Floats
    covered: Floats
    squares: Floats
    baseline_squares: Floats

    @classmethod
    def of(cls, trial: Trial, dim: int) -> Self:
        """Each cell is judged by a calibration that was fitted on other rows."""
        eighth = trial.row * 8 // (trial.row.max(initial=0) + 1)
        even, odd = (trial.take(np.flatnonzero(eighth % 2 == parity)) for parity in (0, 1))
        sums = np.zeros((len(cls._fields), dim))
        for own, other in ((even, odd), (odd, even)):
            fills, half = Calibration.fit(other, dim).apply(own.guesses)
            errors = np.abs(fills - own.truth)
            terms = None, errors <= half, errors**2, (own.baseline - own.truth) ** 2
            sums += [np.bincount(own.guesses.column, term, dim) for term in terms]
        return cls(*sums)


def _moved(guesses: Guesses, shares: Floats) -> Floats:
    return guesses.mean + shares[guesses.kind] * guesses.pull


def _shares(trial: Trial, dim: int) -> Floats:
    """By least squares, for each kind of gap. A line keeps a level that the model would forget."""
    guesses, kind = trial.guesses, trial.guesses.kind
    pull, error = guesses.pull / guesses.std, (trial.truth - guesses.mean) / guesses.std
    gain = np.bincount(kind, pull * error, 2 * dim)
    size = np.bincount(kind, pull**2, 2 * dim)
    runs = np.bincount(kind, trial.starts_kind, 2 * dim)
    best = np.divide(gain, size, out=np.zeros(2 * dim), where=size > 0).clip(0, 1)
    return np.asarray(best * runs / (runs + PRIOR_RUNS))


def _factors(trial: Trial, scores: Floats, dim: int) -> Floats:
    """A row for each trait, from the sizes of the errors in the model's standard deviations."""
    traits, runs = trial.guesses.traits, max(int(trial.starts_run.sum()), 1)
    factors = np.ones((len(traits), max(dim, CLASSES)))
    by_column, by_outage, *_ = factors
    typical = _quantile(scores, LEVEL) if len(scores) else 0
    if typical == 0:
        by_column[:] = NORMAL_QUANTILE
        return factors
    squares, prior_cells = (scores / typical) ** 2, PRIOR_RUNS * len(scores) / runs
    for factor, trait in zip(factors, traits, strict=True):
        tamed = squares.clip(max=LARGEST_SQUARE)
        counts = np.bincount(trait, minlength=len(factor))
        sums = np.bincount(trait, tamed, len(factor)) / tamed.mean()
        factor[:] = np.sqrt((sums + prior_cells) / (counts + prior_cells))
        squares /= (factor**2)[trait]
    by_column *= typical
    for outage, columns_in_a_run in enumerate((1, dim)):
        own = trial.guesses.outage == outage
        count = trial.starts_run[own].sum() / columns_in_a_run
        enough = count >= FEWEST_RUNS
        by_outage[outage] *= _bound(squares[own], count) if enough else _bound(squares, runs)
    if runs < FEWEST_RUNS:
        by_column.clip(NORMAL_QUANTILE, out=by_column)
    return factors


def _bound(squares: Floats, runs: float) -> float:
    """The factors were fitted to these same cells, so it aims half a standard error higher."""
    level = LEVEL + 0.5 * math.sqrt(LEVEL * (1 - LEVEL) / runs)
    return math.sqrt(_quantile(squares, min(level, 1)))


def _quantile(values: Floats, level: float) -> float:
    rank = math.ceil(level * len(values)) - 1
    return float(np.partition(values, rank)[rank])
