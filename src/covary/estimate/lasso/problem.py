"""Between a covariance in the user's units and the correlations that the lasso is solved on."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.lasso.solver import Solution, solve
from covary.estimate.summary import summarize
from covary.forms.constants import independent, with_constants
from covary.forms.dense import Dense
from covary.forms.sparse import SparsePrecision
from covary.gaussian import Gaussian
from covary.gaussian.dependence import require_full_rank
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats, Name

_PATH_RATIO = 0.88
_MOST_PENALTIES = 70
_STRONGEST = 0.995  # Nearer to 1, atanh would spend the whole path on duplicated columns.
# The gap is quadratic in the error of a correlation. EM aims at this share of that error, and
# the solver inside it at a gap so much smaller that its error does not disturb EM.
_EM_SHARE = 0.1
_M_STEP_SHARE = 1e-4
_MOST_M_STEPS = 200


class Problem:
    """The correlations of the columns that vary. `products` is the covariance times `rows`."""

    def __init__(
        self,
        columns: Sequence[Name],
        mean: Floats,
        products: Floats,
        standardize: bool,
        rows: float = 1.0,
    ) -> None:
        self.columns, self.mean = columns, mean
        self.varying = products.diagonal() > 0
        if not self.varying.all():
            products = products[np.ix_(self.varying, self.varying)]
        lengths = np.sqrt(products.diagonal())
        self.corr = np.outer(1 / lengths, 1 / lengths)
        self.corr *= products
        np.fill_diagonal(self.corr, 1.0)
        self.std = lengths / math.sqrt(rows)
        self.units = np.ones(len(lengths)) if standardize else self.std

    @classmethod
    def of(cls, summary: Gaussian | Moments, standardize: bool) -> "Problem":
        if isinstance(summary, Gaussian):
            return cls(summary.columns, summary.mean, summary.cov, standardize)
        return cls(summary.columns, summary.mean, summary.scatter, standardize, summary.divisor())

    def solve(
        self,
        penalty: float,
        tolerance: float,
        start: Solution | None = None,
        seen: Floats | None = None,
    ) -> Solution:
        """A pair's penalty is multiplied by the share of the rows that has `seen` each of them."""
        if not len(self.corr):
            return Solution(sparse.csr_array((0, 0)), self.corr, 0.0)
        if penalty:
            reach = math.sqrt(penalty) / self.units * (1 if seen is None else seen[self.varying])
            return solve(self.corr, reach, tolerance, start)
        form = Dense.from_cov(self.corr)
        names = [self.columns[j] for j in np.flatnonzero(self.varying).tolist()]
        require_full_rank(form, names, "precision without a penalty")
        return Solution(sparse.csr_array(form.precision()), self.corr, 0.0)

    def gaussian(self, solution: Solution) -> Gaussian:
        if not self.varying.any():
            form = independent(np.zeros(len(self.mean)))
        else:
            form = with_constants(SparsePrecision(solution.precision).scale(self.std), self.varying)
        return Gaussian.from_form(self.mean, form, self.columns)

    def cov(self, solution: Solution) -> Floats:
        cov = np.zeros((len(self.mean), len(self.mean)))
        cov[np.ix_(self.varying, self.varying)] = solution.model * np.outer(self.std, self.std)
        return cov

    def penalties(self, noise: float) -> list[float]:
        """From the penalty that leaves no edge down to `noise`, on the scale of a correlation.

        Steps are even in log atanh, so that they are fine among strong correlations, where a small
        one lets in many edges.
        """
        units = self.units
        if len(units) < 2:
            return [1.0]
        below = (np.abs(self.corr[j, :j] * units[:j]) * units[j] for j in range(1, len(units)))
        strongest = max(row.max() for row in below) * (1 + 1e-12)
        bottom = noise * np.median(units) ** 2
        top, ceiling = max(strongest, bottom), units.max() ** 2
        high, low = np.arctanh(np.minimum(np.array([top, bottom]) / ceiling, _STRONGEST))
        steps = min(math.ceil(math.log(low / high, _PATH_RATIO)), _MOST_PENALTIES)
        return [float(top), *(ceiling * np.tanh(np.geomspace(high, low, steps + 1)[1:])).tolist()]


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
