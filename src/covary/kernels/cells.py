"""Where a table's numbers lie in memory, so that one compiled kernel reads every layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.typing import Floats, Ints
lazy from covary.kernels.tiles import load_tile

ADDRESS, STRIDE, TYPE, MASK = range(4)
"""A layout has these for each column: its first cell's address, the bytes from one cell to the
next, their type's code, and the address in bits of Arrow's mask of nulls (0 if there is none)."""

SIZE_BITS, SIGNED, UNSIGNED = 0xF, 0x10, 0x20
"""A type's code is its size in bytes, with a flag if it is an integer."""

TYPE_CODES: dict[np.dtype[Any], int] = {
    np.dtype(np.float64): 8,
    np.dtype(np.float32): 4,
    np.dtype(np.bool_): UNSIGNED | 1,
    **{np.dtype(f"i{size}"): SIGNED | size for size in (1, 2, 4, 8)},
    **{np.dtype(f"u{size}"): UNSIGNED | size for size in (1, 2, 4, 8)},
}

_EPSILON, _FLOAT32_EPSILON = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)


class Cells:
    """The numbers of a 2-D array, or of its `picked` columns. Nothing is copied."""

    __slots__ = ("_matrix", "_picked", "dim", "rows")

    def __init__(self, matrix: NDArray[Any], picked: Ints | None = None) -> None:
        self._matrix, self._picked = matrix, picked
        self.rows, self.dim = len(matrix), matrix.shape[1] if picked is None else len(picked)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.to_numpy(),)  # Addresses mean nothing to another process.

    def between(self, start: int, stop: int) -> Cells:
        """The rows start:stop."""
        return Cells(self._matrix[start:stop], self._picked)

    def take(self, positions: Ints | slice) -> Cells:
        """The columns at these positions."""
        if self._picked is not None:
            return Cells(self._matrix, self._picked[positions])
        if isinstance(positions, slice):
            return Cells(self._matrix[:, positions])
        return Cells(self._matrix, positions)

    def beside(self, other: Cells) -> Cells:
        """These columns, and then the other's."""
        both = self.readable(), other.readable()
        return Columns(np.concatenate([cells.layout() for cells in both]), self.rows, both)

    def to_numpy(self) -> Floats:
        """The cells as float64: a view where they are that already, so never write to it."""
        picked = self._matrix if self._picked is None else self._matrix.take(self._picked, axis=1)
        return picked.astype(np.float64, copy=False)

    def readable(self) -> Cells:
        """These cells, converted if kernels cannot read their type. Keep it while they run."""
        return self if self._matrix.dtype in TYPE_CODES else Cells(self.to_numpy())

    def layout(self) -> Ints:
        """(dim, 4), for `readable` cells."""
        down, across = self._matrix.strides
        layout = np.empty((self.dim, 4), np.int64)
        layout[:] = 0, down, TYPE_CODES[self._matrix.dtype], 0
        positions = np.arange(self.dim) if self._picked is None else self._picked
        layout[:, ADDRESS] = self._matrix.ctypes.data + positions * across
        return layout

    def epsilon(self) -> Floats:
        """The relative rounding error of each column's storage."""
        kind = self._matrix.dtype
        coarse = kind.kind == "f" and kind.itemsize < 8
        return np.full(self.dim, float(np.finfo(kind).eps) if coarse else _EPSILON)


class Columns(Cells):
    """Columns that lie anywhere, in memory that the `owner` keeps alive."""

    __slots__ = ("_layout", "_owner")

    def __init__(self, layout: Ints, rows: int, owner: object) -> None:
        self._layout, self._owner = layout, owner
        self.rows, self.dim = rows, len(layout)

    @classmethod
    def of(cls, arrays: Sequence[NDArray[Any]]) -> Columns:
        """From equally long 1-D arrays."""
        arrays = [a if a.dtype in TYPE_CODES else a.astype(_nearest_float(a)) for a in arrays]
        layout = [(a.ctypes.data, a.strides[0], TYPE_CODES[a.dtype], 0) for a in arrays]
        return cls(np.array(layout, np.int64), len(arrays[0]), arrays)

    def between(self, start: int, stop: int) -> Columns:
        layout = self._layout.copy()
        layout[:, ADDRESS] += start * layout[:, STRIDE]
        layout[:, MASK] += start * (layout[:, MASK] != 0)
        return Columns(layout, max(min(stop, self.rows) - start, 0), self._owner)

    def take(self, positions: Ints | slice) -> Columns:
        return Columns(np.ascontiguousarray(self._layout[positions]), self.rows, self._owner)

    def to_numpy(self) -> Floats:
        transposed = np.empty((self.dim, self.rows))
        load_tile(self._layout, 0, self.rows, np.zeros(self.dim), transposed)
        return transposed.T

    def readable(self) -> Columns:
        return self

    def layout(self) -> Ints:
        return self._layout

    def epsilon(self) -> Floats:
        return np.where(self._layout[:, TYPE] == 4, _FLOAT32_EPSILON, _EPSILON)


def _nearest_float(array: NDArray[Any]) -> type[np.floating[Any]]:
    return np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64
