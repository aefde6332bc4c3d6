"""Which sensors make a window surprising: set the worst aside, score the rest, and repeat.

A long table has thousands of events, so many windows are worked on at once. Shapes here are in
terms of n windows, d sensors, and a window's depth and width (depth times d).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covary.kernels.windows import surprise
from covary.sensors.monitor.checking.trackers import Peak
from covary.sensors.monitor.model import Model
from covary.typing import Bools, Floats, Ints

_MOST_PICKS = 4
_WORTH_NAMING = 0.25
_ENOUGH = 2 / 3
_NEARLY_ALL = 0.99
_STILL_CLEAR = 3  # Times the limit.
_BATCH_CELLS = 1 << 19


class Blame(NamedTuple):
    features: list[int]
    """Worst first. Empty when no few sensors account for the score."""
    share: float
    """Of the squared distance beyond the usual, what goes when these sensors are set aside."""
    lags: list[int]
    """For each of them, how many rows before the peak its level was most wrong."""
    errors: list[float]
    """By how much it was, in its own units."""


class _Rest(NamedTuple):
    """Windows without their gaps and the cells that have been set aside."""

    excess: Floats
    """(n,): the squared distance beyond the usual."""
    score: Floats
    parts: Floats
    """(n, d): how much of the squared distance would go with each sensor."""
    errors: Floats
    """(n, width): each cell that is set aside, less what the rest imply."""


def blame(model: Model, peaks: Sequence[Peak], limit: float) -> Iterator[Blame]:
    """The blame for each peak. Sensors that are nearly copies of each other are blamed together."""
    depth, width = model.detector.depth, len(model.detector.mean)
    groups = np.arange(model.features.dim)
    for copies in model.baseline.near_copies:
        groups[copies] = copies[0]
    windows = np.array([peak.window for peak in peaks])
    jumpers = np.array([peak.jumper for peak in peaks])
    most_aside = (
        np.isnan(windows).sum(axis=1).max() + depth * _MOST_PICKS * np.bincount(groups).max()
    )
    size = max(_BATCH_CELLS // (width * most_aside), 1)
    for first in range(0, len(peaks), size):
        batch = slice(first, first + size)
        picked, shares, errors = _search(model, windows[batch], jumpers[batch], groups, limit)
        yield from _ranked(model, picked, shares, errors)


def _search(
    model: Model, windows: Floats, jumpers: Ints, groups: Ints, limit: float
) -> tuple[Ints, Floats, Floats]:
    """(n, d): in which round, from 1, each blamed sensor was picked, and 0 for the others. Then
    each window's share, and its errors (n, depth, d).
    """
    gaps, dim, depth = np.isnan(windows), model.features.dim, model.detector.depth
    centred = np.where(gaps, 0, windows - model.detector.mean)
    rest = _without(model, centred, gaps)
    at_first = rest.excess.copy()
    picked, unsettled = np.zeros((len(windows), dim), np.int64), np.arange(len(windows))
    worst = np.where(jumpers < 0, rest.parts.argmax(axis=1), jumpers)
    for turn in range(1, min(_MOST_PICKS, max(dim // 2, 1)) + 1):
        picked[unsettled] += turn * ((groups == groups[worst, None]) & (picked[unsettled] == 0))
        aside = gaps[unsettled] | np.tile(picked[unsettled] > 0, depth)
        now = _without(model, centred[unsettled], aside)
        for whole, part in zip(rest, now, strict=True):
            whole[unsettled] = part
        more = (now.score > limit) & (now.parts.max(axis=1) > _WORTH_NAMING * now.excess)
        unsettled, worst = unsettled[more], now.parts.argmax(axis=1)[more]
        if not len(unsettled):
            break

    left = np.divide(rest.excess, at_first, out=np.zeros(len(windows)), where=at_first > 0)
    shares = np.clip(1 - left, 0, 1)
    # In a general upset, one broken relation can outweigh the rest and still not be the cause.
    needed = np.where(rest.score > _STILL_CLEAR * limit, _NEARLY_ALL, _ENOUGH)
    unexplained = (rest.score > limit) & (shares < needed)
    unexplained[unsettled] = True
    picked[unexplained], shares[unexplained] = 0, 0
    return picked, shares, np.where(gaps, np.nan, rest.errors).reshape(-1, depth, dim)


def _without(model: Model, centred: Floats, aside: Bools) -> _Rest:
    """Marginalise the cells that are `aside`, through their block of the precision."""
    dim, depth = model.features.dim, model.detector.depth
    precision, windows = model.detector.precision(depth), np.arange(len(centred))[:, None]
    # Each window's cells that are aside, padded to one length with others that count for nothing.
    cells = np.argsort(~aside, axis=1, kind="stable")[:, : aside.sum(axis=1).max()]
    real = aside[windows, cells][:, :, None]
    block = np.where(
        real & real.swapaxes(1, 2),
        precision[cells[:, :, None], cells[:, None]],
        np.eye(cells.shape[1]),
    )
    links = precision[cells] * real
    slopes = np.linalg.inv(block) @ links

    kept, errors = np.where(aside, 0, centred), centred.copy()
    implied = -(slopes @ kept[:, :, None])[:, :, 0]
    errors[windows, cells] -= implied
    pulls = np.where(aside, 0, kept @ precision + (implied[:, None] @ links)[:, 0])

    def parts_of(sets: Ints) -> Floats:
        """(n, len(sets)): how much of the squared distance would go with each set of cells."""
        lost = links[:, :, sets].transpose(0, 2, 3, 1) @ slopes[:, :, sets].transpose(0, 2, 1, 3)
        marginal = precision[sets[:, :, None], sets[:, None]] - lost
        gone = aside[:, sets, None] | aside[:, sets][:, :, None]
        own = pulls[:, sets, None]
        solved = np.linalg.solve(np.where(gone, np.eye(sets.shape[1]), marginal), own)
        return np.asarray((own * solved).sum(axis=(2, 3)))

    by_sensor = np.arange(depth * dim).reshape(depth, dim).T
    parts = parts_of(by_sensor)
    for copies in model.baseline.near_copies:  # Copies that err together hide each other.
        joint = parts_of(by_sensor[copies].reshape(1, -1))
        parts[:, copies] = np.maximum(joint - (len(copies) - 1) * depth * model.typical, 0)

    distances, counts = (kept * pulls).sum(axis=1), (~aside).sum(axis=1)
    each = zip(distances.tolist(), counts.tolist(), parts.max(axis=1).tolist(), strict=True)
    scores = np.array([surprise(*window, dim, depth, depth * dim) for window in each])
    return _Rest(distances - model.typical * counts, scores / model.typical, parts, errors)


def _ranked(model: Model, picked: Ints, shares: Floats, errors: Floats) -> list[Blame]:
    """The picked sensors that have a reading: by round, and within a round by size of error."""
    windows, features = ((picked > 0) & ~np.isnan(errors).all(axis=1)).nonzero()
    own = errors[windows, :, features]
    order = np.lexsort((-np.nansum(own**2, axis=1), picked[windows, features], windows))
    # The errors of a column's changes add up, from the oldest, to the error of its level.
    summed = np.nancumsum(own[:, ::-1], axis=1)[:, ::-1]
    levels = np.where(model.features.differenced[features, None], summed, own)
    lags = np.where(np.isnan(own), -1, np.abs(levels)).argmax(axis=1)
    worst = levels[np.arange(len(lags)), lags] / model.features.gain[features]

    blames = [Blame([], share, [], []) for share in shares.tolist()]
    entries = (each[order].tolist() for each in (windows, features, lags, worst))
    for window, feature, lag, error in zip(*entries, strict=True):
        blames[window].features.append(feature)
        blames[window].lags.append(lag)
        blames[window].errors.append(error)
    return blames
