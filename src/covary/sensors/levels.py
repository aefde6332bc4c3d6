"""The columns' levels, row order aside: slow drift, and honest errors for what-if questions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.sensors.windows import filled
from covary.typing import Floats, Ints

SPAN = 24
"""Drift is judged on the median of this many rows, which no short spike can move."""

# Medians taken column by column keep a linear rule only roughly.
_RIDGE = 1e-3
_MILD = 2.5
_FEWEST_MILD_SPANS = 8
_TWINS = 0.9995
_MOST_DRIFTING = 4


@dataclass(frozen=True, eq=False)
class Levels:
    """The moments of the standardised columns in each of a few blocks of rows."""

    columns: Ints
    centre: Floats
    scale: Floats
    sums: Floats
    """(blocks, d + 1, d + 1): the sums of products of the columns and a last one of ones."""
    shrinkage: float

    def standardise(self, values: Floats) -> Floats:
        rows = np.subtract(values[..., self.columns], self.centre, order="C")
        return np.asarray(np.clip(rows / self.scale, -1e12, 1e12))

    def moments(self, without: int | None = None, ridge: float = _RIDGE) -> tuple[Floats, Floats]:
        """The mean and covariance of all the blocks, or all but one."""
        total = self.sums.sum(axis=0) - (0 if without is None else self.sums[without])
        total = total / total[-1, -1]
        mean = total[-1, :-1]
        cov = total[:-1, :-1] - np.outer(mean, mean)
        return mean, cov + (ridge + self.shrinkage) * np.eye(len(mean))

    @cached_property
    def gaussian(self) -> tuple[Floats, Floats]:
        """The mean and precision."""
        mean, cov = self.moments()
        return mean, np.linalg.inv(cov)

    @cached_property
    def twins(self) -> list[Ints]:
        """The groups of columns that are duplicates or nearly so, if the rows are enough to tell."""
        cov = self.moments(ridge=1e-12 - self.shrinkage)[1]
        linked = cov**2 > _TWINS**2 * np.outer(cov.diagonal(), cov.diagonal())
        return sharing(linked.argmax(axis=1)) if self.sums[:, -1, -1].sum() > SPAN else []

    def held_out_errors(self, given: Ints, rest: Ints) -> tuple[Floats, Floats]:
        """The RMS error of predicting `rest` from `given` in blocks left out of the fit, and its
        degrees of freedom, which are few where the blocks disagree (Satterthwaite).
        """
        squares = np.empty((len(self.sums), len(rest)))
        for block, sums in enumerate(self.sums):
            mean, cov = self.moments(block, ridge=1e-9)
            slopes = np.linalg.solve(cov[np.ix_(given, given)], cov[np.ix_(given, rest)])
            weights = np.zeros((len(sums), len(rest)))
            weights[rest, np.arange(len(rest))], weights[given] = 1, -slopes
            weights[-1] = -mean @ weights[:-1]
            squares[block] = np.abs((weights * (sums @ weights)).sum(axis=0)) / sums[-1, -1]
        square = squares.mean(axis=0)
        freedom = 2 * len(squares) * square**2 / (squares.var(axis=0, ddof=1) + 1e-100)
        return np.sqrt(square) * self.scale[rest], np.clip(freedom, len(squares) - 1, 1e6)

    def drift_limits(self, blocks: list[Floats], robust: bool) -> Floats:
        """(3, d): how far a median may lie from what the others imply, and from the mean, in
        standard deviations; and for how many spans it may be mildly far from what they imply.

        Each is twice the most seen in any held-out block; or with `robust`, in a typical block,
        since a drift may be under way in some.
        """
        most = []
        for block, values in enumerate(blocks):
            mean, cov = self.moments(block)
            centred = self.medians(values[: len(values) // SPAN * SPAN]) - mean
            sizes = np.abs(
                [residuals_given_rest(centred, np.linalg.inv(cov)), np.nan_to_num(centred)]
            )
            count = np.cumsum(sizes[0] > _MILD, axis=0)
            spells = count - np.maximum.accumulate(count * (sizes[0] <= _MILD), axis=0)
            most.append(np.max([*sizes, spells], axis=1, initial=0))
        least = _MILD if len(blocks[0]) >= 2 * SPAN else 4.0
        limits = 2 * (np.median(most, axis=0) if robust else np.max(most, axis=0))
        return np.asarray(np.maximum(limits, [[least], [least], [_FEWEST_MILD_SPANS]]))

    def medians(self, values: Floats) -> Floats:
        """Each span's standardised median, or NaN where half of it is missing."""
        spans = np.sort(self.standardise(values).reshape(-1, SPAN, len(self.columns)), axis=1)
        counts = SPAN - np.isnan(spans).sum(axis=1, keepdims=True)
        middle = np.take_along_axis(spans, np.maximum(counts - 1, 0) // 2, axis=1)
        middle += np.take_along_axis(spans, counts // 2, axis=1)
        return np.asarray(np.where(counts > SPAN // 2, middle / 2, np.nan)[:, 0])

    def drift(self, values: Floats, limits: Floats) -> tuple[Floats, Floats]:
        """For each span and column: the evidence of drift, of which 1 in all makes a finding, and
        how far off the column is, in its own units.
        """
        mean, precision = self.gaussian
        centred = self.medians(values) - mean
        evidence, rest, spans = np.zeros_like(centred), centred.copy(), np.arange(len(centred))
        # One bad sensor distorts what is expected of the others, so only the worst is believed.
        for _ in range(_MOST_DRIFTING):
            sizes = np.abs(residuals_given_rest(rest[spans], precision)) * np.isfinite(limits[0])
            over = sizes.max(axis=1) > _MILD
            if not over.any():
                break
            spans, worst, size = spans[over], sizes.argmax(axis=1)[over], sizes.max(axis=1)[over]
            evidence[spans, worst] = np.where(size > limits[0, worst], 0.5, 1 / limits[2, worst])
            rest[spans, worst] = np.nan
        blamed = evidence > 0
        evidence[np.abs(centred) > limits[1]] = 0.5
        expected = np.where(blamed, filled(rest, 0 * mean, precision), 0)
        return evidence, (centred - expected) * self.scale


def sharing(labels: Ints) -> list[Ints]:
    """The positions of each label that occurs more than once."""
    unique, counts = np.unique(labels, return_counts=True)
    return [np.flatnonzero(labels == label) for label in unique[counts > 1]]


def residuals_given_rest(centred: Floats, precision: Floats) -> Floats:
    """Each cell's residual given the other cells of its row, in its standard deviations."""
    pulls = filled(centred, np.zeros(len(precision)), precision) @ precision
    return np.asarray(pulls / np.sqrt(precision.diagonal()))
