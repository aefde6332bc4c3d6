"""Columns that mostly rest at one end of their range, as ink, counts and flags do.

Their variance is small because they seldom move, not because they move little. A Gaussian would
take any move for a wild event, and let it decide the class alone.
"""

import numpy as np

from covary.bayes.classifier.classes import Classes
from covary.tables import Block
from covary.typing import Floats
lazy from covary.kernels.classes import column_shapes

_GAUSSIAN_KURTOSIS = 3
_LEAST_MOVING = 1e-12


def widening(classes: Classes, weight: Floats, mean: Floats, variance: Floats) -> Floats:
    """A factor for each column's variance, given its weight, mean and variance over all classes.

    The factor is kurtosis / 3, but at most 1 / (the share of rows that are not at the busier end).
    That limit leaves a continuous column about as it is, however heavy its tails.
    """
    std = np.sqrt(np.where(variance > 0, variance, 1))

    def shapes(block: Block) -> Floats:
        return column_shapes(block.cells, classes.in_block(block)[1], mean, std)

    *_, at_high, at_low, fourth = classes.table.reduce(shapes, _merged)
    moving = np.maximum(1 - np.maximum(at_high, at_low) / weight, _LEAST_MOVING)
    return np.asarray(np.minimum(fourth / weight / _GAUSSIAN_KURTOSIS, 1 / moving))


def _merged(first: Floats, second: Floats) -> Floats:
    """Rows rest at an end of the whole only if their own part reaches that end."""
    ends = np.maximum(first[:2], second[:2])
    resting = first[2:4] * (first[:2] == ends) + second[2:4] * (second[:2] == ends)
    return np.vstack([ends, resting, first[4] + second[4]])
