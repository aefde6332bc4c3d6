"""Beliefs about a mean, when the covariance of the rows is known."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from covary.archive import Saved, State
from covary.bayes.columns import rows_or_moments
from covary.bayes.intervals import interval_columns
from covary.display import Displayed, Rows
from covary.errors import ParameterError, SingularError
from covary.estimate.columns import ColumnMoments
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.forms.patterns import patterns
from covary.forms.rank import invert_lower, triangular_root
from covary.gaussian import Gaussian
from covary.gaussian.arguments import positions_of
from covary.gaussian.marginals import Interval
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Data, Floats, Seed

# Each pattern of gaps is factored once in each block, so the blocks are large.
_PATTERN_CELLS = 1 << 21


@dataclass(frozen=True, eq=False, repr=False, init=False)
class GaussianMean(Saved, Displayed):
    """Rows are N(mu, cov), and the belief about mu is the Gaussian `belief`.

    `cov` is a matrix, a variance for each column or for all, or a Gaussian's. Rows may have gaps.
    """

    kind: ClassVar[str] = "gaussian_mean"

    belief: Gaussian
    noise: Gaussian
    """N(0, cov)"""

    def __init__(self, belief: Gaussian, cov: Any) -> None:
        if not isinstance(belief, Gaussian):
            raise ParameterError("the belief about the mean must be a covary.Gaussian")
        if isinstance(cov, Gaussian):
            noise = Gaussian.from_form(np.zeros(cov.dim), cov.form, cov.columns)
        elif np.ndim(cov) == 2:
            noise = Gaussian(0.0, cov, belief.columns)
        else:
            noise = Gaussian.diagonal(0.0, cov, belief.columns)
        if noise.rank < noise.dim:
            raise SingularError("cov is singular; use Gaussian.observe for readings without noise")
        vars(self).update(belief=belief, noise=noise.marginal(belief.columns))

    def update(self, data: Data) -> GaussianMean:
        """The posterior: precision = prior precision + n inverse(cov)."""
        likelihood = self._likelihood(rows_or_moments(data, self.belief.columns))
        if likelihood is None:
            return self
        return GaussianMean(self.belief.product(likelihood), self.noise)

    @property
    def mean(self) -> Floats:
        """The expected mu."""
        return self.belief.mean

    @property
    def map(self) -> Floats:
        """The most probable value, which is the mean."""
        return self.belief.mean

    @property
    def predictive(self) -> Gaussian:
        """The next row: N(mean, cov + the belief's covariance)."""
        return self.belief + self.noise

    def interval(self, level: float = 0.95) -> Interval:
        """Each column's central credible interval."""
        return self.belief.interval(level)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """(n, d) random means."""
        return self.belief.sample(n, seed)

    def log_evidence(self, data: Data) -> float:
        """The log density of all these rows together, with mu integrated out."""
        source = rows_or_moments(data, self.belief.columns)
        if (likelihood := self._likelihood(source)) is None:
            return 0.0
        # The rows' density is `likelihood` times a constant, which is measured at its peak.
        peak = self.mean.copy()
        peak[positions_of(likelihood.columns, self.belief.columns)] = likelihood.mean
        constant = _log_density(self.noise + peak, source) - likelihood.logpdf(likelihood.mean)
        return float(constant + self.belief.log_overlap(likelihood))

    def _likelihood(self, source: Table | Moments) -> Gaussian | None:
        """What the rows alone say of mu, over the columns that have any values."""
        if isinstance(source, Moments):
            weights, mean, rows = np.full(source.dim, source.weight), source.mean, source.count
        else:
            each = source.reduce(partial(ColumnMoments.of_block, columns=source.columns))
            weights, mean, rows = each.weight, each.mean, each.count
        if not len(seen := np.flatnonzero(weights)):
            return None
        noise = self.noise.marginal([self.noise.columns[j] for j in seen])
        if isinstance(source, Moments) or noise.form.independent or weights[seen].min() == rows:
            form = noise.form.scale(weights[seen] ** -0.5)
            return Gaussian.from_form(mean[seen], form, noise.columns)
        return _around_gaps(source.select([source.columns[j] for j in seen]), noise, mean[seen])

    def _summary(self) -> tuple[str, Rows]:
        columns = {"column": self.belief.columns, "mean": self.mean, **interval_columns(self)}
        return "The mean of a Gaussian with known covariance", columns

    def to_state(self) -> State:
        return {"belief": self.belief.to_state(), "noise": self.noise.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Gaussian.from_state(state["belief"]), Gaussian.from_state(state["noise"]))


def _around_gaps(table: Table, noise: Gaussian, origin: Floats) -> Gaussian:
    """The likelihood of mu when rows have gaps, as least squares for mu - origin.

    The rows that share a pattern give equations for the cells they have. Each column of a
    (d + 1, k) root is one equation, with its right-hand side last, and QR keeps them few.
    """
    require_dense(noise.dim)

    def joined(first: Floats, second: Floats) -> Floats:
        return triangular_root(np.hstack([first, second]))

    def equations(block: Block) -> Floats:
        root, centred = np.zeros((noise.dim + 1, 0)), block.values - origin
        for gaps, rows in patterns(np.isnan(centred)):
            if len(seen := np.flatnonzero(~gaps)):
                own = np.zeros((noise.dim + 1, len(seen)))
                own[seen] = noise.form.take(seen).whiten(np.eye(len(seen))) * len(rows) ** 0.5
                own[-1] = centred[rows].mean(axis=0)[seen] @ own[seen]
                root = joined(root, own)
        return root

    root = table.in_blocks_of(_PATTERN_CELLS).reduce(equations, joined)[:, : noise.dim]
    inverse = invert_lower(root[:-1])
    mean = origin + root[-1] @ inverse
    return Gaussian.from_form(mean, Dense.from_root(inverse.T), noise.columns)


def _log_density(gaussian: Gaussian, source: Table | Moments) -> float:
    """Of all the rows together."""
    if isinstance(source, Table):
        return float(source.reduce(lambda block: gaussian.logpdf(block.values).sum()))
    spread = np.vdot(gaussian.precision, source.scatter)
    return float(source.weight * gaussian.logpdf(source.mean) - spread / 2)
