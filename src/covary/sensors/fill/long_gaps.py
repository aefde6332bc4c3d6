"""Fills far from a column's readings, as after a sensor has stopped.

Over weeks, one-step errors add up and a column drifts against the others, and too few such gaps can
be hidden to measure that. So a few plain forecasts are tried on the column's own readings, each
learnt on one side of a cut and judged on the other. The fill is their blend. The other columns,
on which most of them rest, are called its witnesses.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from covary.sensors.fill.calibration import NORMAL_QUANTILE
from covary.sensors.fill.learning import STILL_VARIANCE
from covary.sensors.fill.series import Series
from covary.sensors.fill.survey import Ends
from covary.typing import Bools, Floats, Ints

RIDGES = np.array([1e-9, 0.03, 3])
"""Of three regressions on the other columns: from an exact one to one that is near the mean."""
CUTS = (0.25, 0.5, 0.75)
FEWEST_READINGS = 12
MOST_READINGS = 2000
HANDOVER_SHARE = 0.1
"""Of the rows that a column's readings span: how far from them the blend has taken over."""
SHORTEST_HANDOVER = 24
FURTHEST_GROWTH = 10
"""Times the rows that the readings span. Errors are not presumed to grow beyond that."""
TWIN_RIDGE = 1e-3
"""Keeps a witness that nearly duplicates another from outweighing the rest."""


class Regressions(NamedTuple):
    """Of a column on w witnesses, for each of the `RIDGES`. `slopes` is (w, ridges)."""

    intercepts: Floats
    slopes: Floats

    @classmethod
    def fit(cls, witnesses: Floats, target: Floats) -> Self:
        centre, level = witnesses.mean(axis=0), target.mean()
        centred = witnesses - centre
        gram = centred.T @ centred
        grams = gram + RIDGES[:, None, None] * np.diag(gram.diagonal() + 1e-9)
        slopes = np.linalg.solve(grams, (centred.T @ (target - level))[None, :, None])[..., 0].T
        return cls(level - centre @ slopes, slopes)

    def forecasts(self, witnesses: Floats, line: Floats) -> Floats:
        """(n, ridges + 1): each regression's, and last the line from reading to reading."""
        return np.column_stack([self.intercepts + witnesses @ self.slopes, line])


class Strain(NamedTuple):
    """How far the witnesses have drifted against each other since the column was read."""

    centre: Floats
    filters: Floats
    """Each witness's residual given the rest, scaled to the size of the column's own."""

    @classmethod
    def fit(cls, witnesses: Floats, residual_variance: float) -> Self:
        (rows, count), centre = witnesses.shape, witnesses.mean(axis=0)
        centred = witnesses - centre
        precision = np.linalg.inv(centred.T @ centred / rows + TWIN_RIDGE * np.eye(count))
        return cls(centre, precision * np.sqrt(residual_variance / (count * precision.diagonal())))

    def variance(self, witnesses: Floats) -> Floats:
        """The column's, if it has drifted as much as they have."""
        residuals = (witnesses - self.centre) @ self.filters
        return np.asarray(np.einsum("ij,ij->i", residuals, residuals))


class Backtest(NamedTuple):
    """The forecasts' weights. The blend's error has the variance `nearby + growth * distance`."""

    weights: Floats
    nearby: float
    growth: float

    @classmethod
    def run(cls, witnesses: Floats, target: Floats, position: Ints) -> Self:
        """Forwards and backwards from each cut. Beyond the last reading a line is level."""
        misses, distances = [], []
        for x, y, at in ((witnesses[::k], target[::k], position[::k]) for k in (1, -1)):
            for cut in (int(share * len(y)) for share in CUTS):
                line = np.full(len(y) - cut, y[cut - 1])
                forecasts = Regressions.fit(x[:cut], y[:cut]).forecasts(x[cut:], line)
                misses.append(forecasts - y[cut:, None])
                distances.append(np.abs(at[cut:] - at[cut - 1]))
        errors, distance = np.concatenate(misses), np.concatenate(distances)
        weights = (np.mean(errors**2, axis=0) + 1e-30) ** -2
        weights /= weights.sum()
        squares, centred = (errors @ weights) ** 2, distance - distance.mean()
        growth = np.clip(squares @ centred / (centred @ centred), 0, squares.sum() / distance.sum())
        return cls(weights, max(squares.mean() - growth * distance.mean(), 0), growth)


@dataclass(frozen=True, eq=False)
class LongGaps:
    """How one column of a series is filled in its long gaps."""

    column: int
    witnesses: Ints
    """The columns that have readings both when this one has and when it has not."""
    regressions: Regressions
    strain: Strain
    backtest: Backtest
    span: int
    """The rows from its first reading to its last."""
    ends: Ends
    """The readings next to its long gaps, which may be far outside the rows in hand."""

    @classmethod
    def learn(cls, series: Series, position: Ints, ends: Ends, column: int) -> Self | None:
        """From a series that has been filled. None if the column has too few readings."""
        known = ~np.isnan(series.values)
        rows = np.flatnonzero(known[:, column])
        if len(rows) < FEWEST_READINGS:
            return None
        rows = rows[:: 1 + len(rows) // MOST_READINGS]
        usable = _mostly(known[rows]) & _mostly(known[~known[:, column]])
        usable[column] = False
        candidates = np.flatnonzero(usable)
        moved = np.nanvar(series.values[rows][:, candidates], axis=0) > STILL_VARIANCE
        witnesses = candidates[moved]
        x, y = series.filled[rows][:, witnesses], series.filled[rows, column]
        regressions = Regressions.fit(x, y)
        strain = Strain.fit(x, np.var(y - x @ regressions.slopes[:, 0]))
        backtest, span = Backtest.run(x, y, position[rows]), int(np.ptp(position[rows]))
        own = ends.select(np.array([column]))
        return cls(column, witnesses, regressions, strain, backtest, span, own)

    def fill(
        self, filled: Floats, lost: Bools, position: Ints, reach: int
    ) -> tuple[Floats, Floats, Floats]:
        """For (n, d) rows in the long gaps: the fills, half intervals, and how much they count.

        They count less near a reading, and where witnesses are `lost` in long gaps of their own.
        """
        witnesses, (weights, nearby, growth) = filled[:, self.witnesses], self.backtest
        line = np.interp(position, self.ends.position, self.ends.value)
        forecasts = self.regressions.forecasts(witnesses, line)
        fills, distance = forecasts @ weights, self._distance(position)
        disagreement = (forecasts - fills[:, None]) ** 2 @ weights
        variance = nearby + growth * np.minimum(distance, FURTHEST_GROWTH * self.span)
        variance = np.maximum(variance + disagreement, self.strain.variance(witnesses))

        handover = np.clip(HANDOVER_SHARE * self.span, SHORTEST_HANDOVER, reach)
        reliance = np.abs(self.regressions.slopes @ weights[:-1])
        unfounded = lost[:, self.witnesses] @ reliance / max(reliance.sum(), 1e-30)
        share = np.minimum(distance / handover, 1) * (1 - unfounded)
        return fills, NORMAL_QUANTILE * np.sqrt(variance), share

    def _distance(self, position: Ints) -> Floats:
        ends = np.concatenate([[-np.inf], self.ends.position, [np.inf]])
        after = np.searchsorted(ends, position)
        return np.asarray(np.minimum(position - ends[after - 1], ends[after] - position))


def _mostly(known: Bools) -> Bools:
    """For each column, whether at least half of the rows have it. True if there are no rows."""
    return np.asarray(2 * np.count_nonzero(known, axis=0) >= len(known))
