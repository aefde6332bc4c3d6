"""Which rows to learn from, when faults are among them."""

import numpy as np

from covary.estimate.robust import Units, concentrate
from covary.sensors import timeline
from covary.sensors.autocorrelation import is_serial
from covary.sensors.monitor.learning.held_out import cross_validate, fit_rows, thinned
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model.calibration import USUAL_RATE, Bulk
from covary.sensors.monitor.model.drift import SPAN
from covary.sensors.monitor.model.features import Windows
from covary.sensors.monitor.model.residuals import residuals_given_rest
from covary.typing import Bools, Floats

_TRUSTED_SHARE = 0.75
_SHORTEST_SPELL = 6
_FEWEST_SPELLS, _FEWEST_SHARED_SPELLS = 6, 3
_FAR_LEVEL = 3  # Median absolute deviations, which is two standard ones.
_STRETCHES = 60
_SKEWED_SHARE = 1 / 3
_SHORT_TAIL = 2  # A Gaussian's 5% point is 2.44 times as far from the median as its quartile.
_FAR_MEDIAN = 9  # Median absolute deviations, which is six standard ones.


def steady_rows(sample: Sample) -> tuple[Bools, Bools]:
    """The rows whose levels are near the robust fit, or far from it in a way that keeps recurring;
    and the rows over which some sensor is lastingly biased.
    """
    values = _active(sample)
    steady, biased = np.ones(len(values), bool), np.zeros(len(values), bool)
    known = ~np.isnan(values).all(axis=1)
    rows = Units.of(values).standardise(values[known])
    distances = _distances(rows)
    best = distances[distances <= np.quantile(distances, _TRUSTED_SHARE)]
    near = distances <= Bulk.of(best, heavy=False).fence(USUAL_RATE)
    if is_serial(rows[near]):
        biased[known] = _biased(rows, near)
        near = (near | _recurring(rows, near)) & ~biased[known]
    steady[known] = near
    return steady, biased


def within_fence(scores: Floats, trusted: Bools, heavy: bool) -> Bools:
    """The rows whose scores are not far beyond those of the trusted ones."""
    for _ in range(3):
        trusted = scores <= Bulk.of(scores[trusted], heavy).fence(USUAL_RATE)
    return trusted


def are_skewed(sample: Sample) -> bool:
    """Whether a good share of the columns lean to one side, as concentrations and prices do.

    Faults also lengthen one tail, but only skew shortens the other.
    """
    values = _active(sample)
    quantiles = np.nanquantile(values, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    far_below, below, _, above, far_above = np.abs(quantiles - quantiles[2])
    leaning = np.abs(above - below) > (0.1 + 2 / np.sqrt(len(values))) * (above + below)
    short = np.where(
        above > below, far_below < _SHORT_TAIL * below, far_above < _SHORT_TAIL * above
    )
    return bool(np.mean(leaning & short) >= _SKEWED_SHARE)


def _active(sample: Sample) -> Floats:
    """The varying columns but those at rest, which the robust fit would make constant."""
    return sample.values[:, np.setdiff1d(sample.varying, np.flatnonzero(sample.resting))]


def _distances(rows: Floats) -> Floats:
    size, dim = int(np.ceil(_TRUSTED_SHARE * len(rows))), rows.shape[1]
    # With few rows for the columns, the rows that the fit leaves out look odd for that alone.
    if size >= 5 * dim + 10 and dim <= 100:
        return concentrate(rows, size).distances
    return np.asarray(np.nanmean(rows**2, axis=1) + np.nanmax(rows**2, axis=1) / 10)


def _biased(rows: Floats, near: Bools) -> Bools:
    """The long stretches over which a sensor keeps far off what the others imply.

    Row by row, such a bias can hide in heavy tails. The medians of stretches have light ones.
    """
    length, dim = max(len(rows) // _STRETCHES, SPAN), rows.shape[1]
    if (count := len(rows) // length) < _STRETCHES // 3:
        return np.zeros_like(near)
    fit = fit_rows(rows[thinned(near, dim)], np.full(dim, 0.01))
    pulls = residuals_given_rest(rows - fit.mean, fit.whitener @ fit.whitener.T)
    medians = np.median(pulls[: count * length].reshape(count, length, dim), axis=1)
    far = np.abs(Units.of(medians).standardise(medians)) > _FAR_MEDIAN
    twice = (far[1:] & far[:-1]).any(axis=1)
    biased = np.convolve(twice, [1, 1]) > 0
    if biased.mean() > 1 - _TRUSTED_SHARE:
        return np.zeros_like(near)
    return np.pad(biased.repeat(length), (0, len(rows) - count * length), "edge")


def _recurring(rows: Floats, near: Bools) -> Bools:
    """The rows that the rest of the table makes ordinary, as it does working hours or smog.

    A fault belongs to one stretch of time, so it stays far from a fit that leaves out its block.
    Spells that move most of the sensors, as the days of one week do, need not recur as often.
    """
    lengths = timeline.run_lengths(near)
    lasting = ~near & np.repeat(lengths >= _SHORTEST_SPELL, lengths)
    spells = np.count_nonzero(lasting[1:] & ~lasting[:-1])
    if spells < _FEWEST_SHARED_SPELLS or (spells < _FEWEST_SPELLS and not _shared(rows, lasting)):
        return near
    dim, counts = rows.shape[1], (~np.isnan(rows)).sum(axis=1)
    windows = Windows(rows, np.ones_like(counts), counts)
    scores = cross_validate(windows, near | lasting, np.zeros(dim), dim, cut_at=near)[1]
    return within_fence(scores, near | lasting, heavy=True)


def _shared(rows: Floats, spells: Bools) -> bool:
    """Whether most of the standardised columns are far out during the spells."""
    return bool(np.mean(np.abs(rows[spells]) > _FAR_LEVEL) > 0.5)
