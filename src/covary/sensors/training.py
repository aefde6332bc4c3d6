"""Learning what is normal from a bounded sample of rows."""

import numpy as np

from covary.sensors.creep import without_creep
from covary.sensors.detector import Detector
from covary.sensors.drift import DriftLimits
from covary.sensors.features import HISTORY, Features
from covary.sensors.habits import Habits
from covary.sensors.levels import Levels
from covary.sensors.limits import BLOCKS, USUAL_RATE, Calibration, Core
from covary.sensors.model import Model
from covary.sensors.smoothing import Smoother
from covary.sensors.trust import are_skewed, steady_rows, within_fence
from covary.sensors.validation import blocks, cross_validate
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Ints


def learn(habits: Habits, times: Ints, robust: bool) -> Model:
    """Learn from all the rows; or with `robust`, from those that are not faults."""
    resting = habits.resting[habits.varying]
    robust = robust and not resting.all()  # Columns at rest have no bulk to depart from.
    if robust:
        habits = without_creep(habits)
    present = np.asarray(~np.isnan(habits.values[:, habits.varying]).all(axis=1))
    steady, biased = steady_rows(habits) if robust else (present, ~present)
    trusted = steady = steady & present
    features = Features.choose(habits, times, steady)
    trial = _Trial(features, habits, times, present)

    detector, surprises, typical = trial.held_out(trusted)
    smoother, core = Smoother.without_bands(), None
    if robust:  # Rows that were odd only in their level come back, and odd changes go.
        heavy = features.serial or are_skewed(habits)
        trusted = within_fence(trial.scores(surprises, smoother), trusted, heavy)
        trusted &= ~biased
        detector, surprises, typical = trial.held_out(trusted)
        core = Core.of(trial.scores(surprises, smoother)[trusted], heavy)
    if features.serial:
        edge_score = Calibration(trial.scores(surprises, smoother)[present], core).limit(USUAL_RATE)
        banded = trusted[:, None] & ~resting & ~features.differenced
        newest = trial.windows.cells[:, : features.dim]
        smoother = Smoother.around(np.where(banded, newest, np.nan), edge_score)
    calibration = Calibration(trial.scores(surprises, smoother)[present], core)

    levels = Levels.of(habits, steady & trusted)
    in_blocks = [habits.values[block] for block in blocks(steady & trusted, BLOCKS)]
    drift_limits = DriftLimits.learn(levels, in_blocks, resting, robust)
    copies = levels.exact_copies(habits.values)
    return Model(
        habits.bounds,
        features,
        detector,
        typical,
        smoother,
        calibration,
        levels,
        drift_limits,
        copies,
    )


class _Trial:
    """The windows of the sample, to be scored under one choice of trusted rows or another."""

    def __init__(self, features: Features, habits: Habits, times: Ints, present: Bools) -> None:
        self.features, self.present = features, present
        values = np.pad(habits.values, ((HISTORY, 0), (0, 0)), constant_values=np.nan)
        times = np.pad(times, (HISTORY, 0), constant_values=NO_TIME)
        stamps = np.column_stack([np.arange(len(times)), times])
        self.windows, self.fresh = features.windows(values, stamps, len(present))
        self.noise = np.tile(habits.noise[features.columns] * features.gain, features.lags + 1)

    def held_out(self, trusted: Bools) -> tuple[Detector, Floats, float]:
        """The detector, each row's held-out surprise over the typical one, and that one."""
        whole = trusted & (self.windows.counts > 0)
        for lag in range(1, self.features.lags + 1):
            whole[lag:] &= (trusted | ~self.present)[:-lag]
        detector, surprises = cross_validate(self.windows, whole, self.noise, self.features.dim)
        typical = float(np.median(surprises[whole]))
        return detector, np.where(self.present, surprises / typical, np.nan), typical

    def scores(self, surprises: Floats, smoother: Smoother) -> Floats:
        if not self.features.serial:
            return surprises
        memory = smoother.new_memory()
        return smoother.scores(surprises.copy(), self.windows.cells, self.fresh, memory)[0]
