"""pandas, Polars and Arrow tables as batches, through Narwhals."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from covary.errors import ColumnError, DataError, listed
from covary.kernels.cells import Cells
from covary.tables.batches import Batch, Schema
from covary.tables.names import as_names
from covary.typing import Floats, Ints, Name

# Shorter chunks are cheaper to copy together than to visit one by one.
_FEWEST_CHUNK_ROWS = 1 << 14
_MICROSECONDS = np.dtype("datetime64[us]")


class FrameBatch(Batch):
    def __init__(self, native: Any) -> None:
        if nw.dependencies.is_pandas_like_dataframe(native):
            as_names(native.columns.tolist())
        elif hasattr(native, "column_names"):
            import pyarrow

            as_names(native.column_names)
            native = pyarrow.table(native)
        self.frame: nw.DataFrame[Any] = nw.from_native(native, eager_only=True)
        self.rows, self._is_pandas = len(native), self.frame.implementation.is_pandas_like()
        self._names = set(self.frame.columns)
        self._views: dict[tuple[Name, ...], Cells] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        native = self.frame.to_native()
        if self.frame.implementation.is_pyarrow():  # A slice would pickle its whole parent.
            native = native.take(np.arange(self.rows))
        return FrameBatch, (native,)

    def schema(self) -> Schema:
        types = self._types()
        numeric = {name for name, kind in types.items() if self._is_numeric(name, kind)}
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
        if (columns := tuple(columns)) in self._views:
            return self._views[columns]
        matrix = self._matrix(columns)
        arrays = [self._numbers(name) for name in columns] if matrix is None else []
        cells = Cells(arrays if matrix is None else matrix)
        # Views of the frame's memory are read-only, and cost nothing to keep for the next pass.
        if not any(array.flags.writeable for array in arrays):
            self._views[columns] = cells
        return cells

    def times(self, column: Name) -> Ints:
        series = self._native_column(column)
        # Given no type, pandas would box times that have a zone. NumPy's NaT is `NO_TIME`.
        stamps = series.to_numpy(_MICROSECONDS) if self._is_pandas else series.to_numpy()
        return np.asarray(stamps, dtype=_MICROSECONDS).view(np.int64)

    def pieces(self) -> Sequence[Batch]:
        return self._chunks or [self]

    @cached_property
    def _chunks(self) -> Sequence[Batch]:
        if self._is_pandas or self.rows <= _FEWEST_CHUNK_ROWS:
            return []
        first = self._native_column(self.frame.columns[-1])
        lengths = map(len, first.chunks) if hasattr(first, "chunks") else first.chunk_lengths()
        edges = [0]
        for end in accumulate(lengths):
            if end - edges[-1] >= _FEWEST_CHUNK_ROWS or end == self.rows:
                edges.append(end)
        spans = pairwise(edges) if len(edges) > 2 else ()
        return [FrameBatch(self.frame.to_native()[a:b]) for a, b in spans]

    def with_values(
        self, values: Floats, columns: Sequence[Name], in_place: bool, whole: bool
    ) -> Batch:
        backend = self.frame.implementation
        if in_place or not self._is_pandas:
            columns = [self._stored(name) for name in columns]
        new = [
            nw.new_series(name, values[:, j], backend=backend)  # type: ignore[arg-type]
            for j, name in enumerate(columns)
            if not (in_place and whole and np.array_equal(self._numbers(name), values[:, j]))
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

    def _types(self) -> Mapping[Any, nw.dtypes.DType]:
        """Narwhals would make a series of each pandas column, which is slow on wide frames."""
        if not self._is_pandas:
            return self.frame.schema
        number = nw.Float64()
        return {
            name: number if kind.kind in "fiub" else self._column(name).dtype
            for name, kind in self.frame.to_native().dtypes.items()
        }

    def _matrix(self, columns: tuple[Name, ...]) -> NDArray[Any] | None:
        """The 2-D array behind a pandas frame, if there is one and these are its columns."""
        native = self.frame.to_native()
        if not self._is_pandas or columns != tuple(native.columns):
            return None
        if not np.may_share_memory(*(native.iloc[:1].to_numpy() for _ in range(2))):
            return None
        matrix: NDArray[Any] = native.to_numpy()
        return matrix if matrix.dtype.kind in "fiub" else None

    def _numbers(self, name: Name) -> NDArray[Any]:
        """A column as a plain numeric array with NaN for gaps, copied only if it has to be."""
        values: NDArray[Any] = self._native_column(name).to_numpy()
        if values.dtype.kind in "fiub":
            return values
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
        raise ColumnError(f"a batch has no column {name!r}; its columns are {listed(self._names)}")

    def _column(self, name: Name) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self._native_column(name), series_only=True)
        return series

    def _is_numeric(self, name: Name, kind: nw.dtypes.DType) -> bool:
        if kind.is_numeric() or kind == nw.Boolean:
            return True
        if kind not in (nw.Object, nw.Unknown):
            return False
        try:
            self._numbers(name)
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
