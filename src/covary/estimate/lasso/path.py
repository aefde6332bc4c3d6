"""The graphical lasso of one table at a falling sequence of penalties."""

import math
from collections.abc import Iterator
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from covary.errors import DataError, ParameterError
from covary.estimate.columns import ColumnMoments
from covary.estimate.lasso.evidence import Evidence
from covary.estimate.lasso.gaps import solve_around_gaps
from covary.estimate.lasso.problem import Problem
from covary.estimate.lasso.solver import Solution
from covary.estimate.shrinkage import stable_moments
from covary.estimate.summary import complete_moments
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.moments import Moments
from covary.progress import track
from covary.tables import Table, as_table
from covary.typing import Data

# So many edges more than the best graph has are always worth a try.
_CHEAP_EDGES = 500


class PathPoint(NamedTuple):
    """The graphical lasso at one penalty."""

    penalty: float
    gaussian: Gaussian
    edge_count: int
    gap: float
    """The duality gap: the objective is proven to be within this of its minimum."""
    score: float
    """The graph's extended BIC, lowest for the best. NaN if the number of rows is not known."""


class Trial(NamedTuple):
    """A point of the path, before its Gaussian is built."""

    penalty: float
    solution: Solution
    score: float

    def point(self, problem: Problem) -> PathPoint:
        gaussian, edges = problem.gaussian(self.solution), self.solution.precision.edge_count
        return PathPoint(self.penalty, gaussian, edges, self.solution.gap, self.score)


class Source:
    """The data. Graphs are compared on one set of moments, which no penalty has touched."""

    def __init__(self, data: Data, weights: Any, standardize: bool, tolerance: float) -> None:
        if not (isinstance(tolerance, Real) and tolerance > 0):
            raise ParameterError(f"the tolerance is {tolerance!r}; it must be positive")
        self._standardize: bool = standardize
        self._tolerance: float = float(tolerance)
        self._gappy: Table | None = None  # The rows, if they have gaps.
        if not isinstance(data, Gaussian | Moments):
            table = as_table(data, weights)
            require_dense(table.dim)
            data = complete_moments(table)
            self._gappy = table if data.incomplete else None
        elif weights is not None:
            raise ParameterError("weights need rows, and this is a summary of rows")
        self._complete: Gaussian | Moments = data

    @cached_property
    def _summary(self) -> Gaussian | Moments:
        return self._complete if self._gappy is None else stable_moments(self._gappy)

    @cached_property
    def problem(self) -> Problem:
        return Problem.of(self._summary, self._standardize)

    @cached_property
    def evidence(self) -> Evidence:
        if isinstance(self._summary, Gaussian):
            raise ParameterError(
                "choosing a penalty needs the number of rows, which a Gaussian does not keep; "
                "give a penalty, or pass the rows or their Moments"
            )
        rows, seen = self._summary.weight, np.ones(len(self.problem.corr))
        if self._gappy is not None:
            seen = ColumnMoments.of(self._gappy).weight[self.problem.varying] / rows
        return Evidence(self.problem.corr, rows, seen)

    def path(self, penalties: list[float] | None) -> Iterator[Trial]:
        """Penalties must descend. Without them, it ends once denser graphs stand no chance."""
        scored = isinstance(self._summary, Moments)
        slack = max(len(self.problem.corr), _CHEAP_EDGES)
        solution, best_score, best_edges = None, math.inf, 0
        for penalty in track(self._grid() if penalties is None else penalties, "Trying penalties"):
            solution = self.problem.solve(penalty, self._tolerance, solution)
            score = self.evidence.score(solution.precision) if scored else math.nan
            yield Trial(penalty, solution, score)
            if score <= best_score:
                best_score, best_edges = score, solution.precision.edge_count
            elif penalties is None and solution.precision.edge_count > 2 * best_edges + slack:
                return

    def around_gaps(self, penalty: float) -> tuple[Problem, Solution] | None:
        """The lasso inside EM, if there are gaps and it settles."""
        if self._gappy is None or not penalty:
            return None
        return solve_around_gaps(self._gappy, penalty, self._standardize, self._tolerance)

    def point_of_path(self, trial: Trial) -> PathPoint:
        """What `graphical_lasso` gives at this penalty."""
        if (solved := self.around_gaps(trial.penalty)) is None:
            return trial.point(self.problem)
        problem, solution = solved
        score = self.evidence.score(solution.precision)
        return Trial(trial.penalty, solution, score).point(problem)

    def _grid(self) -> list[float]:
        if self.evidence.rows < 3:
            raise DataError(
                f"choosing a penalty needs at least 3 rows, and their weights add up to "
                f"{self.evidence.rows:g}; give a penalty"
            )
        return self.problem.penalties(self.evidence.noise)
