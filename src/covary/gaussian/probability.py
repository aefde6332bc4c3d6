"""The probability that a Gaussian falls in a box."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real

import numpy as np

from covary.errors import LimitError, ParameterError
from covary.forms.base import Form
from covary.gaussian.lattice import MAX_COLUMNS, log_box
from covary.kernels.normal import FAR, log_intervals, standardise
from covary.kernels.rectangle import log_rectangles
from covary.progress import track
from covary.threads import thread_map
from covary.typing import Floats, Ints

_ROUNDING = 1e-14
_SLIVER = 1e-8
_NEARLY_CERTAIN = -1e-3  # Above this log, a probability has lost three digits of its complement.
_RECTANGLES_A_TASK, _INTERVALS_A_TASK = 2048, 32_768

_Integrator = Callable[[Floats, Floats], tuple[Floats | float, float]]
"""From standardised bounds to each box's log probability, and its error."""


def log_box_probability(
    form: Form, lower: Floats, upper: Floats, *, tolerance: float = 1e-5
) -> tuple[Floats, Floats]:
    """log P(lower <= X <= upper) for each row of centred bounds, and the error of that log.

    `tolerance` bounds the absolute error of the probability. The relative error is under 0.5%.
    The bounds, which are C-ordered, are overwritten.
    """
    if not (isinstance(tolerance, Real) and 1e-10 <= float(tolerance) < np.inf):
        raise ParameterError(f"tolerance is {tolerance!r}; give 1e-10 or more")
    std = np.sqrt(form.diagonal())
    possible, bounded = np.empty(len(lower), bool), np.zeros(form.dim, bool)
    standardise(lower, upper, std, possible, bounded)
    columns = np.flatnonzero(bounded)
    if len(columns) < form.dim:
        lower, upper = lower.take(columns, axis=1), upper.take(columns, axis=1)
    log_p, error = np.full(len(lower), -np.inf), np.zeros(len(lower))
    integrate: _Integrator
    if len(lower) > 1 and len(columns) > 2 and not form.independent:
        integrate, size = partial(_on_its_own, form, columns, std, tolerance), 1
    else:
        integrate, size = _method(form, columns, std, tolerance)

    def some(start: int) -> None:
        own = slice(start, start + size)
        if possible[own].any():
            found, spread = integrate(lower[own], upper[own])
            np.minimum(found, 0, out=log_p[own], where=possible[own])
            np.copyto(error[own], spread + _ROUNDING * (1 - log_p[own]), where=log_p[own] > -np.inf)

    starts = range(0, len(lower), size)
    for _ in track(thread_map(some, starts), "Integrating", len(starts)):
        pass
    return log_p, error


def _on_its_own(
    form: Form, columns: Ints, std: Floats, tolerance: float, lower: Floats, upper: Floats
) -> tuple[Floats | float, float]:
    """Past two dependent columns, each box has its own order and tilt, and may bound fewer."""
    own = np.flatnonzero((lower[0] > -FAR) | (upper[0] < FAR))
    integrate, _ = _method(form, columns[own], std, tolerance)
    return integrate(lower.take(own, axis=1), upper.take(own, axis=1))


def _method(form: Form, columns: Ints, std: Floats, tolerance: float) -> tuple[_Integrator, int]:
    """The way to integrate over these columns, and how many boxes it should be given at once."""
    if form.independent or len(columns) < 2:
        return lambda *box: (_intervals(*box).sum(axis=1), 0.0), _INTERVALS_A_TASK
    if len(columns) > MAX_COLUMNS:
        raise LimitError(
            f"the box bounds {len(columns):,} dependent columns, and the limit is "
            f"{MAX_COLUMNS:,}; leave some unbounded"
        )
    marginal = form if len(columns) == form.dim else form.take(columns)
    root = marginal.root() / std[columns, None]
    if marginal.rank == 1:
        return lambda *box: (_on_a_line(np.sign(root @ root[0]), *box), 0.0), _INTERVALS_A_TASK
    if len(columns) == 2:
        return lambda *box: (_in_a_plane(root, *box), 0.0), _RECTANGLES_A_TASK
    return lambda lower, upper: _in_space(root, lower[0], upper[0], tolerance), 1


def _in_space(root: Floats, lower: Floats, upper: Floats, tolerance: float) -> tuple[float, float]:
    width = upper - lower
    if width.min() <= 0:  # Both bounds were beyond FAR.
        return -np.inf, 0.0
    # Across a sliver the tails would cancel, but a density is constant: so widen it.
    full_rank = root.shape[1] >= len(root)
    extra = np.maximum(_SLIVER - width, 0) if full_rank else np.zeros(len(width))
    log_p, error = log_box(root, lower - extra / 2, upper + extra / 2, tolerance)
    return log_p - (np.log(width + extra) - np.log(width)).sum(), error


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
    spread = math.dist(root[1], rho * root[0])  # sqrt(1 - rho^2) would cancel.
    if rho < 0:
        lower, upper = _oriented(np.array([1, -1]), lower, upper)
    return log_rectangles(lower, upper, abs(rho), spread)
