"""The graphical lasso of a table with gaps."""

import math

import numpy as np

from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.lasso.problem import Problem
from covary.estimate.lasso.solver import Solution
from covary.estimate.summary import summarize
from covary.tables import Block, Table
from covary.typing import Floats

# The gap is quadratic in the error of a correlation. EM aims at this share of that error, and
# the solver inside it at a gap so much smaller that its error does not disturb EM.
_EM_SHARE = 0.1
_M_STEP_SHARE = 1e-4
_MOST_M_STEPS = 200


def solve_around_gaps(
    table: Table, penalty: float, standardize: bool, tolerance: float
) -> tuple[Problem, Solution] | None:
    """EM with the lasso as its M-step, which penalises the likelihood of the cells that were seen.

    A pair adds to that likelihood only in the rows that have it, so its penalty shrinks to match:
    otherwise gaps would cut true edges. The problem that comes back is that of the expected
    moments. None if the rows are too few: EM then fills gaps to suit itself, and wanders.
    """
    if table.rows <= table.dim:
        return None
    seen = ColumnMoments.of(table).weight / table.reduce(_weight_of_rows_with_values)
    latest, steps = None, 0

    def penalised(cov: Floats) -> Floats:
        nonlocal latest, steps
        steps += 1
        if steps > _MOST_M_STEPS:
            raise ConvergenceError("EM has not settled")
        step = Problem(table.columns, np.zeros(table.dim), cov, standardize)
        latest = step.solve(penalty, _M_STEP_SHARE * tolerance, latest, seen)
        return step.cov(latest)

    try:
        expected = summarize(table, penalised, tolerance=_EM_SHARE * math.sqrt(tolerance)).moments
    except ConvergenceError:
        return None
    problem = Problem.of(expected, standardize)
    return problem, problem.solve(penalty, tolerance, latest, seen)


def _weight_of_rows_with_values(block: Block) -> float:
    present = ~np.isnan(block.values).all(axis=1)
    return float(present.sum() if block.weights is None else block.weights[present].sum())
