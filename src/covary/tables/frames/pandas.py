"""pandas frames as batches. An index of times counts as the time column."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import polars as pl

from covary.errors import DataError
from covary.kernels.cells import TYPE_CODES, Cells, Columns
from covary.tables.batches import Schema
from covary.tables.frames.base import MICROSECONDS, FrameBatch, Role
from covary.typing import Floats, Ints, Name

# Asking pandas for a column takes as long as copying this many cells. Asking it for a frame of
# several takes as long as asking for this many columns.
_CELLS_PER_CALL, _COLUMNS_PER_CALL = 4096, 16
_MOST_COPIED_CELLS = 1 << 22

# Objects of these kinds label rows, even though some can be converted to floats.
_NEVER_NUMBERS = "string", "bytes", "datetime64", "timedelta64", "timedelta", "empty"


class PandasBatch(FrameBatch):
    def schema(self) -> Schema:
        schema, name = super().schema(), self._time_index
        if name is None:
            return schema
        return replace(schema, label_columns=(name, *schema.label_columns), time_column=name)

    def times(self, column: Name) -> Ints:
        # Given no type, pandas would box times that have a zone.
        return np.asarray(self._column(column).to_numpy(MICROSECONDS)).view(np.int64)

    def to_polars(self, columns: Sequence[Name] | None = None) -> Any:
        if columns is None:
            columns = self._names if self._time_index is None else (self._time_index, *self._names)
        return pl.DataFrame({str(name): _polars_series(self._column(name)) for name in columns})

    def _joined(self, frames: list[Any]) -> Any:
        return pd.concat(frames)

    def _as_series(self, frame: Any) -> Any:
        series = frame.iloc[:, 0]
        return series.rename(None) if isinstance(frame.columns, pd.RangeIndex) else series

    def _read_names(self) -> list[Name]:
        return list(self.frame.columns.tolist())

    def _read_types(self) -> list[Hashable]:
        """A column of objects may hold anything, so each is a type of its own."""
        types: list[Any] = self.frame.dtypes.tolist()
        if all(kind.kind != "O" for kind in set(types)):
            return types
        return [j if kind == np.object_ else kind for j, kind in enumerate(types)]

    def _role_of(self, position: int) -> Role:
        kind: Any = self._types[position]
        if isinstance(kind, int):
            return Role.OTHER_NUMBER if self._holds_numbers(position) else Role.LABEL
        if pd.api.types.is_numeric_dtype(kind) or kind.kind == "b":
            return Role.FLOAT64 if kind == np.float64 else Role.OTHER_NUMBER
        return Role.TIME if kind.kind == "M" else Role.LABEL

    def _holds_numbers(self, position: int) -> bool:
        if pd.api.types.infer_dtype(self.frame.iloc[:, position]) in _NEVER_NUMBERS:
            return False
        try:
            self._array(position)
        except DataError:
            return False
        return True

    def _numbers(self, positions: list[int]) -> Cells:
        matrix = self._matrix(positions)
        return Columns.of(list(map(self._array, positions))) if matrix is None else Cells(matrix)

    def _matrix(self, positions: list[int]) -> NDArray[Any] | None:
        """These columns as one array, if pandas holds them so or copying them is the quickest."""
        everything = positions == list(range(len(self._names)))
        types: set[Any] = {self._types[j] for j in positions}
        if not types <= TYPE_CODES.keys() or (len(types) > 1 and np.dtype(np.float32) in types):
            return None  # One array would lose a column's gaps, or how finely it is rounded.
        if not everything and len(positions) < _COLUMNS_PER_CALL:
            return None
        common = types.pop() if len(types) == 1 else np.float64
        small = self.rows <= _CELLS_PER_CALL and self.rows * len(positions) <= _MOST_COPIED_CELLS
        if not (small or _is_one_array(self.frame.iloc[:1], None if everything else positions)):
            return None
        frame = self.frame if everything else self.frame.take(positions, axis=1)
        return np.asarray(frame.to_numpy(common))

    def _array(self, position: int) -> NDArray[Any]:
        """A column with NaN for its gaps."""
        column = self.frame[self._names[position]]
        if isinstance(column.dtype, pd.SparseDtype):
            column = column.sparse.to_dense()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
            return np.asarray(column.to_numpy())
        if column.dtype.kind in "cm":
            raise self._not_numbers(position, f"its type is {column.dtype}")
        single = column.dtype.kind == "f" and column.dtype.itemsize == 4
        try:
            return np.asarray(column.to_numpy(np.float32 if single else float, na_value=np.nan))
        except (TypeError, ValueError, OverflowError) as error:
            raise self._not_numbers(position, error) from None

    def _assembled(self, values: Floats, names: list[Name], picks: list[int]) -> Any:
        old, first_new = self.frame, len(self._names)
        frame = pd.DataFrame(values, old.index, copy=False)
        # Joining is also what keeps a subclass.
        if picks != list(range(first_new, first_new + len(names))) or type(old) is not type(frame):
            frame = pd.concat([old, frame], axis=1, ignore_index=True).take(picks, axis=1)
        every_name = *self._names, *names
        labels = [every_name[j] for j in picks]
        frame.columns = old.columns if tuple(labels) == self._names else labels
        frame.attrs = old.attrs
        return frame

    @cached_property
    def _time_index(self) -> Name | None:
        """The name that the index goes by, if it holds times."""
        name = self.frame.index.name or "time"
        return name if self.frame.index.dtype.kind == "M" and name not in self._names else None

    def _column(self, name: Name) -> Any:
        if name == self._time_index:
            return self.frame.index
        return self.frame[self._names[self._positions([name])[0]]]


def _is_one_array(first_row: Any, positions: list[int] | None) -> bool:
    """Whether pandas can give these columns without a copy, as it then gives the same one twice."""
    once, again = (
        (first_row if positions is None else first_row.take(positions, axis=1)).to_numpy()
        for _ in range(2)
    )
    return np.may_share_memory(once, again)


def _polars_series(column: Any) -> Any:
    """Polars' own conversion needs PyArrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        values = column.to_numpy(float if column.dtype == np.longdouble else None)
        return pl.Series(values, nan_to_null=True)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return pl.Series(column.to_numpy(MICROSECONDS))
    cells = column.to_numpy(object, na_value=None).tolist()
    series = pl.Series(cells, strict=False)
    if column.dtype.kind == "O" and series.dtype in (pl.Object, pl.Null):  # No file holds these.
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return series
