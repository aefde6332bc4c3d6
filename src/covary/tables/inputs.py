"""Recognising what the user passed as `data`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.archive import Saved
from covary.errors import ColumnError, DataError, listed
from covary.tables import sources
from covary.tables.batches import ArrayBatch, Batch, RowBatch
from covary.tables.names import as_names, is_unnamed
from covary.tables.table import Table
from covary.typing import Data, Name


def as_table(data: Data, weights: Any = None) -> Table:
    """Data for a fitting function, to which a 1-D input is one column.

    `weights` is one number for each row, or the name of the column that holds them.
    """
    table = data if isinstance(data, Table) else _table(data, one_row=False)
    if not table.columns:
        labels = f"; {listed(table.label_columns)} only label rows" if table.label_columns else ""
        raise DataError(f"the table has no numeric columns{labels}")
    return table if weights is None else table.with_weights(weights)


def rows_for(data: Data, columns: Sequence[Name]) -> tuple[Table, bool]:
    """Rows for a fitted model, in the order of its columns, and whether they were one 1-D row.

    Columns are matched by name, or by position when one side has no names.
    """
    single = _is_one_row(data, len(columns))
    table = data if isinstance(data, Table) else _table(data, one_row=single or len(columns) > 1)
    if table.columns == columns:
        return table, single
    if table.dim and table.unnamed and table.dim != len(columns):
        raise ColumnError(
            f"the rows have {table.dim} columns, but the model has {len(columns)}: "
            f"{listed(columns)}"
        )
    if table.dim and table.unnamed and not (_is_frame(data) and set(columns) == set(table.columns)):
        return table, single
    try:
        return table.select(columns), single
    except ColumnError:
        if is_unnamed(columns) and table.dim == len(columns):
            return table, single
        raise


def _table(data: Data, one_row: bool) -> Table:
    if _package(data) == "dask":
        if one_row and data.ndim == 1:
            return _table(data.compute(), one_row)
        from covary.tables.distributed import DaskTable

        return DaskTable.of(data, partial(_batch, one_row=False))
    if _package(data) == "covary" and (remote := getattr(data, "remote", None)) is not None:
        return remote  # type: ignore[no-any-return]
    return Table(_source(data, one_row))


def _source(data: Data, one_row: bool) -> sources.Source:
    if isinstance(data, Saved):
        raise DataError(f"this needs the rows themselves, not a {type(data).__name__}")
    if isinstance(data, str | os.PathLike):
        from covary.tables.files import scan

        data = scan(data)
    if type(data).__module__.startswith("covary.tables.files"):
        return sources.from_file(data)
    if hasattr(data, "collect_batches"):  # A Polars LazyFrame.
        return sources.repeatable(lambda: (_batch(b, one_row) for b in data.collect_batches()))
    if isinstance(data, list | tuple) and data and len(getattr(data[0], "shape", ())) == 2:
        return sources.repeatable(lambda: (_batch(part, one_row) for part in data))
    if isinstance(data, Iterable) and not (hasattr(data, "__len__") or hasattr(data, "shape")):
        return sources.repeatable(sources.Spool(_batch(part, one_row) for part in data))
    return sources.in_memory(_batch(data, one_row))


def _batch(data: Data, one_row: bool) -> Batch:
    if _package(data) == "scipy":
        return ArrayBatch(data.tocsr())
    if _package(data) == "pandas" and data.ndim == 1 and one_row:
        return RowBatch(_array(data), as_names(data.index.tolist()), type(data))
    if hasattr(data, "to_frame"):
        data = data.to_frame()
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping) and _is_one_row(data, len(data)):
        return _row_of(data)
    if isinstance(data, Mapping) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        data = _frame_of(data)
    if _is_frame(data):
        from covary.tables.frames import FrameBatch

        return FrameBatch(data)
    array = _array(data)
    if array.ndim > 2:
        raise DataError(f"the data have shape {array.shape}; reshape them to rows x columns")
    if array.ndim == 2:
        return ArrayBatch(array)
    return ArrayBatch(array.reshape((1, array.size) if one_row else (array.size, 1)), flat=True)


def _array(data: Data) -> NDArray[Any]:
    try:
        if isinstance(data, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(data), np.nan, data.data)
        array = np.asarray(data)
        if array.dtype.kind in "cmM":
            raise TypeError(f"their type is {array.dtype}")
        return array if array.dtype.kind in "fiub" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"the data must be numbers, in rows of equal length ({error}); "
            "pass a data frame if some columns are labels"
        ) from None


def _row_of(cells: Mapping[Name, Any]) -> Batch:
    try:
        return RowBatch(_array(list(cells.values())), as_names(cells), dict)
    except DataError:  # Some cells are labels.
        return _batch([cells if isinstance(cells, dict) else dict(cells)], one_row=True)


def _frame_of(data: Mapping[Name, Any] | list[dict[Name, Any]]) -> Any:
    """A Polars frame from a mapping of columns or a list of records."""
    import polars as pl

    if not isinstance(data, Mapping):
        names = dict.fromkeys(name for record in data for name in record)
        data = {name: [record.get(name) for record in data] for name in names}
    try:
        return pl.DataFrame({str(name): column for name, column in data.items()}, strict=False)
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise DataError(f"the columns do not make a table: {error}") from None


def _is_one_row(data: Data, dim: int) -> bool:
    """A 1-D input is a row, except that a model of one column takes it as that column."""
    if isinstance(data, Mapping):
        return all(np.ndim(cell) == 0 for cell in data.values())
    if isinstance(data, list | tuple):
        flat = not data or (np.ndim(data[0]) == 0 and not isinstance(data[0], dict))
    else:
        flat = isinstance(data, int | float | range) or getattr(data, "ndim", 2) < 2
    return flat and (dim > 1 or np.size(data) == 1)


def _is_frame(data: Data) -> bool:
    return hasattr(data, "columns") and not isinstance(data, Table)


def _package(data: Data) -> str:
    return type(data).__module__.partition(".")[0]
