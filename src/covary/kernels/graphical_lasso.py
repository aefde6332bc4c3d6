"""Block coordinate descent for the graphical lasso, on the correlation scale.

`sample` is the correlation matrix S and `model` the estimate W, which stays positive definite.
Entry (i, j) has the penalty `reach[i] * reach[j]`, and can have no edge if it is NaN in `sample`.
A sweep regresses each column on the others by the lasso, and keeps the regressions as the three
arrays of a compressed sparse row matrix.
"""

import numpy as np

from covary.kernels.jit import helper, kernel
from covary.kernels.simd import LANES, VECTOR_BYTES, load, multiply_add, splat, store
from covary.typing import Floats, Ints

Sparse = tuple[Ints, Ints, Floats]
"""Where each row starts, and the entries' columns and values."""

# Writing a column of W touches every row, so rows are mirrored into columns this many at a time.
_PANEL = 16
_FEWEST_ADDED = 8
_MOST_ROUNDS = 50


@helper
def _coordinate_pass(gram: Floats, slack: Floats, penalty: Floats, slopes: Floats) -> float:
    """Minimise over each slope in turn, keeping slack = target - gram @ slopes."""
    largest = 0.0
    length, totals = gram.strides[0], np.int64(slack.ctypes.data)
    for a in range(len(gram)):
        free = slack[a] + slopes[a]
        new = free - min(max(free, -penalty[a]), penalty[a])
        step = slopes[a] - new
        if step != 0:
            slopes[a] = new
            largest = max(largest, abs(step))
            row, factor = np.int64(gram.ctypes.data) + a * length, splat(step)
            for at in range(0, length, VECTOR_BYTES):
                store(totals + at, multiply_add(factor, load(row + at), load(totals + at)))
    return largest


@helper
def _newton_step(gram: Floats, slack: Floats, penalty: Floats, slopes: Floats) -> bool:
    """Solve exactly for the present signs, but stop where a slope hits zero. True if none did."""
    support, size = np.empty(len(gram), np.int64), 0
    for a in range(len(gram)):
        if slopes[a] != 0:
            support[size] = a
            size += 1
    # Cholesky, with the reciprocals on its diagonal, and forward substitution in the same loop.
    root, step = np.empty((size, size)), np.empty(size)
    for i in range(size):
        a = support[i]
        for j in range(i + 1):
            rest = gram[a, support[j]]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            if i == j and rest <= 0:
                return True
            root[i, j] = rest * root[j, j] if j < i else 1 / np.sqrt(rest)
        rest = slack[a] - np.copysign(penalty[a], slopes[a])
        for k in range(i):
            rest -= root[i, k] * step[k]
        step[i] = rest * root[i, i]
    length, blocking = 1.0, -1  # Back substitution, watching for the first slope to hit zero.
    for i in range(size - 1, -1, -1):
        step[i] *= root[i, i]
        for k in range(i):
            step[k] -= root[i, k] * step[i]
        room = -slopes[support[i]] / step[i]
        if 0 < room < length:
            length, blocking = room, i
    for i in range(size):
        a = support[i]
        move = -slopes[a] if i == blocking else length * step[i]
        slopes[a] += move
        for b in range(len(gram)):
            slack[b] -= move * gram[a, b]
    return blocking < 0


