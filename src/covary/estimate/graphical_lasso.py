"""`covary.graphical_lasso`: a Gaussian whose precision is sparse."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf

from covary.errors import ConvergenceError, DataError, ParameterError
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
from covary.threads import single_threaded_blas
from covary.typing import Data

_PATH_RATIO = 0.87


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
        penalty: The larger, the fewer edges. By default, that of the best graph on the path.
        standardize: S is the correlation matrix, so that units don't matter; else the covariance.
        weights: How often each row counts: an array, or the name of a column.
        tolerance: The duality gap to stop at, per column.
    """
    problem = _Problem(data, weights, standardize, tolerance)
    if penalty is None:
        return best_on(problem.path(None)).gaussian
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
    if penalties is None:
        return list(_Problem(data, weights, standardize, tolerance).path(None))
    if not isinstance(penalties, Iterable):
        raise ParameterError(f"penalties is {penalties!r}; give a list of them")
    wanted = [_checked(penalty) for penalty in penalties]
    path = _Problem(data, weights, standardize, tolerance).path(sorted(set(wanted), reverse=True))
    points = {point.penalty: point for point in path}
    return [points[penalty] for penalty in wanted]


def best_on(path: Iterable[PathPoint]) -> PathPoint:
    """The lowest score. Of equal graphs, the one with the least penalty is the least biased."""
    return min(path, key=lambda point: (point.score, point.penalty))


class _Problem:
    """The correlations of the columns that vary, and the way back to the user's units."""

    def __init__(self, data: Data, weights: Any, standardize: bool, tolerance: float) -> None:
        if not tolerance > 0:
            raise ParameterError(f"the tolerance is {tolerance}; it must be positive")
        if not isinstance(data, Gaussian | Moments):
            require_dense((table := as_table(data, weights)).dim)
            data = _moments_of(table)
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

    def path(self, penalties: list[float] | None) -> Iterator[PathPoint]:
        solution, best_score, best_count = None, math.inf, 0
        for penalty in track(self._grid() if penalties is None else penalties, "Trying penalties"):
            solution = self.solve(penalty, solution)
            count = (solution.precision.nnz - len(self.corr)) // 2
            score = self._score(solution.precision)
            yield PathPoint(penalty, self.gaussian(solution), count, solution.gap, score)
            if score <= best_score:
                best_score, best_count = score, count
            elif penalties is None and count > 2 * best_count + len(self.corr):
                return  # Denser graphs cost far more to fit, and no longer stand a chance.

    def _grid(self) -> list[float]:
        """From the penalty that leaves no edge, down to the noise in a correlation."""
        if self.rows is None:
            raise ParameterError(
                "choosing a penalty needs the number of rows, which a Gaussian does not keep; "
                "give a penalty, or pass the rows or their Moments"
            )
        if self.rows < 3:
            raise DataError(
                f"choosing a penalty needs at least 3 rows, and their weights add up to "
                f"{self.rows:g}; give a penalty"
            )
        if len(self.corr) < 2:
            return [1.0]
        units = self.units
        top = max(
            np.abs(self.corr[j, :j] * units[:j]).max() * units[j] for j in range(1, len(units))
        )
        bottom = np.median(units) ** 2 * max(self.rows**-0.5, 1e-3)
        top = max(top * (1 + 1e-12), bottom)
        steps = min(math.ceil(math.log(bottom / top, _PATH_RATIO)), 60)
        return [float(penalty) for penalty in np.geomspace(top, bottom, steps + 1)]

    def _score(self, precision: sparse.csr_array) -> float:
        """The extended BIC of each column's least-squares regression on its neighbours, summed.

        Refitting judges the graph itself. The penalised likelihood would favour false edges, as
        the small penalties that admit them also shrink the true ones less.
        """
        if self.rows is None:
            return math.nan
        dim, score = len(self.corr), 0.0
        with single_threaded_blas():
            for j in np.flatnonzero(np.diff(precision.indptr) > 1):
                linked = precision.indices[precision.indptr[j] : precision.indptr[j + 1]]
                order = np.append(np.sort(linked[linked != j]), j)
                degree = len(order) - 1
                # The small ridge gives a duplicated column a large gain, not an infinite one.
                block = self.corr[order[:, None], order] + 1e-10 * np.eye(len(order))
                unexplained = dpotrf(block)[0][-1, -1] ** 2
                score += max(self.rows - 2 - degree, 0) * math.log(unexplained)
                score += degree * (math.log(self.rows) + 2 * math.log(dim))
        return score


def _moments_of(table: Table) -> Moments:
    """By maximum likelihood, or with shrinkage inside EM where the rows are too few for that."""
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
