"""`covary.graphical_lasso`: a Gaussian whose precision is sparse."""

import math
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from covary.errors import ParameterError
from covary.estimate.lasso.path import PathPoint, Source, Trial
from covary.estimate.lasso.solver import solve
from covary.gaussian import Gaussian
from covary.gaussian.arguments import require_amount
from covary.typing import Data

_REFIT_SHARE = 0.1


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
    source = Source(data, weights, standardize, tolerance)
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
    source = Source(data, weights, standardize, tolerance)
    descending = None if wanted is None else sorted(set(wanted), reverse=True)
    points = {trial.penalty: source.point_of_path(trial) for trial in source.path(descending)}
    return [points[penalty] for penalty in wanted or points]


def best_graph(
    data: Data, standardize: bool = True, *, weights: Any = None, tolerance: float = 1e-7
) -> PathPoint:
    """The best graph that pruning makes of the default path, refitted on its edges.

    A penalty large enough to keep false edges out also weakens the true ones. The refit undoes
    that: its penalty is a tenth of a correlation's standard error, just enough for it to exist.
    """
    source = Source(data, weights, standardize, tolerance)
    problem, evidence = source.problem, source.evidence
    path = source.path(None)
    best = last = next(path)
    for last in path:
        best = min(best, last, key=attrgetter("score"))
    if not last.solution.precision.edge_count:
        return best.point(problem)

    def pruned(trial: Trial) -> Trial:
        precision = evidence.pruned(trial.solution.precision)
        solution = trial.solution._replace(precision=precision)
        return Trial(trial.penalty, solution, evidence.score(precision))

    # The densest graph has the weak edges too, and once pruned it often beats the best.
    best = min(map(pruned, [best] if best is last else [best, last]), key=attrgetter("score"))
    reach = np.full(len(problem.corr), math.sqrt(_REFIT_SHARE * evidence.noise))
    refitted = solve(problem.corr, reach, tolerance, best.solution, confined=True)
    return best._replace(solution=refitted).point(problem)


def _checked(penalty: Any) -> float:
    require_amount(penalty, "the penalty")
    return float(penalty)
