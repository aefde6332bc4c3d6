"""Accelerated EM steps on a fixed support. The likelihood never falls."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from covary.errors import ParameterError
from covary.estimate.em.acceleration import Anderson
from covary.estimate.em.expectation import GappyRows
from covary.estimate.em.support import Support
from covary.forms.dense import Dense
from covary.forms.rank import EPSILON
from covary.moments import Moments
from covary.progress import track
from covary.typing import Floats

Regularizer: TypeAlias = Callable[[Floats], Floats]
Estimate: TypeAlias = Floats
"""The mean as the first row, and the covariance below it, over the support's basis."""

MAX_STEPS = 1000
# The most by which one step may multiply or divide a spread.
_LONGEST_LEAP = 2.0
# Scoring overshoots where a few rows are unlike the others, so its steps shorten, down to this.
_SLOWEST_PACE = 1 / 8


@dataclass(frozen=True)
class Step:
    """One expectation and maximisation, from `estimate` to `image`."""

    estimate: Estimate
    image: Estimate
    form: Dense
    moments: Moments
    hidden: Floats
    """The covariance that the gaps have given their rows, averaged over the rows."""
    added: Floats
    """What regularising added to the image's covariance."""
    log_likelihood: float
    inflation: float
    """The largest ratio of a column's variance to its variance given the others."""

    @property
    def noise(self) -> float:
        """What rounding alone can put into a whitened change."""
        return float(30 * EPSILON * self.inflation * self.form.dim**0.5)

    @cached_property
    def residual(self) -> Floats:
        """EM's step, in units of this estimate's own spread, whatever the direction."""
        return _both_sides(self.form.whiten, self.image - self.estimate)

    def improves_on(self, other: "Step") -> bool:
        """Whether the likelihood, less a regulariser's penalty, is no lower.

        Adding A to the covariance is what the penalty tr(A P) / 2 does to the precision P. Where A
        itself depends on the estimate, its average over the move stands in for it.
        """
        gain = self.log_likelihood - other.log_likelihood
        if (added := (self.added + other.added) / 2).any():
            gain -= float(np.vdot(added, self.form.precision() - other.form.precision())) / 2
        return self.form.rank == other.form.rank and gain >= -other.noise

    def size(self, change: Estimate) -> float:
        """The largest entry of a change, in units of the columns' standard deviations."""
        std = np.sqrt(self.estimate[1:].diagonal())
        scale = np.divide(1.0, std, out=np.zeros(len(std)), where=std > 0)
        return float(np.abs(_both_sides(lambda rows: rows * scale, change)).max())

    @cached_property
    def shown(self) -> tuple[Floats, Floats]:
        """For each of some whitened directions, the share of the rows that show it; and those."""
        hidden, axes = np.linalg.eigh(self.form.whiten(self.form.whiten(self.hidden).T))
        return np.maximum(1 - hidden, 1e-9), axes

    def scored(self) -> tuple[Floats, Floats]:
        """EM's whitened step, lengthened as in Fisher scoring; and a residual halfway between.

        Along a direction of which the rows show only a share, EM goes that share of the way. A
        covariance between two directions is shown at most as often as the rarer of them.
        """
        shown, axes = self.shown
        shares = np.vstack([shown, np.minimum.outer(shown, shown)])
        turned = _both_sides(lambda rows: rows @ axes, self.residual)
        step = _both_sides(lambda rows: rows @ axes.T, turned / shares)
        halfway = _both_sides(lambda rows: rows @ axes.T, turned / np.sqrt(shares))
        return step, halfway

    def root_after(self, change: Floats) -> Floats:
        """The mean, and the transposed root below it, after a whitened change, to first order.

        Mixes of roots are always covariances, and follow a nearly singular one as it turns.
        """
        upper = np.triu(change[1:], 1) + np.diag(1 + change[1:].diagonal() / 2)
        moved = self.form.color(np.vstack([change[0], upper]))
        moved[0] += self.estimate[0]
        return moved

    def toward(self, rooted: Floats) -> Estimate:
        """The estimate with this mean and root, but no spread changed by more than a factor."""
        upper = self.form.whiten(rooted[1:])
        np.fill_diagonal(upper, np.clip(upper.diagonal(), 1 / _LONGEST_LEAP, _LONGEST_LEAP))
        root = self.form.color(upper)
        return np.vstack([rooted[0], root.T @ root])


class Progress(NamedTuple):
    step: Step
    left: float
    """The distance that seems left to go, in standard deviations."""


@dataclass(frozen=True)
class Ascent:
    rows: GappyRows
    support: Support
    regularize: Regularizer | None
    known_mean: bool

    def climb(self, start: Estimate) -> Iterable[Progress]:
        """At most `MAX_STEPS` steps, reported as progress."""
        return track(islice(self.steps(start), MAX_STEPS), "Fitting around the gaps")

    def steps(self, start: Estimate) -> Iterator[Progress]:
        """Each accepted step. They end only if a plain step leaves the covariance singular.

        Three moves are tried in turn: Anderson's guess, the scored step, and EM's own.
        """
        anderson, step, pace = Anderson(start.size), self._step(start), 1.0
        while step is not None:
            change, halfway = step.scored()
            target = step.root_after(pace * change)
            guess = anderson.guess(target.ravel(), halfway.ravel()).reshape(target.shape)
            mixed, scored = step.toward(guess), step.toward(target)
            left = max(
                step.size(mixed - step.estimate),
                step.size(scored - step.estimate) / pace,
                step.size(step.image - step.estimate),
            )
            yield Progress(step, left)
            better = self._uphill(mixed, step)
            if better is None:
                anderson.forget()
                better = self._uphill(scored, step)
            if better is None:
                anderson.forget()
                pace = max(pace / 2, _SLOWEST_PACE)
            step = better or self._step(step.image)

    def _uphill(self, aim: Estimate, step: Step) -> Step | None:
        trial = self._step(aim)
        return trial if trial is not None and trial.improves_on(step) else None

    def _step(self, estimate: Estimate) -> Step | None:
        cov, basis = estimate[1:], self.support.basis
        try:
            form = Dense.from_cov(cov)
        except ParameterError:
            return None
        if form.rank < form.dim and self.regularize is None:
            return None
        moments, hidden, log_likelihood = self.rows.expect(*self.support.lift(estimate[0], form))
        moments = moments.about(np.zeros(moments.dim) if self.known_mean else None)
        plain = moments.cov()[basis][:, basis]
        fitted = plain if self.regularize is None else self.regularize(plain.copy())
        return Step(
            estimate=estimate,
            image=np.vstack([moments.mean[basis], fitted]),
            form=form,
            moments=moments,
            hidden=hidden[basis][:, basis],
            added=fitted - plain,
            log_likelihood=log_likelihood,
            inflation=(cov.diagonal()[form.basis] / form.basis_spread() ** 2).max(initial=1.0),
        )


def _both_sides(transform: Callable[[Floats], Floats], estimate: Estimate) -> Estimate:
    """What a linear map of rows does to a mean and a covariance."""
    rows = transform(estimate)
    return np.vstack([rows[0], transform(rows[1:].T)])
