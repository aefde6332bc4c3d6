"""Products with genotypes that stay packed, four 2-bit codes to a byte.

A byte has 256 values, so what its four genotypes add to a product is tabulated once, and each
byte then costs one addition of vector registers. A register sets how many vectors are multiplied
at a time: `width(dtype)`, which is twice as many in float32 as in float64.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from covary.kernels.jit import helper, kernel
from covary.kernels.simd import VECTOR_BYTES, load, peek, prefetch, store
from covary.typing import Bools, Floats, Ints

Reals: TypeAlias = NDArray[np.floating[Any]]

_PER_WORD = 32  # Genotypes in a 64-bit word.
_STRIP_WORDS = 16  # So many words of every marker are transposed at a time.
_MARKERS_AHEAD = 24  # How far the prefetch runs ahead of that.
_RUN_BYTES = 4096  # So many samples' totals stay in the cache while the markers go by.
_DOSAGES = np.array([2.0, 0.0, 1.0, 0.0])  # Copies of the first allele, by code.
_MISSING = 1
_LOW_BITS = 0x5555555555555555  # Of each 2-bit code.
_ENTRY = VECTOR_BYTES
# Only bytes without a missing call are common. The padding spreads them over the cache's sets.
_TABLE = 256 * _ENTRY + 21 * 64
# In entries: what each code of each genotype in a word adds, and then the tables of its bytes.
_WORKSPACE = 4 * _PER_WORD + 8 * _TABLE // _ENTRY


def width(dtype: DTypeLike) -> int:
    return _ENTRY // np.dtype(dtype).itemsize


class Packed(NamedTuple):
    """Markers as a .bed file stores them, then 8 spare bytes: rows are read in 64-bit words."""

    codes: NDArray[np.uint8]
    markers: int
    samples: int

    def counts(self, among: Bools) -> Ints:
        """How many `among` the samples have 0, 1 and 2 first alleles: a row for each marker."""
        bits = _padded(among).reshape(-1, _PER_WORD).astype(np.int64)
        masks = (bits << 2 * np.arange(_PER_WORD)).sum(axis=1)  # The low bit of each sample's code.
        counts = np.empty((self.markers, 3), np.int64)
        _count(*self, masks, counts)
        return counts

    def times(self, mean: Floats, vectors: Reals, has_gaps: Bools) -> Floats:
        """Z @ vectors (samples, width), where Z is dosage - mean, and 0 for a missing call."""
        called, absent = _entries(self.markers, vectors), _entries(self.markers, vectors)
        padded = _entries(self.samples + _PER_WORD, vectors)
        padded[: self.samples] = vectors
        _sum_samples(*self, padded, _entries(_WORKSPACE, vectors), called)
        _sum_missing(*self, has_gaps, padded, absent)
        return called - mean[:, None] * (np.ones(self.samples) @ vectors - absent)

    def transposed_times(self, mean: Floats, vectors: Reals) -> Reals:
        """Z' @ vectors (markers, width)."""
        totals = _entries(self.samples + 3, vectors)
        _sum_markers(*self, _padded(mean), _padded(vectors), _entries(_WORKSPACE, vectors), totals)
        return totals[: self.samples]


