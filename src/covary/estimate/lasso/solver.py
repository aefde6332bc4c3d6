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
from covary.estimate.lasso.precision import Precision
from covary.kernels import graphical_lasso as kernels
from covary.kernels.graphical_lasso import Sparse
from covary.threads import thread_map
from covary.typing import Floats, Ints

MOST_SWEEPS = 10_000
_PATIENCE = 200  # Sweeps without progress, after which a tiny change is taken to be rounding.
_PROOF_INTERVAL = 20  # The most sweeps between two attempts at a proof.
_MOST_OVERSHOOT = 0.97
_GROUP_COLUMNS = 128  # Small components are solved side by side, to share the cost of a call.
_ROUNDING = 1e-15
# While sweeps cost next to nothing, they go on for digits that nobody asked for.
_POLISHED_GAP = 1e-16
_POLISHING_WORK = 500_000
_MOST_POLISHING_SWEEPS = 100


class Solution(NamedTuple):
    precision: Precision
    model: Floats
    """W, the dual solution: the precision's inverse, to within the gap."""
    gap: float
    """A bound on how far the objective is above its minimum."""


def solve(
    sample: Floats,
    reach: Floats,
    tolerance: float,
    start: Solution | None = None,
    *,
    confined: bool = False,
) -> Solution:
    """Solve for penalty_ij = reach_i reach_j, to a gap of `tolerance` per column.

    If `confined`, there may be edges only where `start` has them.
    """
    dim = len(sample)
    if dim < _GROUP_COLUMNS:
        return _solve_together(sample, reach, tolerance, start, confined)
    linked = start.precision[1:3] if start and confined else _strong_pairs(sample, reach)
    if len(groups := _components(dim, *linked)) == 1:
        return _solve_together(sample, reach, tolerance, start, confined)
    model = np.zeros((dim, dim))

    def solve_group(members: Ints) -> Solution:
        square = np.ix_(members, members)
        own = start and Solution(start.precision.take(members), start.model[square], math.inf)
        solution = _solve_together(sample[square], reach[members], tolerance, own, confined)
        model[square] = solution.model
        return solution

    parts = list(thread_map(solve_group, groups))
    precision = Precision.joined([part.precision for part in parts], groups)
    return Solution(precision, model, sum(part.gap for part in parts))


def _strong_pairs(sample: Floats, reach: Floats) -> tuple[Ints, Ints]:
    """Where |S_ij| > penalty_ij. The solution has no edge between the components of that graph."""
    strips = [slice(row, row + _GROUP_COLUMNS) for row in range(0, len(sample), _GROUP_COLUMNS)]
    links = [
        np.flatnonzero(np.abs(sample[rows]) > reach[rows, None] * reach) + rows.start * len(sample)
        for rows in strips
    ]
    return np.divmod(np.concatenate(links), len(sample))


def _components(dim: int, rows: Ints, columns: Ints) -> list[Ints]:
    """The connected components, largest first, with the small ones gathered into groups."""
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (dim, dim))
    _, labels = connected_components(graph, directed=False)
    sizes = np.bincount(labels)
    by_size = np.argsort(sizes, kind="stable")
    group_of = np.empty_like(sizes)
    group_of[by_size] = np.cumsum(sizes[by_size]) // _GROUP_COLUMNS
    return [np.flatnonzero(group_of[labels] == group) for group in np.unique(group_of)[::-1]]


def _solve_together(
    sample: Floats, reach: Floats, tolerance: float, start: Solution | None, confined: bool
) -> Solution:
    model = np.eye(len(sample)) if start is None else start.model.copy()
    kernels.pull_into_bounds(sample, model, reach)
    if start and confined:
        allowed = np.eye(len(sample), dtype=bool)
        allowed[start.precision.rows, start.precision.columns] = True
        sample = np.where(allowed, sample, np.nan)
    return _descend(sample, reach, tolerance, model, start.precision if start else None)


