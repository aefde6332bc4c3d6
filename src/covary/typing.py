"""The type names that signatures share."""

from collections.abc import Hashable
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
FilePath: TypeAlias = str | PathLike[str]
Seed: TypeAlias = int | np.random.Generator | None

Name: TypeAlias = Hashable
"""A column's name: usually text, or its position when the table has no header."""

Data: TypeAlias = Any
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
