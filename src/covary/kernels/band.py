"""Condition a Gaussian autoregression on its observed cells.

The gaps are numbered row by row. Those more than `lags` rows apart are independent given the rest,
so their precision matrix Q is a band, in which line i runs from the diagonal up to `end[i]`. The
factor Q = L D L' stays inside that band, and so do the entries of Q^-1 that are needed. Each
line ends in zeros, so that a loop over it may overrun by part of a vector.

A new line is a weighted sum of the lines just before it. Those are kept in `ring`, a small array
that has a line's entry j at `[line % len(ring), len(ring) + j - line]`, and room to overrun.
"""

from typing import Any

import numpy as np

from covary.kernels import simd
from covary.kernels.jit import inlined, kernel, signed
from covary.kernels.jit import unsigned as u
from covary.kernels.simd import LANES, VECTOR_BYTES, load, multiply_add, splat, store
from covary.typing import Bools, Floats, Ints

_STRIDE = 4 * LANES
"""A line is summed this many entries at a time, in registers."""
_SLOTS = 1021
"""Of the hash table in which a cluster of gaps looks for an earlier one of its shape."""


class Band:
    """The layout of Q for some gaps, and the memory in which it is solved.

    `place` is each gap's position among the cells, and `stencil` its row of the stencils.
    """

    def __init__(self, place: Ints, stencil: Ints, end: Ints) -> None:
        self.place, self.stencil, self.end = place, stencil, end
        self.start, self.fresh = np.empty_like(place), np.empty_like(place)
        size, widest = _lay_out(*self._layout, np.zeros(_SLOTS, np.int64))
        self._entries = np.zeros(size)
        lines = 1 << widest.bit_length()
        self._ring = np.zeros((lines, 2 * lines + 2 * _STRIDE + LANES))

    def condition(self, cells: Floats, stencils: Floats, offsets: Floats, dim: int) -> Floats:
        """Move the gaps among `cells` to their expected values, and return their variances.

        `cells` is a table laid row by row, between `lags` rows of padding at each end. The slope
        of minus the log density in a cell is its stencil times the 2 lags + 1 rows around it, plus
        its offset.
        """
        slope = np.zeros(len(self.place) + LANES)
        _factor(*self._layout, self._entries, self._ring, slope, cells, stencils, offsets, dim)
        padding = (stencils.shape[1] - dim) // 2
        _invert(*self._layout, self._entries, self._ring, slope, cells[padding:])
        return self._entries[self.start]

    def covariance_sum(self, first: Ints, counted: Bools, lags: int, dim: int) -> Floats:
        """After `condition`: the gaps' covariance, summed over the `counted` windows of rows.

        Window t is the rows t - lags to t, and `first[t]` is the number of gaps before row t.
        """
        upper = np.zeros(((lags + 1) * dim,) * 2)
        _sum_windows(self.place, self.start, self._entries, first, counted, lags, dim, upper)
        return upper + np.triu(upper, 1).T

    @property
    def _layout(self) -> tuple[Ints, Ints, Ints, Ints, Ints]:
        return self.place, self.stencil, self.end, self.start, self.fresh


@kernel
def _lay_out(
    place: Ints, stencil: Ints, end: Ints, start: Ints, fresh: Ints, seen: Ints
) -> tuple[int, int]:
    """Give each line its `start` among the entries. Returns their number, and the widest line.

    A cluster of gaps with the shape of an earlier one, such as another outage of the same length,
    shares its lines and is not `fresh`: it is factored and inverted only once.
    """
    size = widest = head = 0
    while head < len(place):
        stop, slot = head, 0
        while stop == head or stop < end[stop - 1]:
            slot = (31 * slot + stencil[stop] + place[stop] - place[head] + 1) & 0xFFFFFFF
            stop += 1
        back = head - seen[slot % _SLOTS]
        repeats, i = back > 0, head
        while repeats and i < stop:
            repeats = stencil[i] == stencil[i - back] and end[i] - back == end[i - back]
            repeats &= place[i] - place[head] == place[i - back] - place[head - back]
            i += 1
        seen[slot % _SLOTS] = head
        for i in range(head, stop):
            start[i], fresh[i] = start[i - back] if repeats else size, not repeats
            size += 0 if repeats else end[i] - i + LANES - 1
            widest = max(widest, end[i] - i)
        head = stop
    return size, widest


