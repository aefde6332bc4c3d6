"""What a precision matrix expects of a cell, given the other cells of its row."""

import math

import numpy as np

from covary.kernels.gaps import fill_gaps
from covary.typing import Floats


def filled(rows: Floats, mean: Floats, precision: Floats) -> Floats:
    """The rows less the mean, with expected values in the gaps."""
    centred = np.subtract(rows, mean, order="C")
    if math.isnan(centred.sum()):
        fill_gaps(centred, precision)
    return centred


def residuals_given_rest(centred: Floats, precision: Floats) -> Floats:
    """Each cell's residual given the other cells of its row, in its standard deviations."""
    pulls = filled(centred, np.zeros(len(precision)), precision) @ precision
    return np.asarray(pulls / np.sqrt(precision.diagonal()))
