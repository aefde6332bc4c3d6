"""Averages with error bars."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from covary.bayes.intervals import interval_columns, tails_of
from covary.display import Displayed, Rows
from covary.errors import DataError, ParameterError
from covary.gaussian.arguments import numbers, require_amount
from covary.gaussian.marginals import Interval
from covary.moments import Moments
from covary.tables import Block, Table, as_table
from covary.typing import Data, Floats

_TRIAL_ROWS = 16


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
        """std / sqrt(n)"""
        return self.std / math.sqrt(self.count)

    def interval(self, level: float = 0.95) -> Interval:
        """mean +- z std / sqrt(n), which the central limit theorem makes right for large n."""
        reach = _central_reach(level, self.std) / math.sqrt(self.count)
        return Interval(*np.add(self.mean, [-reach, reach]).tolist())

    def hoeffding(self, bounds: tuple[float, float], level: float = 0.95) -> Interval:
        """mean +- (b - a) sqrt(log(2 / (1 - level)) / 2n): safe at any n for values in [a, b]."""
        reach = _hoeffding_reach(level, bounds) / math.sqrt(self.count)
        if not bounds[0] <= self.least <= self.greatest <= bounds[1]:
            raise ParameterError(
                f"the values run from {self.least:g} to {self.greatest:g}, outside the bounds "
                f"{bounds}; give bounds that every possible value keeps to"
            )
        return Interval(*np.add(self.mean, [-reach, reach]).clip(*bounds).tolist())

    def _summary(self) -> tuple[str, Rows]:
        columns = {"mean": [self.mean], **interval_columns(self)}
        return f"Estimate from {self.count:,} values", columns


@dataclass(frozen=True)
class _Tally:
    moments: Moments
    least: float
    greatest: float

    def __add__(self, other: _Tally) -> _Tally:
        ends = min(self.least, other.least), max(self.greatest, other.greatest)
        return _Tally(self.moments + other.moments, *ends)


def expectation(data: Data, function: Callable[[Any], Any] | None = None) -> Estimate:
    """E[f(X)], estimated by the average of f over the rows.

    `function` gives one number for a row, which is itself a number if there is one column. It is
    far quicker if it also takes an array of many rows. Without it, the single column is averaged.
    """
    table = as_table(data)
    if function is None and table.dim > 1:
        raise ParameterError("give one column, or a function that returns one number for each row")
    of_rows = np.asarray if function is None else _for_many_rows(function, table)

    def tally(block: Block) -> _Tally:
        values = numbers(of_rows(_arguments(block.values)), "function's value")
        if values.shape != (block.cells.rows,):
            raise ParameterError("pass a function that returns one number for each row")
        if np.isnan(block.values).any() or not np.isfinite(values).all():
            bad = (np.isnan(block.values).any(axis=1) | ~np.isfinite(values)).argmax()
            raise DataError(
                f"row {block.start + bad} has a gap, or its value is not finite; "
                "fill or remove it first"
            )
        moments = Moments.of_block(Block(values[:, None]), ["value"])
        return _Tally(moments, values.min(initial=np.inf), values.max(initial=-np.inf))

    total = table.reduce(tally)
    mean, count = float(total.moments.mean[0]), total.moments.count
    std = math.inf if count == 1 else math.sqrt(total.moments.cov(ddof=1)[0, 0])
    return Estimate(mean, std, count, float(total.least), float(total.greatest))


def _arguments(rows: Floats) -> Floats:
    """A copy, which the user's function is free to change."""
    return np.array(rows[:, 0] if rows.shape[1] == 1 else rows)


def _for_many_rows(function: Callable[[Any], Any], table: Table) -> Callable[[Floats], Any]:
    """The function itself, if a trial shows that it treats each of many rows as it treats one.

    The right shape proves nothing: `row @ w / norm(row)` has it too, with the wrong values.
    """

    def row_by_row(rows: Floats) -> list[Any]:
        return [function(row) for row in rows]

    def in_batches_of_one(rows: Floats) -> Any:
        return np.concatenate([function(row[None]) for row in rows])

    trial = next(table.blocks()).values[:_TRIAL_ROWS]
    together, alone = _attempt(function, trial), _attempt(row_by_row, trial)
    if together is None:
        return row_by_row
    expected = _attempt(in_batches_of_one, trial) if alone is None else alone
    rounding = 1e-9 * np.fmax.reduce(np.abs(together), initial=0)
    if expected is not None and not (np.abs(together - expected) > rounding).any():
        return function
    if alone is None or table.dim == 1:
        raise ParameterError("the function's value for a row must depend on that row alone")
    return row_by_row


def _attempt(function: Callable[[Floats], Any], rows: Floats) -> Floats | None:
    """One number for each row, or None if the function does not give that."""
    try:
        values = np.asarray(function(_arguments(rows)), dtype=float)
    except TypeError, ValueError, IndexError, AttributeError:
        return None
    return values if values.shape == (len(rows),) else None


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
    if std is not None and bounds is None:
        require_amount(std, "std")
        reach = _central_reach(level, std)
    elif bounds is not None and std is None:
        reach = _hoeffding_reach(level, bounds)
    else:
        raise ParameterError("give either std (central limit) or bounds (Hoeffding)")
    require_amount(accuracy, "accuracy")
    if accuracy <= 1e-100 * reach:
        raise ParameterError(f"the accuracy is {accuracy!r}; give a positive one, within reach")
    return max(math.ceil((reach / accuracy) ** 2), 1)


def _central_reach(level: float, std: float) -> float:
    """An interval's half-width, times sqrt(n)."""
    return float(-ndtri(tails_of(level)[0]) * std)


def _hoeffding_reach(level: float, bounds: tuple[float, float]) -> float:
    ends = numbers(bounds, "bounds")
    if ends.shape != (2,) or not -np.inf < ends[0] <= ends[1] < np.inf:
        raise ParameterError(f"the bounds are {bounds!r}; give (least, greatest), both finite")
    return float(ends[1] - ends[0]) * math.sqrt(-math.log(tails_of(level)[0]) / 2)
