"""Beliefs about one rate."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from covary.archive import Saved, State
from covary.bayes.common import with_interval
from covary.bayes.dirichlet import Dirichlet
from covary.bayes.special import beta_quantile, log_beta_tail
from covary.display import Displayed, Rows
from covary.errors import DataError, ParameterError, listed
from covary.gaussian.arguments import numbers
from covary.gaussian.marginals import Interval
from covary.tables import Block, as_table
from covary.typing import Data, Floats, Seed


@dataclass(frozen=True)
class Beta(Saved, Displayed):
    """A density proportional to p^(a - 1) (1 - p)^(b - 1); uniform by default.

    Data are one column of 0s and 1s (or booleans), or counts of `successes` and `failures`.
    """

    kind: ClassVar[str] = "beta"

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        a, b = self._pair.alpha.tolist()
        vars(self).update(a=a, b=b)

    def update(self, data: Data = None, *, successes: float = 0, failures: float = 0) -> "Beta":
        """The posterior: Beta(a + successes, b + failures)."""
        return Beta(*self._pair.update(counts=_counts(data, successes, failures)).alpha)

    @property
    def mean(self) -> float:
        """a / (a + b)"""
        return self.a / (self.a + self.b)

    @property
    def std(self) -> float:
        return float(self._pair.std[0])

    @property
    def map(self) -> float:
        """The most probable rate, (a - 1) / (a + b - 2), where there is one."""
        return float(self._pair.map[0])

    @property
    def predictive(self) -> float:
        """The chance that the next trial succeeds, which is the mean."""
        return self.mean

    def interval(self, level: float = 0.95) -> Interval:
        """The central credible interval."""
        return Interval(*(end.tolist()[0] for end in self._pair.interval(level)))

    def quantile(self, q: ArrayLike) -> Any:
        shares = numbers(q, "share q")
        if not ((shares >= 0) & (shares <= 1)).all():
            raise ParameterError(f"q is {q!r}; it must be between 0 and 1")
        return beta_quantile(self.a, self.b, shares)[()]

    def sample(self, n: int, seed: Seed = None) -> Floats:
        return self._pair.sample(n, seed)[:, 0].copy()

    def logpdf(self, rate: ArrayLike) -> Any:
        rates = _rates(rate)
        return self._pair.logpdf(np.stack([rates, 1 - rates], axis=-1))

    def cdf(self, rate: ArrayLike) -> Any:
        """P(p < rate)"""
        return betainc(self.a, self.b, np.clip(_rates(rate), 0, 1))

    def logcdf(self, rate: ArrayLike) -> Any:
        """log P(p < rate), however small."""
        return log_beta_tail(self.a, self.b, _rates(rate), upper=False)[()]

    def logsf(self, rate: ArrayLike) -> Any:
        """log P(p > rate), however small."""
        return log_beta_tail(self.a, self.b, _rates(rate), upper=True)[()]

    def entropy(self) -> float:
        return self._pair.entropy()

    def log_evidence(
        self, data: Data = None, *, successes: float = 0, failures: float = 0
    ) -> float:
        """The log probability of these trials, in one particular order."""
        return self._pair.log_evidence(counts=_counts(data, successes, failures))

    def log_predictive(self, successes: float, failures: float) -> float:
        """The log probability of these counts, in any order: the beta-binomial."""
        return self._pair.log_predictive([successes, failures])

    @property
    def _pair(self) -> Dirichlet:
        return Dirichlet([self.a, self.b], ("success", "failure"))

    def _summary(self) -> tuple[str, Rows]:
        return repr(self), with_interval({"mean": [self.mean]}, self)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


def _rates(rate: ArrayLike) -> Floats:
    rates = numbers(rate, "rate")
    if np.isnan(rates).any():
        raise DataError("a rate is NaN; give numbers from 0 to 1")
    return rates


def _counts(data: Data, successes: float, failures: float) -> ArrayLike:
    if data is None:
        return successes, failures
    if successes or failures:
        raise ParameterError("give either trials, or successes= and failures=")
    table = as_table(data)
    if table.dim > 1:
        raise DataError(f"the trials have columns {listed(table.columns)}; give one of them")

    def count(block: Block) -> Floats:
        trials = block.values[:, 0]
        ones, zeros = trials == 1, trials == 0
        if (other := np.flatnonzero(~(ones | zeros | np.isnan(trials)))).size:
            raise DataError(
                f"row {block.start + other[0]} is {trials[other[0]]:g}, but a trial is 0 or 1; "
                "pass counts as successes= and failures="
            )
        return np.array([ones.sum(), zeros.sum()], dtype=float)

    return table.reduce(count)
