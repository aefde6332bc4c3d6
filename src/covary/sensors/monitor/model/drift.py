"""Drift: a sensor that stays away from what the others imply, or from its usual range."""

from typing import NamedTuple

import numpy as np

from covary.forms.gaps import filled_by_precision
from covary.sensors.monitor.model.baseline import Baseline
from covary.sensors.monitor.model.residuals import residuals_given_rest
from covary.typing import Floats

SPAN = 24
"""Drift is judged on the median of this many rows, which no short spike can move."""

_STRONG_EVIDENCE = 0.5
_MOST_DRIFTING = 4


class DriftLimits(NamedTuple):
    """Each field has an entry for each varying column. Sizes are in standard deviations."""

    residual: Floats
    """How far a span's median may lie from what the other columns imply."""
    level: Floats
    """How far it may lie from the mean."""
    mild: Floats
    """A residual below this is no evidence at all."""
    mild_spans: Floats
    """For how many spans on end its residual may be above that."""


class Drift(NamedTuple):
    """Each field is (spans, varying columns)."""

    evidence: Floats
    """A total of 1, over spans that follow each other, makes a finding."""
    offsets: Floats
    """How far off the column is, in its own units."""


def drift_in(values: Floats, baseline: Baseline, limits: DriftLimits) -> Drift:
    mean, precision = baseline.mean_and_precision
    centred = span_medians(values, baseline) - mean
    evidence, rest, spans = np.zeros_like(centred), centred.copy(), np.arange(len(centred))
    # One bad sensor distorts what is expected of the others, so only the worst is believed.
    for _ in range(_MOST_DRIFTING):
        sizes = np.abs(residuals_given_rest(rest[spans], precision))
        sizes[sizes <= limits.mild] = 0
        if not (far := sizes.any(axis=1)).any():
            break
        spans, sizes, worst = spans[far], sizes[far].max(axis=1), sizes[far].argmax(axis=1)
        strong = sizes > limits.residual[worst]
        evidence[spans, worst] = np.where(strong, _STRONG_EVIDENCE, 1 / limits.mild_spans[worst])
        rest[spans, worst] = np.nan
    expected = np.zeros_like(centred)
    if len(spans := np.flatnonzero(evidence.any(axis=1))):
        implied = filled_by_precision(rest[spans], np.zeros_like(mean), precision)
        expected[spans] = np.where(evidence[spans] > 0, implied, 0)
    evidence[np.abs(centred) > limits.level] = _STRONG_EVIDENCE
    return Drift(evidence, (centred - expected) * baseline.scale)


def span_medians(values: Floats, baseline: Baseline) -> Floats:
    """Each whole span's standardised median, or NaN where half of it is missing."""
    spans = values[: len(values) // SPAN * SPAN].reshape(-1, SPAN, values.shape[1])
    ordered = spans.transpose(0, 2, 1).copy()
    ordered.sort()
    medians = ordered[..., SPAN // 2 - 1] / 2 + ordered[..., SPAN // 2] / 2
    if (gappy := np.isnan(ordered[..., -1])).any():  # Gaps are sorted to the end.
        some = ordered[gappy]
        counts = np.isnan(some).argmax(axis=1)
        below, above = some[np.arange(len(some)), [(counts - 1) // 2, counts // 2]]
        medians[gappy] = np.where(counts > SPAN // 2, below / 2 + above / 2, np.nan)
    return baseline.standardise(medians)