def _padded(rows: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([rows, np.zeros((-len(rows) % _PER_WORD, *rows.shape[1:]), rows.dtype)])


def _entries(count: int, like: Reals) -> Reals:
    """Zeros in rows of one register each, none of which straddles two cache lines."""
    space = np.zeros(count * _ENTRY + 64, np.uint8)
    aligned = space[-space.ctypes.data % 64 :][: count * _ENTRY]
    return aligned.view(like.dtype).reshape(count, like.shape[1])


@intrinsic  # type: ignore[untyped-decorator]
def _add(_: Any, like: Any, first: Any, second: Any) -> Any:
    """The sum of two registers that hold numbers of the type of the array `like`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.VectorType(context.get_value_type(like.dtype), width(like.dtype.name))
        total = builder.fadd(*(builder.bitcast(value, kind) for value in values[1:]))
        return builder.bitcast(total, values[1].type)

    return first(like, first, second), emit


@intrinsic  # type: ignore[untyped-decorator]
def _bit_count(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic  # type: ignore[untyped-decorator]
def _byte(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], ir.IntType(8).as_pointer())
        return builder.zext(builder.load(pointer), ir.IntType(64))

    return types.int64(types.int64), emit


@helper
def _row(codes: NDArray[np.uint8], marker: int, samples: int) -> Ints:
    start = marker * ((samples + 3) // 4)
    return codes[start : start + (samples + _PER_WORD - 1) // _PER_WORD * 8].view(np.int64)


@kernel
def _count(codes: NDArray[np.uint8], markers: int, samples: int, among: Ints, counts: Ints) -> None:
    for marker in range(markers):
        row = _row(codes, marker, samples)
        none = one = two = 0
        for place in range(len(row)):
            low, high = row[place], row[place] >> 1
            none += _bit_count(among[place] & low & high)
            one += _bit_count(among[place] & ~low & high)
            two += _bit_count(among[place] & ~low & ~high)
        counts[marker, 0], counts[marker, 1], counts[marker, 2] = none, one, two


@helper
def _add_bytes(
    start: np.int64, step: np.int64, across: Any, workspace: Reals, totals: Reals
) -> None:
    """Add to each total the terms, from the workspace, that the codes of eight bytes select.

    A total's bytes lie `across` apart, and `step` after those of the total before it.
    """
    terms = np.int64(workspace.ctypes.data)
    tables = terms + 4 * _PER_WORD * _ENTRY
    for table in range(8):
        source = terms + table * 16 * _ENTRY
        for high in range(64):
            rest = load(source + (12 + (high >> 4)) * _ENTRY)
            rest = _add(totals, rest, load(source + (8 + (high >> 2 & 3)) * _ENTRY))
            rest = _add(totals, rest, load(source + (4 + (high & 3)) * _ENTRY))
            for low in range(4):
                target = tables + table * _TABLE + (4 * high + low) * _ENTRY
                store(target, _add(totals, rest, load(source + low * _ENTRY)))
    for row in range(len(totals)):
        at, target = start + row * step, np.int64(totals.ctypes.data) + row * _ENTRY
        total = load(target)
        for table in range(8):
            entry = table * _TABLE + _byte(at + table * across) * _ENTRY
            total = _add(totals, total, load(tables + entry))
        store(target, total)


@kernel
def _sum_samples(
    codes: NDArray[np.uint8],
    markers: int,
    samples: int,
    vectors: Reals,
    workspace: Reals,
    totals: Reals,
) -> None:
    """totals[marker] += dosages @ vectors. A word of samples' tables serves every marker."""
    words, row_bytes = (samples + _PER_WORD - 1) // _PER_WORD, (samples + 3) // 4
    strip = np.empty((_STRIP_WORDS, markers + 8))  # Words, which only travel as floats.
    for first in range(0, words, _STRIP_WORDS):
        count = min(_STRIP_WORDS, words - first)
        for marker in range(markers):
            source = np.int64(codes.ctypes.data) + marker * row_bytes + 8 * first
            for line in range(0, 8 * _STRIP_WORDS + 1, 64):
                prefetch(source + _MARKERS_AHEAD * row_bytes + line)
            for place in range(count):
                strip[place, marker] = peek(source + 8 * place)
        for place in range(count):
            for term in range(4 * _PER_WORD):
                sample = (first + place) * _PER_WORD + term // 4
                for lane in range(_ENTRY // vectors.itemsize):
                    workspace[term, lane] = _DOSAGES[term % 4] * vectors[sample, lane]
            start = np.int64(strip.ctypes.data) + place * strip.strides[0]
            _add_bytes(start, np.int64(8), np.int64(1), workspace, totals)


@kernel
def _sum_missing(
    codes: NDArray[np.uint8],
    markers: int,
    samples: int,
    has_gaps: Bools,
    vectors: Reals,
    totals: Reals,
) -> None:
    """Add to each marker's total the vectors of the samples that lack it.

    Gaps fall at random, so to leave no branch to mispredict, the words that have any are listed,
    and each round takes one gap from every word on the list.
    """
    gaps, places = np.empty(len(vectors), np.int64), np.empty(len(vectors), np.int64)
    for marker in range(markers):
        if not has_gaps[marker]:
            continue
        row = _row(codes, marker, samples)
        left = np.uint64(0)
        for place in range(len(row)):
            gap = row[place] & ~row[place] >> 1 & _LOW_BITS
            gaps[left] = gap
            places[left] = np.int64(vectors.ctypes.data) + place * _PER_WORD * _ENTRY
            left += np.uint64(gap != 0)
        target = np.int64(totals.ctypes.data) + marker * _ENTRY
        total = load(target)
        while left:
            pending, left = left, np.uint64(0)
            for item in range(pending):
                gap, start = gaps[item], places[item]
                lowest_bit, others = _bit_count(~gap & (gap - 1)), gap & (gap - 1)
                total = _add(totals, total, load(start + lowest_bit * (_ENTRY // 2)))
                gaps[left], places[left] = others, start
                left += np.uint64(others != 0)
        store(target, total)


@kernel
def _sum_markers(
    codes: NDArray[np.uint8],
    markers: int,
    samples: int,
    mean: Floats,
    vectors: Reals,
    workspace: Reals,
    totals: Reals,
) -> None:
    """totals[sample] += (dosages - mean) @ vectors, from bytes regrouped to hold four markers."""
    row_bytes = (samples + 3) // 4
    by_sample = np.empty((8, min(row_bytes, _RUN_BYTES)), np.uint32)
    for start in range(0, row_bytes, _RUN_BYTES):
        stop = min(start + _RUN_BYTES, row_bytes)
        for first in range(0, markers, _PER_WORD):
            for group in range(8):
                _regroup(
                    codes, first + 4 * group, markers, row_bytes, start, stop, by_sample[group]
                )
            for term in range(4 * _PER_WORD):
                marker = first + term // 4
                centred = 0.0 if term % 4 == _MISSING else _DOSAGES[term % 4] - mean[marker]
                for lane in range(_ENTRY // vectors.itemsize):
                    workspace[term, lane] = centred * vectors[marker, lane]
            address, run = np.int64(by_sample.ctypes.data), totals[4 * start : 4 * stop]
            _add_bytes(address, np.int64(1), by_sample.strides[0], workspace, run)


@helper
def _regroup(
    codes: NDArray[np.uint8],
    first: int,
    markers: int,
    row_bytes: int,
    start: int,
    stop: int,
    out: NDArray[np.uint32],
) -> None:
    """Turn four markers' bytes of four samples into four samples' bytes of four markers."""
    a = codes[min(first, markers - 1) * row_bytes + start :]
    b = codes[min(first + 1, markers - 1) * row_bytes + start :]
    c = codes[min(first + 2, markers - 1) * row_bytes + start :]
    d = codes[min(first + 3, markers - 1) * row_bytes + start :]
    for place in range(stop - start):
        # A 4 x 4 square of codes is transposed by swapping within its quarters, and then them.
        square = a[place] | b[place] << 8 | c[place] << 16 | d[place] << 24
        swap = np.uint32((square ^ square >> 6) & 0x00CC00CC)
        square = np.uint32(square ^ swap ^ swap << 6)
        swap = np.uint32((square ^ square >> 12) & 0x0000F0F0)
        out[place] = square ^ swap ^ swap << 12
