"""pandas, Polars and Arrow tables as batches, through Narwhals."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from covary.errors import ColumnError, DataError, listed
from covary.kernels.cells import Cells
from covary.tables.batches import NO_TIME, Batch, Schema
from covary.tables.names import as_names
from covary.typing import Floats, Ints, Name

# Shorter chunks are cheaper to copy together than to visit one by one.
_FEWEST_CHUNK_ROWS = 1 << 14


class FrameBatch(Batch):
    def __init__(self, native: Any) -> None:
        if nw.dependencies.is_pandas_like_dataframe(native):
            as_names(native.columns.tolist())
        elif hasattr(native, "column_names"):
            import pyarrow

            as_names(native.column_names)
            native = pyarrow.table(native)
        self.frame: nw.DataFrame[Any] = nw.from_native(native, eager_only=True)
        self.rows = len(self.frame)
        self._names = set(self.frame.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        native = self.frame.to_native()
        if self.frame.implementation.is_pyarrow():  # A slice would pickle its whole parent.
            native = native.take(np.arange(self.rows))
        return FrameBatch, (native,)

    def schema(self) -> Schema:
        types = self.frame.schema
        numeric = {name for name, kind in types.items() if self._is_numeric(name, kind)}
        labels = [name for name in types if name not in numeric]
        times = [name for name in labels if types[name] in (nw.Datetime, nw.Date)]
        index = nw.maybe_get_index(self.frame)
        if index is not None and index.dtype.kind == "M" and (index.name or "time") not in types:
            times.insert(0, index.name or "time")
            labels.insert(0, times[0])
        columns = as_names(name for name in types if name in numeric)
        return Schema(columns, tuple(labels), times[0] if times else None)

    def cells(self, columns: Sequence[Name]) -> Cells:
        return Cells([_numbers(self._column(name)) for name in columns])

    def times(self, column: Name) -> Ints:
        series = self._column(column)
        if series.dtype == nw.Date:
            series = series.cast(nw.Datetime("us"))
        stamps = series.dt.timestamp("us").fill_null(NO_TIME)
        return np.asarray(stamps.to_numpy(), dtype=np.int64)

    def pieces(self) -> Sequence[Batch]:
        if self.frame.implementation.is_pandas_like() or self.rows <= _FEWEST_CHUNK_ROWS:
            return [self]
        first = self.frame[:, 0].to_native()
        lengths = map(len, first.chunks) if hasattr(first, "chunks") else first.chunk_lengths()
        edges = [0]
        for end in accumulate(lengths):
            if end - edges[-1] >= _FEWEST_CHUNK_ROWS or end == self.rows:
                edges.append(end)
        return [FrameBatch(self.frame[a:b].to_native()) for a, b in pairwise(edges)]

    def with_values(
        self, values: Floats, columns: Sequence[Name], in_place: bool, whole: bool
    ) -> Batch:
        backend = self.frame.implementation
        if in_place or not backend.is_pandas_like():
            columns = [self._stored(name) for name in columns]
        new = [
            nw.new_series(name, values[:, j], backend=backend)  # type: ignore[arg-type]
            for j, name in enumerate(columns)
            if not (
                in_place and whole and np.array_equal(_numbers(self._column(name)), values[:, j])
            )
        ]
        frame = self.frame.with_columns(*new) if new else self.frame
        if not in_place:
            labels = [name for name in self.schema().label_columns if name in self._names]
            kept = [*(name for name in labels if name not in columns), *columns]
            frame = frame.drop([name for name in frame.columns if name not in kept])
            frame = frame[:, [frame.columns.index(name) for name in kept]]  # type: ignore[arg-type]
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

    def _stored(self, name: Name) -> Any:
        """Polars and Arrow hold every name as text."""
        return name if name in self._names else str(name)

    def _column(self, name: Name) -> nw.Series[Any]:
        if self._stored(name) in self._names:
            return self.frame.get_column(self._stored(name))
        index = nw.maybe_get_index(self.frame)
        if index is not None and name == (index.name or "time"):
            return nw.from_native(index.to_series(name=name), series_only=True)
        raise ColumnError(f"a batch has no column {name!r}; its columns are {listed(self._names)}")

    def _is_numeric(self, name: Name, kind: nw.dtypes.DType) -> bool:
        if kind.is_numeric() or kind == nw.Boolean:
            return True
        if kind not in (nw.Object, nw.Unknown):
            return False
        try:
            _numbers(self._column(name))
        except DataError:
            return False
        return True


def _numbers(series: nw.Series[Any]) -> NDArray[Any]:
    """A column as a plain numeric array with NaN for gaps, copied only if it has to be."""
    values = series.to_numpy()
    if values.dtype.kind in "fiub":
        return values
    known = ~series.is_null().to_numpy()
    numbers = np.full(len(values), np.nan)
    try:
        if values.dtype.kind not in "OU" and known.any():
            raise TypeError(f"its type is {values.dtype}")
        numbers[known] = values[known]
    except (TypeError, ValueError) as error:
        raise DataError(f"column {series.name!r} must hold numbers: {error}") from None
    return numbers


def _polars_series(series: nw.Series[Any]) -> Any:
    import polars as pl

    if not series.implementation.is_pandas_like():
        return series.to_polars()
    # Polars' own conversion from pandas needs PyArrow.
    if series.dtype.is_numeric():
        return pl.Series(series.to_numpy(), nan_to_null=True)
    pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pl.Series([None if gap else value for value, gap in pairs], strict=False)
