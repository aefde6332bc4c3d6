"""Filling gaps from the other columns and the neighbouring rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.errors import DataError, listed
from covary.sensors import timeline
from covary.sensors.fill.accuracy import Accuracy
from covary.sensors.fill.filler import Cells, Filler, Survey
from covary.tables import Block, Table, as_table
from covary.threads import single_threaded_blas
from covary.typing import Bools, Data, FilePath, Floats, Ints

__all__ = ["Accuracy", "Filled", "fill", "fill_accuracy"]


@dataclass(frozen=True, eq=False, repr=False)
class Filled:
    """A table with its gaps filled.

    `values`, and the 95% bounds `lower` and `upper`, have the input's type, index and labels, and
    all three hold the observed cells unchanged. `mask` is True at the filled cells, with a column
    for each of `accuracy.columns`. All four are None if the table was streamed to a file.
    """

    values: Any
    lower: Any
    upper: Any
    mask: Bools | None
    accuracy: Accuracy

    def __str__(self) -> str:
        gaps, rows = self.accuracy.gaps, " and the neighbouring rows" * self.accuracy.uses_time
        return (
            f"Filled {gaps.sum():,} cells in {np.count_nonzero(gaps):,} of {len(gaps):,} columns, "
            f"from the other columns{rows}. {self.accuracy}"
        )

    def __repr__(self) -> str:
        return f"<Filled: {self}>"

    def _repr_html_(self) -> str:
        return f"<p>{self}</p>"


def fill(data: Data, *, out: FilePath | None = None, cells_out: FilePath | None = None) -> Filled:
    """Replace each gap by its expected value, given the other columns and the neighbouring rows.

    Row order is used only if the rows depend on each other. The intervals are sized on known cells
    that were hidden in the shapes of the real gaps. A column with no negative value gets none.

    With `out` the filled table streams to that file, in bounded memory. `cells_out` is a file that
    lists the filled cells: row (counting from 0), column, value, lower and upper.
    """
    table = as_table(data)
    ordered, order = _in_time_order(table)
    survey = Survey.of(ordered)
    if empty := [table.columns[j] for j in np.flatnonzero(np.isnan(survey.low))]:
        raise DataError(f"there are no values to learn from in {listed(empty)}; leave them out")
    filler = Filler(ordered, survey)
    with single_threaded_blas():
        if out is not None and order is None:
            table.rebuild(_painter(filler, "value"), out=out, overlap=filler.overlap)
            if cells_out is not None:
                _write_cells(table.map(filler, filler.overlap), table, cells_out)
            return Filled(None, None, None, None, filler.accuracy)
        cells = Cells.gathered(list(ordered.map(filler, filler.overlap)))
    if order is not None:
        cells = Cells.gathered([cells._replace(row=order[cells.row])])
    if cells_out is not None:
        _write_cells([cells], table, cells_out)
    # Columns without gaps are left alone, and so keep their types.
    changed = survey.gaps > 0 if survey.gaps.any() else np.arange(table.dim) == 0
    part = table.select(table.columns[j] for j in np.flatnonzero(changed))
    placed = cells._replace(column=np.cumsum(changed)[cells.column] - 1)

    def look_up(block: Block) -> Cells:
        own = slice(*np.searchsorted(cells.row, [block.start, block.start + block.cells.rows]))
        return placed.take(own)

    if out is not None:
        part.rebuild(_painter(look_up, "value"), out=out)
        return Filled(None, None, None, None, filler.accuracy)
    mask = np.zeros((table.rows, table.dim), bool)
    mask[cells.row, cells.column] = True
    mask.setflags(write=False)
    values, lower, upper = (part.rebuild(_painter(look_up, name)) for name in Cells._fields[2:])
    return Filled(values, lower, upper, mask, filler.accuracy)


def fill_accuracy(data: Data) -> Accuracy:
    """The accuracy that `fill` would report, without filling. The table need not have gaps."""
    table, _ = _in_time_order(as_table(data))
    return Filler(table, Survey.of(table)).accuracy


def _in_time_order(table: Table) -> tuple[Table, Ints | None]:
    """Sorted, unless the table is several series one below another, which sorting would mix."""
    ordered, order = timeline.in_time_order(table)
    if order is not None and (times := ordered.times()) is not None:
        stacked = (
            np.mean(np.diff(times) == 0) > 0.25 and np.mean(np.diff(np.argsort(order)) < 0) < 0.1
        )
        if stacked:
            return table, None
    return ordered, order


def _painter(cells_of: Callable[[Block], Cells], field: str) -> Callable[[Block], Floats]:
    def paint(block: Block) -> Floats:
        cells, values = cells_of(block), block.values[block.own].copy(order="K")
        values[cells.row - block.start, cells.column] = getattr(cells, field)
        return values

    return paint


def _write_cells(parts: Iterable[Cells], table: Table, path: FilePath) -> None:
    import polars as pl

    from covary.tables.files import write

    names = pl.Series(map(str, table.columns), dtype=pl.String)
    named = (cells._asdict() | {"column": names.gather(cells.column)} for cells in parts)
    write(map(pl.DataFrame, named), path)
