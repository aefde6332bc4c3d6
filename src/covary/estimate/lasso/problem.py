"""Between a covariance in the user's units and the correlations that the lasso is solved on."""

import math
from collections.abc import Sequence

import numpy as np

from covary.estimate.lasso.precision import Precision
from covary.estimate.lasso.solver import Solution, solve
from covary.forms.constants import independent, with_constants
from covary.forms.dense import Dense
from covary.forms.sparse import SparsePrecision
from covary.gaussian import Gaussian
from covary.gaussian.dependence import require_full_rank
from covary.moments import Moments
from covary.typing import Floats, Name

_PATH_RATIO = 0.88
_MOST_PENALTIES = 70
_STRONGEST = 0.995  # Nearer to 1, atanh would spend the whole path on duplicated columns.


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
    def of(cls, summary: Gaussian | Moments, standardize: bool) -> Problem:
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
            return Solution(Precision.of_matrix(self.corr), self.corr, 0.0)
        if penalty:
            reach = math.sqrt(penalty) / self.units * (1 if seen is None else seen[self.varying])
            return solve(self.corr, reach, tolerance, start)
        form = Dense.from_cov(self.corr)
        names = [self.columns[j] for j in np.flatnonzero(self.varying).tolist()]
        require_full_rank(form, names, "precision without a penalty")
        return Solution(Precision.of_matrix(form.precision()), self.corr, 0.0)

    def gaussian(self, solution: Solution) -> Gaussian:
        if not self.varying.any():
            form = independent(np.zeros(len(self.mean)))
        else:
            varying = SparsePrecision(solution.precision.to_scipy(self.std))
            form = with_constants(varying, self.varying)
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
