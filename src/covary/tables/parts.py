"""Building Dask graphs in which each partition has one result."""

import operator
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import dask
from cloudpickle import dumps
from dask.delayed import Delayed
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from numpy.typing import NDArray
lazy from dask.array import Array

from covary.progress import track

FAN_IN = 8
"""How many results one task merges."""
INLINE_BYTES = 1 << 18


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

    def then(self, function: Callable[..., Any], arguments: Iterable[Iterable[Any]]) -> Parts:
        """A call for each list of arguments."""
        name = f"covary-{uuid.uuid4().hex}"
        # A large function is sent once. A small one goes with each task, which then has no other
        # input to draw it away from the worker that holds its rows.
        shared = {name: DataNode(name, function)} if len(dumps(function)) > INLINE_BYTES else {}
        call = (operator.call, TaskRef(name)) if shared else (function,)
        tasks = {(name, i): Task((name, i), *call, *each) for i, each in enumerate(arguments)}
        return Parts(self.graph | tasks | shared, list(tasks))

    def each(self, function: Callable[[Any], Any]) -> Parts:
        return self.then(function, ([TaskRef(key)] for key in self.keys))

    def merged[T](self, merge: Callable[[T, T], T]) -> Any:
        parts = self
        while len(parts.keys) > 1:
            groups = (map(TaskRef, group) for group in _batched(parts.keys, FAN_IN))
            parts = parts.then(lambda *results: reduce(merge, results), groups)
        return Delayed(parts.keys[0], parts.graph).compute()

    def only(self, numbers: Iterable[int]) -> Parts:
        """These partitions, and just the tasks that they need."""
        keys = [self.keys[number] for number in numbers]
        return Parts(cull(self.graph, keys)[0], keys)

    def persisted(self) -> Parts:
        """Computed now, and kept by the workers."""
        return Parts.of(dask.persist(*self.delayed()))

    def results(self, wave: int) -> Iterator[Any]:
        """In order, computed so many at a time."""
        waves = _batched(list(range(len(self.keys))), wave)
        for numbers in track(waves, "Passing over the partitions"):
            yield from self.only(numbers).each(lambda result: [result]).merged(operator.add)

    def delayed(self) -> list[Any]:
        return [Delayed(key, self.graph) for key in self.keys]

    def array(self, lengths: Sequence[int], like: NDArray[Any]) -> Any:
        """The results, which are arrays of these lengths, as one Dask array."""
        name, zeros = f"covary-{uuid.uuid4().hex}", (0,) * (like.ndim - 1)
        aliases = {(name, number, *zeros): key for number, key in enumerate(self.keys)}
        chunks = tuple(lengths), *((length,) for length in like.shape[1:])
        return Array(self.graph | aliases, name, chunks, meta=like)


def _batched(keys: list[Any], size: int) -> list[list[Any]]:
    return [keys[start : start + size] for start in range(0, len(keys), size)]
