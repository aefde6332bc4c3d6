"""Bayes' rule over a finite set of hypotheses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from covary.display import Displayed, Rows
from covary.errors import ParameterError, listed
from covary.gaussian.arguments import numbers
from covary.typing import Floats, Name, frozen


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Displayed, Mapping[Name, float]):
    """The probability of each hypothesis, as a read-only dict. It can be the next prior."""

    hypotheses: tuple[Name, ...]
    log_probabilities: Floats
    log_evidence: float
    """log sum(prior x likelihood)"""

    @property
    def map(self) -> Name:
        """The most probable hypothesis."""
        return self.hypotheses[self.log_probabilities.argmax()]

    @cached_property
    def _probabilities(self) -> dict[Name, float]:
        return dict(zip(self.hypotheses, np.exp(self.log_probabilities).tolist(), strict=True))

    def __getitem__(self, hypothesis: Name) -> float:
        return self._probabilities[hypothesis]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.hypotheses)

    def __len__(self) -> int:
        return len(self.hypotheses)

    def _summary(self) -> tuple[str, Rows]:
        return "Posterior", {"hypothesis": self.hypotheses, "probability": list(self.values())}


def posterior(prior: Any, likelihood: Any = None, *, log_likelihood: Any = None) -> Posterior:
    """P(h | data) = prior(h) likelihood(h) / evidence, computed in logs.

    Each argument is a dict by hypothesis, or a list. The prior need not sum to 1. A hypothesis may
    have a list of likelihoods, one for each independent observation.
    """
    if (likelihood is None) == (log_likelihood is None):
        raise ParameterError("give either likelihood or log_likelihood")
    names = tuple(_by_name(prior, "prior"))
    if isinstance(prior, Posterior):  # Its logs remember what its probabilities round to zero.
        log_prior = prior.log_probabilities
    else:
        log_prior = _logs(prior, names, "prior")
    if log_likelihood is None:
        joint = log_prior + _logs(likelihood, names, "likelihood")
    else:
        joint = log_prior + _logs(log_likelihood, names, "log_likelihood", already=True)
    if (top := joint.max(initial=-np.inf)) == -np.inf:
        raise ParameterError("no hypothesis has both a prior and a likelihood above 0; add one")
    relative = joint - top
    total = np.logaddexp.reduce(relative)
    log_evidence = top + total - np.logaddexp.reduce(log_prior)
    return Posterior(names, frozen(relative - total), float(log_evidence))


def _by_name(given: Any, argument: str, names: tuple[Name, ...] = ()) -> dict[Name, Any]:
    """A list takes the names in order, or else its positions."""
    if hasattr(given, "items"):
        return dict(given.items())
    if not hasattr(given, "__len__"):
        raise ParameterError(f"the {argument} is {given!r}; give a dict or list, by hypothesis")
    return dict(zip(names, given, strict=True) if len(names) == len(given) else enumerate(given))


def _logs(given: Any, names: tuple[Name, ...], argument: str, *, already: bool = False) -> Floats:
    """For each hypothesis, the sum of the logs of its values, which may `already` be logs."""
    by_name = _by_name(given, argument, names)
    if by_name.keys() != set(names):
        raise ParameterError(f"give one {argument} for each of {listed(names)}, and no others")
    values = [numbers(by_name[name], argument) for name in names]
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.array([np.sum(own if already else np.log(own)) for own in values])
    if (bad := np.flatnonzero(~(logs < np.inf))).size:
        raise ParameterError(
            f"the {argument} of {names[bad[0]]!r} is {by_name[names[bad[0]]]}; "
            "a probability or density must be finite and not negative"
        )
    return logs
