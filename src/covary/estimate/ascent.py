"""Accelerated EM steps on a fixed support. The likelihood never falls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from covary.errors import ParameterError
from covary.estimate.acceleration import Anderson
from covary.estimate.expectation import GappyRows
from covary.estimate.support import Support
from covary.forms.dense import Dense
from covary.forms.rank import EPSILON
from covary.moments import Moments
from covary.typing import Floats

Regularizer: TypeAlias = Callable[[Floats], Floats]
Estimate: TypeAlias = Floats
"""The mean as the first row, and the covariance below it, over the support's basis."""

_LONGEST_LEAP = 2.0


@dataclass(frozen=True)
class Step:
    """One expectation and maximisation, from `estimate` to `image`."""

    estimate: Estimate
    image: Estimate
    form: Dense
    moments: Moments
    hidden: Floats
    """The covariance that the gaps have given their rows, averaged over the rows."""
    log_likelihood: float
    inflation: float
    """The largest ratio of a column's variance to its variance given the others."""

    @property
    def noise(self) -> float:
        """What rounding alone can put into a whitened change."""
        return float(30 * EPSILON * self.inflation * self.form.dim**0.5)

    def whitened(self, change: Estimate) -> Floats:
        """A change in units of this estimate's own spread, whatever the direction."""
        return _both_sides(self.form.whiten, change)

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

    def scored(self, residual: Floats) -> tuple[Floats, Floats]:
        """EM's whitened step, lengthened as in Fisher scoring; and a residual halfway between.

        Along a direction of which the rows show only a share, EM goes that share of the way. A
        covariance between two directions is shown at most as often as the rarer of them.
        """
        shown, axes = self.shown
        shares = np.vstack([shown, np.minimum.outer(shown, shown)])
        turned = _both_sides(lambda rows: rows @ axes, residual)
        step, weighted = (
            _both_sides(lambda rows: rows @ axes.T, turned / shares**power) for power in (1, 0.5)
        )
        return step, weighted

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


@dataclass(frozen=True)
class Ascent:
    rows: GappyRows
    support: Support
    regularize: Regularizer | None
    known_mean: bool

    def steps(self, start: Estimate) -> Iterator[tuple[Step, float, float]]:
        """Each accepted step, its largest whitened entry, and the distance that seems left to go.

        It ends only if a plain step leaves the covariance singular.
        """
        anderson, step = Anderson(start.size), self._step(start)
        while step is not None:
            residual = step.whitened(step.image - step.estimate)
            change, weighted = (residual, residual) if self.regularize else step.scored(residual)
            target = step.root_after(change)
            guess = anderson.guess(target.ravel(), weighted.ravel()).reshape(target.shape)
            aims = step.toward(guess), step.toward(target)
            left = max(step.size(aim - step.estimate) for aim in (*aims, step.image))
            yield step, float(np.abs(residual).max(initial=0.0)), left
            for aim in aims[: 1 if self.regularize else 2]:
                trial = self._step(aim)
                if trial is not None and self._improves(trial, step, residual):
                    break
                anderson.forget()
            else:
                trial = self._step(step.image)
            step = trial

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
        fitted = moments.cov()[basis][:, basis]
        fitted = fitted if self.regularize is None else self.regularize(fitted)
        inflation = (cov.diagonal()[form.basis] / form.basis_spread() ** 2).max(initial=1.0)
        image = np.vstack([moments.mean[basis], fitted])
        return Step(
            estimate, image, form, moments, hidden[basis][:, basis], log_likelihood, inflation
        )

    def _improves(self, trial: Step, step: Step, residual: Floats) -> bool:
        if self.regularize is None:
            return trial.log_likelihood >= step.log_likelihood - step.noise
        # A regulariser's objective is not known here, so go by the size of the next step.
        following = trial.whitened(trial.image - trial.estimate)
        return trial.form.rank == step.form.rank and bool(
            np.linalg.norm(following) <= 2 * np.linalg.norm(residual)
        )


def _both_sides(transform: Callable[[Floats], Floats], estimate: Estimate) -> Estimate:
    """What a linear map of rows does to a mean and a covariance."""
    rows = transform(estimate)
    return np.vstack([rows[0], transform(rows[1:].T)])
