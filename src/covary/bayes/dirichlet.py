"""Beliefs about the probabilities of some categories."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from covary.archive import Saved, State
from covary.bayes.intervals import tails_of
from covary.bayes.labels import encode
from covary.bayes.pieces import drawn_in_pieces, in_pieces
from covary.bayes.special import DirichletDensity, beta_quantile, digamma_rest, log_multinomial
from covary.display import Displayed, Rows
from covary.errors import DataError, ParameterError, listed
from covary.gaussian.arguments import labels_of, numbers, require_amount
from covary.gaussian.marginals import Interval
from covary.tables.names import as_names, find, match_by_position
from covary.typing import Floats, Name, Seed, frozen

_SUM_TOLERANCE = 1e-6
"""Probabilities that add up to 1 this closely are on the simplex."""


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Dirichlet(Saved, Displayed):
    """A density proportional to prod p_i^(alpha_i - 1), over probabilities that sum to 1.

    `alpha` is a vector, a dict by category, or one number for all `categories`, which are names
    or a count. Data are labels, or `counts=` as a vector or dict. A gap among labels says nothing.
    """

    kind: ClassVar[str] = "dirichlet"

    alpha: Floats
    categories: tuple[Name, ...]

    def __init__(self, alpha: Any, categories: Any = None) -> None:
        if isinstance(alpha, Mapping) or labels_of(alpha) is not None:
            by_name = dict(alpha)
            categories, alpha = list(by_name), list(by_name.values())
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

    def update(self, data: Any = None, *, counts: Any = None) -> Dirichlet:
        """The posterior: alpha + counts."""
        return Dirichlet(self.alpha + _counts(self.categories, data, counts), self.categories)

    @property
    def mean(self) -> Floats:
        """alpha / sum(alpha)"""
        return np.asarray(self.alpha / self.alpha.sum())

    @property
    def std(self) -> Floats:
        """Each probability's standard deviation."""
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
        tails = np.array(tails_of(level))[:, None]
        return Interval(*beta_quantile(self.alpha, self._others, tails))

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """(n, k) random probability vectors."""
        return drawn_in_pieces(self._draw, n, len(self.alpha), seed)

    def logpdf(self, probabilities: Any) -> Any:
        """The log density of a vector, or of each row. It is -inf off the simplex."""
        points = _by_category(probabilities, self.categories)
        logs = in_pieces(self._logpdf, points.reshape(-1, len(self.alpha)))
        return logs.reshape(points.shape[:-1])[()]

    def entropy(self) -> float:
        """The differential entropy, in nats."""
        total = self.alpha.sum(keepdims=True)
        counts = np.concatenate([len(self.alpha) - total, self.alpha - 1])
        rests = digamma_rest(np.concatenate([total, self.alpha]))
        return -float(counts @ rests) - self._density.at_mean

    def log_evidence(self, data: Any = None, *, counts: Any = None) -> float:
        """The log probability of these draws, in one particular order."""
        counts = _counts(self.categories, data, counts)
        point, ratio = self._prior_over_posterior(counts)
        return float(counts @ np.log(point)) + ratio

    def log_predictive(self, counts: Any) -> float:
        """The log probability of these counts, in any order: the Dirichlet-multinomial."""
        counts = _counts(self.categories, None, counts)
        point, ratio = self._prior_over_posterior(counts)
        return log_multinomial(counts, point) + ratio

    def _prior_over_posterior(self, counts: Floats) -> tuple[Floats, float]:
        """The posterior mean, and the log of that ratio there.

        Evidence is likelihood x prior / posterior at any point, and at this one none is huge.
        """
        after = DirichletDensity(self.alpha + counts)
        return after.mean, float(self._density(after.mean[None])[0]) - after.at_mean

    def _draw(self, random: np.random.Generator, count: int) -> Floats:
        if self.alpha.min() >= 1:
            return random.dirichlet(self.alpha, count)
        # Gamma(a) = Gamma(a + 1) U^(1/a), in logs because a small concentration underflows.
        shape = count, len(self.alpha)
        logs = np.log(random.standard_gamma(self.alpha + 1, shape))
        return np.asarray(softmax(logs - random.standard_exponential(shape) / self.alpha, axis=1))

    def _logpdf(self, points: Floats) -> Floats:
        logs = self._density(points)
        logs[np.abs(np.einsum("ij->i", points) - 1) > _SUM_TOLERANCE] = -np.inf
        return logs

    @cached_property
    def _density(self) -> DirichletDensity:
        return DirichletDensity(self.alpha)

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
        return {"alpha": self.alpha, "categories": self.categories}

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


def _by_category(probabilities: Any, categories: tuple[Name, ...]) -> Floats:
    """A vector or rows in the categories' order: by name, if they have names, or by position."""
    labels = labels_of(probabilities)
    if isinstance(probabilities, Mapping):
        labels, probabilities = tuple(probabilities), np.transpose(list(probabilities.values()))
    points = numbers(probabilities, "probabilities")
    if points.shape[-1:] != (len(categories),) or not np.isfinite(points).all():
        raise DataError(f"give a probability for each of {listed(categories)}")
    if labels is None or match_by_position(labels, categories):
        return points
    return points[..., find(categories, labels, "the table of probabilities")]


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
    """A count for each category, from either labels or counts."""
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
    if not (valid := (vector >= 0) & (vector < np.inf)).all():
        bad = valid.argmin()
        raise DataError(f"the count of {categories[bad]!r} is {vector[bad]}; give 0 or more")
    return vector
