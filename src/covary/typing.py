"""The type names that signatures share."""

from collections.abc import Hashable
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type FilePath = str | PathLike[str]
type Seed = int | np.random.Generator | None

type Name = Hashable
"""A column's name: usually text, or its position when the table has no header."""

type Data = Any
"""An array, nested list, pandas, Polars, Arrow or Dask table, path, glob or iterator of batches."""


def frozen(values: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """A read-only copy, for the fields of immutable values."""
    array = np.array(values, dtype=dtype, order="C")
    array.setflags(write=False)
    return array


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """C-ordered and read-only, copied only if need be: a kernel is then compiled for one type."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
