"""What a monitor has learnt. Its parts know columns by position, never by name."""

from dataclasses import dataclass

import numpy as np

from covary.sensors.monitor.model.baseline import Baseline
from covary.sensors.monitor.model.bounds import Bounds
from covary.sensors.monitor.model.calibration import Calibration
from covary.sensors.monitor.model.detector import Detector
from covary.sensors.monitor.model.drift import DriftLimits
from covary.sensors.monitor.model.features import Features
from covary.sensors.monitor.model.smoother import Smoother
from covary.typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Model:
    bounds: Bounds
    """Says when a sensor has frozen or vanished, or a constant has moved."""
    features: Features
    """Turns rows into windows."""
    detector: Detector
    """Turns windows into surprises."""
    typical: float
    """The detector's median held-out surprise, which is the unit of the score."""
    smoother: Smoother
    """Turns surprises into scores."""
    calibration: Calibration
    """Turns a rate of false alarms into a limit."""
    baseline: Baseline
    """Says what each sensor should read, given the others."""
    drift_limits: DriftLimits
    """Says how far from that is a drift."""
    copies: Ints
    """A label for each feature, which exact duplicates share."""

    def mean_and_cov(self) -> tuple[Floats, Floats]:
        """Of the trusted rows, in their own units, over the columns that are not empty."""
        baseline, known = self.baseline, self.bounds.known
        centre, spread = baseline.moments(ridge=-baseline.shrinkage)
        spread[np.diag_indices_from(spread)] += 1e-15 * (1 + centre**2)  # Against rounding.
        mean, cov = self.bounds.low[known], np.zeros((len(known), len(known)))
        varying = np.searchsorted(known, baseline.columns)
        mean[varying] = baseline.centre + centre * baseline.scale
        cov[np.ix_(varying, varying)] = spread * np.outer(baseline.scale, baseline.scale)
        return mean, cov
