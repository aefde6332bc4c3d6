"""Learning how far each sensor may stray before that is a drift."""

from collections.abc import Iterable

import numpy as np

from covary.sensors.monitor.learning.held_out import blocks
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model.baseline import Baseline
from covary.sensors.monitor.model.calibration import BLOCKS
from covary.sensors.monitor.model.drift import MILD, SPAN, DriftLimits, span_medians
from covary.sensors.monitor.model.gaps import residuals_given_rest
from covary.typing import Bools, Floats, Ints

_LEAST_LIMIT_WITH_FEW_ROWS = 4.0
_FEWEST_MILD_SPANS = 8


def learn_drift_limits(
    sample: Sample, trusted: Bools, baseline: Baseline, robust: bool
) -> DriftLimits:
    """Twice the most seen in any held-out block; or with `robust`, in a typical block, since a
    drift may be under way in some. A column at rest has no limits.
    """
    parts = [sample.values[block] for block in blocks(trusted, BLOCKS)]
    residuals, offsets = zip(
        *(_held_out(baseline, block, values) for block, values in enumerate(parts)), strict=True
    )

    def twice_the_most(sizes: Iterable[Floats | Ints]) -> Floats:
        most = [size.max(axis=0, initial=0) for size in sizes]
        return np.asarray(2 * (np.median(most, axis=0) if robust else np.max(most, axis=0)))

    least = MILD if len(parts[0]) >= 2 * SPAN else _LEAST_LIMIT_WITH_FEW_ROWS
    floor = np.where(sample.resting[sample.varying], np.inf, least)
    mild_spans = twice_the_most(_on_end(size > MILD) for size in residuals)
    return DriftLimits(
        residual=np.maximum(twice_the_most(residuals), floor),
        level=np.maximum(twice_the_most(offsets), floor),
        mild_spans=np.maximum(mild_spans, _FEWEST_MILD_SPANS),
    )


def _held_out(baseline: Baseline, block: int, values: Floats) -> tuple[Floats, Floats]:
    """By a fit without this block: how far its spans are from what the other columns imply, and
    how far from the mean.
    """
    mean, cov = baseline.moments(without=block)
    centred = span_medians(values, baseline) - mean
    residuals = residuals_given_rest(centred, np.asarray(np.linalg.inv(cov), float))
    return np.abs(residuals), np.abs(np.nan_to_num(centred))


def _on_end(flags: Bools) -> Ints:
    """For each entry, how many in a row down to it are true."""
    counts = np.cumsum(flags, axis=0)
    return np.asarray(counts - np.maximum.accumulate(np.where(flags, 0, counts), axis=0))
