"""One pass that describes each column: its range, its gaps, and a sample for the quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.plot.places import extent
from covary.reporting.clock import Clock
from covary.reporting.wording import number
from covary.tables import Block, Table
from covary.typing import Floats, Ints, Name

SAMPLE_CELLS = 2_000_000
PERIODS = 240
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Survey:
    """Arrays have an entry for each column, NaN where a column has no readings."""

    columns: tuple[Name, ...]
    gaps: Ints
    empty_rows: int
    lowest: Floats
    highest: Floats
    sample: Floats
    """All the rows of a small table; else a random choice of them."""
    quantiles: Floats
    missing: Floats
    """The share of cells missing in each of up to `PERIODS` equal periods."""

    @property
    def median(self) -> Floats:
        return np.asarray(self.quantiles[2])

    @cached_property
    def spread(self) -> Floats:
        """The width of the central 90% of readings, or of all where that is none."""
        central = self.quantiles[-1] - self.quantiles[0]
        return np.where(central > 0, central, self.highest - self.lowest)

    @cached_property
    def varying(self) -> list[Name]:
        return [self.columns[column] for column in np.flatnonzero(self.highest > self.lowest)]

    def furthest(self, row: Floats) -> list[int]:
        """The columns in which a row is off the median, furthest first."""
        distance = np.abs(row - self.median) / np.where(self.spread > 0, self.spread, np.nan)
        return [int(column) for column in np.argsort(-distance) if distance[column] > 0]

    def reading(self, column: int, value: float, change: float = 0) -> str:
        """A value of a column, with decimals enough for its spread and to show a `change`."""
        scales = [scale for scale in (self.spread[column], 30 * abs(change)) if scale > 0]
        return number(value, min(scales, default=None))


class _Tally(NamedTuple):
    rows: Ints
    """How many lie in each period."""
    gaps: Ints
    """For each period and column."""
    empty_rows: int
    lowest: Floats
    highest: Floats
    sample: list[Floats]

    def merged(self, other: _Tally) -> _Tally:
        return _Tally(
            self.rows + other.rows,
            self.gaps + other.gaps,
            self.empty_rows + other.empty_rows,
            np.fmin(self.lowest, other.lowest),
            np.fmax(self.highest, other.highest),
            self.sample + other.sample,
        )


def survey(table: Table, clock: Clock) -> Survey:
    periods = min(PERIODS, table.rows)
    along = (clock.places - clock.places[0]) / extent(clock.places)
    period_of_turn = np.rint(along * (periods - 1)).astype(np.uint8)
    period_of_row = period_of_turn[clock.turns(np.arange(table.rows))]

    size = min(table.rows, SAMPLE_CELLS // table.dim)
    # Evenly spaced rows could keep time with a daily cycle.
    sampled = np.sort(np.random.default_rng(0).choice(table.rows, size, replace=False))

    def tally(block: Block) -> _Tally:
        columns = block.values.T
        period = period_of_row[block.start : block.start + block.cells.rows]
        column, row = np.divmod(np.flatnonzero(np.isnan(columns)), max(len(period), 1))
        gaps = np.bincount(column + table.dim * period[row].astype(int), None, periods * table.dim)
        return _Tally(
            np.bincount(period, minlength=periods),
            gaps.reshape(periods, table.dim),
            int(np.count_nonzero(np.bincount(row) == table.dim)),
            np.fmin.reduce(columns, axis=1, initial=np.nan),
            np.fmax.reduce(columns, axis=1, initial=np.nan),
            [_picked(block, sampled)],
        )

    total = table.reduce(tally, _Tally.merged)
    sample = np.concatenate(total.sample)
    return Survey(
        columns=table.columns,
        gaps=total.gaps.sum(axis=0),
        empty_rows=total.empty_rows,
        lowest=total.lowest,
        highest=total.highest,
        sample=sample,
        quantiles=_quantiles(sample, QUANTILES),
        missing=total.gaps / np.where(total.rows > 0, total.rows, np.nan)[:, None],
    )


def rows_at(table: Table, rows: Ints) -> Floats:
    """The values of these rows, in this order, from one pass."""
    wanted, back = np.unique(rows, return_inverse=True)
    return np.asarray(np.concatenate(list(table.map(lambda block: _picked(block, wanted))))[back])


def _picked(block: Block, wanted: Ints) -> Floats:
    """The values of those of the `wanted` rows, which are sorted, that lie in this block."""
    first, last = np.searchsorted(wanted, [block.start, block.start + block.cells.rows])
    if first == last:
        return np.empty((0, block.cells.dim))
    return block.values[wanted[first:last] - block.start]


def _quantiles(values: Floats, shares: Sequence[float]) -> Floats:
    """Like `np.nanquantile` down the columns, which is many times slower where there are gaps."""
    ordered = np.array(values.T, order="C")
    ordered.sort()
    places = np.outer(shares, np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0))
    below, above = (
        ordered[np.arange(len(ordered)), rounded(places).astype(int)]
        for rounded in (np.floor, np.ceil)
    )
    return np.asarray(below + (above - below) * (places % 1))
