"""The probability of one box in three or more dimensions, by a randomly shifted lattice rule."""

import math
from functools import cache

import numpy as np
from scipy.special import stdtrit
lazy from scipy.optimize import milp, nnls

from covary.errors import ConvergenceError
from covary.kernels.normal import FAR, log_intervals
from covary.kernels.separation import TILE, log_sums, pulls, separate
from covary.threads import thread_map
from covary.typing import Floats, Ints

MAX_COLUMNS = 2000

_COPIES = 10
_MOST_COPIES = 20
_CONFIDENCE = 0.997
_RELATIVE_TOLERANCE = 0.005
_MOST_SMOOTHED = 5  # In more dimensions, smoothing adds more variance than it removes.
# Work is counted in draws of one coordinate.
_THREADED_WORK = 5e4
_MOST_WORK = 5e9
_MOST_NEWTON_STEPS, _MOST_HALVINGS = 200, 60
# A box whose log probability is below this gets only so much work before its distance decides.
_REMOTE, _MOST_REMOTE_WORK = -1e5, 1e6

# From tools/lattice_generator.py. Higher bits and later components are random.
_BITS = 20
_SMOOTHED_GENERATOR = 1, 433461, 804473, 779705, 412405, 884381
_FOLDED_GENERATOR = (
    1, 433461, 448165, 886633, 626297, 814041, 347421, 666769, 159945, 146401, 637753, 1043917,
    676989, 83521, 944741, 413077, 831453, 798253, 518169, 868745, 645713, 816365, 974513, 437693,
    338133, 371213, 135321, 38353, 316333, 738717, 919573, 486437, 831749, 90253, 578089, 173941,
    368873, 634617, 452737, 24137, 231081, 49837, 159345, 900165, 42237, 801985, 623801, 30301,
    200169, 729953, 671521, 78525, 694065, 522517, 437169, 261277, 597257, 152945, 801205, 174385,
    685809, 122037, 2033, 832981,
)  # fmt: skip


def log_box(root: Floats, lower: Floats, upper: Floats, tolerance: float) -> tuple[float, float]:
    """log P(lower < root @ z < upper) and its error, for a root with rows of length 1."""
    factor, bounds, levels = separate(np.array(root, order="C"), lower, upper)
    rank = levels[-1] + 1
    tilt = _minimax_tilt(factor, bounds, levels)[:rank]
    smoothed = bool(rank - 1 <= _MOST_SMOOTHED)  # The last coordinate is integrated exactly.
    generator, shifts = (part[..., :rank] for part in _lattice(smoothed))
    point_work = len(levels) * (1 + rank / 200)  # A draw costs as much as 200 of its products.

    def integrate(copies: slice, count: int, offset: float = 0.0) -> Floats:
        """Each copy's log sum over the lattice of `count` points, moved by `offset` steps."""
        steps = generator % count / count
        origins = shifts[copies] + generator * offset / count % 1

        def some(origins: Floats) -> Floats:
            return log_sums(factor, bounds, levels, tilt, steps, origins, count, smoothed)

        if len(origins) * count * point_work < _THREADED_WORK:
            return some(origins)
        return np.concatenate(list(thread_map(some, origins[:, None])))

    count = 4 * TILE
    sums = integrate(slice(_COPIES), count)
    if sums.max() == -np.inf and _misses_support(root, lower, upper):
        return -np.inf, 0.0
    while True:
        copies = len(sums)
        log_p, error = _pooled(sums - math.log(count))
        if not smoothed:  # The copies agree if all have missed a small region, so allow for one.
            error = max(error, 3 / (copies * count))
        # How many times too large the error is, by the stricter of the two targets.
        excess = error * max(1 / _RELATIVE_TOLERANCE, math.exp(log_p) / tolerance)
        if excess <= 1:
            return log_p, error
        work = copies * count * point_work
        if log_p < _REMOTE and work > _MOST_REMOTE_WORK:
            ceiling = -(_distance(root, lower, upper) ** 2) / 2
            if ceiling < _REMOTE:
                return ceiling, abs(ceiling - log_p) + error
        if work > _MOST_WORK:
            raise ConvergenceError(
                f"after {copies * count:,} points the probability is {math.exp(log_p):.6g} "
                f"(log {log_p:.6g}) with a relative error of {error:.2g}; "
                "raise `tolerance`, or bound fewer columns"
            )
        if copies * excess**1.5 < _MOST_COPIES:  # Nearly there: doubling would overshoot.
            sums = np.append(sums, integrate(slice(copies, copies + 2), count))
        else:
            sums = np.logaddexp(sums, integrate(slice(copies), count, 0.5))  # The points between.
            count *= 2


