"""Products with matrices whose entries are 0, 1 and 2, by table look-up.

Four entries have 81 combinations, so what they add to a product is tabulated once, and the four
then cost one addition of vector registers. The vectors are therefore the columns of an array whose
rows each fill a register, as `in_registers` makes it: twice as many in float32 as in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from covary.kernels.jit import helper, kernel, signed, unsigned
from covary.kernels.simd import VECTOR_BYTES, load, store
from covary.typing import Ints

type Reals = NDArray[np.floating[Any]]
type Words = NDArray[np.uint64]

PER_WORD = 32

_RUN = 12_288  # So many totals stay in the second-level cache.
_TABLE_ROWS = 81
_ROW_SHIFT = VECTOR_BYTES.bit_length() - 1


def width(dtype: DTypeLike) -> int:
    """How many vectors are multiplied at a time."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def in_registers(rows: int, dtype: DTypeLike) -> Reals:
    """Zeros of shape (rows rounded up to whole words, width). No row straddles two cache lines."""
    size = (rows + -rows % PER_WORD) * VECTOR_BYTES
    space = np.zeros(size + 64, np.uint8)
    return space[-space.ctypes.data % 64 :][:size].view(dtype).reshape(-1, width(dtype))


class Digits(NamedTuple):
    """A matrix padded to whole words of 32 entries. Each byte holds four entries, in base three."""

    across: Words
    """(columns / 32, rows): a word is a piece of a row."""
    down: Words
    """(rows / 32, columns): a word is a piece of a column."""

    def add_product(self, vectors: Reals, totals: Reals, transposed: bool = False) -> None:
        """totals += matrix @ vectors"""
        tables = in_registers(8 * _TABLE_ROWS, vectors.dtype)
        words = self.down if transposed else self.across
        _look_up(words, vectors, tables, totals, 255 * VECTOR_BYTES)


class Ones(NamedTuple):
    """A matrix of zeros and a few ones, in compressed sparse rows."""

    starts: Ints
    columns: NDArray[np.uint32]

    def add_product(self, vectors: Reals, totals: Reals, transposed: bool = False) -> None:
        """totals += matrix @ vectors"""
        (_scatter if transposed else _gather)(self.starts, self.columns, vectors, totals)


@intrinsic  # type: ignore[untyped-decorator]
def _add(_: Any, like: Any, first: Any, second: Any) -> Any:
    """The sum of two registers that hold numbers of the type of the array `like`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.VectorType(context.get_value_type(like.dtype), width(like.dtype.name))
        total = builder.fadd(*(builder.bitcast(value, kind) for value in values[1:]))
        return builder.bitcast(total, values[1].type)

    return first(like, first, second), emit


@helper
def _address(registers: Reals, row: int) -> int:
    return signed(registers.ctypes.data) + signed(row) * VECTOR_BYTES


@kernel
def _look_up(words: Words, vectors: Reals, tables: Reals, totals: Reals, mask: int) -> None:
    """totals[j] += digit * vectors[i], for the i-th digit down each column j of `words`."""
    runs = -(-len(totals) // _RUN)
    for run in range(runs):
        first, stop = len(totals) * run // runs, len(totals) * (run + 1) // runs
        for row in range(len(words)):
            for byte in range(8):
                _tabulate(vectors, row * PER_WORD + 4 * byte, _address(tables, byte * _TABLE_ROWS))
            for column in range(unsigned(first), unsigned(stop)):
                word, target = words[row, column], _address(totals, column)
                low, high = _entry(tables, word, 0, mask), _entry(tables, word, 4, mask)
                for byte in range(1, 4):
                    low = _add(totals, low, _entry(tables, word, byte, mask))
                    high = _add(totals, high, _entry(tables, word, 4 + byte, mask))
                store(target, _add(totals, _add(totals, low, high), load(target)))


@helper
def _tabulate(vectors: Reals, first: int, table: int) -> None:
    """The 81 sums of 0, 1 or 2 times each of four `vectors`. The first sum is zero already."""
    size = VECTOR_BYTES
    for i in range(4):
        term = load(_address(vectors, first + i))
        for at in range(table, table + 2 * size, VECTOR_BYTES):
            store(at + size, _add(vectors, load(at), term))
        size *= 3


@helper
def _entry(tables: Reals, word: int, byte: int, mask: int) -> Any:
    """What one byte of a word selects from its table.

    `mask` is a constant, but a compiler that knew it would spend two instructions on the rotation.
    """
    bits = unsigned((8 * byte - _ROW_SHIFT) % 64)
    offset = signed(word >> bits | word << unsigned(64) - bits) & mask
    return load(_address(tables, byte * _TABLE_ROWS) + offset)


@kernel
def _gather(starts: Ints, columns: NDArray[np.uint32], vectors: Reals, totals: Reals) -> None:
    for row in range(len(starts) - 1):
        total = load(_address(totals, row))
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            total = _add(totals, total, load(_address(vectors, columns[at])))
        store(_address(totals, row), total)


@kernel
def _scatter(starts: Ints, columns: NDArray[np.uint32], vectors: Reals, totals: Reals) -> None:
    for row in range(len(starts) - 1):
        term = load(_address(vectors, row))
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            target = _address(totals, columns[at])
            store(target, _add(totals, load(target), term))
