"""The one map-and-merge loop."""

import copy
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import tee
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from covary.errors import DataError, ParameterError
from covary.progress import track
from covary.tables import sources
from covary.tables.batches import Batch, Block, derived_batch
from covary.tables.cutting import block_rows, cut
from covary.tables.frames import frame_batch
from covary.tables.names import as_names, find, is_unnamed
from covary.tables.results import Gatherer, Replacement, paired
from covary.tables.selection import Selection
from covary.threads import thread_map
from covary.typing import FilePath, Floats, Ints, Name
lazy from covary.tables.files import write
lazy from covary.tables.frames.polars import aligned

type Overlap = tuple[int, int]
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
        self.source, schema = source, source.schema
        self.label_columns, self.time_column = schema.label_columns, schema.time_column
        self._selection = Selection(schema.columns, schema.time_column, schema.weight_column)
        self._rows = source.rows
        self._block_rows: int | None = None
        self._whole: Block | None = None

    @property
    def columns(self) -> tuple[Name, ...]:
        return self._selection.columns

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
        return self._selection.weighted

    @property
    def unnamed(self) -> bool:
        return is_unnamed(self.columns)

    @property
    def epsilon(self) -> Floats:
        """The relative rounding of each column as it is stored: coarser for float32."""
        return (self._whole or next(self.blocks())).cells.epsilon()

    def select(self, columns: Iterable[Name]) -> Self:
        """These columns, in this order."""
        available = (*self.source.schema.columns, *self._selection.added, *self.label_columns)
        positions = find(as_names(columns), available, "the table")
        return self._reading(columns=tuple(available[j] for j in positions))

    def with_weights(self, weights: Any) -> Self:
        """Rows count as often as their weights say. A named column stops being modelled."""
        if isinstance(weights, str | int):
            (name,) = self.select([weights]).columns
            columns = tuple(column for column in self.columns if column != name)
            return self._reading(columns=columns, weights=None, weight_column=name)
        try:
            weights = np.asarray(weights, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ParameterError(f"the weights must be numbers: {error}") from None
        if weights.shape != (self.rows,):
            raise ParameterError(
                f"the weights have shape {weights.shape}, but there are {self.rows} rows; "
                "give one weight for each row"
            )
        return self._reading(weights=weights, weight_column=None)

    def where_present(self, name: Name) -> Self:
        """Rows with a gap in this column, which must stay selected, get a weight of zero."""
        return self._reading(required=name)

    def with_times(self) -> Self:
        """Blocks carry their rows' times, which may be slow to read and which few passes need."""
        return self._reading(timed=True)

    def with_column(self, name: Name, values: Any) -> Self:
        """With one more modelled column, held in memory. Nothing is copied."""
        try:
            column = np.asarray(values, dtype=np.float64).reshape(self.rows)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name!r} must be one number for each row: {error}") from None
        added = self._selection.added | {name: column}
        return self._reading(columns=(*self.columns, name), added=added)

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
        return self._cut(self._pieces(self.source.batches(self._selection.wanted)), overlap)

    def map[T](self, function: Callable[[Block], T], overlap: Overlap = (0, 0)) -> Iterator[T]:
        """The function's result for each block, in row order."""
        return thread_map(function, self.blocks(overlap))

    def reduce[T](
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

    def scan[T](
        self, step: Callable[[T, Iterator[Block], int], tuple[T, NDArray[Any]]], state: T
    ) -> tuple[list[T], Any]:
        """For work that must take the rows in order: the state after each step, and a float a row.

        `step(state, blocks, rows)` leaves the state as it is, and returns the next one with the
        blocks' results. Here one step takes all the rows. With Dask each partition is a step.
        """
        state, results = step(state, self.blocks(), self.rows)
        return [state], results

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
            originals: Iterable[Batch] = (
                frame_batch(rows)  # Small ones, since each is copied a few times on its way out.
                for frame in file.batches(as_written=True)
                for rows in frame.iter_slices(self._block_size())
            )
            results = self.map(function, overlap)
        elif whole:
            originals = self.source.batches(None)
            order = next(iter(self.source.batches(None))).order
            results = iter([self._gathered(function, overlap, order)])
        else:
            originals, again = tee(self.source.batches(None))
            results = thread_map(function, self._cut(self._pieces(again), overlap))
        replacement = Replacement(
            self.columns if columns is None else tuple(columns), columns is None, changed
        )
        batches = (replacement.applied(*pair, whole) for pair in paired(originals, results))
        if out is None:
            return next(batches).concatenated(list(batches))
        write(aligned(batch.to_polars() for batch in batches), out, like=None if columns else file)
        return None

    def derive(
        self,
        function: Callable[[Block], tuple[Floats, Floats | None]],
        columns: Sequence[Name],
        overlap: Overlap = (0, 0),
    ) -> Table:
        """A new table of the function's (values, weights), computed now and kept."""
        batches = self.map(lambda block: derived_batch(*function(block), columns), overlap)
        single = self._only_block() is not None
        return Table(sources.in_memory(next(batches)) if single else sources.kept(batches))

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
        if not self.label_columns:
            return pl.DataFrame()
        batches = self.source.batches(self.label_columns)
        frames = (batch.to_polars(self.label_columns) for batch in batches)
        return pl.concat(frames, how="vertical_relaxed")

    def _reading(self, **changes: Any) -> Self:
        table = copy.copy(self)
        table._selection, table._whole = replace(self._selection, **changes), None
        return table

    def _gathered(
        self, function: Callable[[Block], NDArray[Any]], overlap: Overlap, order: Literal["C", "F"]
    ) -> NDArray[Any]:
        if (only := self._only_block()) is not None:
            return np.array(function(only), order=order)
        return deque(self.map(Gatherer(function, self.rows, order), overlap), maxlen=1).pop()

    def _only_block(self) -> Block | None:
        """The whole table, if it is small and in memory: a pass is then a single call.

        Any table that can be read in place is located just once, and kept for later passes.
        """
        if self._whole is None:
            batch = self.source.whole
            if batch is None or next(iter(batch.pieces())) is not batch:
                return None
            self._whole = self._selection.block_of(batch, 0)
        return self._whole if self._whole.cells.rows <= self._block_size() else None

    def _block_size(self) -> int:
        return self._block_rows or block_rows(self.source.rows, self.dim)

    def _pieces(self, batches: Iterable[Batch]) -> Iterator[Block]:
        start = 0
        for batch in batches:
            for piece in batch.pieces():
                yield self._selection.block_of(piece, start)
                start += piece.rows

    def _cut(self, pieces: Iterable[Block], overlap: Overlap) -> Iterator[Block]:
        size = self._block_size()
        blocks = cut(pieces, size, overlap, self.source.rows)
        if self._rows is not None and self._rows * self.dim < _FEWEST_TRACKED_CELLS:
            return blocks
        total = None if self._rows is None else -(-self._rows // size)
        return iter(track(blocks, "Passing over the rows", total))
