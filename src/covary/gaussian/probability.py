"""The probability that a Gaussian falls in a box."""

from numbers import Real

import numpy as np

from covary.errors import LimitError, ParameterError
from covary.forms.base import Form
from covary.gaussian.lattice import MAX_COLUMNS, log_box
from covary.kernels.normal import FAR, log_intervals
from covary.kernels.rectangle import log_rectangles
from covary.progress import track
from covary.threads import thread_map
from covary.typing import Floats, Ints

_ROUNDING = 1e-14
_SLIVER = 1e-8
_NEARLY_CERTAIN = -1e-3  # Above this log, a probability has lost three digits of its complement.
_BOXES_A_TASK, _INTERVALS_A_TASK = 2048, 32_768


def log_box_probability(
    form: Form, lower: Floats, upper: Floats, *, tolerance: float = 1e-5
) -> tuple[Floats, Floats]:
    """log P(lower <= X <= upper) for each row of centred bounds, and the error of that log.

    `tolerance` bounds the absolute error of the probability. The relative error is under 0.5%.
    """
    if not (isinstance(tolerance, Real) and 1e-10 <= float(tolerance) < np.inf):
        raise ParameterError(f"tolerance is {tolerance!r}; give 1e-10 or more")
    if len(lower) <= 1:
        return _boxes(form, lower, upper, tolerance)
    # Past two dependent columns, each box has its own order and tilt.
    one_by_one = form.dim > 2 and not form.independent and len(_bounded(form, lower, upper)) > 2
    size = 1 if one_by_one else _BOXES_A_TASK if form.dim > 1 else _INTERVALS_A_TASK
    pieces = [slice(start, start + size) for start in range(0, len(lower), size)]
    found = thread_map(lambda rows: _boxes(form, lower[rows], upper[rows], tolerance), pieces)
    log_p, errors = zip(*track(found, "Integrating", len(pieces)), strict=True)
    return np.concatenate(log_p), np.concatenate(errors)


def _bounded(form: Form, lower: Floats, upper: Floats) -> Ints:
    """The columns that vary, and that some box has a bound on."""
    limited = ((lower > -np.inf) | (upper < np.inf)).any(axis=0)
    return np.flatnonzero(limited & (form.diagonal() > 0))


def _boxes(form: Form, lower: Floats, upper: Floats, tolerance: float) -> tuple[Floats, Floats]:
    deviation, columns = np.sqrt(form.diagonal()), _bounded(form, lower, upper)
    possible = np.where(deviation > 0, lower < upper, (lower <= 0) & (upper >= 0)).all(axis=1)
    error = np.zeros(len(lower))
    if not len(columns) or not possible.any():
        return np.where(possible, 0.0, -np.inf), error
    with np.errstate(over="ignore"):
        lower, upper = (
            np.clip(np.divide(bound[:, columns], deviation[columns], order="C"), -FAR, FAR)
            for bound in (lower, upper)
        )
    if form.independent or len(columns) == 1:
        found = _intervals(lower, upper).sum(axis=1)
    else:
        found, error[:] = _dependent(form, columns, deviation[columns], lower, upper, tolerance)
    log_p = np.where(possible, np.minimum(found, 0), -np.inf)
    return log_p, error + np.where(log_p > -np.inf, _ROUNDING * (1 - log_p), 0)


def _dependent(
    form: Form, columns: Ints, deviation: Floats, lower: Floats, upper: Floats, tolerance: float
) -> tuple[Floats | float, float]:
    """For standardised bounds on these columns. Past two of them, there is only one box."""
    if len(columns) > MAX_COLUMNS:
        raise LimitError(
            f"the box bounds {len(columns):,} dependent columns, and the limit is "
            f"{MAX_COLUMNS:,}; leave some unbounded"
        )
    marginal = form if len(columns) == form.dim else form.take(columns)
    root = marginal.root() / deviation[:, None]
    if marginal.rank == 1:
        return _on_a_line(np.sign(root @ root[0]), lower, upper), 0.0
    if len(columns) == 2:
        return _in_a_plane(root, lower, upper), 0.0
    width = upper[0] - lower[0]
    if width.min() <= 0:  # Both bounds were beyond FAR.
        return -np.inf, 0.0
    # Across a sliver the tails would cancel, but a density is constant: so widen it.
    full_rank = marginal.rank == len(columns)
    extra = np.maximum(_SLIVER - width, 0) if full_rank else np.zeros(len(width))
    log_p, error = log_box(root, lower[0] - extra / 2, upper[0] + extra / 2, tolerance)
    return log_p - np.log1p(extra / width).sum(), error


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


def _in_a_plane(root: Floats, lower: Floats, upper: Floats) -> Floats:
    """A log near zero keeps its digits only if it is found from what lies outside."""
    log_p = _rectangles(root, lower, upper)
    if len(near := np.flatnonzero(log_p > _NEARLY_CERTAIN)):
        (left, bottom), (right, top) = lower[near].T, upper[near].T
        far = np.full(len(near), FAR)
        outside = -np.expm1(_intervals(left, right))
        for low, high in ((-far, bottom), (top, far)):
            corners = np.column_stack([left, low]), np.column_stack([right, high])
            outside += np.exp(_rectangles(root, *corners))
        log_p[near] = np.log1p(-outside)
    return log_p


def _rectangles(root: Floats, lower: Floats, upper: Floats) -> Floats:
    rho = float(root[0] @ root[1])
    spread = float(np.linalg.norm(root[1] - rho * root[0]))  # sqrt(1 - rho^2) would cancel.
    lower, upper = _oriented(np.array([1, rho]), lower, upper)
    return log_rectangles(lower, upper, abs(rho), spread)
