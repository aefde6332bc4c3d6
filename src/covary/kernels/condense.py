"""Many rows with the same gaps become a few with the same weight, mean and scatter."""

from typing import Any

import numpy as np

from covary.kernels.jit import helper, kernel, signed, unsigned
from covary.typing import Floats, Ints, read_only

# Longer runs are condensed in pieces, which fit the cache.
_PIECE = 2048


def condense(
    rows: Floats, weights: Floats, centre: Floats, order: Ints, edges: Ints
) -> tuple[Floats, Floats]:
    """Rows less `centre`, and their weights, that stand for those of (n, d) rows that have both
    gaps and values.

    The rows order[edges[i]:edges[i + 1]] share their gaps. Weights must be positive.
    """
    count, dim = rows.shape
    out, out_weights = np.empty((count, dim)), np.empty(count)
    room = np.empty(dim, np.uint64), np.empty((dim + 1, min(max(_PIECE, 8 * dim), count)))
    rows, weights, centre = map(read_only, (rows, weights, centre))
    kept = _condense(rows, weights, centre, (order, edges), room, out, out_weights)
    if kept > count // 2:
        return out[:kept], out_weights[:kept]
    return out[:kept].copy(), out_weights[:kept].copy()  # Which frees the rest.


@kernel
def _condense(
    rows: Floats,
    weights: Floats,
    centre: Floats,
    groups: tuple[Ints, Ints],
    room: Any,
    out: Floats,
    out_weights: Floats,
) -> int:
    (order, edges), (seen, columns) = groups, room
    dim, piece, written = len(centre), columns.shape[1], signed(0)
    for group in range(len(edges) - 1):
        count = signed(0)
        for j in range(dim):
            seen[count] = j
            count += not np.isnan(rows[order[edges[group]], j])
        if not 0 < count < dim:
            continue
        for first in range(edges[group], edges[group + 1], piece):
            size = min(piece, edges[group + 1] - first)
            kept = size if size < 1.5 * (count + 1) else count + 1
            # Stand-ins start as copies too, which puts their gaps in place.
            for i in range(kept):
                row = order[first + i]
                out_weights[written + i] = weights[row]
                for j in range(unsigned(dim)):
                    out[written + i, j] = rows[row, j] - centre[j]
            if kept < size:
                total = 0.0
                for i in range(unsigned(size)):
                    row = order[first + signed(i)]
                    columns[0, i] = root = np.sqrt(weights[row])
                    total += weights[row]
                    for a in range(unsigned(count)):
                        columns[a + unsigned(1), i] = root * (rows[row, seen[a]] - centre[seen[a]])
                _write_stand_ins(columns, size, seen, count, total, out, written)
                for i in range(kept):
                    out_weights[written + i] = total / kept
            written += kept
    return written


@helper
def _write_stand_ins(
    columns: Floats, size: int, seen: Any, count: int, total: float, out: Floats, first: int
) -> None:
    """`columns` holds the roots of the weights, and then each seen column times those.

    Gram-Schmidt on them gives the mean, and then a root of the scatter, a row at a time. Helmert's
    contrasts spread each row of the root over the count + 1 stand-ins without moving their mean.
    """
    for a in range(count + 1):
        norm = _dot(columns, a, a, size)
        for b in range(max(a, 1), count + 1 if norm > 0 else 0):
            share, j = 1.0, seen[b - 1]
            if b > a:
                share = _dot(columns, a, b, size) / norm
                for i in range(unsigned(size)):
                    columns[b, i] -= share * columns[a, i]
            if a == 0:
                for point in range(count + 1):
                    out[first + point, j] = share
            else:
                step = share * np.sqrt(norm * (count + 1) / (total * a * (a + 1)))
                for point in range(a):
                    out[first + point, j] += step
                out[first + a, j] -= a * step


@helper
def _dot(columns: Floats, a: int, b: int, size: int) -> float:
    total = 0.0
    for i in range(unsigned(size)):
        total += columns[a, i] * columns[b, i]
    return total
