"""Getting any input into a stream: matched by name, in time order, a bounded piece at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from os import PathLike
from types import NoneType
from typing import Any

import numpy as np

from covary.errors import ColumnError
from covary.sensors.monitor.checking.rows import Rows
from covary.sensors.monitor.checking.stream import Stream
from covary.sensors.timeline import in_time_order, microseconds
from covary.tables import Block, Table, as_table, rows_for
from covary.tables.batches import NO_TIME
from covary.tables.conversion import package_of
from covary.typing import Data, Floats, Ints, Name

_PIECE_CELLS = 1 << 18
_FEWEST_PIECE_ROWS = 512
_PLAIN_CELLS = float, int, np.number, datetime, NoneType
_LABEL = object()  # Stands for a pandas row's label, which may be its time.


def feed(stream: Stream, data: Data) -> tuple[Stream, Floats, list[int]]:
    """The stream after the rows, their scores in the order given, and the columns they lack."""
    first, dim = stream.rows, len(stream.columns)
    size = max(_PIECE_CELLS // len(stream.model.detector.mean), _FEWEST_PIECE_ROWS)
    if few := _few_rows(data, stream.columns, size):
        values, times = few
        rows = Rows(values, np.arange(first, first + len(values)), times)
        return stream, stream.score(rows), []
    table, present = _without_excluded(*_matched(data, stream.columns))
    # A reader keeps an empty column only as a label.
    there = {
        j for j, name in zip(present, table.columns, strict=True) if name not in table.label_columns
    }
    table, order = in_time_order(table)

    def pieces(blocks: Iterator[Block]) -> Iterator[Rows]:
        for block in blocks:
            for low in range(0, block.cells.rows, size):
                piece = block.between(low, min(low + size, block.cells.rows))
                values = piece.values
                if len(present) < dim:
                    values = np.full((len(values), dim), np.nan)
                    values[:, present] = piece.values
                turns = np.arange(piece.start, piece.start + len(values))
                positions = first + (turns if order is None else order[turns])
                yield Rows(values, positions, piece.times)

    def step(before: Stream, blocks: Iterator[Block], rows: int) -> tuple[Stream, Floats]:
        after, score, done = before.continued(before.alarms.limit), np.empty(rows), 0
        for scores in after.score_all(pieces(blocks)):
            turns = slice(done, done := done + len(scores))
            score[turns if order is None else order[turns]] = scores
        return after, score

    streams, score = table.with_times().scan(step, stream)
    return Stream.joined(streams), score, sorted({*range(dim)} - there)


def _few_rows(data: Data, columns: Sequence[Name], most: int) -> tuple[Floats, Ints] | None:
    """The values and times of rows that need no matching. A live row cannot afford a `Table`."""
    dim = len(columns)
    if type(data) is np.ndarray:
        if data.dtype.kind not in "fi" or data.shape[-1:] != (dim,) or data.ndim > 2:
            return None
        values = data.reshape(-1, dim)
        return (values, np.full(len(values), NO_TIME)) if 0 < len(values) <= most else None
    if (row := _one_row(data, columns)) is None:
        return None
    try:
        cells = np.fromiter(map(row.__getitem__, columns), float, dim)
    except KeyError, TypeError, ValueError, OverflowError:
        return None
    # A missing time in pandas is a datetime that differs from itself.
    moments = [cell for cell in row.values() if isinstance(cell, datetime) and cell == cell]
    return cells[None], np.array([microseconds(moments[0]) if moments else NO_TIME])


def _one_row(data: Data, columns: Sequence[Name]) -> dict[Any, Any] | None:
    """The cells by name, if the data are a single row of numbers and times."""
    if type(data) is dict:
        return data
    package, shape = package_of(data), list(getattr(data, "shape", ()))
    if type(data) in (list, tuple) and len(data) == len(columns):
        names, cells = columns, data
    elif package == "polars" and len(shape) == 2 and shape[0] == 1:
        names, cells = data.columns, data.row(0)
    elif package == "pandas" and len(shape) == 2 and shape[0] == 1:
        names = [*data.columns.tolist(), _LABEL]
        cells = [*data.to_numpy()[0].tolist(), *data.index.tolist()]
    elif package == "pandas" and len(columns) > 1 and len(shape) == 1 and hasattr(data, "index"):
        names, cells = [*data.index.tolist(), _LABEL], [*data.tolist(), data.name]
    else:
        return None
    row = dict(zip(names, cells, strict=True))
    plain = all(issubclass(kind, _PLAIN_CELLS) for kind in set(map(type, cells)))
    return row if plain and len(row) == len(cells) else None


def _without_excluded(table: Table, present: list[int]) -> tuple[Table, list[int]]:
    """A file keeps the columns that the user left out as labels, where matching finds them."""
    if table.source.file is None or not (excluded := table.source.file.excluded):
        return table, present
    pairs = zip(table.columns, present, strict=True)
    if not (kept := {name: j for name, j in pairs if str(name) not in excluded}):
        raise ColumnError("all the monitor's columns are left out; check --columns and --exclude")
    return table.select(kept), list(kept.values())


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
