"""Beliefs about one rate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from covary.archive import Saved, State
from covary.bayes.dirichlet import Dirichlet
from covary.bayes.intervals import interval_columns, tails_of
from covary.bayes.pieces import drawn_in_pieces, in_pieces
from covary.bayes.special import DirichletDensity, beta_quantile, log_beta_tail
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

    def update(self, data: Data = None, *, successes: float = 0, failures: float = 0) -> Beta:
        """The posterior: Beta(a + successes, b + failures)."""
        return Beta(*self._pair.update(counts=_counts(data, successes, failures)).alpha)

    @property
    def mean(self) -> float:
        """a / (a + b)"""
        return self.a / (self.a + self.b)

    @property
    def std(self) -> float:
        """The rate's standard deviation."""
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
        return Interval(*beta_quantile(self.a, self.b, np.array(tails_of(level))).tolist())

    def quantile(self, q: ArrayLike) -> Any:
        """The rate with P(p < rate) = q."""
        shares = numbers(q, "share q")
        if not ((shares >= 0) & (shares <= 1)).all():
            raise ParameterError(f"q is {q!r}; it must be between 0 and 1")
        return _for_each(partial(beta_quantile, self.a, self.b), shares)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """n random rates."""
        return drawn_in_pieces(lambda random, size: random.beta(self.a, self.b, size), n, 1, seed)

    def logpdf(self, rate: ArrayLike) -> Any:
        """The log density, which is -inf outside 0 to 1."""
        return _for_each(lambda p: self._density(np.array([p, 1 - p]).T), _rates(rate).clip(-1, 2))

    def cdf(self, rate: ArrayLike) -> Any:
        """P(p < rate)"""
        return _for_each(partial(betainc, self.a, self.b), _rates(rate).clip(0, 1))

    def logcdf(self, rate: ArrayLike) -> Any:
        """log P(p < rate), however small."""
        return self._log_tail(rate, upper=False)

    def logsf(self, rate: ArrayLike) -> Any:
        """log P(p > rate), however small."""
        return self._log_tail(rate, upper=True)

    def entropy(self) -> float:
        """The differential entropy, in nats."""
        return self._pair.entropy()

    def log_evidence(
        self, data: Data = None, *, successes: float = 0, failures: float = 0
    ) -> float:
        """The log probability of these trials, in one particular order."""
        return self._pair.log_evidence(counts=_counts(data, successes, failures))

    def log_predictive(self, successes: float, failures: float) -> float:
        """The log probability of these counts, in any order: the beta-binomial."""
        return self._pair.log_predictive([successes, failures])

    def _log_tail(self, rate: ArrayLike, upper: bool) -> Any:
        tail = partial(log_beta_tail, self.a, self.b, upper=upper)
        return _for_each(tail, _rates(rate).clip(0, 1))

    @cached_property
    def _pair(self) -> Dirichlet:
        """The same belief, over the chances of success and of failure."""
        return Dirichlet([self.a, self.b], ("success", "failure"))

    @cached_property
    def _density(self) -> DirichletDensity:
        return DirichletDensity(self._pair.alpha)

    def _summary(self) -> tuple[str, Rows]:
        return repr(self), {"mean": [self.mean], **interval_columns(self)}

    def to_state(self) -> State:
        return {"a": self.a, "b": self.b}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


def _for_each(function: Callable[[Floats], Floats], values: Floats) -> Any:
    """Apply a function of a vector to one number, or to an array of any shape."""
    return in_pieces(function, values.ravel()).reshape(values.shape)[()]


def _rates(rate: ArrayLike) -> Floats:
    rates = numbers(rate, "rate")
    if np.isnan(rates).any():
        raise DataError("a rate is NaN; give numbers from 0 to 1")
    return rates


def _counts(data: Data, successes: float, failures: float) -> ArrayLike:
    """The successes and the failures, as given or as counted in the trials."""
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
