"""The filled cells of a table, as a list."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl

from covary.tables import Block
from covary.typing import FilePath, Floats, Ints, Name
lazy from covary.tables.files import write


class FilledCells(NamedTuple):
    """Gaps in row order, with their fills and 95% intervals."""

    row: Ints
    column: Ints
    value: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def gathered(cls, parts: Iterable[FilledCells]) -> FilledCells:
        """From parts in any order."""
        nothing = cls(*np.empty((2, 0), np.int64), *np.empty((3, 0)))
        cells = cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))
        keys = cells.row * (cells.column.max(initial=0) + 1) + cells.column
        if (keys[1:] > keys[:-1]).all():
            return cells
        return cells.take(np.argsort(keys, kind="stable"))

    def take(self, index: Any) -> FilledCells:
        return FilledCells._make(field[index] for field in self)

    def within(self, block: Block) -> FilledCells:
        first, end = np.searchsorted(self.row, [block.start, block.start + block.cells.rows])
        return self.take(slice(first, end))

    def painted(self, block: Block, field: str) -> Floats:
        """The block's own rows, with this field in their gaps."""
        own = block.values[block.own]
        values = block.result(own.shape[1]) if own.flags.c_contiguous else np.empty_like(own)
        values[:] = own
        values[self.row - block.start, self.column] = getattr(self, field)
        return values


def write_cells(parts: Iterable[FilledCells], columns: Sequence[Name], path: FilePath) -> None:
    names = pl.Series(map(str, columns), dtype=pl.String)
    named = (cells._asdict() | {"column": names.gather(cells.column)} for cells in parts)
    write(map(pl.DataFrame, named), path)
