"""Learning what is normal from a bounded sample of rows."""

from itertools import pairwise

import numpy as np

from covary.estimate.concentration import Ellipsoid, Units, concentrate
from covary.kernels.monitor import LEVEL_SHARE, follow_scores
from covary.sensors import timeline
from covary.sensors.habits import Habits
from covary.sensors.levels import Levels
from covary.sensors.limits import BLOCKS, Calibration, centre_and_spread, fence
from covary.sensors.model import Model
from covary.sensors.windows import HISTORY, MOST_LAGS, Detector, Features, Windows, filled
from covary.tables.batches import NO_TIME
from covary.typing import Bools, Floats, Ints

_FEWEST_EFFECTIVE_ROWS = 10
_MOST_WINDOW_CELLS = 400
_MOST_FITTED_ROWS = 8_000
_TRUSTED_SHARE = 0.75
_NARROWEST_BAND = 2.5
_EM_STEPS = 6
# Of unit variances. An exact rule between columns must break by a thousandth to count as broken.
_LEAST_VARIANCE = 1e-6


def learn(habits: Habits, times: Ints, robust: bool) -> tuple[Model, Bools]:
    """The model, and which rows it trusted."""
    values, varying = habits.values, habits.varying
    present = ~np.isnan(values[:, varying]).all(axis=1)
    steady = present & _trusted_levels(habits) if robust else present
    levels = _levels(habits, steady)
    features, serial = _features(habits, times, steady)

    padded = np.vstack([np.full((HISTORY, values.shape[1]), np.nan), values])
    stamps = np.zeros((len(padded), 2), np.int64)
    stamps[:HISTORY, 1], stamps[HISTORY:, 1] = NO_TIME, times
    windows = features.windows(padded, stamps, len(values))
    noise = np.tile(habits.noise[varying] * features.terms[1], features.lags + 1)

    def smoothed(scores: Floats, bands: Floats, edge_score: float) -> Floats:
        state = np.zeros(3 + 2 * features.dim), np.zeros(8, np.int64), np.empty((0, 8), np.int64)
        settings = features.reach, serial, bands, edge_score, np.inf
        follow_scores(scores, windows.cells, stamps, *settings, *state, np.empty(0))
        return scores

    def trusting(rows: Bools) -> tuple[Detector, Floats, float]:
        whole = rows.copy()
        for lag in range(1, features.lags + 1):
            whole[lag:] &= (rows | ~present)[:-lag]
        detector, scores = _cross_validate(
            windows, whole & (windows.counts > 0), noise, features.dim
        )
        typical = max(float(np.median(scores[rows & (windows.counts > 0)])), 1e-12)
        scores = np.where(present, scores / typical, np.nan)
        return detector, smoothed(scores, np.empty((2, 0)), 0.0), typical

    trusted = steady
    detector, scores, typical = trusting(trusted)
    if robust:  # Rows that were odd only in their level come back, and odd changes go.
        trusted = _within_fence(scores, trusted)
        detector, scores, typical = trusting(trusted)
    core = centre_and_spread(scores[trusted]) if robust else None
    drift_limits = levels.drift_limits(np.where(steady[:, None], values, np.nan), habits.resting)
    calibration = Calibration(scores[present], core)
    watched = ~habits.resting[varying] & (features.terms[3] == 0)
    bands = _band_edges(
        np.where(trusted[:, None] & watched, windows.cells[:, : features.dim], np.nan)
    )
    edge_score = calibration.limit(0.01)
    calibration = Calibration(
        np.maximum(scores, smoothed(0 * scores, bands, edge_score))[present], core
    )
    limits = habits.bounds, habits.patience, drift_limits, bands, edge_score
    return Model(*limits, serial, typical, features, detector, calibration, levels), trusted


def _band_edges(features: Floats) -> Floats:
    """(2, sensors): a margin beyond the lowest and highest smoothed level. It is wide for a slow
    sensor, whose rows have shown less of what it may do.
    """
    weights = LEVEL_SHARE * (1 - LEVEL_SHARE) ** np.arange(30)
    levels = np.array([np.convolve(column, weights) for column in np.nan_to_num(features.T)])
    with np.errstate(divide="ignore"):
        margin = 1 + (30 / timeline.effective_rows(features)) ** 2
    return np.maximum([-levels.min(axis=1), levels.max(axis=1)] + margin, _NARROWEST_BAND) * [
        [-1],
        [1],
    ]


