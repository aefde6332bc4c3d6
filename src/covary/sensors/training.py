"""Learning what is normal from a bounded sample of rows."""

import numpy as np

from covary.estimate.concentration import Units
from covary.kernels.monitor import LEVEL_SHARE, follow_scores
from covary.sensors import timeline
from covary.sensors.habits import Habits
from covary.sensors.levels import SPAN, Levels
from covary.sensors.limits import BLOCKS, Calibration, Core
from covary.sensors.model import Model
from covary.sensors.trust import steady_rows, within_fence
from covary.sensors.validation import blocks, cross_validate, fit_rows, shrinkage_for, thinned
from covary.sensors.windows import HISTORY, MOST_LAGS, Detector, Features, filled
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Ints, frozen

_FEWEST_EFFECTIVE_ROWS = 10
_MOST_WINDOW_CELLS = 640
_NARROWEST_BAND = 2.5
_EXACT = 1 - 1e-11
_NO_BANDS = np.empty((2, 0))


def learn(habits: Habits, times: Ints, robust: bool) -> Model:
    """With `robust`, only from the rows that are not faults."""
    values, varying = habits.values, habits.varying
    robust &= not habits.resting[varying].all()  # Columns at rest have no bulk to depart from.
    present = ~np.isnan(values[:, varying]).all(axis=1)
    steady, biased = steady_rows(habits) if robust else (present, ~present)
    steady = steady & present
    features, serial = _features(habits, times, steady)

    padded = np.vstack([np.full((HISTORY, values.shape[1]), np.nan), values])
    stamps = np.zeros((len(padded), 2), np.int64)
    stamps[:HISTORY, 1], stamps[HISTORY:, 1] = NO_TIME, times
    windows = features.windows(padded, stamps, len(values))
    noise = np.tile(habits.noise[varying] * features.terms[1], features.lags + 1)

    def smoothed(scores: Floats, bands: Floats = _NO_BANDS, edge_score: float = 0.0) -> Floats:
        state = np.zeros(3 + 2 * features.dim), np.zeros(8, np.int64), np.empty((0, 8), np.int64)
        settings = features.reach, serial, frozen(bands), edge_score, np.inf
        follow_scores(scores, windows.cells, stamps, *settings, *state, np.empty(0))
        return scores

    def trusting(rows: Bools) -> tuple[Detector, Floats, float]:
        whole = rows & (windows.counts > 0)
        for lag in range(1, features.lags + 1):
            whole[lag:] &= (rows | ~present)[:-lag]
        detector, scores = cross_validate(windows, whole, noise, features.dim)
        typical = float(np.median(scores[whole]))
        return detector, smoothed(np.where(present, scores / typical, np.nan)), typical

    trusted, core = steady, None
    detector, scores, typical = trusting(trusted)
    if robust:  # Rows that were odd only in their level come back, and odd changes go.
        trusted = within_fence(scores, trusted, serial) & ~biased
        detector, scores, typical = trusting(trusted)
        core = Core.of(scores[trusted], serial)

    banded = trusted[:, None] & ~habits.resting[varying] & (features.terms[3] == 0)
    bands = _bands(np.where(banded, windows.cells[:, : features.dim], np.nan))
    edge_score = Calibration(scores[present], core).limit(0.01)
    scores = np.maximum(scores, smoothed(0 * scores, bands, edge_score))
    levels = _levels(habits, steady & trusted)
    drift_limits = levels.drift_limits(
        [values[b] for b in blocks(steady & trusted, BLOCKS)], robust
    )
    drift_limits[:2, habits.resting[varying]] = np.inf
    limits = (
        frozen(habits.bounds),
        frozen(habits.patience, np.int64),
        drift_limits,
        frozen(bands),
        edge_score,
    )
    calibration = Calibration(scores[present], core)
    return Model(
        *limits, serial, typical, features, detector, calibration, levels, _copies(values, levels)
    )


