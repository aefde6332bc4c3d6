"""Level drift: a sensor that stays away from what the others imply, or from its usual range."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from covary.sensors.detector import filled, residuals_given_rest
from covary.sensors.levels import Levels
from covary.typing import Bools, Floats, Ints

SPAN = 24
"""Drift is judged on the median of this many rows, which no short spike can move."""

_MILD = 2.5
_MILD_WITH_FEW_ROWS = 4.0
_FEWEST_MILD_SPANS = 8
_STRONG_EVIDENCE = 0.5
_MOST_DRIFTING = 4


class DriftLimits(NamedTuple):
    """For each varying column. Sizes are in standard deviations."""

    residual: Floats
    """How far a span's median may lie from what the other columns imply."""
    level: Floats
    """How far it may lie from the mean."""
    mild_spans: Floats
    """For how many spans on end its residual may be mildly large."""

    @classmethod
    def learn(
        cls, levels: Levels, blocks: list[Floats], resting: Bools, robust: bool
    ) -> "DriftLimits":
        """Twice the most seen in any held-out block; or with `robust`, in a typical block, since
        a drift may be under way in some. A column at rest has no limits.
        """
        residuals, offsets = zip(
            *(_held_out(levels, block, values) for block, values in enumerate(blocks)), strict=True
        )

        def twice_the_most(sizes: Iterable[Floats | Ints]) -> Floats:
            most = [size.max(axis=0, initial=0) for size in sizes]
            return np.asarray(2 * (np.median(most, axis=0) if robust else np.max(most, axis=0)))

        least = _MILD if len(blocks[0]) >= 2 * SPAN else _MILD_WITH_FEW_ROWS
        floor = np.where(resting, np.inf, least)
        mild_spans = twice_the_most(_on_end(size > _MILD) for size in residuals)
        return cls(
            residual=np.maximum(twice_the_most(residuals), floor),
            level=np.maximum(twice_the_most(offsets), floor),
            mild_spans=np.maximum(mild_spans, _FEWEST_MILD_SPANS),
        )


def drift_in(values: Floats, levels: Levels, limits: DriftLimits) -> tuple[Floats, Floats]:
    """For each span of rows and each column: the evidence of drift, of which 1 in all makes a
    finding, and how far off the column is, in its own units.
    """
    mean, precision = levels.mean_and_precision
    centred = _medians(levels, values) - mean
    evidence, rest, spans = np.zeros_like(centred), centred.copy(), np.arange(len(centred))
    # One bad sensor distorts what is expected of the others, so only the worst is believed.
    for _ in range(_MOST_DRIFTING):
        sizes = np.abs(residuals_given_rest(rest[spans], precision)) * np.isfinite(limits.residual)
        far = sizes.max(axis=1) > _MILD
        if not far.any():
            break
        spans, sizes, worst = spans[far], sizes[far].max(axis=1), sizes[far].argmax(axis=1)
        strong = sizes > limits.residual[worst]
        evidence[spans, worst] = np.where(strong, _STRONG_EVIDENCE, 1 / limits.mild_spans[worst])
        rest[spans, worst] = np.nan
    expected = np.where(evidence > 0, filled(rest, np.zeros_like(mean), precision), 0)
    evidence[np.abs(centred) > limits.level] = _STRONG_EVIDENCE
    return evidence, (centred - expected) * levels.scale


def _held_out(levels: Levels, block: int, values: Floats) -> tuple[Floats, Floats]:
    """By a fit without this block: how far its spans are from what the other columns imply, and
    how far from the mean.
    """
    mean, cov = levels.moments(without=block)
    centred = _medians(levels, values[: len(values) // SPAN * SPAN]) - mean
    residuals = residuals_given_rest(centred, np.asarray(np.linalg.inv(cov), float))
    return np.abs(residuals), np.abs(np.nan_to_num(centred))


def _on_end(flags: Bools) -> Ints:
    """For each entry, how many in a row down to it are true."""
    counts = np.cumsum(flags, axis=0)
    return np.asarray(counts - np.maximum.accumulate(np.where(flags, 0, counts), axis=0))


def _medians(levels: Levels, values: Floats) -> Floats:
    """Each span's standardised median, or NaN where half of it is missing."""
    spans = np.sort(levels.comparable(values).reshape(-1, SPAN, len(levels.columns)), axis=1)
    counts = SPAN - np.isnan(spans).sum(axis=1, keepdims=True)
    below = np.take_along_axis(spans, np.maximum(counts - 1, 0) // 2, axis=1)
    above = np.take_along_axis(spans, counts // 2, axis=1)
    return np.asarray(np.where(counts > SPAN // 2, (below + above) / 2, np.nan)[:, 0])