def _trusted_levels(habits: Habits) -> Bools:
    """The rows near the robust fit. Columns at rest are left out, since it would fit them exactly."""
    columns = np.setdiff1d(habits.varying, np.flatnonzero(habits.resting))
    values = habits.values[:, columns]
    known = ~np.isnan(values).all(axis=1)
    if not known.any():
        return ~known
    rows = Units.of(values).standardise(values[known])
    size = int(np.ceil(_TRUSTED_SHARE * len(rows)))
    distances = np.zeros(len(values))
    # With few rows for the columns, the fit would find the rows that it leaves out odd for that.
    if size >= 10 * len(columns) and len(columns) <= 100:
        distances[known] = concentrate(rows, size).distances
    else:
        squares = np.nan_to_num(rows**2)
        distances[known] = np.nanmean(rows**2, axis=1) + squares.max(axis=1) / 10
    return _within_fence(distances, known) | ~known


def _within_fence(scores: Floats, trusted: Bools) -> Bools:
    limit = fence(*centre_and_spread(scores[trusted]))
    return np.asarray(scores <= fence(*centre_and_spread(scores[scores <= limit])))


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
    terms = np.array([centre, gain, effects, differenced])
    reach = timeline.BREAK * step if step else np.inf
    return Features(np.array([varying, drivers]), terms, lags, reach), serial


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
    shrinkage = _shrinkage(trusted.sum(), rows.shape[1])
    fit = _fit(rows[_thinned(trusted, rows.shape[1])], np.full(rows.shape[1], shrinkage))
    sums, precision = [], fit.whitener @ fit.whitener.T
    for block in _blocks(trusted, BLOCKS):
        spread = np.zeros_like(fit.cov)
        centred = filled(rows[block][trusted[block]], fit.mean, precision, spread)
        with_ones = np.column_stack([centred + fit.mean, np.ones(len(centred))])
        sums.append(with_ones.T @ with_ones + np.pad(spread, (0, 1)))
    return Levels(habits.varying, centre, scale, np.array(sums), shrinkage)


def _cross_validate(
    windows: Windows, trusted: Bools, noise: Floats, dim: int
) -> tuple[Detector, Floats]:
    """The detector of the trusted windows, and each window's score with its block left out."""
    cells, width = windows.cells, len(noise)
    fitted = _thinned(trusted, width)
    rows = int(fitted.sum())
    shrinkage = _shrinkage(rows, width)
    floor = noise**2 + shrinkage
    whole = _fit(cells[fitted], floor)
    scores = np.zeros(len(cells))
    for block in _blocks(trusted, rows if rows <= 4 * BLOCKS else BLOCKS):
        others = fitted.copy()
        others[block] = False
        # Where rows are few, a start from the whole fit would leak the block into its own model.
        fit = _fit(cells[others], floor, whole if rows >= 20 * width else None)
        scores[block] = Detector(dim, fit.mean, fit.whitener).scores(windows.take(block))
        if not shrinkage:  # A Gaussian fitted to n rows inflates new distances by this much.
            scores[block] *= _inflation(rows, width) / _inflation(int(others.sum()), width)
    return Detector(dim, whole.mean, whole.whitener), scores


def _fit(rows: Floats, floor: Floats, start: Ellipsoid | None = None) -> Ellipsoid:
    """The Gaussian of the rows with `floor` added to its variances. Gaps take a few steps of EM:
    more would only fit the noise in the rows' tightest relations.
    """
    gappy = np.isnan(rows).any(axis=1)
    floor = len(rows) * np.diag(floor + _LEAST_VARIANCE)
    if not gappy.any():
        return Ellipsoid.around(rows, floor)
    whole, incomplete = np.nan_to_num(rows), rows[gappy]
    fit = start or Ellipsoid.around(whole, floor + np.diag(np.isnan(incomplete).sum(axis=0)))
    for _ in range(1 if start else _EM_STEPS):
        spread, precision = np.zeros_like(floor), fit.whitener @ fit.whitener.T
        whole[gappy] = filled(incomplete, fit.mean, precision, spread) + fit.mean
        fit = Ellipsoid.around(whole, floor + spread)
    return fit


def _blocks(trusted: Bools, count: int) -> list[slice]:
    """Consecutive runs of rows, each with as many trusted ones."""
    rows = np.flatnonzero(trusted)
    starts = [part[0] for part in np.array_split(rows, min(count, len(rows)))]
    return [slice(*ends) for ends in pairwise([0, *starts[1:], len(trusted)])]


def _thinned(trusted: Bools, width: int) -> Bools:
    """No more of the trusted rows than a covariance needs. Neighbours would add little."""
    share = max(_MOST_FITTED_ROWS, 30 * width) / trusted.sum()
    return trusted & (np.random.default_rng(0).random(len(trusted)) < share)


def _shrinkage(rows: int, width: int) -> float:
    """What to add to unit variances when, with a block left out, rows are few for the columns."""
    enough = rows * (BLOCKS - 1) / BLOCKS >= 1.6 * width + 8
    return 0.0 if enough else width / (4 * rows)


def _inflation(rows: int, width: int) -> float:
    return rows / (rows - width - 2)
