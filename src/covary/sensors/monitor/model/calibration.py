"""From held-out scores to a limit."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from covary.typing import Floats

BLOCKS = 5
USUAL_RATE = 0.01
"""The rate of false alarms at which choices are made that must not depend on the user's."""

_TAIL_ROWS = 50


class Bulk(NamedTuple):
    """Where the bulk of some scores lies, on a scale on which it is nearly normal.

    That is the cube root for a chi-square (`power` 1/3), and the logarithm (a `power` near 0) for
    heavier tails: those of skewed columns, and of rows that depend on each other, whose scores'
    size itself varies over time.
    """

    power: float
    centre: float
    spread: float

    @classmethod
    def of(cls, scores: Floats, heavy: bool) -> Bulk:
        power = 0.01 if heavy else 1 / 3
        low, centre, high = np.quantile(scores**power, [0.25, 0.5, 0.75]).tolist()
        return cls(power, centre, max(high - centre, (high - low) / 2) / 0.6745)

    def fence(self, rate: float) -> float:
        """One spread beyond the score that the bulk would pass at this rate."""
        reach = 1 + max(-NormalDist().inv_cdf(rate), 0)
        return float((self.centre + reach * self.spread) ** (1 / self.power) * (1 + 1e-9))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The score of every row learnt from, by a model that had not seen that row's block."""

    scores: Floats
    bulk: Bulk | None
    """Where faults are among the rows: the bulk of the trusted ones."""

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
        return limit if self.bulk is None else min(limit, self.bulk.fence(rate))


def _tail_quantile(scores: Floats, rate: float) -> float:
    """The quantile where enough scores lie beyond it; further out, an exponential tail of their
    cube roots. That tail's scale is known only from the runs beyond, so few runs widen it.
    """
    anchor = max(rate, min(_TAIL_ROWS / len(scores), 0.2))
    roots = np.cbrt(scores)
    start = np.quantile(roots, 1 - anchor)
    beyond = roots > start
    if not beyond.any():
        return float(scores.max()) * (1 + 1e-9)
    runs = max(np.count_nonzero(beyond[1:] & ~beyond[:-1]), 2)
    reach = runs * np.expm1(np.log(anchor / rate) / runs)
    return float((start + reach * (roots[beyond] - start).mean()) ** 3)
