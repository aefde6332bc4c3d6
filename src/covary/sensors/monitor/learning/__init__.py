"""From a bounded sample of normal rows to a `Model`."""

import numpy as np

from covary.sensors.monitor.learning.baseline import exact_copies, learn_baseline
from covary.sensors.monitor.learning.drift import learn_drift_limits
from covary.sensors.monitor.learning.features import choose_features, learn_bands
from covary.sensors.monitor.learning.held_out import cross_validate
from covary.sensors.monitor.learning.long_faults import in_long_faults
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.learning.trusted_rows import are_skewed, steady_rows, within_fence
from covary.sensors.monitor.model import Model
from covary.sensors.monitor.model.calibration import USUAL_RATE, Bulk, Calibration
from covary.sensors.monitor.model.detector import Detector
from covary.sensors.monitor.model.features import HISTORY, Features
from covary.sensors.monitor.model.smoother import Smoother
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Ints


def sample_of(values: Floats, times: Ints, robust: bool) -> Sample:
    """With `robust`, the columns are studied again once their long faults are hidden."""
    sample = Sample.of(values, times, robust)
    if not robust or not (hidden := in_long_faults(sample)).any():
        return sample
    again = Sample.of(np.where(hidden, np.nan, values), times, robust)
    # Hidden readings are no silence of the sensor's.
    return again._replace(bounds=again.bounds._replace(vanished_after=sample.bounds.vanished_after))


def learn(sample: Sample, robust: bool) -> Model:
    """Learn from all the rows; or with `robust`, from those that are not faults."""
    resting = sample.resting[sample.varying]
    robust = robust and not resting.all()  # Columns at rest have no bulk to depart from.
    present = np.asarray(~np.isnan(sample.values[:, sample.varying]).all(axis=1))
    steady, biased = steady_rows(sample) if robust else (present, ~present)
    trusted = steady = steady & present
    features = choose_features(sample, steady)
    trial = _Trial(features, sample, present)

    detector, surprises, typical = trial.held_out(trusted)
    smoother, bulk = Smoother(), None
    if robust:  # Rows that were odd only in their level come back, and odd changes go.
        heavy = features.serial or are_skewed(sample)
        trusted = within_fence(trial.scores(surprises, smoother), trusted, heavy) & ~biased
        detector, surprises, typical = trial.held_out(trusted)
        bulk = Bulk.of(trial.scores(surprises, smoother)[trusted], heavy)
    if features.serial:
        edge_score = Calibration(trial.scores(surprises, smoother)[present], bulk).limit(USUAL_RATE)
        banded = trusted[:, None] & ~resting & ~features.differenced
        newest = trial.windows.cells[:, : features.dim]
        smoother = Smoother(*learn_bands(np.where(banded, newest, np.nan)), edge_score)

    # Where most columns wander, an unusual level is no sign of a fault.
    usual = trusted if features.differenced.mean() > 0.5 else steady & trusted
    baseline = learn_baseline(sample, usual)
    return Model(
        sample.bounds,
        features,
        detector,
        typical,
        smoother,
        Calibration(trial.scores(surprises, smoother)[present], bulk),
        baseline,
        learn_drift_limits(sample, usual, baseline, robust),
        exact_copies(sample, baseline),
    )


class _Trial:
    """The windows of the sample, to be scored under one choice of trusted rows or another."""

    def __init__(self, features: Features, sample: Sample, present: Bools) -> None:
        self.features, self.present = features, present
        values = np.pad(sample.values, ((HISTORY, 0), (0, 0)), constant_values=np.nan)
        times = np.pad(sample.times, (HISTORY, 0), constant_values=NO_TIME)
        self.windows, self.fresh = features.windows(values, times, len(present))
        self.noise = np.tile(sample.noise[features.columns] * features.gain, features.lags + 1)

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
