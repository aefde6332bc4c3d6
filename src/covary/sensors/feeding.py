"""Getting any input into a stream: matched by name, in time order, a bounded piece at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from os import PathLike

import numpy as np

from covary.errors import ColumnError
from covary.sensors.stream import Stream
from covary.sensors.timeline import in_time_order, microseconds
from covary.tables import Table, as_table, rows_for
from covary.typing import Data, Floats, Ints, Name

_PIECE_CELLS = 1 << 17


def feed(stream: Stream, data: Data) -> tuple[Floats, list[int]]:
    """The rows' scores, in the order given, and the positions of the columns that they lack."""
    if few := _few_rows(data, stream.columns):
        first, count = stream.rows, len(few[0])
        return stream.advance(*few, first if count == 1 else np.arange(first, first + count)), []
    table, present = _matched(data, stream.columns)
    # A reader keeps an empty column only as a label.
    there = {
        j for j, name in zip(present, table.columns, strict=True) if name not in table.label_columns
    }
    table, order = in_time_order(table)
    score, first, dim = np.empty(table.rows), stream.rows, len(stream.columns)
    size = max(_PIECE_CELLS // len(stream.model.detector.mean), 512)
    for block in table.blocks():
        for low in range(0, block.cells.rows, size):
            piece = block.between(low, min(low + size, block.cells.rows))
            values = piece.values
            if len(present) < dim:
                values = np.full((len(values), dim), np.nan)
                values[:, present] = piece.values
            rows = np.arange(piece.start, piece.start + len(values))
            rows = rows if order is None else order[rows]
            score[rows] = stream.advance(values, piece.times, first + rows)
    return score, sorted({*range(dim)} - there)


def _few_rows(data: Data, columns: Sequence[Name]) -> tuple[Floats, Ints | None] | None:
    """The values and times of rows that need no matching. A live row cannot afford a `Table`."""
    dim, times = len(columns), None
    if type(data) is dict:
        moments = [cell for cell in data.values() if isinstance(cell, datetime) and cell == cell]
        times = np.array([microseconds(moments[0])]) if moments else None
        try:
            data = np.fromiter(map(data.__getitem__, columns), float, dim)
        except (KeyError, TypeError, ValueError):
            return None
    if type(data) is not np.ndarray or data.dtype.kind not in "fi" or data.size > _PIECE_CELLS:
        return None
    return (data.reshape(-1, dim), times) if data.shape[-1:] == (dim,) and data.ndim < 3 else None


def _matched(data: Data, columns: tuple[Name, ...]) -> tuple[Table, list[int]]:
    """A table of those of the columns that the data have, and their positions."""
    if isinstance(data, Iterator | str | PathLike):  # These should be opened only once.
        data = as_table(data)
    try:
        return rows_for(data, columns)[0], list(range(len(columns)))
    except ColumnError:
        table, present = as_table(data), []
        for j, name in enumerate(columns):
            with suppress(ColumnError):
                table.select([name])
                present.append(j)
        if table.unnamed or not present:
            raise
        return table.select(columns[j] for j in present), present
