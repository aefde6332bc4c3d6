"""Learning an autoregression by EM."""

import math

import numpy as np
from scipy.linalg.lapack import dtrtri

from covary.sensors.fill.autoregression import LEAST_VARIANCE, Autoregression
from covary.sensors.fill.series import SPARSE_SHARE, Series, rows_since
from covary.typing import Bools, Floats

MOST_STEPS = 40
LEFTOVER = 0.001
"""The share of the first guess's error that may remain, when that guess is the column's mean."""
ROUGH_LEFTOVER = 0.05
"""The same, for a model that only gives another its first guess."""
LINE_LEFTOVER = 0.3
"""The same, when the first guess is a line across the gap, which is already close."""
TOLERANCE = 0.01
"""For the distance that the covariance has yet to go."""
STILL_TIGHTENING = 0.6
"""A step that cuts a column's unexplained share by more is closing in on an exact dependence."""
MOST_VARIANCE = 100
"""Past this, EM is feeding on its own guesses, as it can in a tiny table that is mostly gaps."""
STILL_VARIANCE = 4e-4
"""A standardised column with less, in some rows, gives no slope there that would hold elsewhere."""
IMAGINARY_ROWS = 1.5
"""For each cell of a window: the strength of the prior."""

LOST_ROUGHNESS = 2 / 3
"""A short line's cells have this variance, times its rise squared over its span. A random walk
would give 1/2, and noisier readings more.
"""
HARMLESS_SHARE = 0.075
HARMLESS_ROWS = 72
"""A line misleads EM if it gets further from a reading than this share of rows and this count."""
LINE_ROWS = 24
"""So far from a reading, a misleading line has given way to the same-row fit."""


def learn(series: Series, *, rough: bool = False) -> Autoregression:
    """The series is left with EM's latest estimates in its gaps."""
    counted = _counted_rows(series)
    missing = series.gap_counts(counted) / np.count_nonzero(counted)
    chosen = _informative(series, counted)
    spread = _start(series, chosen, missing)
    leftover = LINE_LEFTOVER if series.lags else ROUGH_LEFTOVER if rough else LEFTOVER
    # Each step leaves about the missing share of the error.
    worst = float(missing.max())
    enough_steps = math.log(leftover) / math.log(min(max(worst, 1e-9), 0.99))
    unexplained, last_cov = np.ones(series.dim), np.zeros_like(spread)
    for step in range(1, MOST_STEPS + 1):
        mean, cov = series.moments(chosen, spread)
        if step > 1 and cov.diagonal().max() > MOST_VARIANCE:
            break
        before = unexplained
        cov, unexplained = _shrink(cov, int(np.count_nonzero(chosen)), before)
        model = Autoregression.from_moments(mean, cov, series.dim)
        settled = step >= enough_steps or np.abs(cov - last_cov).max() < TOLERANCE * (1 - worst)
        if not worst or (settled and (unexplained > STILL_TIGHTENING * before).all()):
            break
        model.condition(series)
        chosen, spread, last_cov = counted, series.gap_covariance(counted), cov
    return model


def _counted_rows(series: Series) -> Bools:
    """Those with a whole window. Outages say nothing about the model, and would only slow EM."""
    known = series.observed > 0
    restarts = series.breaks | np.append(False, ~known[:-1])
    counted = known & (rows_since(restarts) >= series.lags)
    enough = np.count_nonzero(counted) > np.count_nonzero(known) / 4
    return counted if enough else np.equal(series.depth, series.lags)


def _informative(series: Series, counted: Bools) -> Bools:
    """The rows to start EM from: those that hold the mostly unknown columns, as far as they meet.

    From all rows, EM would take thousands of steps to forget its first guess at such a column. A
    cell on a short line counts as known.
    """
    unknown = series.lines.span > (LINE_ROWS if series.lags else -1)
    row, column = series.row[unknown], series.column[unknown]
    counts = np.bincount(column, counted[row], series.dim)
    chosen = counted
    for worst in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > counted.sum() / 2)]:
        known = counted.copy()
        known[row[column == worst]] = False
        if (chosen & known).sum() > max(known.sum() / 2, 2):
            chosen = chosen & known
    return chosen


def _start(series: Series, chosen: Bools, missing: Floats) -> Floats:
    """Settle the first guess at the gaps, and return their covariance over the chosen windows."""
    variance = series.gap_counts(chosen)
    if series.lags:
        _replace_long_lines(series)
        variance[variance < chosen.sum()] = 0  # A line is trusted, if the column has any reading.
        if (sparse := missing > SPARSE_SHARE).any():
            variance += sparse * _roughness_lost(series, chosen)
    return np.diag(np.tile(variance, series.lags + 1))


def _roughness_lost(series: Series, chosen: Bools) -> Floats:
    """For each column, the summed noise that would make its short lines as rough as readings.

    Where most cells are on lines, EM would otherwise go on believing that the column is smooth.
    """
    lines, column = series.lines, series.column
    rise = series.values[lines.bottom, column] - series.values[lines.top, column]
    short = chosen[series.row] & (lines.span <= LINE_ROWS) & ~np.isnan(rise)
    terms = LOST_ROUGHNESS * rise[short] ** 2 / lines.span[short]
    return np.bincount(column[short], terms, series.dim).astype(float)


def _replace_long_lines(series: Series) -> None:
    """EM would never forget a very long line, so that gives way to the same-row fit."""
    line, distance = series.lines.value, series.lines.distance
    if distance.max(initial=0) > max(HARMLESS_SHARE * len(series.values), HARMLESS_ROWS):
        independent = Series(series.values, series.breaks, lags=0)
        learn(independent, rough=True).condition(independent)
        share = np.minimum(distance / LINE_ROWS, 1) ** 2 * (series.lines.span > LINE_ROWS)
        series.estimates = line + share * (independent.estimates - line)


def _shrink(cov: Floats, count: int, unexplained: Floats) -> tuple[Floats, Floats]:
    """Add imaginary rows in which the columns are independent, so that few rows are enough.

    In them each column has only the share of its variance that the others leave `unexplained`,
    so an exact dependence stays exact. Returns the covariance and the updated shares.
    """
    size, dim = len(cov), len(unexplained)
    floor = LEAST_VARIANCE * np.eye(size)
    column = np.arange(size) % dim
    alone = np.where(column[:, None] == column, cov, 0) + floor
    alone += np.diag(cov.diagonal() < STILL_VARIANCE)  # A column varies, if not in these rows.
    weight = IMAGINARY_ROWS * size / (IMAGINARY_ROWS * size + count)
    real, precision_alone = (1 - weight) * cov + floor, _last_precisions(alone, dim)
    for _ in range(3):
        shrunk = real + alone * (weight * unexplained)[column]
        unexplained = np.minimum(precision_alone / _last_precisions(shrunk, dim), 1)
    return shrunk, unexplained


def _last_precisions(cov: Floats, count: int) -> Floats:
    """The last entries on the diagonal of the inverse."""
    inverse, _ = dtrtri(np.linalg.cholesky(cov)[-count:, -count:], lower=True)
    return np.asarray(np.einsum("ij,ij->j", inverse, inverse))
