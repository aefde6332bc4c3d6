"""Beliefs about a mean, when the covariance of the rows is known."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from covary.archive import Saved, State
from covary.bayes.common import merged, with_interval
from covary.display import Displayed, Rows
from covary.errors import ParameterError, SingularError
from covary.forms.patterns import patterns
from covary.gaussian import Gaussian
from covary.gaussian.marginals import Interval
from covary.moments import Moments
from covary.tables import Block, rows_for
from covary.typing import Data, Floats, Name, Seed

_Groups = dict[tuple[Name, ...], Moments]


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

    def update(self, data: Data) -> "GaussianMean":
        """The posterior: precision = prior precision + n inverse(cov)."""
        return GaussianMean(self._after(self._groups(data)), self.noise)

    @property
    def mean(self) -> Floats:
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
        return self.belief.sample(n, seed)

    def log_evidence(self, data: Data) -> float:
        """The log density of all these rows together: likelihood x prior / posterior, at any mu."""
        groups = self._groups(data)
        after = self._after(groups)
        total = self.belief.logpdf(after.mean) - after.logpdf(after.mean)
        for seen, moments in groups.items():
            rows = (self.noise + after.mean).marginal(seen)
            total += moments.weight * rows.logpdf(moments.mean)
            total -= np.vdot(rows.precision, moments.scatter) / 2
        return float(total)

    def _after(self, groups: _Groups) -> Gaussian:
        belief = self.belief
        for seen, moments in groups.items():
            error = self.noise.marginal(seen).affine(moments.weight**-0.5)
            belief = belief.product(error + moments.mean)
        return belief

    def _groups(self, data: Data) -> _Groups:
        """The moments of the rows, by the columns that they have."""
        columns = self.belief.columns
        if isinstance(data, Moments):
            return {columns: data.select(columns)}

        def group(block: Block) -> _Groups:
            whole = Moments.of_block(block, columns)
            groups = {columns: whole} if whole.weight else {}
            if not whole.incomplete:
                return groups
            for gaps, rows in patterns(np.isnan(block.values)):
                if gaps.any() and not gaps.all():
                    seen = tuple(columns[j] for j in np.flatnonzero(~gaps))
                    groups[seen] = Moments.of_block(Block(block.values[np.ix_(rows, ~gaps)]), seen)
            return groups

        return rows_for(data, columns)[0].reduce(group, merged)

    def _summary(self) -> tuple[str, Rows]:
        columns = {"column": self.belief.columns, "mean": self.mean}
        return "The mean of a Gaussian with known covariance", with_interval(columns, self)

    def to_state(self) -> State:
        return {"belief": self.belief.to_state(), "noise": self.noise.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Gaussian.from_state(state["belief"]), Gaussian.from_state(state["noise"]))
