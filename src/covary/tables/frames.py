"""pandas, Polars and Arrow tables as batches, through Narwhals."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from covary.errors import ColumnError, DataError, listed
from covary.kernels.cells import Cells
from covary.tables.batches import Batch, Schema
from covary.tables.names import as_names
from covary.tables.native import column_arrays, column_types, pandas_matrix, piece_ends
from covary.typing import Floats, Ints, Name

# Copies of up to this many cells are kept for the next pass, as views always are.
_MOST_KEPT_CELLS = 1 << 21
_MICROSECONDS = np.dtype("datetime64[us]")


class FrameBatch(Batch):
    order = "F"

    def __init__(self, native: Any) -> None:
        if nw.dependencies.is_pandas_like_dataframe(native):
            as_names(native.columns.tolist())
        elif hasattr(native, "column_names"):
            import pyarrow

            as_names(native.column_names)
            native = pyarrow.table(native)
        self.frame: nw.DataFrame[Any] = nw.from_native(native, eager_only=True)
        self.rows = len(native)
        self._is_pandas = self.frame.implementation.is_pandas_like()
        self._names = dict.fromkeys(self.frame.columns)
        self._kept: dict[tuple[Name, ...], Cells] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        native = self.frame.to_native()
        if self.frame.implementation.is_pyarrow():  # A slice would pickle its whole parent.
            native = native.take(np.arange(self.rows))
        return FrameBatch, (native,)

    def schema(self) -> Schema:
        types = self._types()
        numbers = {kind for kind in set(types.values()) if kind.is_numeric() or kind == nw.Boolean}
        numeric = {
            name for name, kind in types.items() if kind in numbers or self._converts(name, kind)
        }
        labels = [name for name in types if name not in numeric]
        times = [name for name in labels if types[name] in (nw.Datetime, nw.Date)]
        index = nw.maybe_get_index(self.frame)
        if index is not None and index.dtype.kind == "M" and (index.name or "time") not in types:
            times.insert(0, index.name or "time")
            labels.insert(0, times[0])
        columns = as_names(name for name in types if name in numeric)
        if all(name == str(position) for position, name in enumerate(columns)):
            columns = tuple(range(len(columns)))  # A table without a header, as Polars holds it.
        return Schema(columns, tuple(labels), times[0] if times else None)

    def cells(self, columns: Sequence[Name]) -> Cells:
        columns, native = tuple(columns), self.frame.to_native()
        if columns in self._kept:
            return self._kept[columns]
        everything = self._is_pandas and columns == tuple(self._names)
        if everything and (matrix := pandas_matrix(native)) is not None:
            cells, copied = Cells(matrix), False
        else:
            arrays = self._numbers(columns)
            cells, copied = Cells(arrays), any(array.flags.writeable for array in arrays)
        if not copied or self.rows * len(columns) <= _MOST_KEPT_CELLS:
            self._kept[columns] = cells
        return cells

    def times(self, column: Name) -> Ints:
        series = self._native_column(column)
        # Given no type, pandas would box times that have a zone. NumPy's NaT is `NO_TIME`.
        stamps = series.to_numpy(_MICROSECONDS) if self._is_pandas else series.to_numpy()
        return np.asarray(stamps, dtype=_MICROSECONDS).view(np.int64)

    def pieces(self) -> Iterator[Batch]:
        if len(self._edges) == 2:
            yield self
            return
        yield self._first_piece
        for start, end in pairwise(self._edges[1:]):
            yield FrameBatch(self.frame.to_native()[start:end])

    @cached_property
    def _first_piece(self) -> Batch:
        """Kept with its cells, since a table asks its first block about the columns."""
        return FrameBatch(self.frame.to_native()[: self._edges[1]])

    @cached_property
    def _edges(self) -> list[int]:
        ends = () if self._is_pandas else piece_ends(self.frame.to_native())
        return [0, *ends, self.rows]

    def with_values(
        self, values: Floats, columns: Sequence[Name], in_place: bool, whole: bool
    ) -> Batch:
        backend = self.frame.implementation
        if in_place or not self._is_pandas:
            columns = [self._stored(name) for name in columns]
        changed = dict(zip(columns, values.T, strict=True))
        if in_place and whole:
            old = dict(zip(columns, self._numbers(columns), strict=True))
            changed = {name: new for name, new in changed.items() if (new != old[name]).any()}
        new = [
            nw.new_series(name, column, backend=backend)  # type: ignore[arg-type]
            for name, column in changed.items()
        ]
        frame = self.frame.with_columns(*new) if new else self.frame
        if not in_place:
            labels = [name for name in self.schema().label_columns if name in self._names]
            kept = [*(name for name in labels if name not in columns), *columns]
            position = {name: j for j, name in enumerate(frame.columns)}
            frame = frame[:, [position[name] for name in kept]]  # type: ignore[index]
        return FrameBatch(frame.to_native())

    def concatenated(self, others: Sequence["FrameBatch"]) -> Any:
        frames = [self.frame, *(other.frame for other in others)]
        return (nw.concat(frames) if others else self.frame).to_native()

    def to_polars(self, columns: Sequence[Name] | None = None) -> Any:
        import polars as pl

        if columns is None:
            index = [name for name in self.schema().label_columns if name not in self._names]
            columns = [*index, *self.frame.columns]
        return pl.DataFrame({str(name): _polars_series(self._column(name)) for name in columns})

    def _types(self) -> dict[Any, nw.dtypes.DType]:
        """Narwhals is asked once for each distinct type, and for each column of pandas objects."""
        types, translated = {}, {}
        for name, kind in zip(self._names, column_types(self.frame.to_native()), strict=True):
            if kind not in translated or (self._is_pandas and kind.kind == "O"):
                translated[kind] = self._column(name).dtype
            types[name] = translated[kind]
        return types

    def _numbers(self, columns: Sequence[Name]) -> list[NDArray[Any]]:
        """Columns as plain numeric arrays with NaN for gaps, copied only if they have to be."""
        names = [self._stored(name) for name in columns]
        if missing := [name for name in names if name not in self._names]:
            raise self._no_column(missing[0])
        return [
            values if values.dtype.kind in "fiub" else self._converted(name, values)
            for name, values in zip(
                names, column_arrays(self.frame.to_native(), names), strict=True
            )
        ]

    def _converted(self, name: Name, values: NDArray[Any]) -> Floats:
        known = ~self._column(name).is_null().to_numpy()
        numbers = np.full(len(values), np.nan)
        try:
            if values.dtype.kind not in "OU" and known.any():
                raise TypeError(f"its type is {values.dtype}")
            numbers[known] = values[known]
        except (TypeError, ValueError) as error:
            raise DataError(f"column {name!r} must hold numbers: {error}") from None
        return numbers

    def _stored(self, name: Name) -> Any:
        """Polars and Arrow hold every name as text."""
        return name if name in self._names else str(name)

    def _native_column(self, name: Name) -> Any:
        """All three libraries index a frame by name, several times faster than Narwhals does."""
        native = self.frame.to_native()
        if self._stored(name) in self._names:
            return native[self._stored(name)]
        if self._is_pandas and name == (native.index.name or "time"):
            return native.index.to_series(name=name)
        raise self._no_column(name)

    def _no_column(self, name: Name) -> ColumnError:
        return ColumnError(f"a batch has no column {name!r}; its columns are {listed(self._names)}")

    def _column(self, name: Name) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self._native_column(name), series_only=True)
        return series

    def _converts(self, name: Name, kind: nw.dtypes.DType) -> bool:
        """Whether a column of no particular type holds only numbers and gaps."""
        if kind not in (nw.Object, nw.Unknown):
            return False
        try:
            self._numbers([name])
        except DataError:
            return False
        return True


def _polars_series(series: nw.Series[Any]) -> Any:
    import polars as pl

    if not series.implementation.is_pandas_like():
        return series.to_polars()
    # Polars' own conversion from pandas needs PyArrow.
    if series.dtype.is_numeric():
        return pl.Series(series.to_numpy(), nan_to_null=True)
    pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pl.Series([None if gap else value for value, gap in pairs], strict=False)
