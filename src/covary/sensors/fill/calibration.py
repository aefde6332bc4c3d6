"""Hiding known cells, to measure a fill's error and to size its intervals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from covary.kernels.band import interpolate
from covary.sensors.fill.autoregression import DIFFICULTIES, Autoregression
from covary.typing import Bools, Floats, Ints

LEVEL = 0.95
NORMAL_QUANTILE = 1.96
FEWEST_RUNS = 30
ENOUGH_RUNS = 400
HIDDEN_SHARE = 0.12
MOST_HIDDEN_SHARE = 0.2


class Trial(NamedTuple):
    """The outcome for each hidden cell, in standard deviations of its column."""

    row: Ints
    traits: Ints
    error: Floats
    baseline_error: Floats
    std: Floats
    starts_run: Bools

    @classmethod
    def run(cls, values: Floats, breaks: Bools, lags: int, floor: Floats, hidden: Bools) -> Self:
        """Learn without the hidden cells, and fill them."""
        rest, dim = np.where(hidden, np.nan, values), values.shape[1]
        place, mean, std, traits = Autoregression.learn(rest, breaks, lags).complete(rest, breaks)
        chosen = np.flatnonzero(hidden.take(place))
        place, traits, truth = place[chosen], traits.take(chosen, 1), values.take(place[chosen])
        error = np.maximum(mean[chosen], floor[traits[0]]) - truth
        baseline = interpolate(rest.ravel(), place, dim) if lags else 0
        starts_run = ~hidden.take(place - dim) | (lags == 0)
        return cls(place // dim, traits, error, baseline - truth, std[chosen], starts_run)

    def tallies(self, dim: int) -> Floats:
        """For each column: cells hidden and covered, and the sums of both squared errors.

        A cell counts as covered only by an interval that was sized on other rows.
        """
        fold = self.row * 8 // (self.row.max(initial=0) + 1) % 2 == 0
        halves = [np.flatnonzero(own) for own in (fold, ~fold)]
        covered = np.empty(len(fold))
        for own, other in (halves, halves[::-1]):
            calibration = Calibration.fit(Trial._make(field.take(other, -1) for field in self), dim)
            half = self.std[own] * calibration.multiples(self.traits.take(own, 1))
            covered[own] = np.abs(self.error[own]) <= half
        terms = None, covered, self.error**2, self.baseline_error**2
        return np.array([np.bincount(self.traits[0], each, dim) for each in terms], float)


def hidings(gaps: Bools, tested: Bools, serial: bool, most: int) -> Iterator[Bools]:
    """Masks of cells to hide, one for each trial, until they hold enough separate runs."""
    rng, lengths = np.random.default_rng(0), np.zeros(0)
    for _ in range(most):
        hidden = _hide(gaps, tested, serial, rng)
        yield hidden
        edges = np.flatnonzero(np.diff(hidden.T, prepend=False, append=False))
        lengths = np.append(lengths, edges[1::2] - edges[::2])
        # Where a few long runs hold most of the cells, the many short ones count for little.
        evenness = lengths.sum() ** 2 / max(lengths @ lengths, 1)
        if len(lengths) >= ENOUGH_RUNS and evenness >= ENOUGH_RUNS / 2:
            return


def _hide(gaps: Bools, tested: Bools, serial: bool, rng: np.random.Generator) -> Bools:
    """Known cells of the `tested` columns, in the shapes of the real gaps moved to other rows."""
    rows, dim = gaps.shape
    place = np.flatnonzero(gaps)
    shares = np.bincount(place % dim, minlength=dim) / rows
    copies = max(round(HIDDEN_SHARE / shares[shares > 0].mean()), 1) if len(place) else 1
    # Moved by whole cycles, a gap keeps its time of day at the usual sampling rates.
    cycle = next((cycle for cycle in (1440, 144, 24, 12) if rows >= 10 * copies * cycle), 1)
    cycles = -(-rows // cycle)
    shifts = 1 + (np.arange(copies) + rng.uniform(0.1, 0.9, copies)) * (cycles - 1) / copies
    hidden = np.zeros((cycles * cycle, dim), bool)
    hidden.put(place + dim * cycle * shifts.astype(int)[:, None], True, mode="wrap")
    hidden = hidden[:rows]
    # A column with many gaps keeps most of what it has: whole stretches of it are spared.
    length = max(rows // 40, 1) if serial else 1
    crowding = np.repeat(rng.permutation(np.linspace(0, 1, -(-rows // length))), length)[:rows]
    for column in np.flatnonzero(copies * shares > MOST_HIDDEN_SHARE):
        hidden[:, column] &= crowding * copies * shares[column] < MOST_HIDDEN_SHARE
    whole = tested & (shares == 0)
    hidden[:, whole] = rng.random((rows, whole.sum())) < HIDDEN_SHARE / 2
    return hidden > gaps


@dataclass(frozen=True, eq=False)
class Calibration:
    """Half an interval is the model's sd times one factor for each of a cell's traits.

    The traits are the cell's column and the classes that `Autoregression.complete` puts it in.
    """

    factors: Floats

    @classmethod
    def fit(cls, trial: Trial, dim: int) -> Self:
        scores, traits = np.abs(trial.error) / trial.std, trial.traits
        runs = max(int(trial.starts_run.sum()), 1)  # The errors within a run go together.
        factors = np.ones((len(traits), max(dim, DIFFICULTIES)))
        typical = _quantile(scores, LEVEL) if len(scores) else 0
        if typical == 0:
            factors[0] = NORMAL_QUANTILE
            return cls(factors)
        squares = (scores / typical) ** 2
        for factor, trait in zip(factors, traits, strict=True):
            tamed = squares.clip(max=9)
            counts = np.bincount(trait, minlength=len(factor))
            # A class needs many runs before its own errors outweigh everyone's.
            prior = 15 * len(scores) / runs
            sums = np.bincount(trait, tamed / tamed.mean(), len(factor))
            factor[:] = np.sqrt((sums + prior) / (counts + prior))
            squares /= factor[trait] ** 2
        factors[0] *= typical
        for outage in (0, 1):
            own = traits[1] == outage
            count = trial.starts_run[own].sum() / dim**outage  # All columns share an outage.
            if count < FEWEST_RUNS:
                own, count = np.ones_like(own), runs
            # The factors were fitted to these same cells, so aim half a standard error higher.
            level = LEVEL + 0.5 * math.sqrt(LEVEL * (1 - LEVEL) / count)
            factors[1, outage] *= math.sqrt(_quantile(squares[own], min(level, 1)))
        if runs < FEWEST_RUNS:
            factors[0] = factors[0].clip(NORMAL_QUANTILE)
        return cls(factors)

    def multiples(self, traits: Ints) -> Floats:
        product: Floats = math.prod(map(np.take, self.factors, traits))
        return product


def _quantile(values: Floats, level: float) -> float:
    rank = math.ceil(level * len(values)) - 1
    return float(np.partition(values, rank)[rank])
