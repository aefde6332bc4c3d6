"""Accelerated EM steps on a fixed support. The likelihood never falls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Step:
    """One expectation and maximisation, from `estimate` to `image`."""

    estimate: Estimate
    image: Estimate
    form: Dense
    moments: Moments
    log_likelihood: float
    inflation: float
    """The largest ratio of a column's variance to its variance given the others."""

    def whitened(self, change: Estimate) -> Floats:
        """A change in units of this estimate's own spread, whatever the direction."""
        rows = self.form.whiten(change)
        return np.concatenate([rows[0], self.form.whiten(rows[1:].T).ravel()])

    @property
    def noise(self) -> float:
        """What rounding alone can put into a whitened change."""
        return 30 * EPSILON * self.inflation * self.form.dim**0.5


@dataclass(frozen=True)
class Ascent:
    rows: GappyRows
    support: Support
    regularize: Regularizer | None
    known_mean: bool

    def steps(self, start: Estimate) -> Iterator[tuple[Step, float]]:
        """Each accepted step, with an estimate of its distance from the fixed point.

        It ends only if a plain step leaves the covariance singular.
        """
        anderson, step = Anderson(start.size), self._step(start)
        while step is not None:
            residual = step.whitened(step.image - step.estimate)
            guess = anderson.guess(step.image.ravel(), residual).reshape(start.shape)
            ahead = step.whitened(guess - step.estimate)
            yield step, float(max(np.abs(residual).max(initial=0), np.abs(ahead).max(initial=0)))
            # Extrapolation holds only while the covariance changes by less than itself.
            guess = step.image + (guess - step.image) / max(1.0, 2 * np.abs(ahead).max(initial=0))
            trial = self._step(guess)
            if trial is None or not self._improves(trial, step, residual):
                anderson.forget()
                trial = self._step(step.image)
            step = trial

    def _step(self, estimate: Estimate) -> Step | None:
        cov, basis = (estimate[1:] + estimate[1:].T) / 2, self.support.basis
        try:
            form = Dense.from_cov(cov)
        except ParameterError:
            return None
        if form.rank < form.dim and self.regularize is None:
            return None
        moments, log_likelihood = self.rows.expect(*self.support.lift(estimate[0], form))
        moments = moments.about(np.zeros(moments.dim) if self.known_mean else None)
        fitted = moments.cov()[np.ix_(basis, basis)]
        fitted = fitted if self.regularize is None else self.regularize(fitted)
        inflation = (cov.diagonal()[form.basis] / form.basis_spread() ** 2).max(initial=1.0)
        image = np.vstack([moments.mean[basis], fitted])
        return Step(estimate, image, form, moments, log_likelihood, inflation)

    def _improves(self, trial: Step, step: Step, residual: Floats) -> bool:
        if self.regularize is None:
            return trial.log_likelihood >= step.log_likelihood - step.noise
        # A regulariser's objective is not known here, so go by the size of the next step.
        following = trial.whitened(trial.image - trial.estimate)
        return trial.form.rank == step.form.rank and bool(
            np.linalg.norm(following) <= 2 * np.linalg.norm(residual)
        )
