"""From held-out scores to a limit."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from covary.typing import Floats

BLOCKS = 5
_TAIL_ROWS = 40


@dataclass(frozen=True, eq=False)
class Calibration:
    """The score of every row learnt from, by a model that had not seen that row's block."""

    scores: Floats
    core: tuple[float, float] | None
    """Where faults are among the rows: the `centre_and_spread` of the trusted ones."""

    def limit(self, rate: float) -> float:
        return self._limit(self.scores, rate)

    def block_rates(self, rate: float) -> Floats:
        """Each block's share of alarms, under the limit that the other blocks give."""
        blocks = np.array_split(np.arange(len(self.scores)), min(BLOCKS, len(self.scores)))
        limits = [self._limit(np.delete(self.scores, block), rate) for block in blocks]
        return np.array(
            [(self.scores[b] > at).mean() for b, at in zip(blocks, limits, strict=True)]
        )

    def _limit(self, scores: Floats, rate: float) -> float:
        limit = _tail_quantile(scores, rate)
        # Faults would push a quantile up until it hid them.
        return limit if self.core is None else min(limit, fence(*self.core, rate))


def centre_and_spread(scores: Floats) -> tuple[float, float]:
    """The median and scaled MAD of the cube root, on which scale a chi-square is nearly normal."""
    roots = np.cbrt(scores)
    centre = float(np.median(roots))
    return centre, float(1.4826 * np.median(np.abs(roots - centre)))


def fence(centre: float, spread: float, rate: float = 0.01) -> float:
    """One spread beyond the score that Gaussian rows would pass at this rate."""
    return (centre + (1 - NormalDist().inv_cdf(rate)) * spread) ** 3 * (1 + 1e-9)


def _tail_quantile(scores: Floats, rate: float) -> float:
    """The quantile where enough scores lie beyond it; further out, an exponential tail of their
    square roots. That tail's scale is known only from the runs beyond, so few runs widen it.
    """
    anchor = max(rate, min(_TAIL_ROWS / len(scores), 0.2))
    roots = np.sqrt(scores)
    start = np.quantile(roots, 1 - anchor)
    beyond = roots > start
    if not beyond.any():
        return float(scores.max()) * (1 + 1e-9)
    runs = max(np.count_nonzero(beyond[1:] & ~beyond[:-1]), 2)
    reach = runs * np.expm1(np.log(anchor / rate) / runs)
    return float((start + reach * (roots[beyond] - start).mean()) ** 2)
