"""Accelerated EM steps. The likelihood never falls."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dsyevd

from covary.estimate.em.acceleration import Anderson
from covary.estimate.em.estimate import Estimate
from covary.estimate.em.expectation import Expectation, GappyRows
from covary.forms.dense import Dense
from covary.forms.rank import EPSILON, covariance_resolution
from covary.progress import track
from covary.typing import Floats

Regularizer: TypeAlias = Callable[[Floats], Floats]
"""Maps the (d, d) covariance of the filled rows to the one to use."""

MAX_STEPS = 1000
# The most by which an accelerated step may multiply or divide a spread.
_LONGEST_LEAP = 8.0
# Scoring overshoots where a few rows are unlike the others, so its steps shorten, down to this.
_SLOWEST_PACE = 1 / 8


@dataclass(frozen=True)
class Step:
    """One expectation and maximisation. Its arrays are in the estimate's whitened coordinates."""

    estimate: Estimate
    expectation: Expectation
    shift: Floats
    """The mean of the filled rows."""
    cov: Floats
    """Their covariance, the gaps' own included."""
    added: Floats | None
    """What regularising adds to that, in the columns' own units."""

    @cached_property
    def residual(self) -> Floats:
        """(r + 1, r): how the mean changes, and below it how the covariance does."""
        cov = self.cov if self.added is None else self.cov + self.estimate.whitened(self.added)
        return np.concatenate([self.shift[None], cov - _identity(len(cov))])

    @cached_property
    def move(self) -> Floats:
        """The move that plain EM makes."""
        root = upper_root(self.residual[1:] + _identity(len(self.cov)))
        return np.concatenate([self.shift[None], root])

    @cached_property
    def image(self) -> Estimate:
        return self.estimate.moved(self.move)

    @property
    def noise(self) -> float:
        """What rounding alone can put into the residual."""
        condition = self.expectation.condition if self.added is None else self.estimate.inflation
        return float(30 * EPSILON * condition * len(self.cov) ** 0.5)

    @cached_property
    def shown(self) -> tuple[Floats, Floats]:
        """The share of the rows that show each of some directions, and those as columns."""
        hidden, axes, _ = dsyevd(self.expectation.hidden)
        return np.maximum(1 - hidden, 1e-9), axes

    def improves_on(self, other: "Step") -> bool:
        """Whether the likelihood, less a regulariser's penalty, is no lower.

        Adding A to the covariance is what the penalty tr(A P) / 2 does to the precision P. Where A
        itself depends on the estimate, its average over the move stands in for it.
        """
        gain = self.expectation.log_likelihood - other.expectation.log_likelihood
        if self.added is not None and other.added is not None:
            change = self.estimate.form.precision() - other.estimate.form.precision()
            gain -= float(np.vdot(self.added + other.added, change)) / 4
        return gain >= -other.noise

    def scored(self, pace: float) -> tuple[Floats, Floats]:
        """The move lengthened as in Fisher scoring, and a residual halfway between the two.

        Along a direction of which the rows show only a share, EM goes that share of the way. A
        covariance between two directions is shown at most as often as the rarer of them.
        """
        shown, axes = self.shown
        shares = np.concatenate([shown[None], np.minimum(shown, shown[:, None])])
        turned = _turned(self.residual, axes)
        further = _turned(turned * (pace / shares - 1), axes.T)
        # To first order, a root changes by the covariance's upper triangle and half its diagonal.
        further[1:] *= _upper_half(len(shown))
        return self.move + further, _turned(turned / np.sqrt(shares), axes.T)


class Progress(NamedTuple):
    step: Step
    left: float
    """The distance that seems left to go, in standard deviations."""


@dataclass(frozen=True)
class Ascent:
    rows: GappyRows
    regularize: Regularizer | None
    known_mean: bool

    def climb(self, start: Estimate) -> Iterable[Progress]:
        """At most `MAX_STEPS` steps, reported as progress."""
        return track(islice(self.steps(start), MAX_STEPS), "Fitting around the gaps")

    def steps(self, start: Estimate) -> Iterator[Progress]:
        """Each accepted step. Three moves are tried: Anderson's guess, the scored one, and EM's.

        What Anderson's method mixes are roots. A mix of those is always a covariance, and follows
        a nearly singular one as it turns.
        """
        anderson, step, pace = Anderson(start.stacked.size), self._step(start), 1.0
        while self.regularize is None or _is_resolved(step.estimate):
            here = step.estimate
            move, halfway = step.scored(pace)
            scored = here.moved(move)
            guess = anderson.guess(scored.stacked.ravel(), halfway.ravel())
            mixed = here.moved(_limited(here.move_to(guess.reshape(here.stacked.shape))))
            yield Progress(step, max(here.distance_to(mixed), here.distance_to(scored) / pace))

            trial = self._step(mixed)
            if not trial.improves_on(step):
                anderson.forget()
                trial = self._step(here.moved(_limited(move)))
                if not trial.improves_on(step):
                    anderson.forget()
                    pace = max(pace / 2, _SLOWEST_PACE)
                    trial = self._step(step.image)
            step = trial
        # The regulariser is lost in rounding, so a dependence among the columns stays exact.
        here = step.estimate
        lower = Dense.from_root(here.form.root(), 2 * _finest(here) * here.std)
        yield from self.steps(Estimate.of(here.mean, lower))

    def _step(self, estimate: Estimate) -> Step:
        expectation = self.rows.expect(estimate)
        shift = expectation.mean * (not self.known_mean)
        cov = expectation.products + expectation.hidden - shift * shift[:, None]
        if self.regularize is None:
            return Step(estimate, expectation, shift, cov, None)
        plain = estimate.colored(cov)
        return Step(estimate, expectation, shift, cov, self.regularize(plain.copy()) - plain)


def upper_root(cov: Floats) -> Floats:
    """Cholesky's. If rounding has hidden a tiny variance, a small one stands in for this step."""
    root, failed = dpotrf(cov)
    if failed:
        variances = np.linalg.eigvalsh(cov)
        root, _ = dpotrf(cov + (1e-12 * variances[-1] + abs(variances[0])) * _identity(len(cov)))
    return np.asarray(root)


def _finest(estimate: Estimate) -> float:
    return covariance_resolution(len(estimate.mean))


def _is_resolved(estimate: Estimate) -> bool:
    """Whether a covariance matrix, which is what a regulariser sees, can hold every spread."""
    return estimate.inflation * _finest(estimate) ** 2 < 1


def _limited(move: Floats) -> Floats:
    """The move, made exactly triangular, with no spread changed by more than a factor."""
    rank = move.shape[1]
    spreads = np.minimum(np.maximum(move.diagonal(-1), 1 / _LONGEST_LEAP), _LONGEST_LEAP)
    move[1:] *= _upper_half(rank)
    move.flat[rank :: rank + 1] = spreads
    return move


def _turned(residual: Floats, axes: Floats) -> Floats:
    """A mean with a covariance below it, along other axes."""
    turned = residual @ axes
    turned[1:] = axes.T @ turned[1:]
    return turned


def _identity(rank: int) -> Floats:
    return np.eye(rank)


@lru_cache(maxsize=1)
def _upper_half(rank: int) -> Floats:
    """Ones above the diagonal, and halves on it."""
    return np.asarray(1 - np.tri(rank) + np.eye(rank) / 2)
