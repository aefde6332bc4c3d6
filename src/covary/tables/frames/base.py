"""What covary does with any data frame, and what each library must supply for that."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from covary.errors import ColumnError, DataError, listed
from covary.kernels.cells import Cells
from covary.tables.batches import Batch, Schema
from covary.tables.names import as_names
from covary.typing import Floats, Ints, Name

MICROSECONDS = np.dtype("datetime64[us]")

FEWEST_CHUNK_ROWS = 512
"""Shorter chunks are quicker for their own library to join than for covary to visit."""


class Role(Enum):
    FLOAT64 = auto()
    OTHER_NUMBER = auto()
    TIME = auto()
    LABEL = auto()


NUMERIC, LABELS, TIMES = (Role.FLOAT64, Role.OTHER_NUMBER), (Role.TIME, Role.LABEL), (Role.TIME,)


class FrameBatch(Batch):
    """Subclasses know columns by position. Frames may be wide, so they avoid calls per column."""

    order = "F"

    def __init__(self, frame: Any, flat: bool = False) -> None:
        """`flat` says that the frame's one column was given as a series."""
        self.frame, self.rows, self.flat = frame, len(frame), flat

    @abstractmethod
    def _read_names(self) -> list[Name]: ...

    @abstractmethod
    def _read_types(self) -> Sequence[Hashable]:
        """For each column, something that is equal for columns of the same type."""

    @abstractmethod
    def _role_of(self, position: int) -> Role: ...

    @abstractmethod
    def _numbers(self, positions: list[int]) -> Cells:
        """These columns, copied only if they have to be."""

    @abstractmethod
    def _assembled(self, values: Floats, names: list[Name], picks: list[int]) -> Any:
        """A frame of the columns at `picks`, counting this frame's and then those of `values`."""

    @abstractmethod
    def _joined(self, frames: list[Any]) -> Any:
        """These frames, one below another, with their columns matched by name."""

    def _as_series(self, frame: Any) -> Any:
        return frame

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.frame, self.flat)

    def concatenated(self, others: Sequence[FrameBatch]) -> Any:
        if any(type(other) is not type(self) for other in others):
            raise DataError("the batches come from several libraries; convert them all to one")
        frames = [batch.frame for batch in (self, *others)]
        frame = self._joined(frames) if others else self.frame
        return self._as_series(frame) if self.flat else frame

    def schema(self) -> Schema:
        columns, labels, times = (
            [self._names[j] for j in self._where(roles)] for roles in (NUMERIC, LABELS, TIMES)
        )
        if all(name == str(position) for position, name in enumerate(columns)):
            columns = list(range(len(columns)))  # A table without a header, as Polars holds it.
        return Schema(tuple(columns), tuple(labels), times[0] if times else None)

    def cells(self, columns: Sequence[Name]) -> Cells:
        positions = self._positions(columns)
        if times := set(self._where(TIMES)).intersection(positions):
            raise self._not_numbers(min(times), "it holds times")
        return self._numbers(positions)

    def times(self, column: Name) -> Ints:
        stamps = self.frame[self._names[self._positions([column])[0]]].to_numpy()
        return np.asarray(stamps, MICROSECONDS).view(np.int64)  # NumPy's NaT is `NO_TIME`.

    def with_values(
        self, values: Floats, columns: Sequence[Name], in_place: bool, whole: bool
    ) -> Batch:
        first_new = len(self._names)
        if not in_place:
            picks = list(self._where(LABELS))
            if taken := {self._names[j] for j in picks} & {*columns, *map(str, columns)}:
                raise ColumnError(f"the result has its own column {listed(taken)}; rename yours")
            picks += range(first_new, first_new + len(columns))
            return type(self)(self._assembled(values, list(columns), picks))
        positions, picks = self._positions(columns), list(range(first_new))
        for new, j in enumerate(positions):
            picks[j] = first_new + new
        for j in self._unchanged(positions, values) if whole else ():
            picks[j] = j
        names = [self._names[j] for j in positions]
        return type(self)(self._assembled(values, names, picks), self.flat)

    def _unchanged(self, positions: list[int], values: Floats) -> list[int]:
        """Those of these columns that hold these values already, in a type that would be lost."""
        plain = set(self._where([Role.FLOAT64]))
        typed = [k for k, j in enumerate(positions) if j not in plain]
        if not typed:
            return []
        old = self._numbers([positions[k] for k in typed]).to_numpy()
        same = (old == (values if len(typed) == len(positions) else values[:, typed])).all(axis=0)
        return [positions[typed[k]] for k in np.flatnonzero(same)]

    @cached_property
    def _names(self) -> tuple[Name, ...]:
        return as_names(self._read_names())

    @cached_property
    def _types(self) -> Sequence[Hashable]:
        return self._read_types()

    @cached_property
    def _roles(self) -> dict[Hashable, Role]:
        """The role of each of the types."""
        examples = dict(zip(self._types, range(len(self._types)), strict=True))
        return {kind: self._role_of(position) for kind, position in examples.items()}

    def _where(self, roles: Sequence[Role]) -> Sequence[int]:
        """The positions of the columns that have one of these roles."""
        types = {kind for kind, role in self._roles.items() if role in roles}
        if len(types) in (0, len(self._roles)):
            return range(len(self._types) if types else 0)
        return [j for j, kind in enumerate(self._types) if kind in types]

    def _positions(self, columns: Sequence[Name]) -> list[int]:
        """Polars and Arrow hold every name as text, so 0 finds "0"."""
        if columns == self._names:
            return list(range(len(columns)))
        known: dict[Name, int] = dict(zip(self._names, range(len(self._names)), strict=True))
        try:
            return [known[name if name in known else str(name)] for name in columns]
        except KeyError as missing:
            raise ColumnError(
                f"a batch has no column {missing}; its columns are {listed(self._names)}"
            ) from None

    def _not_numbers(self, position: int, reason: object) -> DataError:
        return DataError(f"column {self._names[position]!r} must hold numbers: {reason}")
