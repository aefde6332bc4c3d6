"""A batch is a piece of the input, in memory and in its own type. A block is its numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from covary.errors import DataError
from covary.kernels.cells import Cells
from covary.typing import Floats, Ints, Name

NO_TIME = np.iinfo(np.int64).min
NOT_ASKED_FOR = np.empty(0, np.int64)

_WEIGHTS = "covary.weights"
_DENSIFIED_CELLS = 1 << 20


class Block:
    """Consecutive rows, as a block function sees them.

    `own` selects the rows that are not overlap with the neighbouring blocks, and `start` is the
    position in the table of the first of them. `times` are microseconds, or `NO_TIME`; they are
    empty unless the table was asked for them.
    """

    __slots__ = ("_values", "cells", "own", "room", "start", "times", "weights")

    def __init__(
        self,
        values: Cells | NDArray[Any],
        weights: Floats | None = None,
        times: Ints = NOT_ASKED_FOR,
        start: int = 0,
        own: slice | None = None,
    ) -> None:
        self.cells = values if isinstance(values, Cells) else Cells(values)
        self.weights, self.times, self.start = weights, times, start
        self.own = own or slice(0, self.cells.rows)
        self._values: Floats | None = None
        self.room: Callable[[int], Floats] | None = None

    def result(self, width: int) -> Floats:
        """An array to fill and return, with a row for each own row. `per_row` need not copy it."""
        rows = self.own.stop - self.own.start
        return np.empty((rows, width)) if self.room is None else self.room(width)

    @property
    def values(self) -> Floats:
        """(n, d) float64 with NaN for gaps. It may be the user's memory: never write to it."""
        if self._values is None:
            self._values = self.cells.to_numpy()
        return self._values

    def between(self, start: int, stop: int, overlap: tuple[int, int] = (0, 0)) -> Block:
        """The rows start:stop, with as much of the overlap as this block has."""
        low, high = max(start - overlap[0], 0), min(stop + overlap[1], self.cells.rows)
        return Block(
            self.cells.between(low, high),
            None if self.weights is None else self.weights[low:high],
            self.times[low:high],
            self.start + start - self.own.start,
            slice(start - low, stop - low),
        )

    def followed_by(self, other: Block) -> Block:
        def joined(first: Any, second: Any) -> Any:
            return None if first is None else np.concatenate([first, second])

        return Block(
            joined(self.values, other.values),
            joined(self.weights, other.weights),
            joined(self.times, other.times),
            self.start,
            slice(self.own.start, self.cells.rows + other.cells.rows),
        )

    def require_finite(self, columns: Sequence[Name]) -> None:
        infinite = np.isinf(self.values)
        if infinite.any():
            row, column = np.argwhere(infinite)[0]
            raise DataError(
                f"column {columns[column]!r} is infinite in row "
                f"{self.start + row - self.own.start} (counting from 0); "
                "replace the value, with NaN if it is unknown"
            )


@dataclass(frozen=True)
class Schema:
    """Which columns are modelled, and which only label the rows."""

    columns: tuple[Name, ...]
    label_columns: tuple[Name, ...] = ()
    time_column: Name | None = None
    weight_column: Name | None = None


class Batch(ABC):
    rows: int
    order: Literal["C", "F"] = "C"
    """The memory order in which `with_values` takes its values without a copy."""

    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def cells(self, columns: Sequence[Name]) -> Cells: ...

    @abstractmethod
    def with_values(
        self, values: Floats, columns: Sequence[Name], in_place: bool, whole: bool
    ) -> Batch:
        """With these columns overwritten, or else with them instead of all the numeric ones.

        In a batch that is the `whole` table, a column that does not change keeps its type.
        """

    @abstractmethod
    def concatenated(self, others: Sequence[Any]) -> Any:
        """This batch and the others, as one table of the type that the user gave."""

    @abstractmethod
    def to_polars(self, columns: Sequence[Name] | None = None) -> Any: ...

    def __sizeof__(self) -> int:
        """Roughly. Dask goes by this in choosing what to move, and what to spill to disk."""
        return 8 * self.rows * len(self.schema().columns)

    def times(self, column: Name) -> Ints:
        return np.full(self.rows, NO_TIME)

    def pieces(self) -> Iterable[Batch]:
        """This batch, cut so that each piece can be read with little or no copying."""
        return [self]


