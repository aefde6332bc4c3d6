"""Averages with error bars."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from covary.bayes.common import tails_of, with_interval
from covary.display import Displayed, Rows
from covary.errors import DataError, ParameterError
from covary.moments import Moments
from covary.tables import Block, as_table
from covary.typing import Data, Floats

_Tally = tuple[Moments, float, float]


@dataclass(frozen=True)
class Estimate(Displayed):
    """The average of `count` independent values, and their standard deviation (divisor n - 1)."""

    mean: float
    std: float
    count: int
    least: float
    greatest: float

    @property
    def standard_error(self) -> float:
        return self.std / math.sqrt(self.count)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """mean +- z std / sqrt(n), which the central limit theorem makes right for large n."""
        reach = _reach(level, self.std, None) / math.sqrt(self.count)
        return self.mean - reach, self.mean + reach

    def hoeffding(self, bounds: tuple[float, float], level: float = 0.95) -> tuple[float, float]:
        """mean +- (b - a) sqrt(log(2 / (1 - level)) / 2n): safe at any n for values in [a, b]."""
        if not bounds[0] <= self.least <= self.greatest <= bounds[1]:
            raise ParameterError(
                f"the values run from {self.least:g} to {self.greatest:g}, outside the bounds "
                f"{bounds}; give bounds that every possible value keeps to"
            )
        reach = _reach(level, None, bounds) / math.sqrt(self.count)
        return max(self.mean - reach, bounds[0]), min(self.mean + reach, bounds[1])

    def _summary(self) -> tuple[str, Rows]:
        return f"Estimate from {self.count:,} values", with_interval({"mean": [self.mean]}, self)


def expectation(data: Data, function: Callable[[Floats], ArrayLike] | None = None) -> Estimate:
    """E[f(X)], estimated by the average of f over the rows.

    `function` is given arrays of many rows (1-D if there is one column), and returns one number
    for each. Without it, the single column is averaged.
    """
    table = as_table(data)

    def tally(block: Block) -> _Tally:
        rows = block.values[:, 0] if table.dim == 1 else block.values
        values = np.asarray(rows if function is None else function(rows.copy()), dtype=float)
        if values.shape != (len(rows),):
            raise ParameterError(
                f"{len(rows)} rows gave values of shape {values.shape}; "
                "pass a function that returns one number for each row"
            )
        if (bad := np.flatnonzero(np.isnan(block.values).any(axis=1) | ~np.isfinite(values))).size:
            raise DataError(
                f"row {block.start + bad[0]} has a gap, or its value is not finite; "
                "fill or remove it first"
            )
        moments = Moments.of_block(Block(values[:, None]), ["value"])
        return moments, values.min(initial=np.inf), values.max(initial=-np.inf)

    def merge(first: _Tally, second: _Tally) -> _Tally:
        return first[0] + second[0], min(first[1], second[1]), max(first[2], second[2])

    moments, least, greatest = table.reduce(tally, merge)
    std = math.inf if moments.count == 1 else math.sqrt(moments.cov(ddof=1)[0, 0])
    return Estimate(float(moments.mean[0]), std, moments.count, float(least), float(greatest))


def sample_size(
    accuracy: float,
    level: float = 0.95,
    *,
    std: float | None = None,
    bounds: tuple[float, float] | None = None,
) -> int:
    """The fewest values whose average is within `accuracy` of the truth with probability `level`.

    By the central limit theorem given their `std`, or by Hoeffding's inequality given `bounds`.
    """
    if (std is None) == (bounds is None):
        raise ParameterError("give either std (central limit) or bounds (Hoeffding)")
    reach = _reach(level, std, bounds)
    if not (accuracy > 0 and 0 <= reach < math.inf):
        raise ParameterError("give a positive accuracy, and a finite std >= 0 or bounds in order")
    return max(math.ceil((reach / accuracy) ** 2), 1)


def _reach(level: float, std: float | None, bounds: tuple[float, float] | None) -> float:
    """An interval's half-width, times sqrt(n)."""
    tail = tails_of(level)[0]
    if bounds is None:
        return float(-ndtri(tail) * std)
    return (bounds[1] - bounds[0]) * math.sqrt(-math.log(tail) / 2)
