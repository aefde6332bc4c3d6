"""Beliefs about the probabilities of some categories."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax, xlogy

from covary.archive import Saved, State
from covary.bayes.common import generator_for, tails_of
from covary.bayes.labels import encode
from covary.bayes.special import beta_quantile, digamma_remainder, log_dirichlet, log_rising
from covary.display import Displayed, Rows
from covary.errors import DataError, ParameterError, listed
from covary.gaussian.arguments import numbers, require_amount
from covary.gaussian.marginals import Interval
from covary.tables.names import as_names
from covary.typing import Floats, Name, Seed, frozen


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Dirichlet(Saved, Displayed):
    """A density proportional to prod p_i^(alpha_i - 1), over probabilities that sum to 1.

    `alpha` is a vector, a dict by category, or one number for all `categories`, which are names
    or a count. Data are labels, or `counts=` as a vector or dict. A gap among labels says nothing.
    """

    kind: ClassVar[str] = "dirichlet"

    alpha: Floats
    categories: tuple[Name, ...]

    def __init__(self, alpha: ArrayLike | Mapping[Any, float], categories: Any = None) -> None:
        if isinstance(alpha, Mapping):
            categories, alpha = list(alpha), list(alpha.values())
        values = numbers(alpha, "concentration")
        names = _names(values.size if categories is None else categories)
        one_for_all = values.ndim == 0 and categories is not None
        if not names or not (one_for_all or values.shape == (len(names),)):
            raise ParameterError("give one alpha for each category, or one number and `categories`")
        values = frozen(np.broadcast_to(values, len(names)))
        if (bad := np.flatnonzero(~(np.isfinite(values) & (values > 0)))).size:
            raise ParameterError(
                f"the concentration of {names[bad[0]]!r} is {values[bad[0]]}; it must be positive"
            )
        vars(self).update(alpha=values, categories=names)

    def update(self, data: Any = None, *, counts: Any = None) -> "Dirichlet":
        """The posterior: alpha + counts."""
        return Dirichlet(self.alpha + _counts(self.categories, data, counts), self.categories)

    @property
    def mean(self) -> Floats:
        """alpha / sum(alpha)"""
        return np.asarray(self.alpha / self.alpha.sum())

    @property
    def std(self) -> Floats:
        total = self.alpha.sum()
        return np.asarray(np.sqrt(self.mean * self._others / total / (total + 1)))

    @property
    def map(self) -> Floats:
        """The most probable value, (alpha - 1) / sum(alpha - 1), where there is one."""
        if (self.alpha < 1).any():
            small = [name for name, a in zip(self.categories, self.alpha, strict=True) if a < 1]
            raise ParameterError(
                f"there is no MAP: the concentration of {listed(small)} is below 1, so the density "
                "grows without bound as that probability nears 0; use the mean"
            )
        if (self.alpha == 1).all():
            raise ParameterError("there is no MAP: the density is flat; use the mean")
        return np.asarray((self.alpha - 1) / (self.alpha - 1).sum())

    @property
    def predictive(self) -> Floats:
        """The chance of each category in the next draw, which is the mean."""
        return self.mean

    def interval(self, level: float = 0.95) -> Interval:
        """Each probability's central credible interval."""
        if len(self.alpha) == 1:
            return Interval(self.mean, self.mean)
        return Interval(*(beta_quantile(self.alpha, self._others, q) for q in tails_of(level)))

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """n probability vectors."""
        random, shape = generator_for(n, seed), (n, len(self.alpha))
        if self.alpha.min() >= 1:
            return random.dirichlet(self.alpha, n)
        # Gamma(a) = Gamma(a + 1) U^(1/a), in logs because a small concentration underflows.
        logs = np.log(random.standard_gamma(self.alpha + 1, shape))
        return np.asarray(softmax(logs - random.standard_exponential(shape) / self.alpha, axis=1))

    def logpdf(self, probabilities: ArrayLike) -> Any:
        """Of a vector, or of each row: its limit on an edge, and -inf off the simplex."""
        points = numbers(probabilities, "probabilities")
        if points.shape[-1:] != self.alpha.shape or np.isnan(points).any():
            raise DataError(f"give a probability for each of {listed(self.categories)}")
        inside = (points >= 0).all(axis=-1) & (np.abs(points.sum(axis=-1) - 1) < 1e-6)
        return np.where(inside, log_dirichlet(self.alpha, points), -np.inf)[()]

    def entropy(self) -> float:
        """The differential entropy, in nats."""
        total = self.alpha.sum()
        spread = (total - len(self.alpha)) * digamma_remainder(total)
        spread -= (self.alpha - 1) @ digamma_remainder(self.alpha)
        return float(spread - log_dirichlet(self.alpha, self.mean))

    def log_evidence(self, data: Any = None, *, counts: Any = None) -> float:
        """The log probability of these draws, in one particular order."""
        counts = _counts(self.categories, data, counts)
        centre, ratio = self._log_ratio(counts)
        return float(ratio + xlogy(counts, centre).sum())

    def log_predictive(self, counts: Any) -> float:
        """The log probability of these counts, in any order: the Dirichlet-multinomial."""
        counts = _counts(self.categories, None, counts)
        centre, ratio = self._log_ratio(counts)
        orders = log_rising(counts.sum() + 1, len(counts) - 1)
        return float(ratio + log_dirichlet(counts + 1, centre) - orders)

    def _log_ratio(self, counts: Floats) -> tuple[Floats, Floats]:
        """Evidence = likelihood x prior / posterior at any point; all are modest at the mean."""
        after = self.alpha + counts
        centre = after / after.sum()
        return centre, log_dirichlet(self.alpha, centre) - log_dirichlet(after, centre)

    @property
    def _others(self) -> Floats:
        """sum(alpha) - alpha, without losing the small ones beside a very large one."""
        others, largest = self.alpha.sum() - self.alpha, self.alpha.argmax()
        others[largest] = np.delete(self.alpha, largest).sum()
        return np.asarray(others)

    def _summary(self) -> tuple[str, Rows]:
        columns = {"category": self.categories, "alpha": self.alpha, "mean": self.mean}
        return f"Dirichlet over {len(self.alpha):,} categories", columns

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["alpha"], tuple(state["categories"]))


