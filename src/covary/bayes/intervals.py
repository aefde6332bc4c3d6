"""Central intervals, which leave out the same probability on each side."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from covary.display import Rows
from covary.gaussian.arguments import require_level
from covary.gaussian.marginals import Interval


def tails_of(level: float) -> tuple[float, float]:
    """The probabilities below the two ends of an interval that holds `level`."""
    require_level(level)
    return (1 - level) / 2, (1 + level) / 2


def student_interval(centre: Any, scale: Any, dof: float, level: float) -> Interval:
    """centre +- t(dof) scale, which is the normal interval if `dof` is infinite."""
    reach = -float(stdtrit(dof, tails_of(level)[0])) * scale
    return Interval(centre - reach, centre + reach)


def interval_columns(model: Any) -> Rows:
    """The last two columns of a model's printed table."""
    lower, upper = map(np.atleast_1d, model.interval(0.95))
    return {"2.5%": lower, "97.5%": upper}
