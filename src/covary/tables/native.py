"""Reading many columns of a pandas, Polars or Arrow table at once.

Narwhals wraps each column on its own, which on a wide frame takes longer than the fit.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_dataframe, is_pyarrow_table
from numpy.typing import NDArray

# Shorter chunks are cheaper to copy together than to visit one by one.
_FEWEST_PIECE_ROWS = 1 << 14


def column_types(frame: Any) -> list[Any]:
    """Each column's type, as its own library has it."""
    return list(frame.schema.types if is_pyarrow_table(frame) else frame.dtypes)


def column_arrays(frame: Any, names: Sequence[Any]) -> list[NDArray[Any]]:
    """These columns in NumPy: read-only views, unless chunks must be joined or nulls replaced."""
    if is_polars_dataframe(frame):
        return [_from_polars(column) for column in frame[list(names)].rechunk().get_columns()]
    if is_pyarrow_table(frame):
        columns = frame.select(list(names)).combine_chunks().columns
        return [_from_arrow(column) for column in columns]
    return [frame[name].to_numpy() for name in names]


def pandas_matrix(frame: Any) -> NDArray[Any] | None:
    """The one 2-D array of numbers behind a pandas frame, if there is one."""
    first_row = frame.iloc[:1]
    if not np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()):
        return None
    matrix: NDArray[Any] = frame.to_numpy()
    return matrix if matrix.dtype.kind in "fiub" else None


def piece_ends(frame: Any) -> Iterator[int]:
    """Where to cut a Polars or Arrow table so that long chunks are read in place."""
    if len(frame) <= _FEWEST_PIECE_ROWS:
        return
    if is_pyarrow_table(frame):
        lengths = map(len, max(frame.columns, key=lambda column: column.num_chunks).chunks)
    else:
        lengths = frame.to_series(int(np.argmax(frame.n_chunks("all")))).chunk_lengths()
    start = 0
    for end in accumulate(lengths):
        if end - start >= _FEWEST_PIECE_ROWS and end < len(frame):
            yield end
            start = end


def _from_polars(column: Any) -> NDArray[Any]:
    import polars as pl

    try:
        return np.asarray(column.to_numpy())
    except pl.exceptions.InvalidOperationError:  # NumPy has no 128-bit integers.
        return np.asarray(column.cast(pl.Float64).to_numpy())


def _from_arrow(column: Any) -> NDArray[Any]:
    """A single chunk converts several times faster than the column that holds it."""
    whole = column.chunk(0) if column.num_chunks == 1 else column
    return np.asarray(whole.to_numpy(zero_copy_only=False))