class ArrayBatch(Batch):
    """A 2-D NumPy array or SciPy sparse matrix. `flat` says that it was given in one dimension."""

    def __init__(self, array: Any, columns: Sequence[Name] | None = None, flat: bool = False):
        self.array, self.flat, self.rows = array, flat, array.shape[0]
        self.columns = tuple(range(array.shape[1]) if columns is None else columns)

    def schema(self) -> Schema:
        return Schema(self.columns)

    def cells(self, columns: Sequence[Name]) -> Cells:
        cells = self._all_cells()
        return cells if columns == self.columns else cells.take(self._positions(columns))

    def pieces(self) -> Iterable[Batch]:
        if isinstance(self.array, np.ndarray):
            return [self]
        step = max(_DENSIFIED_CELLS // len(self.columns), 1)
        return (ArrayBatch(self.array[i : i + step]) for i in range(0, max(self.rows, 1), step))

    def with_values(
        self, values: Floats, columns: Sequence[Name], in_place: bool, whole: bool
    ) -> ArrayBatch:
        if not in_place or columns == self.columns:
            return ArrayBatch(values, columns, self.flat and (in_place or self.rows == 1))
        array = self._dense().astype(np.float64)
        array[:, self._positions(columns)] = values
        return ArrayBatch(array, self.columns, self.flat)

    def concatenated(self, others: Sequence[ArrayBatch]) -> Floats:
        array: Floats = self.array
        if others:
            array = np.concatenate([array, *(other.array for other in others)])
        return array.ravel() if self.flat else array

    def to_polars(self, columns: Sequence[Name] | None = None) -> Any:
        columns = self.columns if columns is None else columns
        values = self._dense()[:, self._positions(columns)]
        named = {str(name): values[:, j] for j, name in enumerate(columns)}
        return pl.DataFrame(named, nan_to_null=True)

    def _all_cells(self) -> Cells:
        return Cells(self._dense())

    def _dense(self) -> NDArray[Any]:
        array: NDArray[Any] = self.array
        return array if isinstance(array, np.ndarray) else self.array.toarray()

    def _positions(self, columns: Sequence[Name]) -> Ints:
        position = {name: j for j, name in enumerate(self.columns)}
        return np.array([position[name] for name in columns], dtype=np.int64)


def derived_batch(values: Floats, weights: Floats | None, columns: Sequence[Name]) -> Batch:
    """Rows that covary computed, with their weights if they have any."""
    if weights is None:
        return ArrayBatch(values, columns)
    return _WeightedBatch(values, columns, weights)


class _WeightedBatch(ArrayBatch):
    def __init__(self, values: Floats, columns: Sequence[Name], weights: Floats) -> None:
        super().__init__(values, columns)
        self._weights = weights[:, None]

    def schema(self) -> Schema:
        return Schema(self.columns, weight_column=_WEIGHTS)

    def cells(self, columns: Sequence[Name]) -> Cells:
        return Cells(self._weights) if columns == (_WEIGHTS,) else super().cells(columns)


class RowBatch(ArrayBatch):
    """One row with names, which comes back as the `kind` of mapping that it was."""

    def __init__(self, row: NDArray[Any], columns: Sequence[Name], kind: type[Any]) -> None:
        super().__init__(row[None], columns, flat=True)
        self._kind = kind

    def with_values(
        self, values: Floats, columns: Sequence[Name], in_place: bool, whole: bool
    ) -> RowBatch:
        changed = super().with_values(values, columns, in_place, whole)
        return RowBatch(changed.array[0], changed.columns, self._kind)

    def concatenated(self, others: Sequence[ArrayBatch]) -> Any:
        rows = [dict(zip(b.columns, b.array[0].tolist(), strict=True)) for b in (self, *others)]
        return [*map(self._kind, rows)] if others else self._kind(rows[0])
