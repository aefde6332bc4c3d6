"""How each column depends on its own past, and what is left once that is taken out."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from covary.estimate.robust import Units
from covary.forms.gaps import zero_filled
from covary.sensors import timeline
from covary.tables import Table, sources
from covary.tables.batches import ArrayBatch
from covary.typing import Bools, Floats

_LEAST_CORRELATION, _CLEAR_ERRORS = 0.25, 4
_MOST_SPECTRUM_ROWS = 4096
_TESTED_LAGS = 12
_PLAIN_CRITICAL = 25  # Passed by under 1% of random walks, as is the next.
_AUGMENTED_CRITICAL = -3.43
_SAMPLE_CELLS = 1 << 20
_FURTHEST = 10


def is_serial(values: Floats) -> bool:
    """Whether some column clearly depends on its value in the row before."""
    centred = _centred(values)
    seen, products, squares = centred != 0, centred[1:] * centred[:-1], centred * centred
    in_pairs = _dots(squares[1:], seen[:-1]) + _dots(squares[:-1], seen[1:])
    total = np.abs(np.ones(len(products)) @ products)
    # A few large neighbours can make any correlation, so its error is taken from the products.
    clear = total > _CLEAR_ERRORS * np.sqrt(_dots(products, products))
    return bool((clear & (2 * total > _LEAST_CORRELATION * in_pairs)).any())


def effective_rows(values: Floats) -> Floats:
    """n / (1 + 2 sum of autocorrelations up to the first non-positive one), for each column."""
    # Long series are averaged over runs first: that is quicker, and slow swings survive it.
    run = -(-len(values) // _MOST_SPECTRUM_ROWS)
    rows, centred = len(values) // run, _centred(values)
    means = np.ones(run) @ centred[: rows * run].reshape(rows, run, -1)
    spectrum = np.fft.rfft(np.ascontiguousarray(means.T), 1 << (2 * rows - 1).bit_length())
    sums = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, :rows]
    kept = np.logical_and.accumulate(sums > 0, axis=1)
    lengths = 2 * (sums * kept).sum(axis=1) / np.maximum(sums[:, 0], 1e-300) - 1
    return np.asarray(np.ones(len(values)) @ ~np.isnan(values) / run / np.maximum(lengths, 1))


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
        left = np.array([_unpredicted(series, joined) for series in rows.T.copy()]).T
        rows = Units.of(left).standardise(left)
    tamed = zero_filled(np.clip(rows, -100, 100))
    reach = _FURTHEST * np.maximum(np.sqrt(_dots(tamed, tamed) / len(tamed)), 1)
    return Table(sources.in_memory(ArrayBatch(np.clip(rows, -reach, reach), table.columns)))


def _unpredicted(series: Floats, joined: Bools) -> Floats:
    """Each value less what the two before it predict, where all three are seen and `joined`."""
    whole = joined & ~np.isnan(series[2:] + series[1:-1] + series[:-2])
    now = series[2:][whole]
    past = np.array([series[1:-1][whole], series[:-2][whole], np.ones(len(now))])
    errors = now - np.linalg.lstsq(past @ past.T, past @ now)[0] @ past
    left = np.full(len(series), np.nan)
    left[2:][whole] = errors.round(9)  # Or a counter's rounding errors would be its signal.
    return left


def _centred(values: Floats) -> Floats:
    """Less each column's mean, with zero in the gaps."""
    ones = np.ones(len(values))
    if not np.isnan(sums := ones @ values).any():
        return np.asarray(values - sums / len(values))
    mean = ones @ zero_filled(values) / np.maximum(ones @ ~np.isnan(values), 1)
    return zero_filled(values - mean)


def _dots(first: Floats, second: Floats | Bools) -> Floats:
    """The dot product of each column with its counterpart."""
    return np.asarray(np.einsum("ij,ij->j", first, second))
