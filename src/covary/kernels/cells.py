"""Where a table's numbers lie in memory, so that one compiled kernel reads every layout."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from covary.typing import Floats, Ints

# The types that kernels read in place, by their code. A float's is its size.
INTEGER = 0
_CODES = {np.dtype(np.float64): 8, np.dtype(np.float32): 4, np.dtype(np.int64): INTEGER}


class Cells:
    """Some rows and columns of a 2-D array, or of a list of 1-D columns. Nothing is copied."""

    __slots__ = ("_arrays", "_layout", "_picked", "_start", "dim", "rows")

    def __init__(self, arrays: NDArray[Any] | Sequence[NDArray[Any]]) -> None:
        self._arrays = arrays
        self._start = 0
        self._picked: Ints | None = None
        self._layout: Ints | None = None
        self.rows, self.dim = (
            arrays.shape if isinstance(arrays, np.ndarray) else (len(arrays[0]), len(arrays))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.to_numpy(),)  # Addresses mean nothing to another process.

    def between(self, start: int, stop: int) -> Self:
        """The rows start:stop."""
        if start == 0 and stop >= self.rows:
            return self
        view = self._view()
        view._start, view.rows = self._start + start, min(stop, self.rows) - start
        return view

    def take(self, positions: Ints) -> Self:
        """The columns at these positions."""
        view = self._view()
        view._picked = positions if self._picked is None else self._picked[positions]
        view.dim = len(positions)
        return view

    def to_numpy(self) -> Floats:
        """The cells as float64: a view where they are that already, so never write to it."""
        rows = slice(self._start, self._start + self.rows)
        if isinstance(self._arrays, np.ndarray):
            values = self._arrays[rows]
            picked = values if self._picked is None else values.take(self._picked, axis=1)
            return picked.astype(np.float64, copy=False)
        return np.array(self.columns(), dtype=np.float64).T

    def columns(self) -> list[NDArray[Any]]:
        """A view of each column, in its own type."""
        arrays = self._arrays.T if isinstance(self._arrays, np.ndarray) else self._arrays
        positions = range(self.dim) if self._picked is None else self._picked
        return [arrays[j][self._start : self._start + self.rows] for j in positions]

    def readable(self) -> "Cells":
        """These cells, converted if kernels cannot read their type. Keep it while they run."""
        return self if self._describe().size else Cells(self.to_numpy())

    def layout(self) -> Ints:
        """For each column: its first cell's address, the bytes between cells, and their type."""
        layout = self._describe()
        layout = layout.copy() if self._picked is None else layout.take(self._picked, axis=0)
        layout[:, 0] += self._start * layout[:, 1]
        return layout

    def epsilon(self) -> Floats:
        """The relative rounding error of each column's storage."""
        arrays = self._arrays
        types = [arrays.dtype] if isinstance(arrays, np.ndarray) else [a.dtype for a in arrays]
        rounding = {kind: np.finfo(kind if kind.kind == "f" else float).eps for kind in set(types)}
        each = np.array([rounding[kind] for kind in types], dtype=float)
        if len(each) == 1:
            return np.full(self.dim, each[0])
        return each if self._picked is None else each[self._picked]

    def _view(self) -> Self:
        view = object.__new__(type(self))
        view._arrays, view._start, view._picked = self._arrays, self._start, self._picked
        view._layout, view.rows, view.dim = self._describe(), self.rows, self.dim
        return view

    def _describe(self) -> Ints:
        if self._layout is None:
            self._layout = _describe(self._arrays)
        return self._layout


def _describe(arrays: NDArray[Any] | Sequence[NDArray[Any]]) -> Ints:
    if isinstance(arrays, np.ndarray):
        if arrays.dtype in _CODES:
            layout = np.empty((arrays.shape[1], 3), np.int64)
            layout[:] = arrays.ctypes.data, arrays.strides[0], _CODES[arrays.dtype]
            layout[:, 0] += np.arange(arrays.shape[1]) * arrays.strides[1]
            return layout
    elif all(array.dtype in _CODES for array in arrays):
        return np.array([(a.ctypes.data, a.strides[0], _CODES[a.dtype]) for a in arrays], np.int64)
    return np.empty((0, 3), np.int64)
