"""Tables whose blocks are worked on by Dask. Only the map differs from a local table's."""

import operator
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from covary.errors import DataError, MissingExtraError
from covary.progress import track
from covary.tables import sources
from covary.tables.batches import WEIGHTS, ArrayBatch, Batch, Block, Schema, WeightedBatch
from covary.tables.cutting import block_rows, evenly
from covary.tables.table import Overlap, Table
from covary.threads import single_threaded_blas
from covary.typing import FilePath, Floats, Ints, Name

try:
    import dask
    import distributed
    from cloudpickle import dumps
    from dask.delayed import Delayed
    from dask.optimization import cull
    from dask.task_spec import DataNode, Task, TaskRef
except ImportError as error:
    raise MissingExtraError.of("dask") from error

T = TypeVar("T")

FAN_IN = 8
"""How many results one task merges."""
INLINE_BYTES = 1 << 18
WAVE = 16
"""How many partitions' results come back together, when every one of them is wanted."""
KEPT_CELLS = 1 << 24
"""Without workers that can spill to disk, a larger derived table is computed anew on each pass."""


@dataclass(frozen=True)
class Parts:
    """A task graph, and the keys in it of one result for each partition, in row order."""

    graph: dict[Any, Any]
    keys: list[Any]

    @classmethod
    def of(cls, collections: Sequence[Any]) -> Self:
        graphs = {id(each.dask): each.dask for each in collections}.values()
        tasks = {key: task for graph in graphs for key, task in graph.items()}
        return cls(tasks, [each.key for each in collections])

    def then(self, function: Callable[..., Any], arguments: Iterable[Iterable[Any]]) -> "Parts":
        """A call for each list of arguments."""
        name = f"covary-{uuid.uuid4().hex}"
        # A large function is sent once. A small one goes with each task, which then has no other
        # input to draw it away from the worker that holds its rows.
        shared = {name: DataNode(name, function)} if len(dumps(function)) > INLINE_BYTES else {}
        call = (operator.call, TaskRef(name)) if shared else (function,)
        tasks = {(name, i): Task((name, i), *call, *each) for i, each in enumerate(arguments)}
        return Parts(self.graph | tasks | shared, list(tasks))

    def each(self, function: Callable[[Any], Any]) -> "Parts":
        return self.then(function, ([TaskRef(key)] for key in self.keys))

    def merged(self, merge: Callable[[T, T], T]) -> Any:
        parts = self
        while len(parts.keys) > 1:
            groups = (map(TaskRef, group) for group in _batched(parts.keys, FAN_IN))
            parts = parts.then(lambda *results: reduce(merge, results), groups)
        return Delayed(parts.keys[0], parts.graph).compute()

    def results(self, wave: int) -> Iterator[Any]:
        for keys in track(_batched(self.keys, wave), "Passing over the partitions"):
            needed = Parts(cull(self.graph, keys)[0], keys)
            yield from needed.each(lambda result: [result]).merged(operator.add)

    def delayed(self) -> list[Any]:
        return [Delayed(key, self.graph) for key in self.keys]


