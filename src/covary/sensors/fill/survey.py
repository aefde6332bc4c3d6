"""What one pass over all the rows finds out about each column."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from covary.errors import DataError
from covary.sensors.fill.readings import clock_of
from covary.tables import Block, Table
from covary.typing import Bools, Floats, Ints

LONG_GAP_SHARE = 0.1
"""Of the rows. Too few gaps of this length can be hidden to learn from them."""
SHORTEST_LONG_GAP = 24


class Ends(NamedTuple):
    """The readings just before and just after long gaps. Each column's are in row order."""

    column: Ints
    position: Ints
    clock: Ints
    value: Floats

    def select(self, columns: Ints) -> Ends:
        """Those of some ascending columns, which are then numbered from 0."""
        chosen = np.isin(self.column, columns)
        column, *rest = (field[chosen] for field in self)
        return Ends._make([np.searchsorted(columns, column), *rest])


@dataclass(frozen=True)
class Survey:
    """Each column's count of gaps, its extremes, and a row in which it is highest."""

    gaps: Ints
    low: Floats
    high: Floats
    peak: Ints
    ends: Ends
    long_gap: int
    """The number of rows from which a gap is long."""

    @classmethod
    def of(cls, table: Table) -> Self:
        if not table.rows:
            raise DataError("the table is empty: it has no rows")
        length = min(max(int(LONG_GAP_SHARE * table.rows), SHORTEST_LONG_GAP), _reach(table.dim))
        return table.reduce(partial(cls._of_block, table, length), overlap=(length, length))

    @classmethod
    def _of_block(cls, table: Table, long_gap: int, block: Block) -> Self:
        columns = np.ascontiguousarray(block.values.T)  # NumPy is quickest along the last axis.
        own, missing = columns[:, block.own], np.isnan(columns)
        low, high = np.fmin.reduce(own, axis=1), np.fmax.reduce(own, axis=1)
        if np.isinf([low, high]).any():
            block.require_finite(table.columns)
        column, row = _beside_long_gaps(missing, long_gap, block.own)
        position = row + (block.start - block.own.start)
        clock = clock_of(block.times[row], position)
        return cls(
            gaps=_counts(missing[:, block.own]),
            low=low,
            high=high,
            peak=block.start + (own == high[:, None]).argmax(axis=1),
            ends=Ends(column, position, clock, columns[column, row]),
            long_gap=long_gap,
        )

    @property
    def varying(self) -> Bools:
        return self.low < self.high

    @property
    def tested(self) -> Bools:
        """The columns in which cells are hidden: those with gaps, or else all."""
        return self.gaps > 0 if self.gaps[self.varying].any() else self.varying

    @property
    def reach(self) -> int:
        return _reach(len(self.gaps))

    def __add__(self, later: Survey) -> Survey:
        low, high = np.fmin(self.low, later.low), np.fmax(self.high, later.high)
        peak = np.where(self.high == high, self.peak, later.peak)
        ends = Ends._make(map(np.concatenate, zip(self.ends, later.ends, strict=True)))
        return Survey(self.gaps + later.gaps, low, high, peak, ends, self.long_gap)


def _reach(dim: int) -> int:
    """The most rows that a fill looks along a table. The solver's memory goes with reach * d^2."""
    return 2048 if dim <= 45 else 1024


def _beside_long_gaps(missing: Bools, length: int, own: slice) -> tuple[Ints, Ints]:
    """The columns and rows of the own readings that touch a long gap. `missing` is (d, n)."""
    gappy = np.flatnonzero(_counts(missing) >= length)
    column, row = np.divmod(gap_edges(missing[gappy]), missing.shape[1] + 1)
    long = (row[1::2] - row[::2] >= length).repeat(2)
    row[::2] -= 1
    kept = long & (row >= own.start) & (row < own.stop)
    return gappy[column[kept]], row[kept]


def _counts(missing: Bools) -> Ints:
    """Along each line. NumPy counts a whole array several times faster than along an axis."""
    return np.fromiter(map(np.count_nonzero, missing), np.int64, len(missing))


def gap_edges(missing: Bools) -> Ints:
    """The start and the stop of each gap in turn, as flat positions in a (d, n + 1) array."""
    return np.flatnonzero(np.diff(missing, prepend=False, append=False))