def _copies(values: Floats, levels: Levels) -> Ints:
    """For each sensor, the first that it is an exact linear copy of, which may be itself."""
    copies = np.arange(len(levels.columns))
    for group in levels.twins:
        rows = levels.standardise(values)[:, group]
        if len(rows := rows[~np.isnan(rows).any(axis=1)]) > SPAN and rows.std(axis=0).all():
            copies[group] = group[(np.abs(np.corrcoef(rows.T)) > _EXACT).argmax(axis=1)]
    return copies


def _bands(features: Floats) -> Floats:
    """(2, sensors): a standard deviation beyond the lowest and the highest smoothed level; more
    for a slow sensor, whose rows have shown less of what it may do.
    """
    weights = LEVEL_SHARE * (1 - LEVEL_SHARE) ** np.arange(30)
    levels = np.array([np.convolve(column, weights) for column in np.nan_to_num(features.T)])
    with np.errstate(divide="ignore"):
        margin = 1 + (30 / timeline.effective_rows(features)) ** 2
    reach = np.array([-levels.min(axis=1), levels.max(axis=1)]) + margin
    return np.asarray(np.maximum(reach, _NARROWEST_BAND) * [[-1], [1]])


def _features(habits: Habits, times: Ints, trusted: Bools) -> tuple[Features, bool]:
    """Choose the lags and the columns to difference, and say whether row order matters at all."""
    varying = habits.varying
    drivers, effects = (part[varying] for part in habits.drivers())
    series = habits.values[:, varying] - effects * habits.values[:, drivers]
    series[~trusted] = np.nan
    units = Units.of(series)
    serial = timeline.is_serial(units.standardise(series))
    step = timeline.sampling_step(times)
    differenced, lags = np.zeros(len(varying), bool), 0
    if serial:
        changes = np.diff(series, axis=0, prepend=np.nan)
        changes[timeline.breaks(times, step)] = np.nan
        differenced = timeline.effective_rows(units.standardise(series)) < _FEWEST_EFFECTIVE_ROWS
        differenced &= ~habits.resting[varying] & ((np.abs(changes) > 0).sum(axis=0) > 1)
        series = np.where(differenced, changes, series)
        cells = min(trusted.sum() * (BLOCKS - 1) // BLOCKS // 2, _MOST_WINDOW_CELLS)
        lags = int(np.clip(cells // len(varying) - 1, 0, MOST_LAGS))
    centre = np.where(differenced, 0, units.centre)
    gain = 1 / _spread(series - centre, habits, varying)
    terms = frozen([centre, gain, effects, differenced])
    reach = timeline.BREAK * step if step else np.inf
    return Features(frozen([varying, drivers], np.int64), terms, lags, reach), serial


def _spread(centred: Floats, habits: Habits, columns: Ints) -> Floats:
    """Each column's root mean square with its noise, or a share of its range if that is nothing."""
    span = np.ptp(habits.bounds[:, columns], axis=0)
    squares = np.nansum((centred / span) ** 2, axis=0)
    squares /= np.maximum((~np.isnan(centred)).sum(axis=0), 1)
    spread = np.hypot(np.sqrt(squares) * span, habits.noise[columns])
    return np.where(spread > 0, spread, span / 100)


def _levels(habits: Habits, trusted: Bools) -> Levels:
    values = habits.values[:, habits.varying]
    centre = Units.of(values[trusted]).centre
    scale = _spread(values[trusted] - centre, habits, habits.varying)
    rows = np.subtract(values, centre, order="C") / scale
    shrinkage = shrinkage_for(trusted.sum(), rows.shape[1])
    fit = fit_rows(rows[thinned(trusted, rows.shape[1])], np.full(rows.shape[1], shrinkage))
    sums, precision = [], fit.whitener @ fit.whitener.T
    for block in blocks(trusted, BLOCKS):
        spread = np.zeros_like(fit.cov)
        centred = filled(rows[block][trusted[block]], fit.mean, precision, spread)
        with_ones = np.column_stack([centred + fit.mean, np.ones(len(centred))])
        sums.append(with_ones.T @ with_ones + np.pad(spread, (0, 1)))
    return Levels(habits.varying, centre, scale, np.array(sums), shrinkage)
