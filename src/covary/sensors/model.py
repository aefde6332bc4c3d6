"""What a monitor has learnt, by column position, and how that is stored."""

from dataclasses import asdict, dataclass

import numpy as np

from covary.archive import State, expect
from covary.sensors.column import SHORTEST_RUN
from covary.sensors.detector import Detector
from covary.sensors.drift import DriftLimits
from covary.sensors.features import MOST_LAGS, Features
from covary.sensors.habits import Bounds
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
        dim = len(state["copies"])
        features = _features(state["features"], dim, columns)
        model = cls(
            _bounds(state["bounds"], columns),
            features,
            _detector(state["detector"], dim, width=dim * (features.lags + 1)),
            float(state["typical"]),
            _smoother(state["smoother"], dim if features.serial else 0),
            _calibration(state["calibration"]),
            _levels(state["levels"], features.columns),
            DriftLimits(
                *(expect(state["drift_limits"][name], dim) for name in DriftLimits._fields)
            ),
            expect(state["copies"], dim, dtype=np.int64),
        )
        if not 0 < model.typical < np.inf:
            raise ValueError("the monitor's scores have no unit")
        return model


def _finite(stored: object, *shape: int | None) -> Floats:
    array = expect(stored, *shape)
    if not np.isfinite(array).all():
        raise ValueError("the monitor holds numbers that are not finite")
    return array


def _bounds(state: State, columns: int) -> Bounds:
    names = "frozen_after", "pinned_after", "vanished_after"
    waits = [expect(state[name], columns, dtype=np.int64) for name in names]
    if np.min(waits) < SHORTEST_RUN:  # The room for a batch's ended runs is reckoned from this.
        raise ValueError("the monitor's run lengths are too short")
    return Bounds(expect(state["low"], columns), expect(state["high"], columns), *waits)


def _features(state: State, dim: int, columns: int) -> Features:
    features = Features(
        columns=expect(state["columns"], dim, dtype=np.int64),
        drivers=expect(state["drivers"], dim, dtype=np.int64),
        effects=_finite(state["effects"], dim),
        differenced=expect(state["differenced"], dim, dtype=bool),
        centre=_finite(state["centre"], dim),
        gain=_finite(state["gain"], dim),
        serial=bool(state["serial"]),
        lags=int(state["lags"]),
        step=int(state["step"]),
    )
    sources = np.append(features.columns, features.drivers)
    if not (0 <= sources.min() <= sources.max() < columns and 0 <= features.lags <= MOST_LAGS):
        raise ValueError("the monitor refers to columns or rows that it does not have")
    return features


def _detector(state: State, dim: int, width: int) -> Detector:
    return Detector(dim, _finite(state["mean"], width), _finite(state["whitener"], width, width))


def _smoother(state: State, bands: int) -> Smoother:
    low, high = expect(state["band_low"], bands), expect(state["band_high"], bands)
    return Smoother(low, high, float(state["edge_score"]))


def _calibration(state: State) -> Calibration:
    scores = _finite(state["scores"], None)
    core = None if state["core"] is None else Core(*map(float, state["core"]))
    if len(scores) < 2 or not (core is None or (core.power > 0 and np.isfinite(core).all())):
        raise ValueError("the monitor's limit cannot be worked out")
    return Calibration(scores, core)


def _levels(state: State, columns: Ints) -> Levels:
    dim = len(columns)
    sums = _finite(state["sums"], None, dim + 1, dim + 1)
    if not len(sums) or (sums[:, -1, -1] <= 0).any():
        raise ValueError("the monitor has a block without rows")
    centre, scale = _finite(state["centre"], dim), _finite(state["scale"], dim)
    counters = expect(state["counters"], dim, dtype=bool)
    return Levels(columns, centre, scale, sums, float(state["shrinkage"]), counters)
