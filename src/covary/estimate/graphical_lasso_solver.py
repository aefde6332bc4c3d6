"""The graphical lasso on a correlation matrix, solved to a proven duality gap.

The problem is to minimise tr(S P) - log det P + sum over i != j of penalty_ij |P_ij|. Its dual
maximises log det W over the W with S's diagonal and |W_ij - S_ij| <= penalty_ij.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from covary.errors import ConvergenceError
from covary.kernels.graphical_lasso import Sparse, pull_into_bounds, squared_residual, sweep
from covary.threads import thread_map
from covary.typing import Floats, Ints

MOST_SWEEPS = 2_000
_GROUP_COLUMNS = 128  # Small components are solved side by side, to share the cost of a call.
_ROUNDING = 1e-15
_POLISHED_GAP = 1e-16
_POLISHING_CELLS = 300_000


class Solution(NamedTuple):
    precision: sparse.csr_array
    model: Floats
    """W, the dual solution: the precision's inverse, to within the gap."""
    gap: float
    """A bound on how far the objective is above its minimum."""


def solve(
    sample: Floats, reach: Floats, tolerance: float, start: Solution | None = None
) -> Solution:
    """Solve for penalty_ij = reach_i reach_j, to a gap of `tolerance` per column."""
    dim = len(sample)
    groups = _independent_groups(sample, reach)
    if len(groups) == 1:
        model = np.eye(dim) if start is None else start.model.copy()
        return _descend(sample, reach, tolerance, model, start and start.precision)

    model = np.zeros((dim, dim))

    def solve_group(members: Ints) -> tuple[sparse.csr_array, float]:
        square = np.ix_(members, members)
        part = _descend(
            sample[square],
            reach[members],
            tolerance,
            np.eye(len(members)) if start is None else start.model[square],
            start and start.precision[members][:, members],
        )
        model[square] = part.model
        return part.precision, part.gap

    precisions, gaps = zip(*thread_map(solve_group, groups), strict=True)
    places = np.argsort(np.concatenate(groups))
    precision = sparse.block_diag(precisions, "csr")[places][:, places]
    return Solution(precision, model, sum(gaps))


def _independent_groups(sample: Floats, reach: Floats) -> list[Ints]:
    """The solution has no edge between components of the graph |S_ij| > penalty_ij."""
    strips = [slice(row, row + _GROUP_COLUMNS) for row in range(0, len(sample), _GROUP_COLUMNS)]
    links = [
        np.flatnonzero(np.abs(sample[rows]) > reach[rows, None] * reach) + rows.start * len(sample)
        for rows in strips
    ]
    pairs = np.divmod(np.concatenate(links), len(sample))
    graph = sparse.csr_array((np.ones(len(pairs[0])), pairs), sample.shape)
    _, labels = connected_components(graph, directed=False)
    sizes = np.bincount(labels)
    by_size = np.argsort(sizes, kind="stable")
    group_of = np.empty_like(sizes)
    group_of[by_size] = np.cumsum(sizes[by_size]) // _GROUP_COLUMNS
    return [np.flatnonzero(group_of[labels] == group) for group in np.unique(group_of)[::-1]]


def _descend(
    sample: Floats, reach: Floats, tolerance: float, model: Floats, start: sparse.csr_array | None
) -> Solution:
    dim = len(sample)
    old, new = _regressions(dim, start), _regressions(dim, None)
    diagonal = np.empty(dim)
    pull_into_bounds(sample, model, reach)
    accuracy = 0.02 * min(1.0, reach.min() ** 2)
    gap, gap_per_change = math.inf, 0.3
    for done in range(MOST_SWEEPS):
        change = sweep(sample, model, reach, old, new, diagonal, accuracy)
        if not (diagonal > 0).all():
            break
        old, new = new, old
        # A regression need only be a little more exact than the matrix that it is fitted to.
        accuracy = max(min(accuracy * 0.9, 0.2 * math.sqrt(change) / dim), _ROUNDING)
        # While sweeps cost next to nothing, they go on for digits that nobody asked for.
        polishing = done < min(100, _POLISHING_CELLS // dim**2)
        goal = dim * (min(tolerance, _POLISHED_GAP) if polishing else tolerance)
        if change * gap_per_change <= goal or done % 20 == 19:
            precision = _symmetric_precision(old, diagonal)
            last_gap, gap = gap, _duality_gap(sample, model, reach, precision)
            stalled = accuracy == _ROUNDING and gap >= last_gap
            if gap <= (dim * tolerance if stalled else goal):
                return Solution(precision, model, gap)
            if stalled:
                break
            gap_per_change = min(gap, 1.0) / max(change, 1e-300)
    raise ConvergenceError(
        f"the graphical lasso could not prove a duality gap of {tolerance:g} per column, as the "
        "columns are too nearly dependent for so small a penalty; raise the penalty"
    )


def _regressions(dim: int, precision: sparse.csr_array | None) -> Sparse:
    """Room for each column's regression on the others, filled from a precision if there is one."""
    # Only the pages that are written to take up memory.
    starts, columns, slopes = (
        np.zeros(dim + 1, np.int64),
        np.empty(dim**2, np.int64),
        np.empty(dim**2),
    )
    if precision is not None:
        rows = sparse.eye_array(dim, format="csr") - precision / precision.diagonal()[:, None]
        rows.setdiag(0)
        rows.eliminate_zeros()
        starts[:], columns[: rows.nnz], slopes[: rows.nnz] = rows.indptr, rows.indices, rows.data
    return starts, columns, slopes


def _symmetric_precision(regressions: Sparse, diagonal: Floats) -> sparse.csr_array:
    """Each edge is estimated from both of its ends. It is kept if they agree on its sign."""
    starts, columns, slopes = regressions
    dim, count = len(diagonal), starts[-1]
    values = -slopes[:count] * np.repeat(diagonal, np.diff(starts))
    rows = sparse.csr_array((values, columns[:count], starts), (dim, dim))
    mirrored = rows.T.tocsr()
    agreed = (rows + mirrored).multiply(rows.multiply(mirrored) > 0)
    return agreed / 2 + sparse.diags_array(diagonal, format="csr")


def _duality_gap(
    sample: Floats, model: Floats, reach: Floats, precision: sparse.csr_array
) -> float:
    """A bound that needs no determinant.

    With W on its bounds wherever P has an edge, the gap is the sum of m - 1 - log m over the
    eigenvalues m of P W. If r = |P W - I| < 1, that is at most r^2 / (2 (1 - r)), and every m is
    positive, so P is positive definite as W is.
    """
    arrays = precision.indptr.astype(np.int64), precision.indices.astype(np.int64), precision.data
    residual = math.sqrt(squared_residual(sample, model, reach, arrays))
    return residual**2 / (2 * (1 - residual)) if residual < 1 else math.inf
