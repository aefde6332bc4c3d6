"""Learning how far each sensor may stray before that is a drift."""

from collections.abc import Iterable

import numpy as np

from covary.sensors.autocorrelation import effective_rows
from covary.sensors.monitor.learning.held_out import blocks
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model.baseline import Baseline
from covary.sensors.monitor.model.calibration import BLOCKS
from covary.sensors.monitor.model.drift import SPAN, DriftLimits, span_medians
from covary.sensors.monitor.model.residuals import residuals_given_rest
from covary.typing import Bools, Floats, Ints

_LEAST_LIMIT = 2.5
_LEAST_LIMIT_WITH_FEW_ROWS = 4.0
_FEWEST_MILD_SPANS = 8
# With this many effective rows, the least limits are doubled. Residuals need more, since slow
# columns seem to explain each other by chance.
_SLOW_LEVEL, _SLOW_RESIDUAL = 12, 24
_MOST_LEEWAY = 5
_ROBUST_SHARE = 0.6  # Of those numbers, since a robust monitor checks the rows that it learnt from.


def learn_drift_limits(
    sample: Sample, trusted: Bools, baseline: Baseline, robust: bool
) -> DriftLimits:
    """Twice the most seen in any held-out block; or with `robust`, in a typical block, since a
    drift may be under way in some.
    """
    parts = [sample.values[block] for block in blocks(trusted, BLOCKS)]
    residuals, offsets = zip(
        *(_held_out(baseline, block, values) for block, values in enumerate(parts)), strict=True
    )

    def twice_the_most(sizes: Iterable[Floats | Ints]) -> Floats:
        most = [size.max(axis=0, initial=0) for size in sizes]
        return np.asarray(2 * (np.median(most, axis=0) if robust else np.max(most, axis=0)))

    least = _LEAST_LIMIT if len(parts[0]) >= 2 * SPAN else _LEAST_LIMIT_WITH_FEW_ROWS
    level_leeway, residual_leeway = _leeways(sample, trusted, baseline, robust)
    mild = _LEAST_LIMIT * residual_leeway
    mild_spans = twice_the_most(_on_end(size > mild) for size in residuals)
    return DriftLimits(
        residual=np.maximum(twice_the_most(residuals), least * residual_leeway),
        level=np.maximum(twice_the_most(offsets), least * level_leeway),
        mild=mild,
        mild_spans=np.maximum(mild_spans, _FEWEST_MILD_SPANS),
    )


def _leeways(
    sample: Sample, trusted: Bools, baseline: Baseline, robust: bool
) -> tuple[Floats, Floats]:
    """By what factors to widen each column's least limits, on its level and on its residual.

    A series that has swung only a few times has shown only part of its range. A column at rest has
    no limits.
    """
    mean, precision = baseline.mean_and_precision
    levels = baseline.standardise(sample.values[trusted]) - mean
    residuals = np.where(np.isnan(levels), np.nan, residuals_given_rest(levels, precision))

    def leeway(series: Floats, slow: float) -> Floats:
        shortage = slow * (_ROBUST_SHARE if robust else 1) / np.maximum(effective_rows(series), 1)
        factor = np.minimum(1 + shortage**1.5, _MOST_LEEWAY)
        return np.where(sample.resting[sample.varying], np.inf, factor)

    return leeway(levels, _SLOW_LEVEL), leeway(residuals, _SLOW_RESIDUAL)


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
