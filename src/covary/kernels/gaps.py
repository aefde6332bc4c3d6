"""Fill gaps from a precision matrix P. A row with m gaps needs only P's m x m block.

Blocks are too small for vector instructions, so rows with equally many gaps are worked on side by
side, one in each lane.
"""

from typing import Any

import numpy as np

from covary.kernels import simd
from covary.kernels.jit import helper, inlined, kernel, signed, unsigned
from covary.kernels.simd import LANES, VECTOR_BYTES
from covary.typing import Floats, Ints


@kernel
def fill_gaps(
    rows: Floats,
    mean: Floats,
    precision: Floats,
    weights: Floats,
    centred: Floats,
    logdets: Floats,
    counts: Ints,
    spread: Floats,
    variances: Floats,
) -> None:
    """Write rows - mean to `centred`, with each NaN replaced by its value expected from the rest.

    `logdets` gets log det of each row's block, and `counts` its size. The block's inverse is the
    covariance of the gaps: the lower triangle of `spread` gets its weighted sum, and `variances`
    its diagonal, unless they are empty.
    """
    dim, most = len(mean), 0
    for i in range(len(rows)):
        count = 0
        for j in range(dim):
            centred[i, j] = rows[i, j] - mean[j]
            count += rows[i, j] != rows[i, j]
        counts[i], most = count, max(most, count)
    waiting, lanes = np.empty((most + 1, LANES), np.int64), np.zeros(most + 1, np.int64)
    gaps, pulls = np.zeros((LANES, dim + 1), np.uint64), np.zeros((most + 1, LANES))
    block, pivots = np.zeros((most + 1, most, LANES)), np.zeros((most, LANES))
    # Each row waits for others with as many gaps. The last turns take those that still wait.
    for turn in range(len(rows) + most + 1):
        if turn < len(rows):
            count = counts[turn]
            if count == 0:
                continue
            waiting[count, lanes[count]] = turn
            lanes[count] += 1
            if lanes[count] < LANES:
                continue
        else:
            count = turn - len(rows)
        used, lanes[count] = lanes[count], 0
        if used == 0:
            continue
        for lane in range(used):
            _gather(centred, waiting[count, lane], precision, lane, gaps, pulls, block)
        _solve(block, pivots, pulls, count, len(spread) + len(variances) > 0)
        for lane in range(used):
            i, logdet, product = waiting[count, lane], 0.0, 1.0
            for a in range(unsigned(count)):
                centred[i, gaps[lane, a]] = pulls[a, lane]
                product *= pivots[a, lane]
                if not 1e-100 < product < 1e100:  # Logs are slow, so take as few as possible.
                    logdet, product = logdet - np.log(product), 1.0
                if len(variances):
                    variances[i, gaps[lane, a]] = block[a, a, lane]
                if len(spread):
                    weight, first = weights[i], gaps[lane, a]
                    for b in range(a + unsigned(1)):
                        spread[first, gaps[lane, b]] += weight * block[a, b, lane]
            logdets[i] = logdet - np.log(product)


@inlined
def _gather(
    centred: Floats, i: int, precision: Floats, lane: int, gaps: Any, pulls: Floats, block: Floats
) -> None:
    """Put into one lane a row's block, and the pull of its observed cells on each gap."""
    dim, count = unsigned(len(precision)), unsigned(0)
    for j in range(dim):  # Without a branch, since gaps fall at random.
        gaps[lane, count] = j
        count += unsigned(centred[i, j] != centred[i, j])
    for j in range(dim):
        centred[i, j] = centred[i, j] if centred[i, j] == centred[i, j] else 0.0
    row = signed(centred.ctypes.data) + i * centred.strides[0]
    whole = dim - dim % unsigned(LANES)
    for a in range(count):
        gap, sums = gaps[lane, a], simd.splat(0.0)
        entries = signed(precision.ctypes.data) + signed(gap) * precision.strides[0]
        for at in range(0, 8 * signed(whole), VECTOR_BYTES):
            sums = simd.multiply_add(simd.load(entries + at), simd.load(row + at), sums)
        pull = simd.total(sums)
        for j in range(whole, dim):
            pull += precision[gap, j] * centred[i, j]
        pulls[a, lane] = -pull
        for b in range(a + unsigned(1)):
            block[a, b, lane] = precision[gap, gaps[lane, b]]


@helper
def _solve(block: Floats, pivots: Floats, pulls: Floats, count: int, invert: bool) -> None:
    """Factor each lane's block as L D L', with 1 / D in `pivots`, and solve for `pulls` in place.

    With `invert`, the block ends as its inverse.
    """
    base, pitch, step = signed(block.ctypes.data), block.strides[0], signed(VECTOR_BYTES)
    reciprocals, right = signed(pivots.ctypes.data), signed(pulls.ctypes.data)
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