class DaskTable(Table):
    """`parts` are batches of these `lengths`. `empty` is like them, and tells results' types."""

    def __init__(self, source: sources.Source, parts: Parts, lengths: Sequence[int], empty: Batch):
        super().__init__(source)
        self._parts, self._empty, self._edges = parts, empty, np.cumsum([0, *lengths]).tolist()
        self._rows = self._edges[-1]
        self._divisions: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, data: Any, as_batch: Callable[[Any], Batch]) -> Self:
        """From a Dask array, frame or series. Rows are counted if Dask does not know them."""
        if hasattr(data, "divisions"):
            from dask.dataframe.utils import make_meta, meta_nonempty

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
        table = cls(
            _pulled(parts, as_batch(example).schema()), parts, lengths, as_batch(example[:0])
        )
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

    def map(self, function: Callable[[Block], T], overlap: Overlap = (0, 0)) -> Iterator[T]:
        for results in self._apply(function, overlap, list).results(WAVE):
            yield from results

    def reduce(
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
        return self._array(
            self._apply(function, overlap, _stacked, True), function(self._no_rows())
        )

    def rebuild(
        self,
        function: Callable[[Block], Floats],
        columns: Sequence[Name] | None = None,
        out: FilePath | None = None,
        overlap: Overlap = (0, 0),
    ) -> Any:
        if out is not None or not self.lazy:
            return super().rebuild(function, columns, out, overlap)
        names = self.columns if columns is None else tuple(columns)

        def rebuilt(batch: Batch, values: Floats) -> Any:
            return batch.with_values(values, names, columns is None, whole=False).concatenated([])

        results = self._apply(function, overlap, _stacked, True)
        pairs = zip(self._parts.keys, results.keys, strict=True)
        parts = results.then(rebuilt, (map(TaskRef, pair) for pair in pairs))
        like = rebuilt(self._empty, np.empty((0, len(names))))
        if self._divisions is None:
            return self._array(parts, like)
        from dask.dataframe import from_delayed

        return from_delayed(parts.delayed(), like, self._divisions, verify_meta=False)

    def derive(
        self,
        function: Callable[[Block], tuple[Floats, Floats | None]],
        columns: Sequence[Name],
        overlap: Overlap = (0, 0),
    ) -> Table:
        def batch(results: Iterable[tuple[Floats, Any]]) -> Batch:
            values, weights = zip(*results, strict=True)
            if weights[0] is None:
                return ArrayBatch(_stacked(values), columns)
            return WeightedBatch(_stacked(values), columns, _stacked(weights))

        parts = self._apply(function, overlap, batch)
        on_cluster = isinstance(
            getattr(dask.base.get_scheduler(), "__self__", 0), distributed.Client
        )
        if on_cluster or self.rows * len(columns) <= KEPT_CELLS:
            parts = Parts.of(dask.persist(*parts.delayed()))
        shapes = parts.each(lambda part: [(part.rows, isinstance(part, WeightedBatch))])
        lengths, weighted = zip(*shapes.merged(operator.add), strict=True)
        empty = batch([(np.empty((0, len(columns))), np.empty(0) if weighted[0] else None)])
        table = DaskTable(_pulled(parts, Schema(tuple(columns))), parts, lengths, empty)
        table._weight_column = WEIGHTS if weighted[0] else None
        return table

    def times(self) -> Ints | None:
        return None if self.time_column is None else _stacked(self.map(lambda block: block.times))

    def _apply(
        self,
        function: Callable[[Block], Any],
        overlap: Overlap,
        gather: Callable[[Iterator[Any]], Any],
        keep_empty: bool = False,
    ) -> Parts:
        """For each partition, the gathered results of its blocks."""
        size, spans = block_rows(self.rows, self.dim), list(pairwise(self._edges))

        def border(batch: Batch, start: int, low: int, high: int) -> Block:
            return self.block_of(batch, start).between(max(low - start, 0), high - start)

        def run(batch: Batch, start: int, *borders: Block) -> Any:
            pieces = sorted([self.block_of(batch, start), *borders], key=lambda block: block.start)
            whole = reduce(Block.followed_by, pieces)
            first = start - whole.start
            blocks = list(evenly(whole, first, first + batch.rows, size, overlap))
            with single_threaded_blas():
                return gather(map(function, blocks or [whole]))

        keys, calls = self._parts.keys, []
        borders: list[list[Any]] = []
        for number, (start, stop) in enumerate(spans):
            low, high, count = start - overlap[0], stop + overlap[1], len(borders)
            near = np.searchsorted(self._edges, [low + 1, high]).clip(1, len(spans)) - [1, 0]
            for other in range(*near) if stop > start else ():
                begin, end = spans[other]
                if other != number and end > begin:
                    borders.append([TaskRef(keys[other]), begin, low, min(high, end)])
            if stop > start or keep_empty or not self.rows:
                calls.append((number, start, slice(count, len(borders))))
        cut = self._parts.then(border, borders)
        return cut.then(
            run,
            ([TaskRef(keys[at]), start, *map(TaskRef, cut.keys[own])] for at, start, own in calls),
        )

    def _no_rows(self) -> Block:
        return self.block_of(self._empty, 0)

    def _array(self, parts: Parts, like: NDArray[Any]) -> Any:
        from dask.array import Array

        name, zeros = f"covary-{uuid.uuid4().hex}", (0,) * (like.ndim - 1)
        aliases = {(name, number, *zeros): key for number, key in enumerate(parts.keys)}
        chunks = tuple(np.diff(self._edges).tolist()), *((length,) for length in like.shape[1:])
        return Array(parts.graph | aliases, name, chunks, meta=like)


def connect(address: str) -> AbstractContextManager[Any]:
    """Make the scheduler at this address the current one, for the length of a `with` block."""
    client: AbstractContextManager[Any] = distributed.Client(address, timeout=10)
    return client


def _pulled(parts: Parts, schema: Schema) -> sources.Source:
    """For work that must go through the rows in order: the partitions come here one by one."""
    return sources.Source(schema, lambda _: parts.results(1))


def _batched(keys: list[Any], size: int) -> list[list[Any]]:
    return [keys[start : start + size] for start in range(0, len(keys), size)]


def _stacked(arrays: Iterable[Any]) -> NDArray[Any]:
    return np.concatenate(list(arrays))
