"""What the models here share: checks, intervals, merging and random numbers."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import stdtrit

from covary.display import Rows
from covary.gaussian.arguments import generator, require_count, require_level
from covary.gaussian.marginals import Interval
from covary.typing import Seed


def is_size(value: object) -> bool:
    """Whether it is a finite number, and not negative."""
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def tails_of(level: float) -> tuple[float, float]:
    """The quantiles that bound a central interval."""
    require_level(level)
    return (1 - level) / 2, (1 + level) / 2


def student_interval(centre: Any, scale: Any, dof: float, level: float) -> Interval:
    reach = -float(stdtrit(dof, tails_of(level)[0])) * scale
    return Interval(centre - reach, centre + reach)


def with_interval(columns: Rows, model: Any) -> Rows:
    lower, upper = map(np.atleast_1d, model.interval(0.95))
    return {**columns, "2.5%": lower, "97.5%": upper}


def merged(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    """Summaries by group: those of a group that both have are added."""
    return first | {key: first[key] + own if key in first else own for key, own in second.items()}


def generator_for(n: int, seed: Seed) -> np.random.Generator:
    require_count(n, "n", 0)
    return generator(seed)