@kernel
def _factor(
    place: Ints,
    stencil: Ints,
    end: Ints,
    start: Ints,
    fresh: Ints,
    entries: Floats,
    ring: Floats,
    slope: Floats,
    cells: Floats,
    stencils: Floats,
    offsets: Floats,
    dim: int,
) -> None:
    """Write 1 / D and L' to the entries, and L^-1 times the gaps' slopes to `slope`."""
    span, oldest, zero = stencils.shape[1], 0, splat(0.0)
    for i in range(len(place)):
        own, corner, width = u(stencil[i]), place[i] - stencil[i] % dim, end[i] - i
        total = slope[i] + offsets[own]
        for k in range(span):
            total += stencils[own, u(k)] * cells[u(corner + k)]
        slope[i] = total
        while end[oldest] <= i:
            oldest += 1
        if fresh[i]:
            line, middle, shift = u(i & (len(ring) - 1)), len(ring), (span - dim) // 2 - corner
            low = oldest
            for j in range(i, end[i], _STRIDE):
                while end[low] <= j:
                    low += 1
                sums = zero, zero, zero, zero
                for k in range(low, i):
                    sums = _added(sums, entries[u(start[u(k)] + i - k)], _address(ring, k, j))
                simd.store_four(_address(ring, i, j), sums)
                simd.store_four(_address(ring, i, j + _STRIDE), (zero, zero, zero, zero))
            reciprocal = 1 / (stencils[own, u(shift + place[i])] - ring[line, u(middle)])
            entries[u(start[i])] = reciprocal
            for j in range(1, width):
                entry = stencils[own, u(shift + place[u(i + j)])] - ring[line, u(middle + j)]
                ring[line, u(middle + j)], entries[u(start[i] + j)] = entry, entry * reciprocal
        _add_multiple(_at(slope, i + 1), _at(entries, start[i] + 1), -total, width - 1)


@kernel
def _invert(
    place: Ints,
    stencil: Ints,
    end: Ints,
    start: Ints,
    fresh: Ints,
    entries: Floats,
    ring: Floats,
    slope: Floats,
    cells: Floats,
) -> None:
    """Finish the solve, and replace the factor by Q^-1 with Takahashi's recursion."""
    mask, middle, zero = len(ring) - 1, len(ring), splat(0.0)
    for i in range(len(place) - 1, -1, -1):
        at, width = start[i], end[i] - i
        step = slope[i] * entries[u(at)] - _dot(_at(slope, i + 1), _at(entries, at + 1), width - 1)
        slope[i] = step
        cells[u(place[i])] -= step
        if not fresh[i]:
            continue
        for j in range(i + 1, end[i], _STRIDE):
            sums = zero, zero, zero, zero
            for k in range(i + 1, end[i]):
                sums = _added(sums, entries[u(at + k - i)], _address(ring, k, j))
            simd.store_four(_address(ring, i, j), sums)
        line, variance = u(i & mask), entries[u(at)]
        for j in range(1, width):
            entry = -ring[line, u(middle + j)]
            variance -= entries[u(at + j)] * entry
            ring[line, u(middle + j)] = ring[u((i + j) & mask), u(middle - j)] = entry
            entries[u(at + j)] = entry
        ring[line, u(middle)] = entries[u(at)] = variance


@kernel
def _sum_windows(
    place: Ints,
    start: Ints,
    entries: Floats,
    first: Ints,
    counted: Bools,
    lags: int,
    dim: int,
    upper: Floats,
) -> None:
    for row in range(lags, len(counted)):
        if counted[row]:
            corner, stop = (row - lags) * dim, first[row + 1]
            for i in range(first[row - lags], stop):
                line, base = u(place[i] - corner), start[i] - i
                for j in range(i, stop):
                    upper[line, u(place[u(j)] - corner)] += entries[u(base + j)]


@inlined
def _at(array: Floats, index: int) -> int:
    return signed(array.ctypes.data) + 8 * index


@inlined
def _address(ring: Floats, line: int, entry: int) -> int:
    lines, pitch = ring.shape
    return _at(ring, (line & (lines - 1)) * pitch + lines + entry - line)


@inlined
def _add_multiple(target: int, source: int, factor: float, count: int) -> None:
    at = 0
    while at < 8 * count:
        store(target + at, multiply_add(splat(factor), load(source + at), load(target + at)))
        at += VECTOR_BYTES


@inlined
def _dot(first: int, second: int, count: int) -> float:
    """From the far end, since the near one has only just been stored."""
    at, sums = (count - 1) // LANES * VECTOR_BYTES, splat(0.0)
    while at >= 0:
        sums = multiply_add(load(first + at), load(second + at), sums)
        at -= VECTOR_BYTES
    return float(simd.total(sums))


@inlined
def _added(sums: Any, weight: float, address: int) -> Any:
    """Four vectors of sums, plus a multiple of the entries from this address on."""
    factor = splat(weight)
    return simd.multiply_add_four((factor, factor, factor, factor), simd.load_four(address), sums)
