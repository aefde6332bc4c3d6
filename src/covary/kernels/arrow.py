"""Polars and Arrow columns, read where they lie through Arrow's C stream interface.

Converting them to NumPy instead costs a Python call for each column, and a copy if it has nulls.
"""

import ctypes
from typing import Any

import numpy as np

from covary.kernels import simd
from covary.kernels.cells import ADDRESS, MASK, SIZE_BITS, STRIDE, TYPE, Cells, Columns
from covary.kernels.jit import kernel
from covary.typing import Ints

# Positions of the 8-byte fields of the C structs ArrowArray and ArrowArrayStream.
_LENGTH, _NULL_COUNT, _OFFSET, _BUFFERS, _CHILDREN, _RELEASE, _FIELD_COUNT = 0, 1, 2, 5, 6, 8, 10
_GET_NEXT = 1

_GetNext = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def arrow_cells(frame: Any, type_codes: list[int]) -> Cells:
    """The cells of a frame that is in one chunk, and whose columns have these `TYPE_CODES`."""
    if not len(frame):
        return Columns(np.array([(0, 0, code, 0) for code in type_codes]), 0, None)
    batch = _RecordBatch(frame)
    if batch.fields[_LENGTH] != len(frame):
        raise RuntimeError("a frame did not export its rows as one batch")
    layout = np.zeros((len(type_codes), 4), np.int64)
    layout[:, TYPE] = type_codes
    _locate_columns(ctypes.addressof(batch.fields), layout)
    return Columns(layout, len(frame), batch)


class _RecordBatch:
    """The first batch that a frame exports. Its memory is lent until this is deleted."""

    def __init__(self, frame: Any) -> None:
        self.fields = (ctypes.c_int64 * _FIELD_COUNT)()
        capsule = frame.__arrow_c_stream__()  # It closes the stream, which batches outlive.
        stream = _capsule_address(capsule, b"arrow_array_stream")
        get_next = _GetNext(ctypes.c_void_p.from_address(stream + 8 * _GET_NEXT).value or 0)
        if get_next(stream, self.fields):
            raise MemoryError("a frame could not export its rows")

    def __del__(self, release: Any = _Release) -> None:  # Globals may be gone at exit.
        if self.fields[_RELEASE]:
            release(self.fields[_RELEASE])(self.fields)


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