def _descend(
    sample: Floats, reach: Floats, tolerance: float, model: Floats, start: Precision | None
) -> Solution:
    """Sweep until the duality gap is proven. `model` is updated in place."""
    dim = len(sample)
    old, new = _regressions(dim, start), _regressions(dim, None)
    diagonal, room = np.empty(dim), kernels.room_for_sweeps(dim)
    accuracy = 0.02 * min(1.0, reach.min() ** 2)
    gap_per_change = 0.3  # A guess, until a proof has been tried. It spares those that would fail.
    least_change, last_progress = math.inf, 0
    for done in range(MOST_SWEEPS):
        # The slower a problem proves to be, the more it gains from over-relaxation.
        overshoot = min(max(done - 2, 0) / (done + 9), _MOST_OVERSHOOT)
        change = kernels.sweep(sample, model, reach, old, new, diagonal, accuracy, overshoot, room)
        old, new = new, old
        if change < least_change:
            least_change, last_progress = change, done
        only_rounding = done > last_progress + _PATIENCE and least_change < (1e-10 * dim) ** 2
        if only_rounding or not diagonal.min() > 0:
            break
        # A regression need only be a little more exact than the matrix that it is fitted to.
        accuracy = max(min(accuracy * 0.9, 0.2 * math.sqrt(change) / dim), _ROUNDING)
        goal = dim * (min(tolerance, _POLISHED_GAP) if _polishing(done, old) else tolerance)
        overdue = (done + 1) % _PROOF_INTERVAL == 0
        if change * gap_per_change <= goal or overdue:
            precision = _symmetric_precision(old, diagonal)
            gap = _duality_gap(sample, model, reach, precision, sharp=overdue)
            if gap <= goal:
                return Solution(precision, model, gap)
            gap_per_change = min(gap, 1.0) / max(change, 1e-300)
    raise ConvergenceError(
        f"the graphical lasso could not prove a duality gap of {tolerance:g} per column, as the "
        "columns are too nearly dependent for so small a penalty; raise the penalty"
    )


def _polishing(sweeps: int, regressions: Sparse) -> bool:
    starts = regressions[0]
    dim, slopes = len(starts) - 1, int(starts[-1])
    sweep_work = dim**2 + slopes**2 // dim
    return sweeps < min(_MOST_POLISHING_SWEEPS, _POLISHING_WORK // sweep_work)


def _regressions(dim: int, precision: Precision | None) -> Sparse:
    """Room for each column's regression on the others, filled from a precision if there is one."""
    columns, slopes = np.empty(dim**2, np.int64), np.empty(dim**2)
    if precision is None:
        return np.zeros(dim + 1, np.int64), columns, slopes
    count = len(precision.values)
    columns[:count] = precision.columns
    slopes[:count] = -precision.values / precision.diagonal[precision.rows]
    return precision.starts, columns, slopes


def _symmetric_precision(regressions: Sparse, diagonal: Floats) -> Precision:
    """Each edge is estimated from both of its ends. It is kept if they agree on its sign."""
    starts, columns, slopes = regressions
    rows = np.arange(len(diagonal)).repeat(starts[1:] - starts[:-1])
    values = -slopes[: len(rows)] * diagonal[rows]
    lopsided = Precision(diagonal, rows, columns[: len(rows)], values)
    mirrored = lopsided.mirrored(values)
    return lopsided._replace(values=(values + mirrored) / 2).keeping(values * mirrored > 0)


def _duality_gap(
    sample: Floats, model: Floats, reach: Floats, precision: Precision, *, sharp: bool
) -> float:
    """A bound that needs no determinant.

    With W on its bounds wherever P has an edge, the gap is the sum of m - 1 - log m over the
    eigenvalues m of P W. If r^2 = sum (m - 1)^2 < 1, that is at most r^2 / (2 (1 - r)), and every m
    is positive, so P is positive definite as W is. r is at most |P W - I|, which is quick to find,
    but far too large if W is nearly singular. `sharp` takes r^2 = tr((P W - I)^2) itself.
    """
    dim, edges = len(model), (precision.starts, precision.columns, precision.values)
    squared = kernels.squared_residual(sample, model, reach, edges, precision.diagonal)
    if sharp:
        matrix = precision.to_scipy(np.ones(dim))
        residual = matrix @ model - np.eye(dim)
        # Rounding in P W is allowed for, as it does not cancel as the rest does.
        rounding = _ROUNDING * np.linalg.norm(matrix.data)
        squared = min(squared, float(abs(np.vdot(residual, residual.T)) + rounding**2))
    return squared / (2 * (1 - math.sqrt(squared))) if squared < 1 else math.inf
