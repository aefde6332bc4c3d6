"""The one map-and-merge loop."""

import copy
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import tee
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from covary.errors import DataError, ParameterError
from covary.kernels.cells import Cells, Columns
from covary.progress import track
from covary.tables import sources
from covary.tables.batches import (
    NO_TIME,
    NOT_ASKED_FOR,
    WEIGHTS,
    ArrayBatch,
    Batch,
    Block,
    Schema,
    WeightedBatch,
)
from covary.tables.cutting import block_rows, cut
from covary.tables.frames import frame_batch
from covary.tables.names import as_names, find, is_unnamed
from covary.threads import thread_map
from covary.typing import FilePath, Floats, Ints, Name

T = TypeVar("T")
Overlap: TypeAlias = tuple[int, int]
"""How many of the rows before and after its own a block also holds."""

# A pass over fewer cells than this is over before progress could be shown.
_FEWEST_TRACKED_CELLS = 1 << 24


class Table:
    """Named float columns that can be passed over any number of times, in bounded memory.

    Blocks depend on the data alone, and results merge in row order, so an answer is the same for
    any number of threads.
    """

    lazy = False
    """Whether `per_row` and `rebuild` give Dask collections, to be computed later."""

    def __init__(self, source: sources.Source) -> None:
        self.source = source
        self.columns = source.schema.columns
        self.label_columns = source.schema.label_columns
        self.time_column = source.schema.time_column
        self._rows = source.rows
        self._weight_column: Name | None = None
        self._weights: Floats | None = None
        self._block_rows: int | None = None
        self._added: dict[Name, Floats] = {}
        self._timed = False
        self._required: Name | None = None
        self._whole: Block | None = None

    @property
    def dim(self) -> int:
        return len(self.columns)

    @property
    def rows(self) -> int:
        """The number of rows. Counting those of an iterator takes a pass."""
        if self._rows is None:
            self._rows = sum(batch.rows for batch in self.source.batches(self.columns[:1]))
        return self._rows

    @property
    def weighted(self) -> bool:
        return any(x is not None for x in (self._weights, self._weight_column, self._required))

    @property
    def unnamed(self) -> bool:
        return is_unnamed(self.columns)

    @property
    def epsilon(self) -> Floats:
        """The relative rounding of each column as it is stored: coarser for float32."""
        return (self._whole or next(self.blocks())).cells.epsilon()

    def select(self, columns: Iterable[Name]) -> Self:
        """These columns, in this order."""
        available = (*self.source.schema.columns, *self._added, *self.label_columns)
        table = self._variant()
        table.columns = tuple(available[j] for j in find(as_names(columns), available, "the table"))
        return table

    def with_weights(self, weights: Any) -> Self:
        """Rows count as often as their weights say. A named column stops being modelled."""
        table = self._variant()
        if isinstance(weights, str | int):
            (name,) = self.select([weights]).columns
            table._weights, table._weight_column = None, name
            table.columns = tuple(column for column in self.columns if column != name)
        else:
            try:
                table._weights, table._weight_column = np.asarray(weights, dtype=np.float64), None
            except (TypeError, ValueError) as error:
                raise ParameterError(f"the weights must be numbers: {error}") from None
            if table._weights.shape != (self.rows,):
                raise ParameterError(
                    f"the weights have shape {table._weights.shape}, but there are {self.rows} "
                    "rows; give one weight for each row"
                )
        return table

    def where_present(self, name: Name) -> Self:
        """Rows with a gap in this column, which must stay selected, get a weight of zero."""
        table = self._variant()
        table._required = name
        return table

    def with_times(self) -> Self:
        """Blocks carry their rows' times, which may be slow to read and which few passes need."""
        table = self._variant()
        table._timed = True
        return table

    def with_column(self, name: Name, values: Any) -> Self:
        """With one more modelled column, held in memory. Nothing is copied."""
        try:
            column = np.asarray(values, dtype=np.float64).reshape(self.rows)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name!r} must be one number for each row: {error}") from None
        table = self._variant()
        table.columns, table._added = (*self.columns, name), self._added | {name: column}
        return table

    def in_blocks_of(self, cells: int) -> Self:
        """The same table, cut into blocks of about this many cells."""
        table = copy.copy(self)
        table._block_rows = max(cells // self.dim, 1)
        return table

    def blocks(self, overlap: Overlap = (0, 0)) -> Iterator[Block]:
        """The blocks, in order. There is always at least one, though it may be empty."""
        if (only := self._only_block()) is not None:
            return iter([only])
        if self._whole is not None:
            return self._cut([self._whole], overlap)
        times = (self.time_column,) if self._timed and self.time_column is not None else ()
        weights = () if self._weight_column is None else (self._weight_column,)
        batches = self.source.batches((*self._stored, *times, *weights))
        return self._cut(self._pieces(batches), overlap)

    def map(self, function: Callable[[Block], T], overlap: Overlap = (0, 0)) -> Iterator[T]:
        """The function's result for each block, in row order."""
        return thread_map(function, self.blocks(overlap))

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = operator.add,
        overlap: Overlap = (0, 0),
    ) -> T:
        """The results of all blocks, merged. `merge` must be associative."""
        if (only := self._only_block()) is not None:
            return function(only)
        return reduce(merge, self.map(function, overlap))

    def per_row(
        self, function: Callable[[Block], NDArray[Any]], overlap: Overlap = (0, 0)
    ) -> NDArray[Any]:
        """One array, from a function that gives an entry or a row for each of a block's own."""
        if self._rows is None:
            return np.concatenate(list(self.map(function, overlap)))
        return self._gathered(function, overlap, "C")

    def _gathered(
        self, function: Callable[[Block], NDArray[Any]], overlap: Overlap, order: Literal["C", "F"]
    ) -> NDArray[Any]:
        """Each thread writes its results straight into one array, which the first one shapes."""
        if (only := self._only_block()) is not None:
            return np.array(function(only), order=order)
        whole: list[NDArray[Any]] = []
        lock = threading.Lock()

        def place(block: Block, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
            with lock:
                if not whole:
                    whole.append(np.empty((self.rows, *shape), dtype, order))
            return whole[0][block.start : block.start + block.own.stop - block.own.start]

        def write(block: Block) -> None:
            if order == "C":
                block.room = lambda width: place(block, (width,), np.float64)
            part, block.room = function(block), None
            place(block, part.shape[1:], part.dtype)[:] = part  # Free, if it is there already.

        for _ in self.map(write, overlap):
            pass
        return whole[0]

    def rebuild(
        self,
        function: Callable[[Block], Floats],
        columns: Sequence[Name] | None = None,
        out: FilePath | None = None,
        overlap: Overlap = (0, 0),
        changed: Ints | None = None,
    ) -> Any:
        """A table of the input's type, with its index and labels and the function's numbers.

        They overwrite this table's columns, or else go in new `columns` beside the labels. With
        `out`, the table streams to that file and None is returned. `changed` gives the positions
        of the only columns that may differ, so that the rest keep their types in every batch.
        """
        file = self.source.file
        whole = self.source.rows is not None and file is None
        if out is not None and file is not None:
            originals: Iterable[Batch] = map(frame_batch, file.batches(as_written=True))
            results = self.map(function, overlap)
        elif whole:
            originals = self.source.batches(None)
            order = next(iter(self.source.batches(None))).order
            results = iter([self._gathered(function, overlap, order)])
        else:
            originals, again = tee(self.source.batches(None))
            results = thread_map(function, self._cut(self._pieces(again), overlap))
        batches = (
            self._with_values(batch, values, columns, changed, whole)
            for batch, values in _paired(originals, results)
        )
        if out is None:
            return next(batches).concatenated(list(batches))
        from covary.tables.files import write

        write((batch.to_polars() for batch in batches), out, like=None if columns else file)
        return None

    def derive(
        self,
        function: Callable[[Block], tuple[Floats, Floats | None]],
        columns: Sequence[Name],
        overlap: Overlap = (0, 0),
    ) -> "Table":
        """A new table of the function's (values, weights), computed now and kept."""

        def batch(block: Block) -> Batch:
            values, weights = function(block)
            if weights is None:
                return ArrayBatch(values, columns)
            return WeightedBatch(values, columns, weights)

        table = Table(sources.kept(self.map(batch, overlap), Schema(tuple(columns))))
        if isinstance(next(iter(table.source.batches(None))), WeightedBatch):
            table._weight_column = WEIGHTS
        return table

    def to_numpy(self) -> Floats:
        """All the values, as one new array."""
        return np.asarray(self.per_row(lambda block: block.values))

    def times(self) -> Ints | None:
        """Each row's time in microseconds since 1970 (UTC, if it has a zone), or `NO_TIME`."""
        if self.time_column is None:
            return None
        batches = self.source.batches([self.time_column])
        return np.concatenate([batch.times(self.time_column) for batch in batches])

    def labels(self) -> Any:
        """The columns that label the rows, as a Polars frame."""
        import polars as pl

        if not self.label_columns:
            return pl.DataFrame()
        batches = self.source.batches(self.label_columns)
        frames = (batch.to_polars(self.label_columns) for batch in batches)
        return pl.concat(frames, how="vertical_relaxed")

    def block_of(self, batch: Batch, start: int) -> Block:
        """A whole batch as one block, given the position of its first row."""
        cells, weights = self._cells_of(batch, start), self._weights_of(batch, start)
        if self._required is not None:
            column = cells.take(np.array([self.columns.index(self._required)])).to_numpy()[:, 0]
            weights = np.where(np.isnan(column), 0.0, 1.0 if weights is None else weights)
        return Block(cells, weights, self._times_of(batch), start)

    def _cells_of(self, batch: Batch, start: int) -> Cells:
        stored = batch.cells(self._stored)
        if not self._added:
            return stored
        added = Columns.of(list(self._added.values())).between(start, start + batch.rows)
        position = {name: j for j, name in enumerate((*self._stored, *self._added))}
        return stored.beside(added).take(np.array([position[name] for name in self.columns]))

    def _weights_of(self, batch: Batch, start: int) -> Floats | None:
        if self._weight_column is not None:
            weights = batch.cells((self._weight_column,)).to_numpy()[:, 0]
        elif self._weights is not None:
            weights = self._weights[start : start + batch.rows]
        else:
            return None
        if len(weights) and not 0 <= weights.min() <= weights.max() < np.inf:
            row = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[0]
            raise DataError(
                f"the weight of row {start + row} is {weights[row]}; "
                "weights must be finite and not negative"
            )
        return weights

    def _with_values(
        self,
        batch: Batch,
        values: Floats,
        columns: Sequence[Name] | None,
        changed: Ints | None,
        whole: bool,
    ) -> Batch:
        names = self.columns if columns is None else tuple(columns)
        if changed is not None and not (whole or isinstance(batch, ArrayBatch)):
            values, names = values[:, changed], tuple(names[j] for j in changed)
        return batch.with_values(values, names, in_place=columns is None, whole=whole)

    @property
    def _stored(self) -> tuple[Name, ...]:
        """The columns that come from the source."""
        if not self._added:
            return self.columns
        return tuple(name for name in self.columns if name not in self._added)

    def _times_of(self, batch: Batch) -> Ints:
        if not self._timed:
            return NOT_ASKED_FOR
        if self.time_column is None:
            return np.broadcast_to(NO_TIME, batch.rows)
        return batch.times(self.time_column)

    def _variant(self) -> Self:
        """A copy that is about to get other columns or weights."""
        table = copy.copy(self)
        table._whole = None
        return table

    def _only_block(self) -> Block | None:
        """The whole table, if it is small and in memory: a pass is then a single call.

        Any table that can be read in place is located just once, and kept for later passes.
        """
        if self._whole is None:
            batch = self.source.whole
            if batch is None or next(iter(batch.pieces())) is not batch:
                return None
            self._whole = self.block_of(batch, 0)
        return self._whole if self._whole.cells.rows <= self._block_size() else None

    def _block_size(self) -> int:
        return self._block_rows or block_rows(self.source.rows, self.dim)

    def _pieces(self, batches: Iterable[Batch]) -> Iterator[Block]:
        start = 0
        for batch in batches:
            for piece in batch.pieces():
                yield self.block_of(piece, start)
                start += piece.rows

    def _cut(self, pieces: Iterable[Block], overlap: Overlap) -> Iterator[Block]:
        size = self._block_size()
        blocks = cut(pieces, size, overlap, self.source.rows)
        if self._rows is not None and self._rows * self.dim < _FEWEST_TRACKED_CELLS:
            return blocks
        total = None if self._rows is None else -(-self._rows // size)
        return iter(track(blocks, "Passing over the rows", total))


def _paired(batches: Iterable[Batch], results: Iterator[Floats]) -> Iterator[tuple[Batch, Floats]]:
    """Each batch with the results for its rows, which may have been cut in other places."""
    held = [next(results)]
    for batch in batches:
        while sum(map(len, held)) < batch.rows:
            held.append(next(results))
        values = held[0] if len(held) == 1 else np.concatenate(held)
        yield batch, values[: batch.rows]
        held = [values[batch.rows :]]
