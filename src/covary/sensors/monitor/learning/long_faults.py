"""Faults that fill too much of a table for a robust fit to leave them out.

Such a fault is known by its shape in time: a sensor leaves a steady level along a ramp, or steps
away from it for one long spell. Those readings are hidden from the learning, so that the sensor is
learnt as it otherwise is, and the fault is found like any other.
"""

import numpy as np

from covary.estimate.robust import Units
from covary.sensors.monitor.learning.held_out import fit_rows, shrinkage_for, thinned
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model.drift import SPAN
from covary.sensors.monitor.model.residuals import residuals_given_rest
from covary.typing import Bools, Floats

_STRETCHES = 60
_FEWEST_ROWS = 4 * _STRETCHES

_FEWEST_RAMP_ROWS = 20 * SPAN
_ONSETS = np.linspace(0, 0.7, 15)
_ALWAYS_KEPT = 0.2
_CLEAR_RISE = 8  # Times the scatter about the ramp.
# Of that scatter, over what the changes between stretches suggest. A random walk's is 2 or more.
_MOST_MEANDER = 1.4
_LEAST_EXPLAINED = 0.25

_SHORTEST_SPELL, _LONGEST_SPELL, _MOST_STEPPED_ROWS = 0.15, 0.5, 0.75  # Shares of the rows.
_CLEAR_STEP = 5  # Times the scatter outside the spell.
_LARGE_SHIFT = 2  # In standard deviations.
_EDGE = 3  # The stretches that a step may take.
_ABRUPT = 4.5  # Times the usual change over that many.


def in_long_faults(sample: Sample) -> Bools:
    """Which of the sample's cells to hide."""
    hidden = np.zeros(sample.values.shape, bool)
    mostly_silent = np.isnan(sample.values).mean(axis=0) > 0.5
    columns = sample.varying[~(sample.counters | sample.on_off | mostly_silent)[sample.varying]]
    if len(sample.values) < _FEWEST_ROWS or len(columns) < 2:
        return hidden
    levels, residuals = _levels_and_residuals(sample.values[:, columns])
    faulty = _in_steps(levels, residuals)
    # Where steps come at all times, as splits do in share prices, they are the table's nature.
    if not 0 < faulty.any(axis=1).mean() <= _MOST_STEPPED_ROWS:
        faulty = _in_ramp(levels, residuals, sample.resting[columns])
    hidden[:, columns] = faulty
    enough_left = (~hidden & ~np.isnan(sample.values)).sum(axis=0) >= 2 * SPAN
    return np.asarray(hidden & enough_left)


def _levels_and_residuals(values: Floats) -> tuple[Floats, Floats]:
    """The standardised values with their gaps filled, and each less what the others imply."""
    rows = Units.of(values).standardise(values)
    floor = np.full(rows.shape[1], 0.01 + shrinkage_for(*rows.shape))
    fit = fit_rows(rows[thinned(np.ones(len(rows), bool), rows.shape[1])], floor)
    precision = fit.whitener @ fit.whitener.T
    residuals = residuals_given_rest(rows - fit.mean, precision) / np.sqrt(precision.diagonal())
    return np.where(np.isnan(rows), fit.mean, rows), residuals


