"""Fill gaps from a root of the covariance, which may be singular or nearly so.

A precision matrix squares the condition number, and a singular covariance has none. Here the gaps
are found by least squares instead, once for each group of rows that share them.

Everything is in standard deviations. Of the d columns, the first r are a basis and the others
depend on those. A state is a vector of r whitened values followed by the d cells that they imply.
"""

from typing import Any

import numpy as np

from covary.kernels.jit import helper, inlined, kernel, signed, unsigned
from covary.typing import Floats, Ints

# A smaller coefficient is only rounding, and would look large across very different units.
_ROUNDING = 1e-12


@kernel
def condition_states(
    states: Floats,
    cells: Floats,
    groups: tuple[Ints, Ints],
    effects: Floats,
    scales: tuple[Floats, Floats],
    weights: Floats,
    results: tuple[Floats, Ints, Floats, Floats],
) -> None:
    """Move each row's state to its expected value, given the row's cells.

    Args:
        states: (n, r + d), with zeros in the gaps of the basis columns.
        cells: (n, d), with NaN in the gaps.
        groups: The rows order[edges[i]:edges[i + 1]] share their gaps.
        effects: (r, r + d), the state in which one basis column is 1 and the others are 0.
        scales: Each column's standard deviation, and the resolution of its spread.
        weights: (n,).
        results: For each row, what its gaps add to the log determinant of the basis, and the rank
            of its cells. Then (n, d) variances, and the (r, r) lower triangle of the weighted sum
            of the whitened covariances. Either of those may be empty.
    """
    (order, edges), (std, resolution) = groups, scales
    logdets, ranks, variances, hidden = results
    rank, dim = len(effects), len(std)
    unknown, gain = np.empty(effects.shape), np.empty((1, rank + dim))
    rules, stack = np.empty((dim - rank, rank)), np.empty((min(rank, dim - rank), dim))
    revealing, sizes = np.empty(rank, np.int64), np.empty(2 * dim)
    for group in range(len(edges) - 1):
        rows, pattern = order[edges[group] : edges[group + 1]], cells[order[edges[group]]]
        count, logdet = _fill_basis(states, rows, pattern, effects, std, unknown, sizes)
        # Each dependent cell that still has a spread reveals one more direction.
        revealed = signed(0)
        while revealed < count:
            column, variance = _least_known(unknown, count, pattern, resolution)
            if column < 0:
                break
            _reveal(states, rows, cells, column, variance, unknown, count, gain)
            logdet += np.log(variance * std[column] ** 2)
            revealing[revealed] = column
            revealed += 1
        logdet += _log_stretch(effects, pattern, revealing[:revealed], std, rules, stack, sizes)

        weight = 0.0
        for i in rows:
            logdets[i], ranks[i] = logdet, rank - count + revealed
            weight += weights[i]
        for a in range(count if revealed < count else 0):
            for j in range(len(hidden)):
                _add_start(hidden, j, weight * unknown[a, j], unknown, a, j + 1)
            for i in rows[: len(variances)]:
                for j in range(dim):
                    variances[i, j] += unknown[a, rank + j] ** 2 if np.isnan(pattern[j]) else 0.0


@helper
def _fill_basis(
    states: Floats,
    rows: Ints,
    pattern: Floats,
    effects: Floats,
    std: Floats,
    unknown: Floats,
    sizes: Floats,
) -> tuple[int, float]:
    """Condition on the basis cells, by making the whitened values as short as the gaps allow.

    Returns the number of those gaps, and what they add to the log determinant. So many rows of
    `unknown` become a root of the covariance that the states still have.
    """
    rank, count, logdet = len(effects), signed(0), 0.0
    for j in range(rank):
        if np.isnan(pattern[j]):
            _set_to_zero(unknown, count)
            _add(unknown, count, 1.0, effects, j)
            logdet -= 2 * np.log(std[j])
            count += 1
    logdet += _orthonormalise(unknown, count, rank, sizes)
    for i in rows:
        for a in range(count):
            _add(states, i, -_dot(states, i, unknown, a, rank), unknown, a)
    return count, logdet


@helper
def _reveal(
    states: Floats,
    rows: Ints,
    cells: Floats,
    column: int,
    variance: float,
    unknown: Floats,
    count: int,
    gain: Floats,
) -> None:
    """Condition on one dependent column, which has this variance so far."""
    place, only = len(unknown) + column, signed(0)
    _set_to_zero(gain, only)
    for a in range(count):
        _add(gain, only, unknown[a, place] / variance, unknown, a)
    for i in rows:
        _add(states, i, cells[i, column] - states[i, place], gain, only)
    for a in range(count):
        _add(unknown, a, -unknown[a, place], gain, only)


