"""Block coordinate descent for the graphical lasso, on the correlation scale.

`sample` is the correlation matrix S and `model` the estimate W, which stays positive definite.
Entry (i, j) has the penalty `reach[i] * reach[j]`, and can have no edge if it is NaN in `sample`.
A sweep regresses each column on the others by the lasso. Only the `size` columns that are `active`
take part, with their `slopes`.
"""

from typing import Any

import numpy as np

from covary.kernels.jit import helper, kernel, signed, unsigned
from covary.kernels.simd import LANES, VECTOR_BYTES, load, multiply_add, splat, store
from covary.typing import Floats, Ints

type Sparse = tuple[Ints, Ints, Floats]
"""A compressed sparse row matrix: where each row starts, and the entries' columns and values."""

# Writing a column of W touches every row, so rows are mirrored into columns this many at a time.
_PANEL = 16
_FEWEST_ADDED = 8
_MOST_ROUNDS = 50


def room_for_sweeps(dim: int) -> tuple[Any, ...]:
    """Scratch arrays. Only the pages that are written to take up memory."""
    width = dim + LANES
    return *np.empty((2, width), np.uint64), *np.zeros((5, width)), np.empty(2 * dim * width)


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
    room: Any,
) -> float:
    """Update every column of `model` once. Returns the sum of the squared changes.

    `new` receives the regressions, and `diagonal` the precision's diagonal. A column goes past its
    optimum by the share `overshoot` < 1 if its bounds allow, which still raises the determinant.
    """
    (old_starts, old_columns, old_slopes), (starts, columns, new_slopes) = old, new
    active, support, slopes, slack, penalty, fitted, spare, gram = room
    change = 0.0
    for j in range(len(sample)):
        size = old_starts[j + 1] - old_starts[j]
        for a in range(size):
            active[a], slopes[a] = old_columns[old_starts[j] + a], old_slopes[old_starts[j] + a]
        while True:
            _gather(sample, model, reach, j, active, slopes, size, gram, slack, penalty)
            for _ in range(_MOST_ROUNDS):
                if _descend(gram, slack, penalty, slopes, size, tolerance):
                    break
                while not _newton_step(gram, slack, penalty, slopes, size, support, spare):
                    pass
            kept = signed(0)
            for a in range(size):
                active[kept], slopes[kept] = active[a], slopes[a]
                kept += slopes[a] != 0
            _combine(model, active, slopes, signed(0), kept, fitted)
            fitted[j] = 1.0
            size = _admit(sample, reach, j, fitted, active, slopes, kept, tolerance, spare)
            if size == kept:
                break
        starts[j + 1], unexplained = starts[j] + size, 1.0
        for a in range(size):
            columns[starts[j] + a], new_slopes[starts[j] + a] = active[a], slopes[a]
            unexplained -= slopes[a] * fitted[active[a]]
        diagonal[j] = 1 / unexplained
        change += _move(sample, model, reach, j, fitted, overshoot, 3 * tolerance + 1e-13)
        _mirror(model, j)
    return change


@helper
def _gather(
    sample: Floats,
    model: Floats,
    reach: Floats,
    column: int,
    active: Any,
    slopes: Floats,
    size: int,
    gram: Floats,
    slack: Floats,
    penalty: Floats,
) -> None:
    """Set up one regression: its flat `gram` matrix, and slack = target - gram @ slopes."""
    width = _padded(size)
    for a in range(size):  # The rows about to be read cannot wait for the panel's end.
        for p in range(unsigned(column - column % _PANEL), unsigned(column)):
            model[active[a], p] = model[p, active[a]]
    for a in range(unsigned(size)):
        row, fitted = active[a], 0.0
        last = unsigned(signed(a + unsigned(1)) * signed(width) - LANES)
        store(signed(gram.ctypes.data) + 8 * signed(last), splat(0.0))
        for b in range(unsigned(size)):
            gram[a * width + b] = model[row, active[b]]
            fitted += model[row, active[b]] * slopes[b]
        slack[a], penalty[a] = sample[column, row] - fitted, reach[column] * reach[row]


