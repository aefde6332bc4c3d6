"""How each column depends on its own past, and what is left once that is taken out."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from covary.estimate.robust import Units
from covary.sensors import timeline
from covary.tables import Table, sources
from covary.tables.batches import ArrayBatch
from covary.typing import Floats

_MOST_SPECTRUM_ROWS = 4096
_TESTED_LAGS = 12
_PLAIN_CRITICAL = 25  # Passed by under 1% of random walks, as is the next.
_AUGMENTED_CRITICAL = -3.43
_SAMPLE_CELLS = 1 << 20
_FURTHEST = 10


def is_serial(values: Floats) -> bool:
    """Whether some column clearly depends on its value in the row before."""
    centred = _centred(values)
    pairs = (centred[1:] != 0) & (centred[:-1] != 0)
    products, squares = centred[1:] * centred[:-1], centred[1:] ** 2 + centred[:-1] ** 2
    correlation = 2 * products.sum(axis=0) / np.maximum((squares * pairs).sum(axis=0), 1e-300)
    # A few large neighbours can make any correlation, so its error is taken from the products.
    error = np.sqrt((products**2).sum(axis=0))
    return bool(((np.abs(correlation) > 0.25) & (np.abs(products.sum(axis=0)) > 4 * error)).any())


def effective_rows(values: Floats) -> Floats:
    """n / (1 + 2 sum of autocorrelations up to the first non-positive one), for each column."""
    # Long series are averaged over runs first: that is quicker, and slow swings survive it.
    run = -(-len(values) // _MOST_SPECTRUM_ROWS)
    rows, centred = len(values) // run, _centred(values)
    means = centred[: rows * run].reshape(rows, run, -1).mean(axis=1)
    spectrum = np.fft.rfft(np.ascontiguousarray(means.T), 1 << (2 * rows - 1).bit_length())
    sums = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, :rows]
    kept = np.logical_and.accumulate(sums > 0, axis=1)
    lengths = 2 * (sums * kept).sum(axis=1) / np.maximum(sums[:, 0], 1e-300) - 1
    return np.asarray((~np.isnan(values)).sum(axis=0) / run / np.maximum(lengths, 1))


def reverts_to_mean(series: Floats) -> bool:
    """Whether either Dickey-Fuller test, of n (1 - correlation) or the augmented one, rules out a
    random walk.
    """
    series = series[~np.isnan(series)]
    if (np.diff(series) ** 2).sum() > 2 * _PLAIN_CRITICAL * series.var():
        return True
    if len(series) < 4 * _TESTED_LAGS:
        return False
    changes = sliding_window_view(np.diff(series), _TESTED_LAGS + 1)
    level = series[_TESTED_LAGS:-1] - series.mean()
    terms = np.column_stack([level, changes[:, :-1], np.ones(len(level))])
    inverse = np.linalg.pinv(terms.T @ terms)
    slopes = inverse @ (changes[:, -1] @ terms)
    error = np.sqrt(inverse[0, 0] * np.mean((changes[:, -1] - terms @ slopes) ** 2))
    return bool(slopes[0] < _AUGMENTED_CRITICAL * error)


def residuals(table: Table) -> Table:
    """The AR(2) residuals of a bounded sample, in typical deviations, or the standardised rows if
    they are independent. Series that only share slow swings look related; their residuals do not.

    Residuals are clipped, so that a few faults cannot decide a correlation.
    """
    table, _ = timeline.in_time_order(table)
    values, times = timeline.stretches(table, max(_SAMPLE_CELLS // table.dim, 10 * table.dim))
    rows = Units.of(values).standardise(values)
    if is_serial(rows):
        broken = timeline.breaks(times, timeline.sampling_step(times))
        joined = ~broken[2:] & ~broken[1:-1]
        for column in rows.T:
            lagged = np.column_stack([column[2:], column[1:-1], column[:-2], np.ones(len(joined))])
            whole = joined & ~np.isnan(lagged).any(axis=1)
            now, past = lagged[whole, 0], lagged[whole, 1:]
            column[:] = np.nan
            left = now - past @ np.linalg.lstsq(past.T @ past, past.T @ now)[0]
            column[2:][whole] = left.round(9)  # Or a counter's rounding errors would be its signal.
        rows = Units.of(rows).standardise(rows)
    reach = _FURTHEST * np.maximum(np.sqrt(np.nan_to_num(np.clip(rows, -100, 100) ** 2).mean(0)), 1)
    return Table(sources.in_memory(ArrayBatch(np.clip(rows, -reach, reach), table.columns)))


def _centred(values: Floats) -> Floats:
    """Less each column's mean, with zero in the gaps."""
    seen = ~np.isnan(values)
    mean = np.where(seen, values, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.where(seen, values - mean, 0)
