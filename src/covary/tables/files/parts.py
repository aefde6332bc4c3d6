"""A run of a file's rows, before any decision about its columns."""

from dataclasses import dataclass

import polars as pl

from covary.typing import Ints


@dataclass(frozen=True)
class Part:
    cells: pl.DataFrame
    """In a text file, a column is Float64 if its cells here are plain numbers, and else String."""
    lines: Ints | range
    place: str
    """What stands before a line's number in a message: "rooms.csv, line"."""

    def where(self, row: int) -> str:
        return f"{self.place} {self.lines[row]}"
