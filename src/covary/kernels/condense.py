"""Many rows with the same gaps become a few with the same weight, mean and scatter."""

import numpy as np

from covary.kernels.jit import helper, kernel
from covary.typing import Floats, Ints

# Longer runs are condensed in pieces, which fit the cache.
_PIECE = 2048


@kernel
def condense(
    rows: Floats,
    weights: Floats,
    centre: Floats,
    order: Ints,
    edges: Ints,
    out: Floats,
    out_weights: Floats,
) -> int:
    """Write rows - centre to `out`, but for complete and empty ones, and return their number.

    The rows order[edges[i]:edges[i + 1]] share their gaps, and have positive weights.
    """
    dim, written = len(centre), 0
    piece = max(_PIECE, 8 * dim)
    seen, columns = np.empty(dim, np.int64), np.empty((dim + 1, min(piece, len(order))))
    for group in range(len(edges) - 1):
        count = 0
        for j in range(dim):
            if not np.isnan(rows[order[edges[group]], j]):
                seen[count] = j
                count += 1
        for first in range(edges[group], edges[group + 1] if 0 < count < dim else 0, piece):
            size = min(piece, edges[group + 1] - first)
            kept, total = (size if size < 1.5 * (count + 1) else count + 1), 0.0
            for i in range(size):
                row = order[first + i]
                if i < kept:
                    out_weights[written + i] = weights[row]
                    for j in range(dim):
                        out[written + i, j] = rows[row, j] - centre[j]
                if kept < size:
                    columns[0, i] = root = np.sqrt(weights[row])
                    total += weights[row]
                    for a in range(count):
                        columns[a + 1, i] = root * (rows[row, seen[a]] - centre[seen[a]])
            if kept < size:
                _write_stand_ins(columns, size, seen, count, total, out, written)
                for i in range(kept):
                    out_weights[written + i] = total / kept
            written += kept
    return written


@helper
def _write_stand_ins(
    columns: Floats, size: int, seen: Ints, count: int, total: float, out: Floats, first: int
) -> None:
    """Gram-Schmidt gives the mean and a root of the scatter, a row at a time. Helmert's orthogonal
    contrasts spread each row of the root over the count + 1 stand-ins without moving their mean."""
    for a in range(count + 1):
        norm = 0.0
        for i in range(size):
            norm += columns[a, i] * columns[a, i]
        for b in range(max(a, 1), count + 1 if norm > 0 else 0):
            share = 1.0
            if b > a:
                dot = 0.0
                for i in range(size):
                    dot += columns[a, i] * columns[b, i]
                share = dot / norm
                for i in range(size):
                    columns[b, i] -= share * columns[a, i]
            j = seen[b - 1]
            if a == 0:
                for point in range(count + 1):
                    out[first + point, j] = share
            else:
                step = share * np.sqrt(norm * (count + 1) / (total * a * (a + 1)))
                for point in range(a):
                    out[first + point, j] += step
                out[first + a, j] -= a * step
