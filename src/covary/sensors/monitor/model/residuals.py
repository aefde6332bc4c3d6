"""What a precision matrix expects of a cell, given the other cells of its row."""

import numpy as np

from covary.forms.gaps import filled_by_precision
from covary.typing import Floats


def residuals_given_rest(centred: Floats, precision: Floats) -> Floats:
    """Each cell's residual given the other cells of its row, in its standard deviations."""
    pulls = filled_by_precision(centred, np.zeros(len(precision)), precision) @ precision
    return np.asarray(pulls / np.sqrt(precision.diagonal()))
