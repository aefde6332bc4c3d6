"""Recognising what the user passed as `data`."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from covary.archive import Saved
from covary.errors import ColumnError, DataError, listed
from covary.tables import sources
from covary.tables.batches import Batch
from covary.tables.conversion import as_batch, is_frame, is_one_row, package_of
from covary.tables.names import is_unnamed
from covary.tables.table import Table
from covary.typing import Data, Name
lazy from covary.tables.distributed import DaskTable
lazy from covary.tables.files import scan


def as_table(data: Data, weights: Any = None) -> Table:
    """Data for a fitting function, to which a 1-D input is one column.

    `weights` is one number for each row, or the name of the column that holds them.
    """
    table = _table(data, one_row=False)
    if not table.columns:
        labels = f"; {listed(table.label_columns)} only label rows" if table.label_columns else ""
        raise DataError(f"the table has no numeric columns{labels}")
    return table if weights is None else table.with_weights(weights)


def rows_for(data: Data, columns: Sequence[Name]) -> tuple[Table, bool]:
    """Rows for a fitted model, in the order of its columns, and whether they were one 1-D row.

    Columns are matched by name, or by position when one side has no names.
    """
    single = is_one_row(data, len(columns))
    table = _table(data, one_row=single or len(columns) > 1)
    if table.columns == columns:
        return table, single
    if table.dim and table.unnamed:
        if table.dim != len(columns):
            raise ColumnError(
                f"the rows have {table.dim} columns, but the model has {len(columns)}: "
                f"{listed(columns)}"
            )
        # A frame's names 0..d-1 are still names to a model that has them in another order.
        if not (is_frame(data) and set(columns) == set(table.columns)):
            return table, single
    try:
        return table.select(columns), single
    except ColumnError:
        if is_unnamed(columns) and table.dim == len(columns):
            return table, single
        raise


def _table(data: Data, one_row: bool) -> Table:
    """`one_row` says whether a 1-D input is a row or a column."""
    if isinstance(data, Table):
        return data
    if type(data) is np.ndarray:  # The commonest input need not wait for all the other tests.
        return Table(sources.in_memory(as_batch(data, one_row)))
    if package_of(data) == "dask":
        if one_row and data.ndim == 1:
            return _table(data.compute(), one_row)
        return DaskTable.of(data, partial(as_batch, one_row=False))
    if package_of(data) == "covary" and (remote := getattr(data, "remote", None)) is not None:
        return remote  # type: ignore[no-any-return]
    return Table(_source(data, one_row))


def _source(data: Data, one_row: bool) -> sources.Source:
    if isinstance(data, Saved):
        raise DataError(f"this needs the rows themselves, not a {type(data).__name__}")
    if isinstance(data, str | os.PathLike):
        data = scan(data)
    if type(data).__module__.startswith("covary.tables.files"):
        return sources.from_file(data)
    if hasattr(type(data), "collect_batches"):  # A Polars LazyFrame.
        return sources.repeatable(lambda: (as_batch(b, one_row) for b in data.collect_batches()))
    if _is_list_of_tables(data):
        return sources.repeatable(lambda: (as_batch(part, one_row) for part in data))
    if _is_one_shot(data):
        return sources.repeatable(sources.Spool(_streamed(part, one_row) for part in data))
    return sources.in_memory(as_batch(data, one_row))


def _streamed(part: Data, one_row: bool) -> Batch:
    is_flat_list = isinstance(part, list | tuple) and len(part) > 1 and is_one_row(part, len(part))
    if is_flat_list and not one_row:
        raise DataError(
            "the iterator gave a flat list of numbers, which could be a row or part of a column; "
            "pass list(rows), or make each batch a table of rows x columns"
        )
    return as_batch(part, one_row)


def _is_list_of_tables(data: Data) -> bool:
    return isinstance(data, list | tuple) and bool(data) and len(getattr(data[0], "shape", ())) == 2


def _is_one_shot(data: Data) -> bool:
    return isinstance(data, Iterable) and not (hasattr(data, "__len__") or hasattr(data, "shape"))
