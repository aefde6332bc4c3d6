"""Rows on their way through a check, and the stretches of them that get reported."""

from typing import NamedTuple

from covary.typing import Floats, Ints


class Rows(NamedTuple):
    values: Floats
    """(n, columns)"""
    positions: Ints
    """Where each row stood in the tables as they were given, which may not be in time order."""
    times: Ints

    def between(self, start: int, stop: int | None = None) -> Rows:
        return Rows(self.values[start:stop], self.positions[start:stop], self.times[start:stop])

    def stamp(self, row: int) -> tuple[int, int]:
        return self.positions.item(row), self.times.item(row)


class Extent(NamedTuple):
    """How many rows something took, and the position and time of the first and the last."""

    rows: int
    start_row: int
    start: int
    end_row: int
    end: int


class Run(NamedTuple):
    """A stretch of one column. `value` is what it read, or for drift how far off it was at most."""

    kind: str
    """A finding's kind, or "moved" for a constant that did not stay so."""
    column: int
    extent: Extent
    value: float = 0.0
