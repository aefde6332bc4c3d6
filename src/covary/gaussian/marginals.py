"""What each column looks like alone, and each pair."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import erfinv, ndtri

from covary.errors import ParameterError
from covary.forms.base import Form
from covary.gaussian.arguments import numbers, require_count, require_level
from covary.typing import Floats


class Interval(NamedTuple):
    lower: Floats
    upper: Floats


def quantiles(mean: Floats, std: Floats, q: Any) -> Floats:
    levels = numbers(q, "quantile level")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ParameterError(f"the quantile level is {q}; it must lie between 0 and 1")
    return np.asarray(mean + np.where(std > 0, ndtri(levels)[..., None], 0.0) * std)


def central_interval(mean: Floats, std: Floats, level: float) -> Interval:
    require_level(level)
    reach = np.sqrt(2) * erfinv(level) * std
    return Interval(mean - reach, mean + reach)


def ellipse(mean: Floats, form: Form, level: float, points: int) -> Floats:
    """The closed curve that holds `level` of a two-column Gaussian."""
    require_level(level)
    require_count(points, "points", 1)
    if form.dim != 2:
        raise ParameterError(f"an ellipse shows two columns, not {form.dim}; name the two")
    angles = np.linspace(0, 2 * np.pi, points)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])[:, : form.rank]
    if form.rank == 2:
        return mean + form.color(circle * np.sqrt(-2 * np.log1p(-level)))
    # On a line, the ellipse is an interval, with one degree of freedom and not two.
    return mean + form.color(circle * central_interval(np.zeros(1), np.ones(1), level).upper)
