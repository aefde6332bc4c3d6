"""Tables whose blocks are worked on by Dask. Only the map differs from a local table's."""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from dask.dataframe import from_delayed
lazy from dask.dataframe.utils import make_meta, meta_nonempty

from covary.errors import DataError, MissingExtraError
from covary.progress import track
from covary.tables import sources
from covary.tables.batches import Batch, Block, Schema, derived_batch
from covary.tables.cutting import block_rows, evenly
from covary.tables.results import Replacement
from covary.tables.table import Overlap, Table
from covary.threads import single_threaded_blas
from covary.typing import FilePath, Floats, Ints, Name
lazy from covary.tables.files import write

try:
    import dask
    import distributed
    from dask.task_spec import TaskRef

    from covary.tables.parts import Parts
except ImportError as error:
    raise MissingExtraError.of("dask") from error


WAVE = 16
"""How many partitions' results come back together, when every one of them is wanted."""
TABLE_WAVE = 4
"""The same, when the results are as large as the partitions."""
ATTEMPTS = 3
KEPT_CELLS = 1 << 24
"""Without workers that can spill to disk, a larger derived table is computed anew on each pass."""


class DaskTable(Table):
    """`parts` are batches of these `lengths`. `empty` is like them, and tells results' types."""

    def __init__(self, source: sources.Source, parts: Parts, lengths: Sequence[int], empty: Batch):
        super().__init__(source)
        self._parts, self._lengths, self._empty = parts, lengths, empty
        self._edges = [0, *accumulate(lengths)]
        self._rows = self._edges[-1]
        self._divisions: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, data: Any, as_batch: Callable[[Any], Batch]) -> Self:
        """From a Dask array, frame or series. Rows are counted if Dask does not know them."""
        if hasattr(data, "divisions"):
            data = data.optimize()  # This may join partitions, so it comes before the divisions.
            example, pieces = meta_nonempty(make_meta(data)), data.to_delayed(optimize_graph=False)
            lengths = None
        elif data.ndim in (1, 2):
            if np.isnan(data.shape[1:]).any():
                data = data.copy().compute_chunk_sizes()
            data = data.rechunk({1: -1}) if data.ndim == 2 else data
            example, pieces = np.zeros((1, *data.shape[1:]), data.dtype), data.to_delayed().ravel()
            lengths = None if np.isnan(data.shape[0]) else data.chunks[0]
        else:
            raise DataError(f"the data have shape {data.shape}; reshape them to rows x columns")
        parts = Parts.of(pieces).each(as_batch)
        lengths = lengths or parts.each(lambda batch: [batch.rows]).merged(operator.add)
        source = _pulled(parts, as_batch(example).schema())
        table = cls(source, parts, lengths, as_batch(example[:0]))
        table.lazy, table._divisions = True, getattr(data, "divisions", None)
        return table

    @classmethod
    def scattered(cls, file: Any) -> Self:
        """From a `files.DataFile`, whose numbers and times are sent to the workers to keep."""
        source, client = sources.from_file(file), distributed.get_client()
        names = [*file.columns, *([file.time_column] if file.time_column else [])]
        futures, lengths = [], []
        for batch in track(source.batches(names), "Sending rows to the workers"):
            futures.append(client.scatter(batch, hash=False))
            lengths.append(batch.rows)
        parts = Parts({future.key: future for future in futures}, [f.key for f in futures])
        return cls(source, parts, lengths, type(batch)(batch.to_polars().clear()))  # type: ignore[call-arg]

    def __copy__(self) -> Self:
        table = object.__new__(type(self))
        vars(table).update(vars(self))
        return table

    def __getstate__(self) -> dict[str, Any]:
        """A task may ask about the columns, but must not drag the rows along."""
        return vars(self) | {
            "source": _pulled(Parts({}, []), self.source.schema),
            "_parts": None,
        }

    @property
    def epsilon(self) -> Floats:
        return self._no_rows().cells.epsilon()

    def map[T](self, function: Callable[[Block], T], overlap: Overlap = (0, 0)) -> Iterator[T]:
        for results in self._apply(function, overlap, list).results(WAVE):
            yield from results

    def reduce[T](
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = operator.add,
        overlap: Overlap = (0, 0),
    ) -> T:
        total: T = self._apply(function, overlap, partial(reduce, merge)).merged(merge)
        return total

    def per_row(self, function: Callable[[Block], NDArray[Any]], overlap: Overlap = (0, 0)) -> Any:
        if not self.lazy:
            return np.concatenate(list(self.map(function, overlap)))
        results = self._apply(function, overlap, _stacked, keep_empty=True)
        return results.array(self._lengths, like=function(self._no_rows()))

    def scan[T](
        self, step: Callable[[T, Iterator[Block], int], tuple[T, NDArray[Any]]], state: T
    ) -> tuple[list[T], Any]:
        """The steps are started one by one, or Dask would load partitions far ahead of them."""

        def run(state: T, batch: Batch, start: int) -> tuple[T, NDArray[Any]]:
            with single_threaded_blas():
                return step(state, iter([self._selection.block_of(batch, start)]), batch.rows)

        states, outcomes = [], []
        for number in track(range(len(self._lengths)), "Passing over the partitions"):
            partition = self._parts.only([number])
            call = [[TaskRef(partition.keys[0]), self._edges[number]]]
            outcome = partition.then(partial(run, state), call).persisted()
            state = outcome.each(operator.itemgetter(0)).merged(operator.add)
            states.append(state)
            outcomes += outcome.delayed()
        results = Parts.of(outcomes).each(operator.itemgetter(1))
        array = results.array(self._lengths, like=np.empty(0))
        return states, array if self.lazy else array.compute()

    def rebuild(
        self,
        function: Callable[[Block], Floats],
        columns: Sequence[Name] | None = None,
        out: FilePath | None = None,
        overlap: Overlap = (0, 0),
        changed: Ints | None = None,
    ) -> Any:
        if not self.lazy:
            return super().rebuild(function, columns, out, overlap, changed)

        names = self.columns if columns is None else tuple(columns)
        replacement = Replacement(names, columns is None, changed)

        def rebuilt(batch: Batch, values: Floats) -> Any:
            batch = replacement.applied(batch, values, whole=False)
            return batch.concatenated([]) if out is None else batch.to_polars()

        results = self._apply(function, overlap, _stacked, keep_empty=True)
        pairs = zip(self._parts.keys, results.keys, strict=True)
        parts = results.then(rebuilt, (map(TaskRef, pair) for pair in pairs))
        if out is not None:  # The workers may not share this file system.
            return write(parts.results(TABLE_WAVE), out)
        like = rebuilt(self._empty, np.empty((0, len(names))))
        if self._divisions is None:
            return parts.array(self._lengths, like)
        return from_delayed(parts.delayed(), like, self._divisions, verify_meta=False)

    def derive(
        self,
        function: Callable[[Block], tuple[Floats, Floats | None]],
        columns: Sequence[Name],
        overlap: Overlap = (0, 0),
    ) -> Table:
        def batch(results: Iterable[tuple[Floats, Any]]) -> Batch:
            values, weights = zip(*results, strict=True)
            stacked = None if weights[0] is None else _stacked(weights)
            return derived_batch(_stacked(values), stacked, columns)

        parts = self._apply(function, overlap, batch)
        if _on_cluster() or self.rows * len(columns) <= KEPT_CELLS:
            parts = parts.persisted()
        shapes = parts.each(lambda part: [(part.rows, part.schema().weight_column)])
        lengths, weighted = zip(*shapes.merged(operator.add), strict=True)
        empty = batch([(np.empty((0, len(columns))), np.empty(0) if weighted[0] else None)])
        return DaskTable(_pulled(parts, empty.schema()), parts, lengths, empty)

    def times(self) -> Ints | None:
        if self.time_column is None:
            return None
        return _stacked(self.with_times().map(lambda block: block.times))

    def _apply(
        self,
        function: Callable[[Block], Any],
        overlap: Overlap,
        gather: Callable[[Iterator[Any]], Any],
        keep_empty: bool = False,
    ) -> Parts:
        """For each partition, the gathered results of its blocks."""
        size = block_rows(self.rows, self.dim)

        def run(batch: Batch, start: int, *borders: Block) -> Any:
            pieces = sorted(
                [self._selection.block_of(batch, start), *borders], key=lambda block: block.start
            )
            whole = reduce(Block.followed_by, pieces)
            first = start - whole.start
            blocks = list(evenly(whole, first, first + batch.rows, size, overlap))
            with single_threaded_blas():
                return gather(map(function, blocks or [whole]))

        borders, borders_of = self._borders(overlap)
        calls = [
            [TaskRef(key), start, *map(TaskRef, borders.keys[own])]
            for key, start, length, own in zip(
                self._parts.keys, self._edges[:-1], self._lengths, borders_of, strict=True
            )
            if length or keep_empty or not self.rows
        ]
        return borders.then(run, calls)

    def _borders(self, overlap: Overlap) -> tuple[Parts, list[slice]]:
        """The rows that partitions need from their neighbours, and which of them are whose."""

        def border(batch: Batch, start: int, low: int, high: int) -> Block:
            return self._selection.block_of(batch, start).between(max(low - start, 0), high - start)

        edges, keys = self._edges, self._parts.keys
        calls: list[list[Any]] = []
        borders_of = []
        for number, (start, stop) in enumerate(pairwise(edges)):
            low, high = max(start - overlap[0], 0), min(stop + overlap[1], self.rows)
            near = range(bisect_right(edges, low) - 1, bisect_left(edges, high))
            first = len(calls)
            calls += [
                [TaskRef(keys[other]), edges[other], low, min(high, edges[other + 1])]
                for other in near
                if other != number and self._lengths[number] and self._lengths[other]
            ]
            borders_of.append(slice(first, len(calls)))
        return self._parts.then(border, calls), borders_of

    def _no_rows(self) -> Block:
        return self._selection.block_of(self._empty, 0)


def run_on(address: str, job: Callable[[], None], *, repeatable: bool) -> None:
    """Run a job with this scheduler as the current one.

    Rows that were sent to a worker are lost if it dies, so the job then starts again.
    """
    with distributed.Client(address, timeout=10):
        for _ in range(ATTEMPTS if repeatable else 1):
            with suppress(CancelledError):
                return job()
    raise DataError(f"workers of {address} died with rows on them; see their logs, and run again")


def _pulled(parts: Parts, schema: Schema) -> sources.Source:
    """For work that must go through the rows in order: the partitions come here one by one."""
    return sources.Source(schema, lambda _: parts.results(1))


def _on_cluster() -> bool:
    return isinstance(getattr(dask.base.get_scheduler(), "__self__", None), distributed.Client)


def _stacked(arrays: Iterable[Any]) -> NDArray[Any]:
    return np.concatenate(list(arrays))