def _misses_support(root: Floats, lower: Floats, upper: Floats) -> bool:
    margin = 1e-6  # A box that only touches the support has no probability either.
    inside = root, lower + margin, upper - margin
    return not milp(np.zeros(root.shape[1]), constraints=inside, bounds=(-np.inf, np.inf)).success


def _distance(root: Floats, lower: Floats, upper: Floats) -> float:
    """A lower bound on the box's Mahalanobis distance, which is tight unless rounding intervenes.

    Any mixture of the conditions is a half-space that holds the box. Lawson and Hanson's
    least-distance problem finds the farthest.
    """
    conditions = np.block([[root, lower[:, None]], [-root, -upper[:, None]]])
    conditions = conditions[conditions[:, -1] > -FAR].T
    target = np.zeros(len(conditions))
    target[-1] = 1
    *normal, offset = conditions @ nnls(conditions, target, maxiter=100 * len(root))[0]
    return max(float(offset), 0.0) / max(math.hypot(*normal), 1 / FAR)


def _pooled(estimates: Floats) -> tuple[float, float]:
    """The log of the copies' mean, and its relative error."""
    top = estimates.max()
    if top == -np.inf:
        return top, np.inf
    ratios, copies = np.exp(estimates - top), len(estimates)
    mean = ratios.sum() / copies
    spread = math.dist(ratios / mean, [1] * copies) / math.sqrt(copies * (copies - 1))
    return top + math.log(mean), stdtrit(copies - 1, (1 + _CONFIDENCE) / 2) * spread


@cache
def _lattice(smoothed: bool) -> tuple[Ints, Floats]:
    random = np.random.default_rng(0)
    generator = random.integers(1 << 32, size=MAX_COLUMNS) | 1
    designed = _SMOOTHED_GENERATOR if smoothed else _FOLDED_GENERATOR
    high_bits = generator[: len(designed)] >> _BITS << _BITS
    generator[: len(designed)] = high_bits | np.array(designed)
    return generator, random.random((_MOST_COPIES, MAX_COLUMNS))


def _minimax_tilt(factor: Floats, bounds: Floats, levels: Ints) -> Floats:
    """The means to draw around that make the largest weight least (Botev, 2017).

    At that saddle point, shifts = (F F' - I) m, where m holds the means of standard normals within
    `bounds - shifts`. Each Newton step must lower the bound on the log weights, which is convex in
    m. Any tilt leaves the integral as it is, so a rough solution serves.
    """
    identity = np.eye(len(levels))
    whole = factor.copy()
    whole[np.arange(len(levels)), levels] = 1
    coupling = whole @ whole.T - identity

    def at(shifts: Floats) -> tuple[float, Floats, Floats, Floats]:
        (means, variances), chances = pulls(bounds, shifts), np.empty(len(shifts))
        log_intervals(bounds[0] - shifts, bounds[1] - shifts, chances)
        residual = coupling @ means - shifts
        return float(chances.sum() + means @ (residual - shifts) / 2), residual, means, variances

    shifts = _expected_shifts(factor, bounds, levels)
    ceiling, residual, means, variances = at(shifts)
    for _ in range(_MOST_NEWTON_STEPS):
        if residual @ residual < 1e-4:
            break
        step = np.linalg.solve(identity + coupling * (1 - 1e-12 - variances), residual)
        for _ in range(_MOST_HALVINGS):
            if (trial := at(shifts + step))[0] <= ceiling + 1e-12 * (1 + abs(ceiling)):
                break
            step /= 2
        else:
            break
        shifts, (ceiling, residual, means, variances) = shifts + step, trial
    # Without a tilt, no weight is above 1.
    return means @ factor if ceiling < 0 else np.zeros(factor.shape[1])


def _expected_shifts(factor: Floats, bounds: Floats, levels: Ints) -> Floats:
    """How far the earlier draws move each condition, if each falls at its own mean."""
    draws = np.zeros(factor.shape[1])
    for row, level in enumerate(levels):
        draws[level] = pulls(bounds[:, row, None].copy(), factor[row, None] @ draws)[0, 0]
    return factor @ draws
