"""Genotypes as a .bed file packs them, in two-bit codes: counting them, and laying them out."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from covary.kernels.digits import PER_WORD, Digits, Ones, Words
from covary.kernels.jit import helper, kernel, unsigned
from covary.typing import Bools, Ints

SPARE_BYTES = 8
"""Rows are read in whole 64-bit words, so this many bytes must follow the last."""

# What each of the four codes stands for.
_COPIES = 2, 0, 1, 0
_OTHER_COPIES = 0, 0, 1, 2
_IS_GAP = 0, 1, 0, 0

_ONE = np.uint64(1)
_LOW_BITS = np.uint64(0x5555555555555555)  # Of each code.
_MOST_GAPS_PER_WORD = 2  # Past this, a list of the gaps is larger and slower than their digits.
_SQUARES = 64  # So many squares of 32 x 32 codes stay in the first-level cache.


class Packed(NamedTuple):
    """A matrix of markers by samples. Each marker's codes start on a new byte."""

    codes: NDArray[np.uint8]
    markers: int
    samples: int

    def counts(self, among: Bools) -> Ints:
        """(markers, 3): how many `among` the samples have 0, 1 and 2 copies."""
        low_bits = np.pad(among, (0, -len(among) % PER_WORD)).repeat(2)
        low_bits[1::2] = False
        counts = np.empty((self.markers, 3), np.int64)
        _count(*self, np.packbits(low_bits, bitorder="little").view(np.uint64), counts)
        return counts

    def copies(self, of_other_allele: Bools) -> Digits:
        """The copies of each marker's counted allele, or of its other one; 0 at a gap."""
        return self._translated(np.where(of_other_allele[:, None], _OTHER_COPIES, _COPIES))

    def gaps(self) -> Ones | Digits:
        """The matrix that is 1 at each gap."""
        room = _MOST_GAPS_PER_WORD * self.markers * self.samples // PER_WORD
        starts = np.zeros(self.markers + 1, np.int64)
        columns = np.empty(room + self.samples + PER_WORD, np.uint32)
        if _list_gaps(*self, room, starts, columns):
            return Ones(starts, columns[: starts[-1]].copy())
        return self._translated(np.tile(_IS_GAP, (self.markers, 1)))

    def _translated(self, digits: Ints) -> Digits:
        """`digits` (markers, 4) says what each marker's codes stand for."""
        high, wide = -(-self.markers // PER_WORD), -(-self.samples // PER_WORD)
        across, down = np.empty((2, high * wide * PER_WORD), np.uint64)
        _arrange(*self, digits.astype(np.uint64) * _LOW_BITS, across, down)
        return Digits(across.reshape(wide, -1), down.reshape(high, -1))


@intrinsic  # type: ignore[untyped-decorator]
def _bit_count(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


@helper
def _row(codes: NDArray[np.uint8], marker: int, samples: int) -> Words:
    start = marker * ((samples + 3) // 4)
    return codes[start : start + (samples + PER_WORD - 1) // PER_WORD * 8].view(np.uint64)


@kernel
def _count(
    codes: NDArray[np.uint8], markers: int, samples: int, among: Words, counts: Ints
) -> None:
    for marker in range(markers):
        row = _row(codes, marker, samples)
        none = one = two = 0
        for place in range(len(row)):
            low, high = row[place], row[place] >> _ONE
            none += _bit_count(among[place] & low & high)
            one += _bit_count(among[place] & ~low & high)
            two += _bit_count(among[place] & ~low & ~high)
        counts[marker, 0], counts[marker, 1], counts[marker, 2] = none, one, two


@kernel
def _list_gaps(
    codes: NDArray[np.uint8],
    markers: int,
    samples: int,
    room: int,
    starts: Ints,
    columns: NDArray[np.uint32],
) -> bool:
    """False if there are more gaps than `room`."""
    count = unsigned(0)
    for marker in range(markers):
        row = _row(codes, marker, samples)
        for place in range(len(row)):
            gaps = row[place] & ~row[place] >> _ONE & _LOW_BITS
            while True:  # Writing first and asking later spares most words a mispredicted branch.
                columns[count] = PER_WORD * place + (_bit_count(~gaps & (gaps - _ONE)) >> 1)
                count += unsigned(gaps != 0)
                gaps &= gaps - _ONE
                if not gaps:
                    break
        # The last word runs past the end of the row.
        while count and columns[count - unsigned(1)] >= samples:
            count -= unsigned(1)
        starts[marker + 1] = count
        if count > room:
            return False
    return True


@kernel
def _arrange(
    codes: NDArray[np.uint8], markers: int, samples: int, digits: Words, across: Words, down: Words
) -> None:
    """Fill both layouts of `Digits`, which come flattened. Each digit is repeated across a word."""
    high, wide = -(-markers // PER_WORD), -(-samples // PER_WORD)
    squares = np.empty((PER_WORD, _SQUARES + 4), np.uint64)  # One in each column.
    for y in range(high):
        for x in range(0, wide, _SQUARES):
            count = min(_SQUARES, wide - x)
            for i in range(PER_WORD):
                marker = min(y * PER_WORD + i, markers - 1)
                _translate(_row(codes, marker, samples)[x : x + count], digits[marker], squares[i])
            _copy_out(squares, count, across[(x * high + y) * PER_WORD :], high * PER_WORD)
            _transpose(squares, count)
            _copy_out(squares, count, down[(y * wide + x) * PER_WORD :], PER_WORD)


@helper
def _translate(words: Words, digits: Words, out: Words) -> None:
    """Replace each code by its digit."""
    a, b, c, d = digits[0], digits[1], digits[2], digits[3]
    for place in range(len(words)):
        low, high = words[place] & _LOW_BITS, words[place] >> _ONE & _LOW_BITS
        low, high = low | low << _ONE, high | high << _ONE
        out[place] = ~high & (~low & a | low & b) | high & (~low & c | low & d)


@helper
def _copy_out(squares: Words, count: int, out: Words, step: int) -> None:
    """Write the squares `step` words apart, with each byte's digits now in base three, not four."""
    for square in range(count):
        for i in range(PER_WORD):
            word = squares[i, square]
            word -= word >> unsigned(2) & unsigned(0x3333333333333333)
            word -= unsigned(7) * (word >> unsigned(4) & unsigned(0x0F0F0F0F0F0F0F0F))
            out[unsigned(square * step + i)] = word


@helper
def _transpose(squares: Words, count: int) -> None:
    """Swap two opposite quarters of each square, then those of every quarter, and so on."""
    side, mask = 16, unsigned(0xFFFFFFFF)
    while side:
        for i in range(PER_WORD):
            if not i & side:
                _swap(squares[i], squares[i + side], count, unsigned(2 * side), mask)
        mask ^= mask << unsigned(side)
        side //= 2


@helper
def _swap(upper: Words, lower: Words, count: int, shift: int, mask: int) -> None:
    for place in range(count):
        first, second = upper[place], lower[place]
        differing = (first >> shift ^ second) & mask
        upper[place], lower[place] = first ^ differing << shift, second ^ differing
