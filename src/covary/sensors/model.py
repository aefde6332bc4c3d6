"""What a monitor has learnt, by column position, and how that is stored."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from covary.archive import State, expect
from covary.sensors.detector import Detector
from covary.sensors.drift import DriftLimits
from covary.sensors.features import MOST_LAGS, Features
from covary.sensors.habits import SHORTEST_RUN, Bounds
from covary.sensors.levels import Levels
from covary.sensors.limits import Calibration, Core
from covary.sensors.smoothing import Smoother
from covary.typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Model:
    bounds: Bounds
    features: Features
    detector: Detector
    typical: float
    """The detector's median held-out surprise, which is the unit of the monitor's score."""
    smoother: Smoother
    calibration: Calibration
    levels: Levels
    drift_limits: DriftLimits
    copies: Ints
    """A label for each feature, which exact duplicates share."""

    def mean_and_cov(self) -> tuple[Floats, Floats]:
        """Of the trusted rows, in their own units, over the columns that are not empty."""
        levels, known = self.levels, self.bounds.known
        centre, spread = levels.moments(ridge=-levels.shrinkage)
        spread[np.diag_indices_from(spread)] += 1e-15 * (1 + centre**2)  # Against rounding.
        mean, cov = self.bounds.low[known], np.zeros((len(known), len(known)))
        varying = np.searchsorted(known, levels.columns)
        mean[varying] = levels.centre + centre * levels.scale
        cov[np.ix_(varying, varying)] = spread * np.outer(levels.scale, levels.scale)
        return mean, cov

    def to_state(self) -> State:
        parts = asdict(self).items()
        return {name: part._asdict() if hasattr(part, "_asdict") else part for name, part in parts}

    @classmethod
    def from_state(cls, state: State, columns: int) -> "Model":
        def arrays(part: str, names: str, *shape: int | None, dtype: Any = float) -> list[Any]:
            return [expect(state[part][name], *shape, dtype=dtype) for name in names.split()]

        dim, lags = len(state["copies"]), int(state["features"]["lags"])
        width, serial = dim * (lags + 1), bool(state["features"]["serial"])
        sources = arrays("features", "columns drivers", dim, dtype=np.int64)
        waits = arrays("bounds", "frozen_after vanished_after", columns, dtype=np.int64)
        if not (0 <= np.min(sources) <= np.max(sources) < columns and 0 <= lags <= MOST_LAGS):
            raise ValueError("the monitor refers to columns or rows that it does not have")
        if np.min(waits) < SHORTEST_RUN:
            raise ValueError("the monitor's run lengths are too short")

        effects, centre, gain = arrays("features", "effects centre gain", dim)
        (differenced,) = arrays("features", "differenced", dim, dtype=bool)
        step, core = int(state["features"]["step"]), state["calibration"]["core"]
        bands = arrays("smoother", "band_low band_high", dim if serial else 0)
        return cls(
            Bounds(*arrays("bounds", "low high", columns), *waits),
            Features(
                sources[0], sources[1], effects, differenced, centre, gain, serial, lags, step
            ),
            Detector(
                dim,
                *arrays("detector", "mean", width),
                *arrays("detector", "whitener", width, width),
            ),
            float(state["typical"]),
            Smoother(bands[0], bands[1], float(state["smoother"]["edge_score"])),
            Calibration(
                expect(state["calibration"]["scores"], None),
                None if core is None else Core(*map(float, core)),
            ),
            Levels(
                sources[0],
                expect(state["levels"]["centre"], dim),
                expect(state["levels"]["scale"], dim),
                expect(state["levels"]["sums"], None, dim + 1, dim + 1),
                float(state["levels"]["shrinkage"]),
            ),
            DriftLimits(*arrays("drift_limits", "residual level mild_spans", dim)),
            expect(state["copies"], dim, dtype=np.int64),
        )
