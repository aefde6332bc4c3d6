"""A sequence of accelerated EM steps, in which the likelihood never falls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from covary.estimate.em.acceleration import Anderson
from covary.estimate.em.estimate import Estimate
from covary.estimate.em.expectation import GappyRows
from covary.estimate.em.step import Regularizer, Step
from covary.forms.dense import Dense
from covary.forms.rank import covariance_resolution
from covary.progress import track
from covary.typing import Floats

MAX_STEPS = 1000
# The most by which an accelerated step may multiply or divide a spread.
_LONGEST_LEAP = 8.0
# Scoring overshoots where a few rows are unlike the others, so its steps shorten, down to this.
_SLOWEST_PACE = 1 / 8


class Progress(NamedTuple):
    """An accepted step, and the stacked means and roots that the two accelerations aim at."""

    step: Step
    guess: Floats
    scored: Floats
    pace: float

    @property
    def left(self) -> float:
        """The distance that seems left to go, in standard deviations."""
        here = self.step.estimate
        return max(here.distance_to(self.guess), here.distance_to(self.scored) / self.pace)


@dataclass(frozen=True)
class Ascent:
    rows: GappyRows
    regularize: Regularizer | None
    tolerance: float
    """In standard deviations."""

    def climb(self, start: Estimate) -> Iterable[Progress]:
        """At most `MAX_STEPS` steps, reported as progress."""
        return track(islice(self.steps(start), MAX_STEPS), "Fitting around the gaps")

    def steps(self, start: Estimate) -> Iterator[Progress]:
        """Each accepted step. Three are tried in turn: Anderson's guess, scoring's, and EM's own.

        What Anderson's method mixes are roots. A mix of those is always a covariance, and follows
        a nearly singular one as it turns.
        """
        anderson, step, pace = Anderson(start.stacked.size), self._step(start), 1.0
        # A regulariser sees a covariance matrix, which can hold no finer spread than this.
        finest = 0.0 if self.regularize is None else covariance_resolution(len(start.mean))
        while (here := step.estimate).inflation * finest**2 < 1:
            scored, residual = step.scored(pace)
            guess = anderson.guess(scored.ravel(), residual.ravel()).reshape(scored.shape)
            yield Progress(step, guess, scored, pace)

            trial = self._step(here.towards(guess, _LONGEST_LEAP))
            if not trial.improves_on(step):
                anderson.forget()
                trial = self._step(here.towards(scored, _LONGEST_LEAP))
                if not trial.improves_on(step):
                    anderson.forget()
                    pace = max(pace / 2, _SLOWEST_PACE)
                    trial = self._step(step.image())
            step = trial
        # The regulariser is lost in rounding, so a dependence among the columns stays exact.
        singular = Dense.from_root(here.form.root(), 2 * finest * here.std)
        yield from self.steps(Estimate.of(here.mean, singular))

    def has_settled(self, progress: Progress) -> bool:
        """Whether both the step and the distance left are within the tolerance, or only rounding.

        A column seen in a share of the rows goes about that share of the way in one step.
        """
        residual, noise = abs(progress.step.residual).max(), progress.step.noise
        small_step = residual <= max(self.tolerance * self.rows.rarest_share, noise)
        return bool(small_step and progress.left <= max(self.tolerance, noise))

    def _step(self, estimate: Estimate) -> Step:
        known_mean = self.rows.known_mean is not None
        return Step(estimate, self.rows.expect(estimate), self.regularize, known_mean)
