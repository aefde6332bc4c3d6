"""Choosing the features: levels or changes, net of which switches, and with how many lags."""

import numpy as np

from covary.estimate.robust import Units
from covary.forms.gaps import zero_filled
from covary.kernels.windows import QUICK_SHARE
from covary.sensors import timeline
from covary.sensors.autocorrelation import effective_rows, is_serial, reverts_to_mean
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model.features import MOST_LAGS, Features
from covary.typing import Bools, Floats, Ints, frozen

_FEWEST_EFFECTIVE_ROWS = 10
_ENOUGH_EFFECTIVE_ROWS = 20
_AMPLE_EFFECTIVE_ROWS = 30
_MAJORITY = 0.7
_ROWS_PER_CELL = 2.5
_MOST_CELLS = 640
_MOST_SWITCHES = 16
_FEWEST_SWITCHINGS = 4
_CLEAR_JUMP = 3  # Times a column's usual change.
_NARROWEST_BAND = 2.5


def choose_features(sample: Sample, trusted: Bools) -> Features:
    """Take as many lags as the rows can support, and the changes of a column that wanders so
    slowly that they have not shown its range.
    """
    columns, step = sample.varying, timeline.sampling_step(sample.times)
    switches, effects = _switches(sample)
    series = sample.values[:, columns]
    if effects.any():
        series -= effects * sample.values[:, switches]
    series[~trusted] = np.nan
    units = Units.of(series)
    standardised = units.standardise(series)
    serial = is_serial(standardised)
    differenced, lags = np.zeros(len(columns), bool), 0
    if serial:
        changes = np.diff(series, axis=0, prepend=np.nan)
        changes[timeline.breaks(sample.times, step)] = np.nan
        differenced = _wandering(standardised)
        differenced &= ~sample.resting[columns] & ((np.abs(changes) > 0).sum(axis=0) > 1)
        series[:, differenced] = changes[:, differenced]
        cells = min(trusted.sum() / _ROWS_PER_CELL, _MOST_CELLS)
        lags = int(np.clip(cells // len(columns) - 1, 0, MOST_LAGS))
    centre = np.where(differenced, 0, units.centre)
    return Features(
        frozen(columns, np.int64),
        frozen(switches, np.int64),
        frozen(effects),
        frozen(differenced, bool),
        frozen(centre),
        frozen(1 / sample.spread(series - centre)),
        serial,
        lags,
        step,
    )


def learn_bands(features: Floats) -> tuple[Floats, Floats]:
    """Bands a standard deviation beyond the lowest and highest smoothed level; more for a slow
    feature, whose rows have shown less of what it may do. One that is all gaps gets none.
    """
    weights = QUICK_SHARE * (1 - QUICK_SHARE) ** np.arange(30)
    levels = np.array([np.convolve(column, weights) for column in zero_filled(features).T.copy()])
    with np.errstate(divide="ignore"):
        margin = 1 + (_AMPLE_EFFECTIVE_ROWS / effective_rows(features)) ** 2
    low = np.minimum(levels.min(axis=1) - margin, -_NARROWEST_BAND)
    high = np.maximum(levels.max(axis=1) + margin, _NARROWEST_BAND)
    return frozen(low), frozen(high)


def _wandering(series: Floats) -> Bools:
    """The columns with few effective rows. One random walk in twelve seems to have ten or more, so
    those with under twenty must also be shown to return to their mean.

    Where most columns wander, one that seems not to is likely a fluke, and so it needs thirty.
    """
    effective = effective_rows(series)
    wandering = effective < _FEWEST_EFFECTIVE_ROWS
    for j in np.flatnonzero(~wandering & (effective < _ENOUGH_EFFECTIVE_ROWS)):
        wandering[j] = not reverts_to_mean(series[:, j])
    return effective < _AMPLE_EFFECTIVE_ROWS if wandering.mean() > _MAJORITY else wandering


def _switches(sample: Sample) -> tuple[Ints, Floats]:
    """For each varying column, an on/off column that it jumps with (or else itself), and by how
    much for each unit of that one. A flow is then no surprise while its pump runs.
    """
    values, varying, on_off = sample.values, sample.varying, sample.on_off
    switches, effects = np.arange(values.shape[1]), np.zeros(values.shape[1])
    others = np.setdiff1d(varying, np.flatnonzero(on_off))
    if not (on_off.any() and len(others)):
        return switches[varying], effects[varying]

    changes = np.nan_to_num(np.diff(values, axis=0))
    usual = np.maximum(np.median(np.abs(changes[:, others]), axis=0), sample.noise[others])
    least_jump = _CLEAR_JUMP * usual
    switchings = np.count_nonzero(changes, axis=0) * on_off
    count = min((switchings >= _FEWEST_SWITCHINGS).sum(), _MOST_SWITCHES)
    for switch in np.argsort(-switchings)[:count]:
        at_switchings = changes[changes[:, switch] != 0]
        effect = np.median(at_switchings[:, others] / at_switchings[:, [switch]], axis=0)
        jump = np.abs(effect * at_switchings[0, switch])
        led = jump > least_jump
        switches[others[led]], effects[others[led]] = switch, effect[led]
        least_jump[led] = jump[led]
    return switches[varying], effects[varying]
