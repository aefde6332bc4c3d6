"""Runs of a file's rows, before any decision about its columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

from covary.tables.files.layout import Layout
from covary.tables.files.options import Options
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


class PartSource(Protocol):
    name: str
    paths: list[Path]
    options: Options
    notes: list[str]
    named: bool
    """Whether the columns have names. This and `layout` are known once a part has been read."""
    layout: Layout | None
    """That of the first file, if it is text or a workbook."""

    def parts(
        self, columns: Sequence[str] | None = None, verbatim: bool = False, start: int = 0
    ) -> Iterator[Part]:
        """Every row, perhaps with only these columns. `verbatim` keeps a text file's text.

        `start` passes over rows of a binary file that have been read before.
        """


class Recut:
    """Frames cut anew, because two passes over a file may cut it differently."""

    def __init__(self, frames: Iterator[pl.DataFrame]) -> None:
        self._frames, self._held = frames, next(frames)

    def take(self, count: int) -> pl.DataFrame:
        while self._held.width and len(self._held) < count:
            self._held = pl.concat([self._held, next(self._frames)], how="vertical_relaxed")
        taken, self._held = self._held[:count], self._held[count:]
        return taken
