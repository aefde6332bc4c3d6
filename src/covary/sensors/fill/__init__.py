"""Filling gaps from the other columns and the neighbouring rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.display import Displayed, Rows
from covary.errors import DataError, listed
from covary.sensors import timeline
from covary.sensors.fill.accuracy import Accuracy
from covary.sensors.fill.cells import FilledCells, write_cells
from covary.sensors.fill.filler import Filler
from covary.sensors.fill.survey import Survey
from covary.tables import Block, Table, as_table
from covary.typing import Bools, Data, FilePath, Floats, Ints

__all__ = ["Accuracy", "Filled", "fill", "fill_accuracy"]

STREAMED_CELLS = 1 << 17
"""A block is copied several times as it is filled, so small ones keep the peak memory low."""
NARROW = 64
"""With more columns, so small a block would have too few rows to be worth a call for each group."""


@dataclass(frozen=True, eq=False, repr=False)
class Filled(Displayed):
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

    def __post_init__(self) -> None:
        for array in (self.values, self.lower, self.upper, self.mask):
            if isinstance(array, np.ndarray):
                array.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Filled, tuple(vars(self).values())

    def __str__(self) -> str:
        gaps, rows = self.accuracy.gaps, " and the neighbouring rows" * self.accuracy.uses_time
        return (
            f"Filled {gaps.sum():,} cells in {np.count_nonzero(gaps):,} of {len(gaps):,} columns, "
            f"from the other columns{rows}. {self.accuracy}"
        )

    def _summary(self) -> tuple[str, Rows]:
        return str(self), self.accuracy.by_column()


def fill(data: Data, *, out: FilePath | None = None, cells_out: FilePath | None = None) -> Filled:
    """Replace each gap by its expected value, given the other columns and the neighbouring rows.

    Row order is used only if the rows depend on each other. The intervals are sized on known cells
    that were hidden in the shapes of the real gaps. A column with no negative value gets none.

    With `out` the filled table streams to that file, in bounded memory. `cells_out` is a file that
    lists the filled cells: row (counting from 0), column, value, lower and upper.
    """
    table = as_table(data).with_times()
    ordered, order = _in_time_order(table)
    survey = Survey.of(ordered)
    if empty := [table.columns[j] for j in np.flatnonzero(np.isnan(survey.low))]:
        raise DataError(f"there are no values to learn from in {listed(empty)}; leave them out")
    filler, cells = Filler.learn(ordered, survey)
    accuracy = filler.accuracy(table.columns)
    # All the fills are held at once, unless they can be made block by block as they are needed.
    streams = (out is not None or table.lazy) and order is None
    if cells is None and not streams:
        cells = FilledCells.gathered(ordered.map(filler, filler.overlap))
    if cells is not None and order is not None:
        cells = FilledCells.gathered([cells._replace(row=order[cells.row])])
    cells_of, overlap = (filler, filler.overlap) if cells is None else (cells.within, (0, 0))
    if cells is None and table.dim <= NARROW:
        table = table.in_blocks_of(STREAMED_CELLS + 2 * sum(overlap) * table.dim)

    def rebuilt(field: str) -> Any:
        def painted(block: Block) -> Floats:
            return cells_of(block).painted(block, field)

        return table.rebuild(painted, out=out, overlap=overlap, changed=np.flatnonzero(survey.gaps))

    if cells_out is not None:
        write_cells(table.map(cells_of, overlap), table.columns, cells_out)
    values = rebuilt("value")
    if out is not None:
        return Filled(None, None, None, None, accuracy)
    mask = table.per_row(lambda block: np.isnan(block.values))
    return Filled(values, rebuilt("lower"), rebuilt("upper"), mask, accuracy)


def fill_accuracy(data: Data) -> Accuracy:
    """The accuracy that `fill` would report, without filling. The table need not have gaps."""
    table, _ = _in_time_order(as_table(data).with_times())
    filler, _ = Filler.learn(table, Survey.of(table))
    return filler.accuracy(table.columns)


def _in_time_order(table: Table) -> tuple[Table, Ints | None]:
    """Sorted, unless the table is several series one below another, which sorting would mix."""
    ordered, order = timeline.in_time_order(table)
    if order is not None and (times := ordered.times()) is not None:
        repeats, steps_back = np.diff(times) == 0, np.diff(np.argsort(order)) < 0
        if repeats.mean() > 0.25 and steps_back.mean() < 0.1:
            return table, None
    return ordered, order
