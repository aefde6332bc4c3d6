"""From the limits that a user gives to the boxes whose probabilities are wanted."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from covary.errors import DataError
from covary.gaussian.arguments import numbers, positions_of
from covary.tables import rows_for
from covary.typing import Data, Floats, Name
lazy from covary.gaussian.model import Gaussian
lazy from covary.gaussian.probability import log_box_probability


def log_probability(
    gaussian: Gaussian, lower: Data, upper: Data, tolerance: float
) -> tuple[Any, Any]:
    """The log probability of each box, and its estimated error. None leaves a side open."""
    low, one_low = _limits(lower, gaussian.columns, -np.inf)
    high, one_high = _limits(upper, gaussian.columns, np.inf)
    if len(low) != len(high) and not (one_low or one_high):
        raise DataError(f"there are {len(low)} rows of lower limits but {len(high)} of upper")
    centred = np.empty((2, len(high if one_low else low), gaussian.dim))
    with np.errstate(over="ignore"):  # Such a limit is as good as infinite.
        np.subtract(low, gaussian.mean, out=centred[0])
        np.subtract(high, gaussian.mean, out=centred[1])
    logs, errors = log_box_probability(gaussian.form, *centred, tolerance=tolerance)
    return (float(logs[0]), float(errors[0])) if one_low and one_high else (logs, errors)


def _limits(limits: Data, columns: Sequence[Name], default: float) -> tuple[Floats, bool]:
    """One side of each box, and whether it was given as one row."""
    shape, single = (1, len(columns)), True
    if limits is None:
        return np.full(shape, default), single
    plain = type(limits) is np.ndarray and limits.dtype == float and limits.ndim in (1, 2)
    if plain and limits.shape[-1] == len(columns):
        values, single = np.atleast_2d(limits), limits.ndim == 1
    elif isinstance(limits, Real):
        values = np.full(shape, numbers(limits, "limit"))
    elif isinstance(limits, dict) and all(np.ndim(limit) == 0 for limit in limits.values()):
        values = np.full(shape, default)
        values[0, positions_of(limits, columns)] = numbers(list(limits.values()), "limit")
    else:
        table, single = rows_for(limits, columns)
        values = table.to_numpy()
    if np.isnan(values).any():
        name = columns[int(np.isnan(values).any(axis=0).argmax())]
        raise DataError(f"a limit of column {name!r} is NaN; use infinity to leave a side open")
    return values, single
