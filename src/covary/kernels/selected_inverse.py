"""Chosen entries of (U'U)^-1 for a sparse triangular U, at about the cost of factoring.

This is Takahashi's recursion, which needs the inverse only where U, with its fill, has entries.
"""

from typing import Any

import numpy as np
from scipy import sparse

from covary.kernels.jit import kernel
from covary.typing import Floats, Ints


def selected_inverse(upper: Any, first: Ints, second: Ints) -> Floats:
    """The entries at (first[i], second[i]), for the sparse upper triangular (d, d) `upper`."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    wanted = sparse.coo_array((np.ones(len(low)), (low, high)), upper.shape)
    seeds = sparse.csc_array(abs(upper) + wanted)
    starts, columns = _with_fill(seeds.indptr.astype(np.int64), seeds.indices.astype(np.int64))
    dim = upper.shape[0]
    keys = np.repeat(np.arange(dim), np.diff(starts)) * dim + columns
    entries, values = upper.tocoo(), np.zeros(len(columns))
    values[np.searchsorted(keys, entries.row.astype(np.int64) * dim + entries.col)] = entries.data
    return np.asarray(_invert(starts, columns, values)[np.searchsorted(keys, low * dim + high)])


@kernel
def _with_fill(column_starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The pattern by rows, closed under elimination. One sweep counts and a second writes."""
    dim = len(column_starts) - 1
    starts, columns = np.zeros(dim + 1, np.int64), np.zeros(0, np.int64)
    parent, seen, ends = np.full(dim, -1), np.full(dim, -1), np.zeros(dim, np.int64)
    for writing in range(2):
        for column in range(dim):
            for at in range(column_starts[column], column_starts[column + 1]):
                row = rows[at]
                # An entry spreads up the elimination tree until it reaches the diagonal.
                while row <= column and seen[row] != column + writing * dim:
                    seen[row] = column + writing * dim
                    if writing:
                        columns[ends[row]] = column
                    ends[row] += 1
                    if parent[row] < 0 and row < column:
                        parent[row] = column
                    row = parent[row] if row < column else dim
        if not writing:
            for row in range(dim):
                starts[row + 1], ends[row] = starts[row] + ends[row], starts[row]
            columns = np.zeros(starts[dim], np.int64)
    return starts, columns


@kernel
def _invert(starts: Ints, columns: Ints, values: Floats) -> Floats:
    dim = len(starts) - 1
    inverse, factor_row, sums = np.zeros(len(values)), np.zeros(dim), np.zeros(dim)
    for row in range(dim - 1, -1, -1):
        first, end = starts[row], starts[row + 1]
        for at in range(first + 1, end):
            factor_row[columns[at]], sums[columns[at]] = values[at], 0.0
        for at in range(first + 1, end):
            k = columns[at]
            total = values[at] * inverse[starts[k]]
            for other in range(starts[k] + 1, starts[k + 1]):
                total += factor_row[columns[other]] * inverse[other]
                sums[columns[other]] += values[at] * inverse[other]
            sums[k] += total
        diagonal = 1 / values[first]
        for at in range(first + 1, end):
            inverse[at] = -sums[columns[at]] / values[first]
            diagonal -= values[at] * inverse[at]
            factor_row[columns[at]] = 0.0
        inverse[first] = diagonal / values[first]
    return inverse
