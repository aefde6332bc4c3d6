"""Polars and Arrow columns, read where they lie through Arrow's C stream interface.

Converting them to NumPy instead costs a Python call for each column, and a copy if it has nulls.
"""

import ctypes
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import ADDRESS, MASK, SIZE_BITS, STRIDE, TYPE, Cells, Columns
from covary.kernels.jit import kernel
from covary.kernels.tiles import load_tile
from covary.typing import Floats, Ints

# Positions of the 8-byte fields of the C structs ArrowArray and ArrowArrayStream.
_LENGTH, _NULL_COUNT, _OFFSET, _BUFFERS, _CHILDREN, _RELEASE, _FIELD_COUNT = 0, 1, 2, 5, 6, 8, 10
_GET_NEXT = 1

_GetNext = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def arrow_cells(frame: Any, type_codes: list[int]) -> Cells:
    """The cells of a frame whose columns have these `TYPE_CODES`."""
    chunks = []
    for batch in _record_batches(frame):
        layout = np.zeros((len(type_codes), 4), np.int64)
        layout[:, TYPE] = type_codes
        _locate_columns(ctypes.addressof(batch.fields), layout)
        chunks.append(Columns(layout, batch.fields[_LENGTH], batch))
    if not chunks:
        return Columns(np.array([(0, 0, code, 0) for code in type_codes]), 0, None)
    return chunks[0] if len(chunks) == 1 else Chunks(chunks)


class Chunks(Cells):
    """Columns in several runs of rows. A kernel reads one run in place, or else a joined copy."""

    __slots__ = ("_chunks", "_edges")

    def __init__(self, chunks: Sequence[Cells]) -> None:
        self._chunks, self._edges = chunks, [0, *accumulate(chunk.rows for chunk in chunks)]
        self.rows, self.dim = self._edges[-1], chunks[0].dim

    def between(self, start: int, stop: int) -> Cells:
        first = min(bisect_right(self._edges, start), len(self._chunks)) - 1
        last = min(max(bisect_left(self._edges, stop) - 1, first), len(self._chunks) - 1)
        chunks = list(self._chunks[first : last + 1])
        chunks[-1] = chunks[-1].between(0, stop - self._edges[last])
        chunks[0] = chunks[0].between(start - self._edges[first], chunks[0].rows)
        return chunks[0] if len(chunks) == 1 else Chunks(chunks)

    def take(self, positions: Ints | slice) -> Cells:
        return Chunks([chunk.take(positions) for chunk in self._chunks])

    def beside(self, other: Cells) -> Cells:
        spans = zip(self._chunks, pairwise(self._edges), strict=True)
        return Chunks([chunk.beside(other.between(*span)) for chunk, span in spans])

    def to_numpy(self) -> Floats:
        # Each chunk is loaded into a view that starts further on, so there is a spare line.
        size, no_shift = self.dim * self.rows, np.zeros(self.dim)
        memory = np.empty(size + self.rows)
        for chunk, edge in zip(self._chunks, self._edges, strict=False):
            tile = memory[edge : edge + size].reshape(self.dim, self.rows)
            load_tile(chunk.layout(), 0, chunk.rows, no_shift, tile)
        return memory[:size].reshape(self.dim, self.rows).T

    def readable(self) -> Cells:
        return Cells(self.to_numpy())

    def epsilon(self) -> Floats:
        return self._chunks[0].epsilon()


class _RecordBatch:
    """A C struct that lends some rows' memory, until this is deleted."""

    def __init__(self) -> None:
        self.fields = (ctypes.c_int64 * _FIELD_COUNT)()

    def __del__(self, release: Any = _Release) -> None:  # Globals may be gone at exit.
        if self.fields[_RELEASE]:
            release(self.fields[_RELEASE])(self.fields)


def _record_batches(frame: Any) -> Iterator[_RecordBatch]:
    capsule = frame.__arrow_c_stream__()  # It closes the stream, which batches outlive.
    stream = _capsule_address(capsule, b"arrow_array_stream")
    get_next = _GetNext(ctypes.c_int64.from_address(stream + 8 * _GET_NEXT).value)
    while True:
        batch = _RecordBatch()
        if get_next(stream, batch.fields):
            raise MemoryError("a frame could not export its rows")
        if not batch.fields[_RELEASE]:  # This marks the end.
            return
        if batch.fields[_LENGTH]:
            yield batch


@kernel
def _locate_columns(batch: int, layout: Ints) -> None:
    children = simd.peek_word(batch + 8 * _CHILDREN)
    for j in range(len(layout)):
        column = simd.peek_word(children + 8 * j)
        buffers = simd.peek_word(column + 8 * _BUFFERS)
        mask, cells = simd.peek_word(buffers), simd.peek_word(buffers + 8)
        skipped = simd.peek_word(batch + 8 * _OFFSET) + simd.peek_word(column + 8 * _OFFSET)
        layout[j, STRIDE] = layout[j, TYPE] & SIZE_BITS
        layout[j, ADDRESS] = cells + skipped * layout[j, STRIDE]
        if mask and simd.peek_word(column + 8 * _NULL_COUNT):
            layout[j, MASK] = 8 * mask + skipped