@helper
def _orthonormalise(vectors: Floats, count: int, length: int, sizes: Floats) -> float:
    """Gram-Schmidt on the first `length` entries of `count` vectors, whose others follow along.

    Returns the log determinant of their cross products. Taking the longest vector first keeps the
    result accurate when entries differ widely in size.
    """
    logdet = 0.0
    for a in range(count):
        longest = a
        for b in range(a, count):
            sizes[b] = _dot(vectors, b, vectors, b, length)
            longest = b if sizes[b] > sizes[longest] else longest
        logdet += np.log(sizes[longest])
        scale = 1 / np.sqrt(sizes[longest])
        for j in range(vectors.shape[1]):
            vectors[longest, j], vectors[a, j] = vectors[a, j], scale * vectors[longest, j]
        for b in range(a + 1, count):
            _add(vectors, b, -_dot(vectors, b, vectors, a, length), vectors, a)
    return logdet


@helper
def _least_known(unknown: Floats, count: int, pattern: Floats, resolution: Floats) -> Any:
    """The observed dependent column whose spread most exceeds its resolution, or else -1."""
    rank = len(unknown)
    column, variance, excess = -1, 0.0, 1.0
    for j in range(rank, len(pattern)):
        own = 0.0
        for a in range(count):
            own += unknown[a, rank + j] ** 2
        if own > excess * resolution[j] ** 2 and not np.isnan(pattern[j]):
            column, variance, excess = j, own, own / resolution[j] ** 2
    return column, variance


@helper
def _log_stretch(
    effects: Floats,
    pattern: Floats,
    revealing: Ints,
    std: Floats,
    rules: Floats,
    stack: Floats,
    units: Floats,
) -> float:
    """log det(I + A A'), where A maps the observed cells that vary freely to the other observed
    cells, in their own units. A singular density counts this stretch of its support."""
    rank, dim = len(effects), len(pattern)
    for j in range(dim):  # A column without a unit takes no part.
        units[j] = 0.0 if np.isnan(pattern[j]) else std[j]
    for i in range(dim - rank):
        for j in range(rank):
            rules[i, j] = effects[j, 2 * rank + i]
    for column in revealing:
        # The revealing column takes the place of the gap that it says most about.
        rule, gap, largest = column - rank, 0, -1.0
        for j in range(rank):
            if units[j] == 0 and abs(rules[rule, j]) > largest:
                gap, largest = j, abs(rules[rule, j])
        units[gap], units[column] = std[column], 0.0
        for i in range(dim - rank):
            if units[rank + i] > 0:
                factor = rules[i, gap] / rules[rule, gap]
                _add(rules, i, -factor, rules, rule)
                rules[i, gap] = factor

    # The determinant is that of the cross products of [A I], or of [I A'] if that is smaller.
    by_rules = dim - rank < rank
    for a in range(len(stack)):
        _set_to_zero(stack, a)
        stack[a, rank + a if by_rules else a] = 1.0
    for i in range(dim - rank):
        for j in range(rank):
            if units[j] > 0 and abs(rules[i, j]) > _ROUNDING:
                place = (i, j) if by_rules else (j, rank + i)
                stack[place] = rules[i, j] * units[rank + i] / units[j]
    return _orthonormalise(stack, len(stack), dim, units)


@inlined
def _set_to_zero(matrix: Floats, row: int) -> None:
    for j in range(matrix.shape[1]):
        matrix[row, j] = 0.0


@inlined
def _add(matrix: Floats, row: int, factor: float, source: Floats, source_row: int) -> None:
    _add_start(matrix, row, factor, source, source_row, matrix.shape[1])


@helper
def _add_start(
    matrix: Floats, row: int, factor: float, source: Floats, source_row: int, length: int
) -> None:
    for j in range(unsigned(length)):
        matrix[unsigned(row), j] += factor * source[unsigned(source_row), j]


@helper
def _dot(first: Floats, row: int, second: Floats, second_row: int, length: int) -> float:
    total = 0.0
    for j in range(unsigned(length)):
        total += first[unsigned(row), j] * second[unsigned(second_row), j]
    return total