@helper
def _lasso(
    sample: Floats,
    model: Floats,
    reach: Floats,
    column: int,
    active: Ints,
    slopes: Floats,
    tolerance: float,
) -> None:
    """Regress a column on the `active` ones, starting from `slopes`."""
    size = len(active)
    width = (size + LANES - 1) // LANES * LANES
    gram, slack, penalty = np.empty((size, width)), np.empty(width), np.empty(size)
    for a in range(size):
        row, fitted = active[a], 0.0
        for b in range(size):
            gram[a, b] = model[row, np.uint64(active[b])]
            fitted += gram[a, b] * slopes[b]
        for b in range(size, width):
            gram[a, b] = slack[b] = 0.0
        slack[a], penalty[a] = sample[column, row] - fitted, reach[column] * reach[row]
    for _ in range(_MOST_ROUNDS):
        # Passes crawl on collinear columns, so they get only as long as a factorisation takes.
        for _ in range(8 + size // 4):
            if _coordinate_pass(gram, slack, penalty, slopes) <= tolerance:
                return
        while not _newton_step(gram, slack, penalty, slopes):
            pass


@helper
def _combine(matrix: Floats, rows: Ints, factors: Floats, out: Floats) -> None:
    """out = factors @ matrix[rows], four rows at a time so that `out` is seldom written."""
    for i in range(len(out)):
        out[i] = 0.0
    last = len(rows) - 1
    for a in range(0, len(rows), 4):
        p, q = matrix[rows[a]], matrix[rows[min(a + 1, last)]]
        r, s = matrix[rows[min(a + 2, last)]], matrix[rows[min(a + 3, last)]]
        w = factors[a]
        x = factors[a + 1] if a + 1 <= last else 0.0
        y = factors[a + 2] if a + 2 <= last else 0.0
        z = factors[a + 3] if a + 3 <= last else 0.0
        for i in range(len(out)):
            out[i] += w * p[i] + x * q[i] + y * r[i] + z * s[i]


@helper
def _drop_zeros(active: Ints, slopes: Floats, size: int) -> int:
    kept = 0
    for a in range(size):
        active[kept], slopes[kept] = active[a], slopes[a]
        kept += slopes[a] != 0
    return kept


@helper
def _admit(excess: Floats, active: Ints, slopes: Floats, size: int, tolerance: float) -> int:
    """Append the columns that break their bound most, at most doubling the active set."""
    for a in range(size):
        excess[active[a]] = 0.0
    end, most = size, size + max(_FEWEST_ADDED, size)
    for i in range(len(excess)):
        if excess[i] > tolerance:
            place = min(end, most - 1)
            while place > size and excess[active[place - 1]] < excess[i]:
                active[place] = active[place - 1]
                place -= 1
            active[place] = i
            end = min(end + 1, most)
            if end == most:
                tolerance = excess[active[end - 1]]
    for a in range(size, end):
        slopes[a] = 0.0
    return end


@helper
def _move(
    row: Floats,
    fitted: Floats,
    target: Floats,
    reach: Floats,
    own: float,
    overshoot: float,
    slack: float,
) -> float:
    """Move a row of W to its fit, and past it if its bounds allow. Returns the squared change."""
    change, broken = 0.0, 0
    for i in range(len(row)):
        step = fitted[i] - row[i]
        change += step * step
        row[i] = fitted[i] + overshoot * step
        broken += abs(target[i] - row[i]) - own * reach[i] > slack
    if broken:
        for i in range(len(row)):
            row[i] = fitted[i]
    return change


@helper
def _mirror(model: Floats, row: int) -> None:
    """Copy a new row into its column: at once within its panel, and fully when the panel ends."""
    panel = row - row % _PANEL
    end = min(panel + _PANEL, len(model))
    for p in range(panel, end):
        model[p, row] = model[row, p]
    if row + 1 == end:
        for i in range(len(model)):
            for p in range(panel, end):
                model[i, np.uint64(p)] = model[np.uint64(p), i]


@kernel
def sweep(
    sample: Floats,
    model: Floats,
    reach: Floats,
    old: Sparse,
    new: Sparse,
    diagonal: Floats,
    tolerance: float,
    overshoot: float,
) -> float:
    """Update every column of `model` once. Returns the sum of the squared changes.

    `new` receives the regressions, and `diagonal` the precision's diagonal. A column goes past its
    optimum by the share `overshoot` < 1 if its bounds allow, which still raises the determinant.
    """
    dim = len(sample)
    old_starts, old_columns, old_slopes = old
    starts, all_columns, all_slopes = new
    fitted, excess = np.empty(dim), np.empty(dim)
    change, slack = 0.0, 3 * tolerance + 1e-13
    for j in range(dim):
        own, active, slopes = reach[j], all_columns[starts[j] :], all_slopes[starts[j] :]
        size = old_starts[j + 1] - old_starts[j]
        for a in range(size):
            active[a], slopes[a] = old_columns[old_starts[j] + a], old_slopes[old_starts[j] + a]
        while True:
            for a in range(size):  # The rows about to be read cannot wait for the panel's end.
                for p in range(j - j % _PANEL, j):
                    model[active[a], p] = model[p, active[a]]
            _lasso(sample, model, reach, j, active[:size], slopes, tolerance)
            kept = _drop_zeros(active, slopes, size)
            _combine(model, active[:kept], slopes, fitted)
            fitted[j] = 1.0
            broken = 0
            for i in range(dim):
                excess[i] = abs(sample[j, i] - fitted[i]) - own * reach[i]
                broken += excess[i] > tolerance
            size = _admit(excess, active, slopes, kept, tolerance) if broken else kept
            if size == kept:
                break
        starts[j + 1] = starts[j] + size
        unexplained = 1.0
        for a in range(size):
            unexplained -= slopes[a] * fitted[active[a]]
        diagonal[j] = 1 / unexplained
        change += _move(model[j], fitted, sample[j], reach, own, overshoot, slack)
        _mirror(model, j)
    return change


@kernel
def squared_residual(sample: Floats, model: Floats, reach: Floats, precision: Sparse) -> float:
    """Move W into its bounds, and onto them where P has an edge. Returns |P W - I|^2."""
    starts, columns, values = precision
    dim = len(sample)
    for j in range(dim):
        own = reach[j]
        for i in range(dim):
            bound = own * reach[i]
            if abs(model[j, i] - sample[j, i]) > bound:
                model[j, i] = sample[j, i] + np.copysign(bound, model[j, i] - sample[j, i])
        for a in range(starts[j], starts[j + 1]):
            i = columns[a]
            model[j, i] = sample[j, i] + np.copysign(own * reach[i], values[a])
        model[j, j] = 1.0
    product, total = np.empty(dim), 0.0
    for j in range(dim):
        _combine(model, columns[starts[j] : starts[j + 1]], values[starts[j] :], product)
        product[j] -= 1.0
        for i in range(dim):
            total += product[i] * product[i]
    return total


@kernel
def pull_into_bounds(sample: Floats, model: Floats, reach: Floats) -> None:
    """Move W straight towards S until it is within bounds, which keeps it positive definite."""
    share = 1.0
    for j in range(len(sample)):
        for i in range(j):
            if share * abs(model[j, i] - sample[j, i]) > reach[j] * reach[i]:
                share = reach[j] * reach[i] / abs(model[j, i] - sample[j, i])
    for j in range(len(sample)):
        for i in range(len(sample)):
            model[j, i] = sample[j, i] + share * (model[j, i] - sample[j, i])
