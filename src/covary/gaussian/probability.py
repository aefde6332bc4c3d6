"""The probability that a Gaussian falls in a box."""

import numpy as np

from covary.errors import LimitError, ParameterError
from covary.forms.base import Form
from covary.gaussian.lattice import MAX_COLUMNS, log_box
from covary.kernels.normal import FAR, log_intervals
from covary.kernels.rectangle import log_rectangles
from covary.progress import track
from covary.threads import thread_map
from covary.typing import Floats

_ROUNDING = 1e-14
_SLIVER = 1e-8
_CHUNK = 2048  # Rectangles for one task of the thread pool.


def log_box_probability(
    form: Form, lower: Floats, upper: Floats, *, tolerance: float = 1e-5
) -> tuple[Floats, Floats]:
    """log P(lower <= X <= upper) for each row of centred bounds, and the error of that log.

    `tolerance` bounds the absolute error of the probability. The relative error is under 0.5%.
    """
    if not 1e-10 <= tolerance < np.inf:
        raise ParameterError(f"tolerance is {tolerance!r}; give 1e-10 or more")
    deviation = np.sqrt(form.diagonal())
    varies = deviation > 0
    possible = np.where(varies, lower < upper, (lower <= 0) & (upper >= 0)).all(axis=1)
    bounded = varies & ((lower > -np.inf) | (upper < np.inf))
    columns = np.flatnonzero(bounded.any(axis=0))
    log_p, error = np.where(possible, 0.0, -np.inf), np.zeros(len(lower))
    if not len(columns) or not possible.any():
        return log_p, error

    if len(columns) > 2 and len(lower) > 1 and not form.independent:
        # Each row has its own bounded columns, order and tilt.
        for row in track(np.flatnonzero(possible), "Integrating", int(possible.sum())):
            box = lower[row, None], upper[row, None]
            (log_p[row],), (error[row],) = log_box_probability(form, *box, tolerance=tolerance)
        return log_p, error

    with np.errstate(over="ignore"):
        lower, upper = (
            np.clip(np.divide(bound[:, columns], deviation[columns], order="C"), -FAR, FAR)
            for bound in (lower, upper)
        )
    if form.independent or len(columns) == 1:
        found = _intervals(lower, upper).sum(axis=1)
    elif len(columns) > MAX_COLUMNS:
        raise LimitError(
            f"the box bounds {len(columns):,} dependent columns, and the limit is "
            f"{MAX_COLUMNS:,}; leave some unbounded"
        )
    else:
        marginal = form if len(columns) == form.dim else form.take(columns)
        root = marginal.root() / deviation[columns, None]
        if marginal.rank == 1:
            found = _on_a_line(np.sign(root @ root[0]), lower, upper)
        elif len(columns) == 2:
            found = _rectangles(root, lower, upper)
        elif (lower >= upper).any():  # Both bounds were beyond FAR.
            found = np.array([-np.inf])
        else:
            # Across a sliver the tails would cancel, but a density is constant: so widen it.
            width = (upper - lower)[0]
            extra = np.maximum(_SLIVER - width, 0) * (marginal.rank == len(columns))
            log_p[0], error[0] = log_box(
                root, lower[0] - extra / 2, upper[0] + extra / 2, tolerance
            )
            found = log_p - np.log1p(extra / width).sum()
    log_p = np.where(possible, np.minimum(found, 0), -np.inf)
    return log_p, error + np.where(log_p > -np.inf, _ROUNDING * (1 - log_p), 0)


def _intervals(lower: Floats, upper: Floats) -> Floats:
    log_p = np.empty(lower.shape)
    log_intervals(lower.ravel(), upper.ravel(), log_p.ravel())
    return log_p


def _oriented(signs: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The bounds on the columns after multiplying each by its sign."""
    return np.where(signs < 0, -upper, lower), np.where(signs < 0, -lower, upper)


def _on_a_line(signs: Floats, lower: Floats, upper: Floats) -> Floats:
    lower, upper = _oriented(signs, lower, upper)
    return _intervals(lower.max(axis=1), upper.min(axis=1))


def _rectangles(root: Floats, lower: Floats, upper: Floats) -> Floats:
    rho = float(root[0] @ root[1])
    spread = float(np.linalg.norm(root[1] - rho * root[0]))  # sqrt(1 - rho^2) would cancel.
    lower, upper = _oriented(np.array([1, rho]), lower, upper)

    def some(start: int) -> Floats:
        rows = slice(start, start + _CHUNK)
        return log_rectangles(lower[rows], upper[rows], abs(rho), spread)

    return np.concatenate(list(thread_map(some, range(0, len(lower), _CHUNK))))
