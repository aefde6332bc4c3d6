"""`covary.graphical_lasso`: a Gaussian whose precision is sparse."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from covary.errors import ConvergenceError, DataError, ParameterError
from covary.estimate.columns import ColumnMoments
from covary.estimate.lasso.evidence import Evidence
from covary.estimate.lasso.problem import Problem, solve_around_gaps
from covary.estimate.lasso.solver import Solution, solve
from covary.estimate.shrinkage import shrunk_moments
from covary.estimate.summary import complete_moments, summarize
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.gaussian.arguments import require_amount
from covary.moments import Moments
from covary.progress import track
from covary.tables import Table, as_table
from covary.typing import Data

_FEWEST_ROWS_A_COLUMN = 5  # With fewer and gaps, the likelihood seldom has a maximum.
_CHEAP_EDGES = 500
_REFIT_SHARE = 0.1


class PathPoint(NamedTuple):
    """The graphical lasso at one penalty."""

    penalty: float
    gaussian: Gaussian
    edge_count: int
    gap: float
    """The duality gap: the objective is proven to be within this of its minimum."""
    score: float
    """The graph's extended BIC, lowest for the best. NaN if the number of rows is not known."""


def graphical_lasso(
    data: Data,
    penalty: float | None = None,
    standardize: bool = True,
    *,
    weights: Any = None,
    tolerance: float = 1e-7,
) -> Gaussian:
    """The Gaussian whose precision P minimises tr(S P) - log det P + penalty sum_{i != j} |P_ij|.

    Its `edges()` are the pairs of columns that depend on each other directly.

    Args:
        data: Any table, its `Moments`, or a `Gaussian`.
        penalty: The larger, the fewer edges. By default the graph is chosen by extended BIC,
            and then refitted so that its edges keep their strength.
        standardize: S is the correlation matrix, so that units don't matter; else the covariance.
        weights: How often each row counts: an array, or the name of a column.
        tolerance: The duality gap to stop at, per column.
    """
    if penalty is None:
        return best_graph(data, standardize, weights=weights, tolerance=tolerance).gaussian
    penalty = _checked(penalty)
    source = _Source(data, weights, standardize, tolerance)
    if (solved := source.around_gaps(penalty)) is not None:
        problem, solution = solved
        return problem.gaussian(solution)
    return source.problem.gaussian(source.problem.solve(penalty, tolerance))


def graphical_lasso_path(
    data: Data,
    penalties: Iterable[float] | None = None,
    standardize: bool = True,
    *,
    weights: Any = None,
    tolerance: float = 1e-7,
) -> list[PathPoint]:
    """The graphical lasso at each penalty, in the order given, each started from a neighbour.

    By default the penalties fall from the one that leaves no edge, to well past the best score.
    """
    if not isinstance(penalties, Iterable | None):
        raise ParameterError(f"penalties is {penalties!r}; give a list of them")
    wanted = None if penalties is None else [_checked(penalty) for penalty in penalties]
    source = _Source(data, weights, standardize, tolerance)
    descending = None if wanted is None else sorted(set(wanted), reverse=True)
    points = {step.penalty: source.point_of_path(step) for step in source.path(descending)}
    return [points[penalty] for penalty in wanted or points]


def best_graph(
    data: Data, standardize: bool = True, *, weights: Any = None, tolerance: float = 1e-7
) -> PathPoint:
    """The best graph that pruning makes of the default path, refitted on its edges.

    A penalty large enough to keep false edges out also weakens the true ones. The refit undoes
    that: its penalty is a tenth of a correlation's standard error, just enough for it to exist.
    """
    source = _Source(data, weights, standardize, tolerance)
    problem, evidence = source.problem, source.evidence
    path = source.path(None)
    best = last = next(path)
    for last in path:
        best = min(best, last, key=attrgetter("score"))
    if not last.solution.edges:
        return best.point(problem)

    def pruned(step: _Step) -> _Step:
        precision = evidence.pruned(step.solution.precision)
        solution = step.solution._replace(precision=precision)
        return _Step(step.penalty, solution, evidence.score(precision))

    # The densest graph has the weak edges too, and once pruned it often beats the best.
    best = min(map(pruned, [best] if best is last else [best, last]), key=attrgetter("score"))
    reach = np.full(len(problem.corr), math.sqrt(_REFIT_SHARE * evidence.noise))
    refitted = solve(problem.corr, reach, tolerance, best.solution, confined=True)
    return best._replace(solution=refitted).point(problem)


def moments_of(table: Table) -> Moments:
    """By maximum likelihood, or with shrinkage inside EM where the rows are too few for that."""
    require_dense(table.dim)
    moments = complete_moments(table)
    if not moments.incomplete:
        return moments
    if moments.count + moments.incomplete > _FEWEST_ROWS_A_COLUMN * table.dim:
        with contextlib.suppress(ConvergenceError):
            return summarize(table).moments
    return shrunk_moments(table)[0]


class _Step(NamedTuple):
    penalty: float
    solution: Solution
    score: float

    def point(self, problem: Problem) -> PathPoint:
        gaussian = problem.gaussian(self.solution)
        return PathPoint(self.penalty, gaussian, self.solution.edges, self.solution.gap, self.score)


class _Source:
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
        return self._complete if self._gappy is None else moments_of(self._gappy)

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

    def path(self, penalties: list[float] | None) -> Iterator[_Step]:
        """Penalties must descend. Without them, it ends once denser graphs stand no chance."""
        scored = isinstance(self._summary, Moments)
        slack = max(len(self.problem.corr), _CHEAP_EDGES)
        solution, best_score, best_edges = None, math.inf, 0
        for penalty in track(self._grid() if penalties is None else penalties, "Trying penalties"):
            solution = self.problem.solve(penalty, self._tolerance, solution)
            score = self.evidence.score(solution.precision) if scored else math.nan
            yield _Step(penalty, solution, score)
            if score <= best_score:
                best_score, best_edges = score, solution.edges
            elif penalties is None and solution.edges > 2 * best_edges + slack:
                return

    def around_gaps(self, penalty: float) -> tuple[Problem, Solution] | None:
        if self._gappy is None or not penalty:
            return None
        return solve_around_gaps(self._gappy, penalty, self._standardize, self._tolerance)

    def point_of_path(self, step: _Step) -> PathPoint:
        """What `graphical_lasso` gives at this penalty."""
        if (solved := self.around_gaps(step.penalty)) is None:
            return step.point(self.problem)
        problem, solution = solved
        return _Step(step.penalty, solution, self.evidence.score(solution.precision)).point(problem)

    def _grid(self) -> list[float]:
        if self.evidence.rows < 3:
            raise DataError(
                f"choosing a penalty needs at least 3 rows, and their weights add up to "
                f"{self.evidence.rows:g}; give a penalty"
            )
        return self.problem.penalties(self.evidence.noise)


def _checked(penalty: Any) -> float:
    require_amount(penalty, "the penalty")
    return float(penalty)
