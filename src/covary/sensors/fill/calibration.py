"""Correcting a model's fills and intervals by its errors on hidden cells.

The rows are cut into folds, and each hidden cell is corrected by what the other folds show. So its
error is the one that a real gap can expect, however many corrections are fitted.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from covary.sensors.fill.model import CLASSES, Guesses
from covary.sensors.fill.trial import Trial
from covary.typing import Bools, Floats, Ints

LEVEL = 0.95
NORMAL_QUANTILE = 1.96
FOLDS = 8
FEWEST_RUNS = 30
"""Fewer cannot show where 95% of the errors end."""
PRIOR_RUNS = 15
"""A class of gaps needs this many runs before its own errors count as much as the default."""
LARGEST_SQUARE = 9
"""Of an error over the 95% quantile: one freak must not widen its whole class."""


class Tallies(NamedTuple):
    """For each column: cells hidden and covered, and the sums of the squared errors."""

    hidden: Floats
    covered: Floats
    squares: Floats
    baseline_squares: Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fill is the model's mean, moved a `share` of the way to the line across its gap.

    Half an interval is the model's sd times one of the `factors` for each of the gap's traits, and
    one of the two `bounds`: the second if its whole row is out.
    """

    shares: Floats
    factors: list[Floats]
    bounds: Floats

    @classmethod
    def fit(cls, trial: Trial, dim: int) -> tuple[Self, Tallies]:
        """Also returns how the corrected fills did."""
        guesses, fold = trial.guesses, trial.row * FOLDS // (trial.row.max(initial=0) + 1)
        shares, own_shares = _shares(trial, fold, dim)
        errors = np.abs(guesses.mean + own_shares * guesses.pull - trial.truth)
        factors, scores = _factors(trial, errors / guesses.std, fold, dim)
        odd = (fold & 1).astype(bool)
        subsets = np.ones(len(odd), bool), odd, ~odd
        bounds, *crosswise = (_bounds(trial, scores, subset, dim) for subset in subsets)
        covered = scores <= np.take(crosswise, 2 * odd + guesses.outage)
        terms = None, covered, errors**2, (trial.baseline - trial.truth) ** 2
        tallies = Tallies._make(np.bincount(guesses.column, term, dim) for term in terms)
        return cls(shares, factors, bounds), tallies

    def apply(self, guesses: Guesses) -> tuple[Floats, Floats]:
        """The fills and half their intervals."""
        half = guesses.std * self.bounds[guesses.outage]
        for factor, trait in zip(self.factors, guesses.traits, strict=True):
            half *= factor[trait]
        return guesses.mean + self.shares[guesses.kind] * guesses.pull, half


class _Classes:
    """Sums for each class of cells, as (classes, FOLDS + 1) tables.

    Column k leaves out fold k. There is no last fold, so the last column has every cell.
    """

    def __init__(self, member_of: Ints, count: int, fold: Ints) -> None:
        self._entry, self._size = member_of * (FOLDS + 1) + fold, count * (FOLDS + 1)

    def sums(self, terms: Floats | Bools | None = None) -> Floats:
        sums = np.bincount(self._entry, terms, self._size).reshape(-1, FOLDS + 1)
        return np.asarray(sums.sum(axis=1, keepdims=True) - sums)

    def for_each_cell(self, table: Floats) -> Floats:
        """The entries for the cells' own classes, without their own folds."""
        return table.take(self._entry)


def _shares(trial: Trial, fold: Ints, dim: int) -> tuple[Floats, Floats]:
    """By least squares, for each kind of gap and for each cell.

    A line keeps a level that the model would forget.
    """
    guesses, kinds = trial.guesses, _Classes(trial.guesses.kind, 2 * dim, fold)
    pull, error = guesses.pull / guesses.std, (trial.truth - guesses.mean) / guesses.std
    best = kinds.sums(pull * error) / np.maximum(kinds.sums(pull**2), 1e-300)
    runs = kinds.sums(trial.starts_kind)
    shares = best.clip(0, 1) * runs / (runs + PRIOR_RUNS)
    return shares[:, -1], kinds.for_each_cell(shares)


def _factors(trial: Trial, scores: Floats, fold: Ints, dim: int) -> tuple[list[Floats], Floats]:
    """For each trait, how much larger each class's scores are. Also returns the scores over them.

    A score is the size of an error in the model's standard deviations.
    """
    traits, count = trial.guesses.traits, max(dim, CLASSES)
    typical = _quantile(scores) if len(scores) else 0
    if typical == 0:
        return [np.ones(count) for _ in traits], scores
    prior_cells = PRIOR_RUNS * len(scores) / max(int(np.count_nonzero(trial.starts_run)), 1)
    factors = []
    for trait in traits:
        classes, squares = _Classes(trait, count, fold), np.square(scores)
        squares = np.minimum(squares, LARGEST_SQUARE * typical**2, out=squares)
        sums, counts = classes.sums(squares), classes.sums()
        overall = (sums.sum(axis=0) + typical**2) / (counts.sum(axis=0) + 1)
        table = np.sqrt((sums / overall + prior_cells) / (counts + prior_cells))
        factors.append(table[:, -1])
        scores = scores / classes.for_each_cell(table)
    return factors, scores


def _bounds(trial: Trial, scores: Floats, subset: Bools, dim: int) -> Floats:
    """The score that 95% of the subset stay under, outside outages and in them."""
    outage = trial.guesses.outage.astype(bool)
    runs = np.count_nonzero(trial.starts_run & subset)
    if not runs or not scores[subset].any():
        return np.full(2, NORMAL_QUANTILE)
    bounds = []
    for own, columns_in_a_run in ((subset & ~outage, 1), (subset & outage, dim)):
        enough = np.count_nonzero(trial.starts_run & own) >= FEWEST_RUNS * columns_in_a_run
        bounds.append(_quantile(scores[own if enough else subset]))
    return np.maximum(bounds, NORMAL_QUANTILE if runs < FEWEST_RUNS else 0)


def _quantile(values: Floats) -> float:
    rank = min(math.ceil(LEVEL * (len(values) + 1)), len(values)) - 1
    return float(np.partition(values, rank)[rank])
