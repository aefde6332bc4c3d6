"""Learning an autoregression by EM."""

import math

import numpy as np
from scipy.linalg.lapack import dtrtri

from covary.sensors.fill.autoregression import LEAST_VARIANCE, Autoregression
from covary.sensors.fill.series import Series, rows_since
from covary.typing import Bools, Floats

MOST_STEPS = 40
TOLERANCE = 0.01
"""For the distance that the covariance has yet to go."""
IMAGINARY_ROWS = 1.5
"""For each cell of a window: the strength of the prior."""
MOST_VARIANCE = 100
"""Past this, EM is feeding on its own guesses, as it can in a tiny table that is mostly gaps."""
HARMLESS_SHARE = 0.075
HARMLESS_ROWS = 72
"""A line misleads EM if it gets further from a reading than this share of rows and this count."""
LINE_ROWS = 24
"""So far from a reading, a misleading line has given way to the same-row fit."""
STILL_TIGHTENING = 0.6
"""A step that cuts a column's unexplained share by more is closing in on an exact dependence."""


def learn(series: Series) -> Autoregression:
    """The series is left with the latest estimates in its gaps."""
    lags, counted = series.lags, _counted_rows(series)
    missing = series.gap_counts(counted) / counted.sum()
    chosen = _informative(series.values, counted, missing)
    spread = _start(series, chosen)
    # Each step leaves about the missing share of the error. With lags the start is close.
    steps = math.log(0.3 if lags else 0.001) / math.log(missing.max().clip(1e-9, 0.99))
    unexplained, last_cov = np.ones(series.dim), np.zeros_like(spread)
    for step in range(1, MOST_STEPS + 1):
        mean, cov = series.moments(chosen)
        cov += spread / chosen.sum()
        if step > 1 and cov.diagonal().max() > MOST_VARIANCE:
            break
        before = unexplained
        cov, unexplained = _shrink(cov, chosen.sum(), before)
        model = Autoregression.from_moments(mean, cov, series.dim)
        still = np.abs(cov - last_cov).max() < TOLERANCE * (1 - missing.max())
        tightening = (unexplained <= STILL_TIGHTENING * before).any()
        if not missing.any() or ((still or step >= steps) and not tightening):
            break
        model.condition(series)
        spread = series.band.covariance_sum(series.first, counted, lags, series.dim)
        chosen, last_cov = counted, cov
    return model


def _counted_rows(series: Series) -> Bools:
    """Those with a whole window. Outages say nothing about the model, and would only slow EM."""
    empty, lags = series.observed == 0, series.lags
    counted: Bools = ~empty & (rows_since(series.breaks | np.roll(empty, 1)) >= lags)
    return counted if counted.sum() > (~empty).sum() / 4 else series.depth == lags


def _start(series: Series, chosen: Bools) -> Floats:
    """Put a first guess in the gaps. Returns their covariance, summed over the chosen windows."""
    unknown = series.gap_counts(chosen)
    if series.lags:
        _shorten_lines(series)
        unknown[unknown < chosen.sum()] = 0  # A line is trusted, if the column has any reading.
    return np.diag(np.tile(unknown, series.lags + 1))


def _shorten_lines(series: Series) -> None:
    """EM would never forget a very long line, so that gives way to the same-row fit."""
    rows, line, distance = len(series.values), series.lines.value, series.lines.distance
    if distance.max(initial=0) > max(HARMLESS_SHARE * rows, HARMLESS_ROWS):
        independent = Series(series.values, series.breaks, lags=0)
        learn(independent).condition(independent)
        share = np.minimum(distance / LINE_ROWS, 1) ** 2
        series.estimates = line + share * (independent.estimates - line)


def _informative(values: Floats, counted: Bools, missing: Floats) -> Bools:
    """The rows to start EM from: those that hold the mostly missing columns, as far as they meet.

    From all rows, EM would take thousands of steps to forget its first guess at such a column.
    """
    chosen = counted
    for column in np.argsort(-missing, kind="stable")[: np.count_nonzero(missing > 0.5)]:
        known = counted & ~np.isnan(values[:, column])
        if (chosen & known).sum() > max(known.sum() / 2, 2):
            chosen = chosen & known
    return chosen


def _shrink(cov: Floats, count: int, unexplained: Floats) -> tuple[Floats, Floats]:
    """Add imaginary rows in which the columns are independent, so that few rows are enough.

    In them each column has only the share of its variance that the others leave `unexplained`,
    so an exact dependence stays exact. Returns the covariance and the updated shares.
    """
    size, dim = len(cov), len(unexplained)
    floor = LEAST_VARIANCE * np.eye(size)
    column = np.arange(size) % dim
    alone = np.where(column[:, None] == column, cov, 0) + floor
    alone += np.diag(cov.diagonal() < LEAST_VARIANCE)  # A column varies, if not in these rows.
    weight = IMAGINARY_ROWS * size / (IMAGINARY_ROWS * size + count)
    precision_alone = _last_precisions(alone, dim)
    for _ in range(3):
        shrunk = (1 - weight) * cov + weight * alone * unexplained[column] + floor
        unexplained = (precision_alone / _last_precisions(shrunk, dim)).clip(max=1)
    return shrunk, unexplained


def _last_precisions(cov: Floats, count: int) -> Floats:
    """The last entries on the diagonal of the inverse."""
    corner = np.linalg.cholesky(cov)[-count:, -count:]
    precisions: Floats = (dtrtri(corner, lower=True)[0] ** 2).sum(axis=0)
    return precisions