def frequencies(data: Any, categories: Any = None, smoothing: float = 0.0) -> dict[Name, float]:
    """(n_i + smoothing) / (n + k smoothing) for each category, from labels or a dict of counts.

    `categories` (names, or a count) is needed only to include those that were never seen.
    """
    require_amount(smoothing, "smoothing")
    tally = _tally(data)
    names = tuple(tally) if categories is None else _names(categories)
    counts = _counts(names, tally, None) + smoothing
    if not counts.any():
        raise DataError("there is nothing to count; give labels, or categories and smoothing")
    return dict(zip(names, (counts / counts.sum()).tolist(), strict=True))


def _names(categories: Any) -> tuple[Name, ...]:
    return as_names(range(categories) if isinstance(categories, int | np.integer) else categories)


def _tally(data: Any) -> Mapping[Name, float]:
    """Counts by label, from labels, batches of them, or counts."""
    if isinstance(data, Mapping):
        return data
    tally: dict[Name, float] = {}
    for batch in data if isinstance(data, Iterator) else [data]:
        names, codes = encode(batch)
        for name, count in zip(names, np.bincount(codes + 1)[1:], strict=True):
            tally[name] = tally.get(name, 0) + count
    return tally


def _counts(categories: tuple[Name, ...], data: Any, counts: Any) -> Floats:
    if (data is None) == (counts is None):
        raise ParameterError("give either labels or counts=")
    if hasattr(counts, "to_dict"):  # pandas' value_counts() is in order of size.
        counts = counts.to_dict()
    if data is not None or isinstance(counts, Mapping):
        tally, known = _tally(counts if data is None else data), set(categories)
        if unknown := [name for name in tally if name not in known]:
            raise DataError(
                f"{listed(unknown)} is not among the categories {listed(categories)}; "
                "add it to them, or pass counts as counts="
            )
        counts = [tally.get(name, 0) for name in categories]
    vector = numbers(counts, "counts")
    if vector.shape != (len(categories),):
        raise DataError(f"give one count for each of {listed(categories)}")
    if (bad := np.flatnonzero(~(np.isfinite(vector) & (vector >= 0)))).size:
        raise DataError(f"the count of {categories[bad[0]]!r} is {vector[bad[0]]}; give 0 or more")
    return vector
