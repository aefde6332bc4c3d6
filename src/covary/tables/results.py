"""Putting the blocks' results together: in one array, or back into the batches of the input."""

import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from covary.tables.batches import ArrayBatch, Batch, Block
from covary.typing import Floats, Ints, Name


class Gatherer:
    """Threads write their blocks' results straight into one array, which the first one shapes."""

    def __init__(
        self, function: Callable[[Block], NDArray[Any]], rows: int, order: Literal["C", "F"]
    ) -> None:
        self._function, self._rows, self._order = function, rows, order
        self._lock = threading.Lock()
        self._array: NDArray[Any] | None = None

    def __call__(self, block: Block) -> NDArray[Any]:
        """Write this block's part, and return the whole array."""
        own = slice(block.start, block.start + block.own.stop - block.own.start)
        if self._order == "C":
            block.room = lambda width: self._whole((width,), np.float64)[own]
        part = self._function(block)
        whole = self._whole(part.shape[1:], part.dtype)
        whole[own] = part  # This is free if the function used the block's room.
        return whole

    def _whole(self, row_shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        with self._lock:
            if self._array is None:
                self._array = np.empty((self._rows, *row_shape), dtype, self._order)
            return self._array


@dataclass(frozen=True)
class Replacement:
    """Where new numbers go in a batch: over the columns with these names, or beside its labels."""

    names: tuple[Name, ...]
    in_place: bool
    changed: Ints | None
    """The positions of the only columns that may differ."""

    def applied(self, batch: Batch, values: Floats, whole: bool) -> Batch:
        names = self.names
        if self.changed is not None and not (whole or isinstance(batch, ArrayBatch)):
            values, names = values[:, self.changed], tuple(names[j] for j in self.changed)
        return batch.with_values(values, names, self.in_place, whole)


def add_each(first: Iterable[Any], second: Iterable[Any]) -> Any:
    """Merges two blocks' results that are tuples of sums."""
    return tuple(map(operator.add, first, second, strict=True))


def paired(batches: Iterable[Batch], results: Iterator[Floats]) -> Iterator[tuple[Batch, Floats]]:
    """Each batch with the results for its rows, which may have been cut in other places."""
    held = [next(results)]
    for batch in batches:
        while sum(map(len, held)) < batch.rows:
            held.append(next(results))
        values = held[0] if len(held) == 1 else np.concatenate(held)
        yield batch, values[: batch.rows]
        held = [values[batch.rows :]]
