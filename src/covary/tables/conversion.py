"""Turning one object in memory, of whatever kind, into a batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from covary.errors import DataError
from covary.tables.batches import ArrayBatch, Batch, RowBatch
from covary.tables.frames import frame_batch
from covary.tables.names import as_names
from covary.typing import Data, Name


def as_batch(data: Data, one_row: bool) -> Batch:
    """`one_row` says whether a 1-D input is a row or a column."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "fiub":
        return ArrayBatch(data)
    if package_of(data) == "scipy":
        return ArrayBatch(data.tocsr()) if data.ndim == 2 else as_batch(data.toarray(), one_row)
    if isinstance(data, tuple) and hasattr(data, "_asdict"):  # A named tuple.
        data = data._asdict() if one_row else list(data)
    if hasattr(type(data), "iloc") and data.ndim == 1 and one_row:
        return _row_of_series(data)
    if hasattr(type(data), "to_frame"):
        return frame_batch(data.to_frame(), flat=True)
    if isinstance(data, Mapping) and is_one_row(data, len(data)):
        return _row_of(data)
    data = _framed(data)
    if is_frame(data):
        return frame_batch(data)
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
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"the data must be numbers, in rows of equal length ({error}); "
            "pass a data frame if some columns are labels"
        ) from None


def _row_of_series(cells: Any) -> Batch:
    try:
        return RowBatch(_array(cells), as_names(cells.index.tolist()), type(cells))
    except DataError:  # Some cells are labels.
        return frame_batch(cells.to_frame().T.infer_objects())


def _row_of(cells: Mapping[Name, Any]) -> Batch:
    try:
        return RowBatch(_array(list(cells.values())), as_names(cells), dict)
    except DataError:  # Some cells are labels.
        return as_batch([cells if isinstance(cells, dict) else dict(cells)], one_row=True)


def _framed(data: Data) -> Data:
    """Whatever has named columns becomes a frame. Anything else stays as it is."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _frame_of({name: data[name] for name in data.dtype.names})
    if isinstance(data, list) and data and isinstance(data[0], dict):
        names = dict.fromkeys(name for record in data for name in record)
        return _frame_of({name: [record.get(name) for record in data] for name in names})
    return _frame_of(data) if isinstance(data, Mapping) else data


def _frame_of(data: Mapping[Name, Any]) -> Any:
    try:
        return pl.DataFrame({str(name): column for name, column in data.items()}, strict=False)
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise DataError(f"the columns do not make a table: {error}") from None


def is_one_row(data: Data, dim: int) -> bool:
    """A 1-D input is a row, except that a model of one column takes it as that column."""
    if isinstance(data, Mapping):
        return all(map(_is_cell, data.values()))
    if isinstance(data, list | tuple):
        return (not data or _is_cell(data[0])) and (dim > 1 or len(data) == 1)
    flat = isinstance(data, int | float | range) or getattr(data, "ndim", 2) < 2
    if hasattr(type(data), "divisions"):  # A Dask series does not know its size.
        return flat and dim > 1
    return flat and (dim > 1 or np.size(data) == 1)


def _is_cell(value: Any) -> bool:
    if isinstance(value, float | int):
        return True
    return not (isinstance(value, list | tuple | dict) or is_frame(value)) and np.ndim(value) == 0


def is_frame(data: Data) -> bool:
    # The type is asked, because a frame would build its list of columns.
    return hasattr(type(data), "columns") and package_of(data) != "covary"


def package_of(data: Data) -> str:
    """Tells a library's objects without importing it."""
    return type(data).__module__.partition(".")[0]
