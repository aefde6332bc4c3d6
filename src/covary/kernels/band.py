"""Condition a Gaussian autoregression on its observed cells.

Gaps more than `lags` rows apart are independent given the rest. So the precision of the gaps,
taken row by row, is a band of varying width, and its LDL' factor stays inside that band.
Each line of the band ends in zeros, so that loops over it may overrun by part of a vector.
Indices are unsigned in inner loops, which spares Numba's test for negative ones.
"""

import numpy as np

from covary.kernels import simd
from covary.kernels.jit import helper, inlined, kernel
from covary.kernels.simd import LANES, VECTOR_BYTES, load, multiply_add, splat, store
from covary.typing import Bools, Floats, Ints

_SLOTS = 1021
"""Of the hash table in which clusters of gaps look for an earlier one of their shape."""
u = np.uint64


@kernel
def condition_gaps(
    cells: Floats,
    place: Ints,
    first: Ints,
    depth: Ints,
    precisions: Floats,
    linear: Floats,
    counted: Bools,
    variance: Floats,
    spread: Floats,
) -> None:
    """Move the gaps among `cells` to their expected values, and write each one's `variance`.

    `cells` is a table laid row by row after `lags` rows of padding, so that a window w of rows is
    one slice. The window that ends at row t adds w'Pw/2 + b'w to minus the log density, with P and
    b the entries `depth[t]` of `precisions` and `linear`. If it is `counted`, the covariance of
    its gaps is added to the upper triangle of `spread`. `place` is each gap's flat position in the
    table, ascending, and `first[t]` counts the gaps before row t.
    """
    lags, size = len(precisions) - 1, precisions.shape[1]
    dim = size // (lags + 1)
    start, width = np.empty(len(place), np.int64), np.empty(len(place), np.int64)
    fresh, slope = np.empty(len(place), np.int64), np.zeros(len(place))
    band = np.zeros(_lay_out(place, first, depth, lags, dim, start, width, fresh))
    for row in range(len(depth)):
        level, corner, stop = u(depth[row]), (row - lags) * dim, first[row + 1]
        for i in range(first[row - depth[row]], stop):
            line, base, total = u(place[i] - corner), start[i] - i, 0.0
            for k in range(size):
                total += precisions[level, line, u(k)] * cells[u(row * dim + k)]
            slope[i] += total + linear[level, line]
            if fresh[i]:
                for j in range(i, stop):
                    band[u(base + j)] += precisions[level, line, u(place[u(j)] - corner)]
    _factor_and_solve(band, start, width, fresh, slope)
    _invert(band, start, width, fresh, np.zeros(size + 2 * LANES))
    for i in range(len(place)):
        cells[lags * dim + place[i]] -= slope[i]
        variance[i] = band[start[i]]
    for row in range(len(depth)):
        if counted[row]:
            corner, stop = (row - lags) * dim, first[row + 1]
            for i in range(first[row - lags], stop):
                line, base = u(place[i] - corner), start[i] - i
                for j in range(i, stop):
                    spread[line, u(place[u(j)] - corner)] += band[u(base + j)]


@helper
def _lay_out(
    place: Ints,
    first: Ints,
    depth: Ints,
    lags: int,
    dim: int,
    start: Ints,
    width: Ints,
    fresh: Ints,
) -> int:
    """Give each gap its line of the band, and return the band's size.

    A cluster of gaps with the shape of an earlier one, such as another outage of the same length,
    shares its lines and is not `fresh`: it is factored and inverted only once.
    """
    rows, size, row = len(depth), 0, 0
    seen, seen_count = np.empty(_SLOTS, np.int64), np.empty(_SLOTS, np.int64)
    for slot in range(_SLOTS):
        seen_count[slot] = 0
    while row < rows:
        top, head, unbroken = row, first[row], True
        while first[min(row + lags + 1, rows)] > first[row + 1] > head:
            row += 1
        row += 1
        count = first[row] - head
        if not count:
            continue
        for later in range(top, row + lags):
            unbroken = unbroken and later < rows and depth[later] == lags
        slot = 0
        for i in range(head, head + count):
            slot = (31 * slot + place[i] - top * dim + 1) & 0xFFFFFFF
        slot %= _SLOTS
        twin = seen[slot]
        repeat = unbroken and seen_count[slot] == count and (place[head] - place[twin]) % dim == 0
        for k in range(count):
            repeat = repeat and place[head + k] - place[head] == place[twin + k] - place[twin]
        if unbroken and not repeat:
            seen[slot], seen_count[slot] = head, count
        for member in range(top, row):
            for i in range(first[member], first[member + 1]):
                width[i], fresh[i] = first[min(member + lags + 1, rows)] - i, not repeat
                start[i] = start[twin + i - head] if repeat else size
                if not repeat:
                    size += width[i] + LANES - 1
    return size


@helper
def _factor_and_solve(band: Floats, start: Ints, width: Ints, fresh: Ints, slope: Floats) -> None:
    """Gaussian elimination, which leaves D L' in the band."""
    base = int(np.int64(band.ctypes.data))
    for i in range(len(start)):
        line, reciprocal = start[i], 1 / band[start[i]]
        if fresh[i]:
            for j in range(1, width[i]):
                ratio, below = band[u(line + j)] * reciprocal, start[u(i + j)]
                _add_multiple(base + 8 * below, base + 8 * (line + j), -ratio, width[i] - j)
        for j in range(1, width[i]):
            slope[u(i + j)] -= band[u(line + j)] * reciprocal * slope[i]
    for i in range(len(start) - 1, -1, -1):
        line, total = start[i], slope[i]
        for j in range(1, width[i]):
            total -= band[u(line + j)] * slope[u(i + j)]
        slope[i] = total / band[line]


@helper
def _invert(band: Floats, start: Ints, width: Ints, fresh: Ints, partial: Floats) -> None:
    """Takahashi's recursion: replace the factor by the entries of Q^-1 inside the band."""
    base, sums = int(np.int64(band.ctypes.data)), int(np.int64(partial.ctypes.data))
    for i in range(len(start) - 1, -1, -1):
        if not fresh[i]:
            continue
        line, reciprocal, quadratic = start[i], 1 / band[start[i]], 0.0
        for j in range(0, width[i], LANES):
            store(sums + 8 * (j + 1), splat(0.0))
        for j in range(1, width[i]):
            entry, below, count = band[u(line + j)], base + 8 * start[u(i + j)], width[i] - j
            total = partial[u(j)]
            total += _dot_and_add(below, base + 8 * (line + j), sums + 8 * j, entry, count)
            quadratic += entry * total
            band[u(line + j)] = -reciprocal * total
        band[line] = reciprocal * (1 + reciprocal * quadratic)


@inlined
def _add_multiple(target: int, source: int, factor: float, count: int) -> None:
    at = 0
    while at < 8 * count:
        store(target + at, multiply_add(splat(factor), load(source + at), load(target + at)))
        at += VECTOR_BYTES


@inlined
def _dot_and_add(source: int, other: int, target: int, factor: float, count: int) -> float:
    """`_add_multiple`, which on its way takes the dot product of `source` and `other`."""
    at, sums = 0, splat(0.0)
    while at < 8 * count:
        entries = load(source + at)
        sums = multiply_add(entries, load(other + at), sums)
        store(target + at, multiply_add(splat(factor), entries, load(target + at)))
        at += VECTOR_BYTES
    return float(simd.total(sums))
