"""One pass that describes each column: its range, its gaps, and a sample for the quantiles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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

    table: Table
    clock: Clock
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

    @property
    def varying(self) -> list[Name]:
        return [self.table.columns[column] for column in np.flatnonzero(self.highest > self.lowest)]

    def furthest(self, row: Floats) -> list[int]:
        """The columns in which a row is off the median, furthest first."""
        distance = np.abs(row - self.median) / np.where(self.spread > 0, self.spread, np.nan)
        return [int(column) for column in np.argsort(-distance) if distance[column] > 0]

    def reading(self, column: int, value: float, change: float = 0) -> str:
        """A value of a column, with decimals enough for its spread and to show a `change`."""
        return number(value, np.fmin(self.spread[column] or np.nan, 30 * abs(change) or np.nan))


def survey(table: Table) -> Survey:
    clock = Clock(table)
    periods = min(PERIODS, table.rows)
    start, length = clock.places[0], clock.places[-1] - clock.places[0]

    def tally(block: Block) -> tuple[Floats, Floats, Floats, int]:
        absent = np.isnan(block.values)
        places = clock.places[clock.turns(block.start + np.arange(len(absent)))]
        period = np.rint((places - start) / (length or 1) * (periods - 1)).astype(np.int64)
        rows, columns = np.nonzero(absent)
        counts = np.zeros((periods, table.dim + 1))
        np.add.at(counts, (period[rows], columns), 1)
        counts[:, -1] = np.bincount(period, minlength=periods)
        low, high = (edge.reduce(block.values, initial=np.nan) for edge in (np.fmin, np.fmax))
        return counts, low, high, int(absent.all(axis=1).sum())

    counts, lowest, highest, empty_rows = table.reduce(
        tally, lambda a, b: (a[0] + b[0], np.fmin(a[1], b[1]), np.fmax(a[2], b[2]), a[3] + b[3])
    )
    sample = rows_at(table, random_rows(table.rows, max(SAMPLE_CELLS // table.dim, 500)))
    quantiles = np.full((len(QUANTILES), table.dim), np.nan)
    for column, values in enumerate(sample.T):
        if len(present := values[~np.isnan(values)]):
            quantiles[:, column] = np.quantile(present, QUANTILES)
    gaps, rows = counts[:, :-1], counts[:, -1:]
    missing = gaps / np.where(rows > 0, rows, np.nan)
    totals = gaps.sum(axis=0).astype(np.int64)
    return Survey(table, clock, totals, empty_rows, lowest, highest, sample, quantiles, missing)


def random_rows(rows: int, most: int) -> Ints:
    """At most `most` positions, in order. Evenly spaced ones could keep time with a cycle."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def rows_at(table: Table, rows: Ints) -> Floats:
    """The values of these rows, in this order, from one pass."""
    wanted, back = np.unique(rows, return_inverse=True)

    def pick(block: Block) -> Floats:
        first, last = np.searchsorted(wanted, [block.start, block.start + len(block.values)])
        return block.values[wanted[first:last] - block.start]

    return np.asarray(np.concatenate(list(table.map(pick)))[back])
