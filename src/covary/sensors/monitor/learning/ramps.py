"""A sensor that creeps away from the others for most of a table, which no robust fit can see."""

import numpy as np

from covary.estimate.robust import Units
from covary.sensors.monitor.learning.held_out import fit_rows, shrinkage_for, thinned
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model.drift import SPAN
from covary.sensors.monitor.model.gaps import residuals_given_rest
from covary.typing import Floats

_STRETCHES = 60
_FEWEST_STRETCHES = 20
_ONSETS = np.linspace(0, 0.7, 15)
_ALWAYS_KEPT = 0.2
_CLEAR_RISE = 8  # Times the scatter about the ramp.
# Of that scatter, over what the steps between stretches suggest. A random walk's is 2 or more.
_MOST_MEANDER = 1.4
_LEAST_EXPLAINED = 0.25


def without_ramp(sample: Sample) -> Sample:
    """Hide the later readings of the sensor, if any, that leaves the others along a steady ramp.
    It is then learnt as it was at first, and its drift is found like any other.
    """
    columns = sample.varying[~(sample.resting | sample.counters)[sample.varying]]
    length = max(len(sample.values) // _STRETCHES, SPAN)
    count = len(sample.values) // length
    if count < _FEWEST_STRETCHES or len(columns) < 2:
        return sample
    values = sample.values[: count * length, columns]
    rows = Units.of(values).standardise(values)
    floor = np.full(len(columns), 0.01 + shrinkage_for(len(rows), len(columns)))
    fit = fit_rows(rows[thinned(np.ones(len(rows), bool), len(columns))], floor)
    precision = fit.whitener @ fit.whitener.T
    residuals = residuals_given_rest(rows - fit.mean, precision) / np.sqrt(precision.diagonal())
    residuals = residuals.reshape(count, length, -1)
    levels = np.where(np.isnan(rows), fit.mean, rows).reshape(count, length, -1)

    onsets, rises = _ramps(np.median(residuals, axis=1))
    # Its own level must have moved, and from row to row it must go with the others.
    moved = _ramps(np.median(levels, axis=1))[1] * rises > 0
    left, whole = residuals.var(axis=1).mean(axis=0), levels.var(axis=1).mean(axis=0)
    clearness = np.where(moved & (left < (1 - _LEAST_EXPLAINED) * whole), np.abs(rises), 0)
    worst = clearness.argmax()
    first = int(max(onsets[worst], _ALWAYS_KEPT) * len(rows))
    if clearness[worst] < _CLEAR_RISE or np.isfinite(rows[:first, worst]).sum() < 2 * SPAN:
        return sample
    kept = sample.values.copy()
    kept[first:, columns[worst]] = np.nan
    return sample._replace(values=kept)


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