def _stretches(rows: Floats, shortest: int = 1) -> Floats:
    """(stretches, length, d). A few rows at the end may be left over."""
    length = max(len(rows) // _STRETCHES, shortest)
    return rows[: len(rows) // length * length].reshape(-1, length, rows.shape[1])


def _in_ramp(levels: Floats, residuals: Floats, resting: Bools) -> Bools:
    """The cells in which the one sensor that most clearly ramps away from the others does so."""
    faulty = np.zeros(levels.shape, bool)
    if len(levels) < _FEWEST_RAMP_ROWS:
        return faulty
    levels, residuals = _stretches(levels, SPAN), _stretches(residuals, SPAN)
    onsets, rises = _ramps(np.median(residuals, axis=1))
    # Its own level must have moved, and from row to row it must go with the others.
    moved = _ramps(np.median(levels, axis=1))[1] * rises > 0
    left, whole = residuals.var(axis=1).mean(axis=0), levels.var(axis=1).mean(axis=0)
    clearness = np.abs(rises) * (moved & ~resting & (left < (1 - _LEAST_EXPLAINED) * whole))
    worst = clearness.argmax()
    first = int(max(onsets[worst], _ALWAYS_KEPT) * len(faulty))
    faulty[first:, worst] = clearness[worst] > _CLEAR_RISE
    return faulty


def _ramps(series: Floats) -> tuple[Floats, Floats]:
    """Fit each column with a level that turns into a slope. Returns where it turns, as a share of
    the rows; and its rise over the scatter about it, or 0 if the column meanders.
    """
    ramps = np.maximum(np.linspace(0, 1, len(series)) - _ONSETS[:, None], 0)
    ramps /= ramps[:, -1:]
    ramps -= ramps.mean(axis=1, keepdims=True)
    centred = series - series.mean(axis=0)
    rises = ramps @ centred / (ramps**2).sum(axis=1, keepdims=True)
    scatters = (centred - ramps[:, :, None] * rises[:, None]).std(axis=1)
    best = scatters.argmin(axis=0), np.arange(series.shape[1])
    steady = scatters[best] < _MOST_MEANDER * np.diff(series, axis=0).std(axis=0) / np.sqrt(2)
    return _ONSETS[best[0]], np.where(steady, rises[best] / (scatters[best] + 1e-9), 0)


def _in_steps(levels: Floats, residuals: Floats) -> Bools:
    """The cells in which a few sensors have stepped away, by themselves or from the rest.

    If most of them do, it is another mode of the process, such as a working day.
    """
    spells, clearness = _steps(levels)
    if clearness.max() > _CLEAR_STEP:
        spell = spells[:, clearness.argmax()]
        shifts = np.abs(levels[spell].mean(axis=0) - levels[~spell].mean(axis=0))
        stepped = clearness > _CLEAR_STEP
        shifted = stepped | (shifts > _LARGE_SHIFT * levels[~spell].std(axis=0))
        return np.asarray(spells & stepped & (shifted.mean() <= 0.5))
    # One sensor's step shows in the residuals of all, and most clearly in its own.
    spells, clearness = _steps(residuals)
    return np.asarray(spells & (clearness > _CLEAR_STEP) & (clearness == clearness.max()))


def _steps(rows: Floats) -> tuple[Bools, Floats]:
    """Fit each column with one level inside a spell and another outside it. Returns the spells,
    with a stretch to spare at each end; and each step over the scatter outside, or 0 if it has no
    abrupt end, or the column does not otherwise vary.
    """
    series = _stretches(rows).mean(axis=1)
    inside, spells = _best_spells(series)
    # Medians, so that neither a spike nor a rainy season is taken for a step.
    medians = np.median(_stretches(rows), axis=1)
    during = np.nanmedian(np.where(inside, medians, np.nan), axis=0)
    steps = np.abs(during - np.nanmedian(np.where(spells, np.nan, medians), axis=0))
    scatters = series.std(axis=0, where=~spells)
    changes = np.abs(series[_EDGE:] - series[:-_EDGE])
    outside = ~spells[_EDGE:] & ~spells[:-_EDGE]
    leaps = changes.max(axis=0, where=inside[_EDGE:] != inside[:-_EDGE], initial=0)
    abrupt = leaps > _ABRUPT * np.sqrt(np.mean(changes**2, axis=0, where=outside))
    varies = scatters > 1e-6 * steps
    clearness = np.divide(steps, scatters, out=np.zeros_like(steps), where=abrupt & varies)
    stretch_of_row = np.minimum(np.arange(len(rows)) // (len(rows) // _STRETCHES), len(series) - 1)
    return spells[stretch_of_row], clearness


def _best_spells(series: Floats) -> tuple[Bools, Bools]:
    """For each column, the spell that a level of its own fits best; and that, widened by one."""
    count, turns = len(series), np.arange(len(series))[:, None]
    starts, stops = np.triu_indices(count + 1, int(_SHORTEST_SPELL * count))
    starts, stops = (ends[stops - starts < _LONGEST_SPELL * count] for ends in (starts, stops))
    sums = np.pad(np.cumsum(series - series.mean(axis=0), axis=0), ((1, 0), (0, 0)))
    lengths = (stops - starts)[:, None]
    best = ((sums[stops] - sums[starts]) ** 2 / (lengths * (count - lengths))).argmax(axis=0)
    start, stop = starts[best], stops[best]
    return (start <= turns) & (turns < stop), (start - 1 <= turns) & (turns <= stop)
