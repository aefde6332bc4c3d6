"""`covary.graphical_lasso`: a Gaussian whose precision is sparse."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from covary.errors import ConvergenceError, DataError, ParameterError
from covary.estimate.columns import ColumnMoments
from covary.estimate.graphical_lasso_evidence import Evidence
from covary.estimate.graphical_lasso_solver import Solution, solve
from covary.estimate.shrinkage import shrunk_moments
from covary.estimate.summary import complete_moments, summarize
from covary.forms.constants import independent, with_constants
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.forms.sparse import SparsePrecision
from covary.gaussian import Gaussian
from covary.gaussian.dependence import require_full_rank
from covary.moments import Moments
from covary.progress import track
from covary.tables import Table, as_table
from covary.typing import Data

_PATH_RATIO = 0.88
_MOST_PENALTIES = 70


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
    problem = _Problem(data, weights, standardize, tolerance)
    return problem.gaussian(problem.solve(_checked(penalty)))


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
    problem = _Problem(data, weights, standardize, tolerance)
    path = problem.path(None if wanted is None else sorted(set(wanted), reverse=True))
    points = {step.penalty: problem.point(*step) for step in path}
    return [points[penalty] for penalty in wanted or points]


def best_graph(
    data: Data, standardize: bool = True, *, weights: Any = None, tolerance: float = 1e-7
) -> PathPoint:
    """The best graph that pruning makes of the default path, refitted on its edges.

    A penalty large enough to keep false edges out also weakens the true ones. The refit undoes
    that: its penalty is a tenth of a correlation's standard error, just enough for it to exist.
    """
    problem = _Problem(data, weights, standardize, tolerance)
    evidence, path = problem.evidence, problem.path(None)
    best = last = next(path)
    for last in path:
        best = min(best, last, key=lambda step: step.score)

    def pruned(step: _Step) -> _Step:
        precision = evidence.pruned(step.solution.precision)
        solution = step.solution._replace(precision=precision)
        return _Step(step.penalty, solution, evidence.score(precision))

    if last.solution.edges:
        # The densest graph has the weak edges too, and once pruned it often beats the best.
        best = min(map(pruned, [best] if best is last else [best, last]), key=lambda s: s.score)
        reach = np.full(len(problem.corr), math.sqrt(evidence.noise / 10))
        refitted = solve(problem.corr, reach, tolerance, best.solution, confined=True)
        best = best._replace(solution=refitted)
    return problem.point(*best)


class _Step(NamedTuple):
    penalty: float
    solution: Solution
    score: float


class _Problem:
    """The correlations of the columns that vary, and the way back to the user's units."""

    def __init__(self, data: Data, weights: Any, standardize: bool, tolerance: float) -> None:
        if not tolerance > 0:
            raise ParameterError(f"the tolerance is {tolerance}; it must be positive")
        self.table = None if isinstance(data, Gaussian | Moments) else as_table(data, weights)
        if self.table is not None:
            data = moments_of(self.table)
        elif weights is not None:
            raise ParameterError("weights need rows, and this is a summary of rows")
        self.columns, self.mean, self.tolerance = data.columns, data.mean, tolerance
        self.rows = data.divisor() if isinstance(data, Moments) else None
        products = data.scatter if isinstance(data, Moments) else data.cov
        self.varying = products.diagonal() > 0
        if not self.varying.all():
            products = products[np.ix_(self.varying, self.varying)]
        lengths = np.sqrt(products.diagonal())
        self.corr = np.outer(1 / lengths, 1 / lengths)
        self.corr *= products
        np.fill_diagonal(self.corr, 1.0)
        self.std = lengths / math.sqrt(self.rows or 1)
        self.units = np.ones(len(lengths)) if standardize else self.std

    def solve(self, penalty: float, start: Solution | None = None) -> Solution:
        if not len(self.corr):
            return Solution(sparse.csr_array((0, 0)), self.corr, 0.0)
        if penalty:
            return solve(self.corr, math.sqrt(penalty) / self.units, self.tolerance, start)
        form = Dense.from_cov(self.corr)
        names = [name for name, varies in zip(self.columns, self.varying, strict=True) if varies]
        require_full_rank(form, names, "precision without a penalty")
        return Solution(sparse.csr_array(form.precision()), self.corr, 0.0)

    def gaussian(self, solution: Solution) -> Gaussian:
        if self.varying.any():
            inner = SparsePrecision(solution.precision).scale(self.std)
            return Gaussian.from_form(self.mean, with_constants(inner, self.varying), self.columns)
        return Gaussian.from_form(self.mean, independent(np.zeros(len(self.mean))), self.columns)

    def point(self, penalty: float, solution: Solution, score: float) -> PathPoint:
        return PathPoint(penalty, self.gaussian(solution), solution.edges, solution.gap, score)

    def path(self, penalties: list[float] | None) -> Iterator[_Step]:
        solution, best_score, best_edges = None, math.inf, 0
        for penalty in track(self._grid() if penalties is None else penalties, "Trying penalties"):
            solution = self.solve(penalty, solution)
            score = math.nan if self.rows is None else self.evidence.score(solution.precision)
            yield _Step(penalty, solution, score)
            if score <= best_score:
                best_score, best_edges = score, solution.edges
            elif penalties is None and solution.edges > 2 * best_edges + max(len(self.corr), 500):
                return  # Denser graphs cost far more to fit, and no longer stand a chance.

    @cached_property
    def evidence(self) -> Evidence:
        if self.rows is None:
            raise ParameterError(
                "choosing a penalty needs the number of rows, which a Gaussian does not keep; "
                "give a penalty, or pass the rows or their Moments"
            )
        if self.table is None:
            return Evidence(self.corr, self.rows, np.ones(len(self.corr)))
        seen = ColumnMoments.of(self.table).weight[self.varying] / self.rows
        return Evidence(self.corr, self.rows, seen)

    def _grid(self) -> list[float]:
        """From the penalty that leaves no edge down to the noise.

        Steps are even in log atanh, so that they are fine among strong correlations, where a small
        one lets in many edges.
        """
        units, evidence = self.units, self.evidence
        if evidence.rows < 3:
            raise DataError(
                f"choosing a penalty needs at least 3 rows, and their weights add up to "
                f"{evidence.rows:g}; give a penalty"
            )
        if len(units) < 2:
            return [1.0]
        rows = (np.abs(self.corr[j, :j] * units[:j]) * units[j] for j in range(1, len(units)))
        bottom, ceiling = evidence.noise * np.median(units) ** 2, units.max() ** 2
        top = max(max(row.max() for row in rows) * (1 + 1e-12), bottom)
        high, low = np.arctanh(np.minimum(np.array([top, bottom]) / ceiling, 0.995))
        steps = min(math.ceil(math.log(low / high, _PATH_RATIO)), _MOST_PENALTIES)
        return [float(top), *(ceiling * np.tanh(np.geomspace(high, low, steps + 1)[1:])).tolist()]


def moments_of(table: Table) -> Moments:
    """By maximum likelihood, or with shrinkage inside EM where the rows are too few for that."""
    require_dense(table.dim)
    moments = complete_moments(table)
    if not moments.incomplete:
        return moments
    if moments.count + moments.incomplete > 5 * table.dim:
        with contextlib.suppress(ConvergenceError):
            return summarize(table).moments
    return shrunk_moments(table)[0]


def _checked(penalty: Any) -> float:
    if not isinstance(penalty, Real) or not 0 <= float(penalty) < math.inf:
        raise ParameterError(f"the penalty is {penalty!r}; give a number that is not negative")
    return float(penalty)
