"""Fill gaps from a precision matrix P. A row with m gaps needs only P's m x m block.

The inverse of that block is the covariance of the gaps given the rest of the row. Blocks are too
small for vector instructions, so rows with equally many gaps are solved side by side in a batch,
one in each lane of a vector.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from covary.kernels import simd
from covary.kernels.jit import helper, inlined, kernel, signed, unsigned
from covary.kernels.simd import LANES, VECTOR_BYTES
from covary.typing import Floats, Ints, read_only

_NO_VARIANCES = np.empty((0, 0))


class FillSums(NamedTuple):
    """What filling adds to weighted sums over rows that had zeros in their gaps."""

    cells: Floats
    """(d,): to the sum of the rows."""
    products: Floats
    """(d, d): to the sum of their outer products."""
    hidden: Floats
    """(d, d): the sum of the gaps' covariances."""
    logdet: float
    """The sum of the log determinants of the blocks."""


def fill_gaps(
    centred: Floats, precision: Floats, variances: Floats = _NO_VARIANCES
) -> tuple[Floats, Ints]:
    """Replace each NaN in C-ordered (n, d) rows, less their mean, by its expected value.

    Returns the log determinant of each row's block, and its number of gaps. If (n, d) `variances`
    are given, each gap's variance is written to them.
    """
    counts, queue, batch = _queued(centred, np.zeros(len(precision)), precision)
    logdets = np.zeros(len(centred))
    _fill(queue, batch, centred, logdets, variances)
    return logdets, counts


def sum_fills(rows: Floats, weights: Floats, mean: Floats, precision: Floats) -> FillSums:
    """What EM needs of (n, d) rows that lie around zero. A row takes time in proportion to m d."""
    _, queue, batch = _queued(rows, precision @ mean, precision)
    dim = len(mean)
    cells, half, half_hidden = np.zeros(dim), np.zeros((dim, _padded(dim))), np.zeros((dim, dim))
    logdet = _sum(queue, batch, read_only(weights), cells, half, half_hidden)
    return FillSums(cells, half[:, :dim] + half[:, :dim].T, half_hidden + half_hidden.T, logdet)


@kernel
def write_fills(rows: Floats, centred: Floats, mean: Floats) -> None:
    """Put centred + mean into the gaps of `rows`, and leave the other cells as they are."""
    for i in range(unsigned(len(rows))):
        for j in range(unsigned(len(mean))):
            cell, fill = rows[i, j], centred[i, j] + mean[j]
            rows[i, j] = cell if cell == cell else fill


