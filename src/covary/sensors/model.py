"""What a monitor has learnt, by column position, and how that is stored."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from covary.archive import State, expect
from covary.sensors.habits import SHORTEST_RUN
from covary.sensors.levels import Levels
from covary.sensors.limits import Calibration
from covary.sensors.windows import MOST_LAGS, Detector, Features
from covary.typing import Floats, Ints

_TWINS = 0.9995
_COPIES = 1 - 1e-11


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

    @cached_property
    def twins(self) -> Ints:
        """One label for each scored sensor, which near-duplicates share."""
        return np.asarray((self.levels.likeness > _TWINS).argmax(axis=1))

    def groups(self, labels: Ints) -> list[list[int]]:
        """The columns that share each label, where more than one does."""
        shared = np.flatnonzero(np.bincount(labels) > 1)
        return [self.levels.columns[labels == label].tolist() for label in shared]

    @cached_property
    def duplicates(self) -> list[list[int]]:
        return self.groups((self.levels.likeness > _COPIES).argmax(axis=1))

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
            expect(state["drift_limits"], 2, dim),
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
                core and (float(core[0]), float(core[1])),
            ),
            Levels(
                sources[0],
                expect(levels["centre"], dim),
                expect(levels["scale"], dim),
                expect(levels["sums"], None, dim + 1, dim + 1),
                float(levels["shrinkage"]),
            ),
        )
