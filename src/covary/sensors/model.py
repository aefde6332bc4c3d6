"""What a monitor has learnt, by column position, and how that is stored."""

from dataclasses import asdict, dataclass

import numpy as np

from covary.archive import State, expect
from covary.sensors.habits import SHORTEST_RUN
from covary.sensors.levels import Levels
from covary.sensors.limits import Calibration, Core
from covary.sensors.windows import MOST_LAGS, Detector, Features
from covary.typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Model:
    bounds: Floats
    patience: Ints
    drift_limits: Floats
    bands: Floats
    """(2, sensors): the lowest and highest smoothed level that a sensor may jump to."""
    edge_score: float
    """The score of a sensor that jumps to the edge of its band."""
    serial: bool
    typical: float
    """The detector's median held-out score, which is the unit of the monitor's score."""
    features: Features
    detector: Detector
    calibration: Calibration
    levels: Levels
    copies: Ints
    """A label for each sensor, which exact duplicates share."""

    def mean_and_cov(self) -> tuple[Floats, Floats]:
        """Of the trusted rows, in their own units, over the columns that are not empty."""
        levels, known = self.levels, np.flatnonzero(~np.isnan(self.bounds[0]))
        centre, spread = levels.moments(ridge=-levels.shrinkage)
        spread[np.diag_indices_from(spread)] += 1e-15 * (1 + centre**2)  # Against rounding.
        mean, cov = self.bounds[0, known], np.zeros((len(known), len(known)))
        at = np.searchsorted(known, levels.columns)
        mean[at] = levels.centre + centre * levels.scale
        cov[np.ix_(at, at)] = spread * np.outer(levels.scale, levels.scale)
        return mean, cov

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State, columns: int) -> "Model":
        features, levels = state["features"], state["levels"]
        sources, lags = expect(features["sources"], 2, None, dtype=np.int64), int(features["lags"])
        patience = expect(state["patience"], 2, columns, dtype=np.int64)
        dim, width = sources.shape[1], sources.shape[1] * (lags + 1)
        if not (0 <= sources.min() <= sources.max() < columns and 0 <= lags <= MOST_LAGS):
            raise ValueError("the monitor refers to columns or rows that it does not have")
        if patience.min() < SHORTEST_RUN:
            raise ValueError("the monitor's run lengths are too short")
        core = state["calibration"]["core"]
        return cls(
            expect(state["bounds"], 2, columns),
            patience,
            expect(state["drift_limits"], 3, dim),
            expect(state["bands"], 2, dim),
            float(state["edge_score"]),
            bool(state["serial"]),
            float(state["typical"]),
            Features(sources, expect(features["terms"], 4, dim), lags, float(features["reach"])),
            Detector(
                dim,
                expect(state["detector"]["mean"], width),
                expect(state["detector"]["whitener"], width, width),
            ),
            Calibration(
                expect(state["calibration"]["scores"], None),
                core and Core(*map(float, core)),
            ),
            Levels(
                sources[0],
                expect(levels["centre"], dim),
                expect(levels["scale"], dim),
                expect(levels["sums"], None, dim + 1, dim + 1),
                float(levels["shrinkage"]),
            ),
            expect(state["copies"], dim, dtype=np.int64),
        )