@helper
def _padded(size: int) -> int:
    return unsigned(size + -size % LANES)


@helper
def _descend(
    gram: Floats, slack: Floats, penalty: Floats, slopes: Floats, size: int, tolerance: float
) -> bool:
    """Minimise over each slope in turn, and return whether they have settled.

    Such passes crawl on collinear columns, so they get only as long as a factorisation takes.
    """
    length, totals = 8 * signed(_padded(size)), signed(slack.ctypes.data)
    for _ in range(8 + size // 4):
        largest = 0.0
        for a in range(unsigned(size)):
            free = slack[a] + slopes[a]
            new = free - min(max(free, -penalty[a]), penalty[a])
            step = slopes[a] - new
            if step != 0:
                slopes[a], largest = new, max(largest, abs(step))
                row, factor = signed(gram.ctypes.data) + signed(a) * length, splat(step)
                for at in range(0, length, VECTOR_BYTES):
                    store(totals + at, multiply_add(factor, load(row + at), load(totals + at)))
        if largest <= tolerance:
            return True
    return False


@helper
def _newton_step(
    gram: Floats,
    slack: Floats,
    penalty: Floats,
    slopes: Floats,
    size: int,
    support: Any,
    step: Floats,
) -> bool:
    """Solve exactly for the present signs, but stop where a slope hits zero. True if none did."""
    width, count, one = _padded(size), unsigned(0), unsigned(1)
    for a in range(unsigned(size)):
        support[count] = a
        count += unsigned(slopes[a] != 0)
    # Cholesky, with the reciprocals on its diagonal, and forward substitution in the same loop.
    # The root is kept after the matrix.
    root = unsigned(size) * width
    for i in range(count):
        a, own = support[i], root + i * count
        for j in range(i + one):
            rest, other = gram[a * width + support[j]], root + j * count
            for k in range(j):
                rest -= gram[own + k] * gram[other + k]
            if i == j and rest <= 0:
                return True
            gram[own + j] = rest * gram[other + j] if j < i else 1 / np.sqrt(rest)
        rest = slack[a] - np.copysign(penalty[a], slopes[a])
        for k in range(i):
            rest -= gram[own + k] * step[k]
        step[i] = rest * gram[own + i]
    length, blocking = 1.0, count  # Back substitution, watching for the first slope to hit zero.
    for done in range(count):
        i = count - one - done
        step[i] *= gram[root + i * count + i]
        for k in range(i):
            step[k] -= gram[root + i * count + k] * step[i]
        room = -slopes[support[i]] / step[i]
        if 0 < room < length:
            length, blocking = room, i
    for i in range(count):
        a = support[i]
        move = -slopes[a] if i == blocking else length * step[i]
        slopes[a] += move
        for b in range(unsigned(size)):
            slack[b] -= move * gram[a * width + b]
    return blocking == count


@helper
def _combine(matrix: Floats, rows: Any, factors: Floats, first: int, end: int, out: Floats) -> None:
    """out = factors[first:end] @ matrix[rows[first:end]], four rows at a time to spare writes."""
    for i in range(unsigned(len(matrix))):
        out[i] = 0.0
    for a in range(first, end, 4):
        b, c, d = min(a + 1, end - 1), min(a + 2, end - 1), min(a + 3, end - 1)
        p, q, r, s = rows[a], rows[b], rows[c], rows[d]
        w, x, y, z = factors[a], factors[b] * (b > a), factors[c] * (c > b), factors[d] * (d > c)
        for i in range(unsigned(len(matrix))):
            out[i] += w * matrix[p, i] + x * matrix[q, i] + y * matrix[r, i] + z * matrix[s, i]


@helper
def _admit(
    sample: Floats,
    reach: Floats,
    column: int,
    fitted: Floats,
    active: Any,
    slopes: Floats,
    size: int,
    tolerance: float,
    excess: Floats,
) -> int:
    """Append the columns that break their bound most, at most doubling the active set."""
    broken, own = 0, reach[column]
    for i in range(unsigned(len(sample))):
        excess[i] = abs(sample[unsigned(column), i] - fitted[i]) - own * reach[i]
        broken += excess[i] > tolerance
    if not broken:
        return size
    for a in range(size):
        excess[active[a]] = 0.0
    end, most = size, size + max(_FEWEST_ADDED, size)
    for i in range(unsigned(len(sample))):
        if excess[i] > tolerance:
            place = min(end, most - 1)
            slopes[place] = 0.0
            while place > size and excess[active[place - 1]] < excess[i]:
                active[place] = active[place - 1]
                place -= 1
            active[place] = i
            end = min(end + 1, most)
            if end == most:
                tolerance = excess[active[end - 1]]
    return end


@helper
def _move(
    sample: Floats,
    model: Floats,
    reach: Floats,
    row: int,
    fitted: Floats,
    overshoot: float,
    slack: float,
) -> float:
    """Move a row of W to its fit, and past it if its bounds allow. Returns the squared change."""
    change, broken, own, j = 0.0, 0, reach[row], unsigned(row)
    for i in range(unsigned(len(model))):
        step = fitted[i] - model[j, i]
        change += step * step
        model[j, i] = moved = fitted[i] + overshoot * step
        broken += abs(sample[j, i] - moved) - own * reach[i] > slack
    for i in range(unsigned(len(model) if broken else 0)):
        model[j, i] = fitted[i]
    return change


@helper
def _mirror(model: Floats, row: int) -> None:
    """Copy a new row into its column: at once within its panel, and fully when the panel ends."""
    panel = row - row % _PANEL
    end = min(panel + _PANEL, len(model))
    for p in range(unsigned(panel), unsigned(end)):
        model[p, row] = model[row, p]
    for i in range(unsigned(len(model) if row + 1 == end else 0)):
        for p in range(unsigned(panel), unsigned(end)):
            model[i, p] = model[p, i]


def squared_residual(
    sample: Floats, model: Floats, reach: Floats, edges: Sparse, diagonal: Floats
) -> float:
    """Move W into its bounds, and onto them where P has an edge. Returns |P W - I|^2.

    P is `edges` plus `diagonal`.
    """
    starts, columns, values = edges
    unsigned_edges, product = (starts, columns.view(np.uint64), values), np.empty(len(model))
    return _squared_residual(sample, model, reach, unsigned_edges, diagonal, product)


@kernel
def _squared_residual(
    sample: Floats, model: Floats, reach: Floats, edges: Any, diagonal: Floats, product: Floats
) -> float:
    starts, columns, values = edges
    dim, total = unsigned(len(sample)), 0.0
    for j in range(dim):
        for i in range(dim):
            bound, away = reach[j] * reach[i], model[j, i] - sample[j, i]
            if abs(away) > bound:
                model[j, i] = sample[j, i] + np.copysign(bound, away)
        for a in range(starts[j], starts[signed(j) + 1]):
            k = columns[a]
            model[j, k] = sample[j, k] + np.copysign(reach[j] * reach[k], values[a])
        model[j, j] = 1.0
    for j in range(dim):
        _combine(model, columns, values, starts[j], starts[signed(j) + 1], product)
        product[j] -= 1.0
        for i in range(dim):
            total += (product[i] + diagonal[j] * model[j, i]) ** 2
    return total


@kernel
def pull_into_bounds(sample: Floats, model: Floats, reach: Floats) -> None:
    """Move W straight towards S until it is within bounds, which keeps it positive definite."""
    share = 1.0
    for j in range(unsigned(len(sample))):
        for i in range(j):
            if share * abs(model[j, i] - sample[j, i]) > reach[j] * reach[i]:
                share = reach[j] * reach[i] / abs(model[j, i] - sample[j, i])
    for j in range(unsigned(len(sample))):
        for i in range(unsigned(len(sample))):
            model[j, i] = sample[j, i] + share * (model[j, i] - sample[j, i])