def _queued(rows: Floats, pull_of_mean: Floats, precision: Floats) -> tuple[Ints, Any, Any]:
    """Each row's number of gaps, the queue of rows to solve, and room for one batch of them.

    Those with m gaps are order[edges[m]:edges[m + 1]], and `marks` has a bit for each gap. The
    batch holds each lane's `cells` and the columns of its `gaps`, and then, with the lanes last,
    their `block`, its reciprocal `pivots`, and the gaps' `fills`.
    """
    rows, (count, dim) = read_only(rows), rows.shape
    counts, order = np.empty(count, np.int64), np.empty(count, np.int64)
    edges, marks = np.zeros(dim + 3, np.int64), np.empty((count, -(-dim // 64)), np.uint64)
    most = _sort_by_gap_count(rows, marks, counts, order, edges)
    queue = order, edges[: most + 2], marks, rows, pull_of_mean, read_only(precision)
    cells, gaps = np.zeros((LANES, _padded(dim))), np.zeros((LANES, most), np.uint64)
    space = np.zeros((most + 3, most, LANES))
    return counts, queue, (cells, gaps, space[:-2], space[-2], space[-1])


def _padded(dim: int) -> int:
    return dim + -dim % LANES


@kernel
def _sort_by_gap_count(rows: Floats, marks: Any, counts: Ints, order: Ints, edges: Ints) -> int:
    """A counting sort. Returns the most gaps that a row has."""
    most = 0
    for i in range(len(rows)):
        count = 0
        for word in range(marks.shape[1]):
            bits, start = unsigned(0), unsigned(64 * word)
            for j in range(unsigned(min(64, rows.shape[1] - 64 * word))):
                is_gap = rows[i, start + j] != rows[i, start + j]
                bits |= unsigned(is_gap) << j
                count += is_gap
            marks[i, word] = bits
        counts[i], most = count, max(most, count)
        edges[count + 2] += 1
    for count in range(most):
        edges[count + 2] += edges[count + 1]
    for i in range(len(rows)):
        order[edges[counts[i] + 1]] = i
        edges[counts[i] + 1] += 1
    return most


@kernel
def _fill(queue: Any, batch: Any, out: Floats, logdets: Floats, variances: Floats) -> None:
    order, edges = queue[:2]
    _, gaps, block, pivots, fills = batch
    for count in range(1, len(edges) - 1):
        for first in range(edges[count], edges[count + 1], LANES):
            used = _gather(queue, batch, first, count)
            _solve(block, pivots, fills, count, len(variances) > 0)
            for lane in range(used):
                i = order[first + lane]
                logdets[i] = _logdet(pivots, count, lane)
                for a in range(unsigned(count)):
                    out[i, gaps[lane, a]] = fills[a, lane]
                    if len(variances):
                        variances[i, gaps[lane, a]] = block[a, a, lane]


@kernel
def _sum(
    queue: Any, batch: Any, weights: Floats, sums: Floats, half: Floats, half_hidden: Floats
) -> float:
    """Each half is to be added to its own transpose.

    Filling turns x x' into (x + f)(x + f)', which adds f (x + f / 2)' and its transpose.
    """
    order, edges = queue[:2]
    cells, gaps, block, pivots, fills = batch
    width, logdet = cells.strides[0], 0.0
    for count in range(1, len(edges) - 1):
        for first in range(edges[count], edges[count + 1], LANES):
            used = _gather(queue, batch, first, count)
            _solve(block, pivots, fills, count, count > 0)
            for lane in range(used):
                weight = weights[order[first + lane]]
                logdet += weight * _logdet(pivots, count, lane)
                for a in range(unsigned(count)):
                    gap = gaps[lane, a]
                    sums[gap] += weight * fills[a, lane]
                    cells[lane, gap] = fills[a, lane] / 2
                    for b in range(a):
                        half_hidden[gap, gaps[lane, b]] += weight * block[a, b, lane]
                    half_hidden[gap, gap] += weight * block[a, a, lane] / 2
            for lane in range(used):
                weight, row = weights[order[first + lane]], _address(cells, lane)
                for a in range(unsigned(count)):
                    factor = simd.splat(weight * fills[a, lane])
                    total = _address(half, gaps[lane, a])
                    for at in range(0, width, VECTOR_BYTES):
                        more = simd.multiply_add(factor, simd.load(row + at), simd.load(total + at))
                        simd.store(total + at, more)
    return logdet


@helper
def _gather(queue: Any, batch: Any, first: int, count: int) -> int:
    """Load the batch that starts at order[first], and return the number of lanes that it uses.

    `cells` get zeros in their gaps, and `fills` the pull of the other cells on each gap.
    """
    order, edges, marks, rows, pull_of_mean, precision = queue
    cells, gaps, block, _, fills = batch
    used, dim = min(LANES, edges[count + 1] - first), unsigned(len(precision))
    whole = dim - dim % unsigned(LANES)
    for lane in range(used):
        i, found = unsigned(order[first + lane]), unsigned(0)
        for at in range(0, 8 * signed(whole), VECTOR_BYTES):
            simd.store(_address(cells, lane) + at, simd.load(_address(rows, i) + at))
        for j in range(whole, dim):
            cells[lane, j] = rows[i, j]
        for word in range(marks.shape[1]):
            bits = marks[i, word]
            while bits:
                gap = unsigned(64 * word) + trailing_zeros(bits)
                gaps[lane, found], cells[lane, gap] = gap, 0.0
                found += unsigned(1)
                bits &= bits - unsigned(1)
    for lane in range(used):
        for a in range(unsigned(count)):
            gap, sums = gaps[lane, a], simd.splat(0.0)
            entries, row = _address(precision, gap), _address(cells, lane)
            for at in range(0, 8 * signed(whole), VECTOR_BYTES):
                sums = simd.multiply_add(simd.load(entries + at), simd.load(row + at), sums)
            pull = simd.total(sums)
            for j in range(whole, dim):
                pull += precision[gap, j] * cells[lane, j]
            fills[a, lane] = pull_of_mean[gap] - pull
            for b in range(a + unsigned(1)):
                block[a, b, lane] = precision[gap, gaps[lane, b]]
    return used


@helper
def _solve(block: Floats, pivots: Floats, fills: Floats, count: int, invert: bool) -> None:
    """Factor each lane's block as L D L', with 1 / D in `pivots`, and solve in place for `fills`.

    With `invert`, the block ends as its inverse.
    """
    base, pitch, step = signed(block.ctypes.data), block.strides[0], signed(VECTOR_BYTES)
    reciprocals, right = signed(pivots.ctypes.data), signed(fills.ctypes.data)
    scratch, zero = base + (len(block) - 1) * pitch, simd.splat(0.0)
    for a in range(count):
        row = base + a * pitch
        for b in range(a):
            entry = _less_dot(simd.load(row + b * step), scratch, base + b * pitch, step, b)
            simd.store(scratch + b * step, entry)
            simd.store(row + b * step, simd.multiply(entry, simd.load(reciprocals + b * step)))
        pivot = _less_dot(simd.load(row + a * step), scratch, row, step, a)
        simd.store(reciprocals + a * step, simd.divide(simd.splat(1.0), pivot))
        simd.store(right + a * step, _less_dot(simd.load(right + a * step), right, row, step, a))
    for a in range(count - 1, -1, -1):
        below, later = base + (a + 1) * pitch + a * step, count - 1 - a
        reciprocal = simd.load(reciprocals + a * step)
        own = simd.multiply(simd.load(right + a * step), reciprocal)
        simd.store(right + a * step, _less_dot(own, right + (a + 1) * step, below, pitch, later))
        if invert:  # The rows after this one hold the inverse already, in both triangles.
            for b in range(later):
                simd.store(scratch + b * step, simd.load(below + b * pitch))
            for b in range(later):
                entry = _less_dot(zero, scratch, below + b * pitch + step, step, later)
                simd.store(below + b * pitch, entry)
                simd.store(base + a * pitch + (a + 1 + b) * step, entry)
            simd.store(below - pitch, _less_dot(reciprocal, scratch, below, pitch, later))


@inlined
def _less_dot(start: Any, first: int, second: int, second_step: int, count: int) -> Any:
    """start - the sum of products of `count` vectors, the first of which lie side by side."""
    for k in range(count):
        left, right = simd.load(first + k * VECTOR_BYTES), simd.load(second + k * second_step)
        start = simd.subtract(start, simd.multiply(left, right))
    return start


@inlined
def _logdet(pivots: Floats, count: int, lane: int) -> float:
    """Logs are slow, so one is taken only when the product is about to overflow."""
    logdet, product = 0.0, 1.0
    for a in range(unsigned(count)):
        product *= pivots[a, lane]
        if not 1e-100 < product < 1e100:
            logdet, product = logdet - np.log(product), 1.0
    return float(logdet - np.log(product))


@inlined
def _address(matrix: Floats, row: int) -> int:
    return signed(matrix.ctypes.data) + signed(row) * matrix.strides[0]
