"""What a precision matrix expects of a cell, given the other cells of its row."""

import math

import numpy as np

from covary.kernels.gaps import fill_gaps
from covary.typing import Floats, frozen, read_only

_NONE = np.empty((0, 0))
_NO_WEIGHTS = frozen([])


def filled(rows: Floats, mean: Floats, precision: Floats, spread: Floats = _NONE) -> Floats:
    """The rows less the mean, with expected values in the gaps, whose summed covariance is put in
    `spread`.
    """
    if not math.isnan(rows.sum()):
        return np.subtract(rows, mean, order="C")
    weights = read_only(np.ones(len(rows))) if spread.size else _NO_WEIGHTS
    centred = np.empty(rows.shape)
    logdets, counts = np.empty(len(rows)), np.empty(len(rows), np.int64)
    inputs = read_only(rows), read_only(mean), read_only(precision), weights
    fill_gaps(*inputs, centred, logdets, counts, spread, _NONE)
    if spread.size:
        spread += np.tril(spread, -1).T
    return centred


def residuals_given_rest(centred: Floats, precision: Floats) -> Floats:
    """Each cell's residual given the other cells of its row, in its standard deviations."""
    pulls = filled(centred, np.zeros(len(precision)), precision) @ precision
    return np.asarray(pulls / np.sqrt(precision.diagonal()))
