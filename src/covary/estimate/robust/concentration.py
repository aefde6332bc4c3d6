"""The search for rows whose covariance has a small determinant.

A concentration step fits some rows and then takes those nearest to that fit, which never raises
the determinant (Rousseeuw and Van Driessen, 1999). The steps find only a local minimum, so it is
the starts that matter.
"""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from covary.estimate.robust.ellipsoid import LEAST_VARIANCE, Ellipsoid
from covary.forms.gaps import zero_filled
from covary.threads import single_threaded_blas
from covary.typing import Bools, Floats

_SCOUTING_ROWS = 1_500
_MOST_ENUMERATED_ROWS, _MOST_SUBSETS = 25, 5_000
_TRIAL_STEPS, _MOST_STEPS = 2, 30
_MOST_ROUNDS, _SPLITS_A_ROUND = 5, 3
_SETTLED = 1e-3  # A change in the log determinant.
_CLEARLY = 2.0  # A ratio of variances.
_GENEROUS_VARIANCE = 3.0  # In squared typical deviations, of which a Gaussian's is 2.2.


class Subset(NamedTuple):
    """Some rows, with their fit and every row's squared distance from it."""

    trusted: Bools
    fit: Ellipsoid
    distances: Floats


def concentrate(rows: Floats, size: int) -> Subset:
    """`size` of the standardised rows, which lie at a local minimum of the determinant.

    Rows may have gaps, but none may be empty. They are best left in time order.
    """
    count, dim = rows.shape
    few = count <= _MOST_ENUMERATED_ROWS and math.comb(count, size) <= _MOST_SUBSETS
    if few and not np.isnan(rows).any():
        return _descend(rows, size, _best_of_all(rows, size), 0)
    scouts, most = rows, max(_SCOUTING_ROWS, 5 * dim)
    if count > most:
        scouts = rows[np.sort(np.random.default_rng(0).choice(count, most, replace=False))]

    def grown(fit: Ellipsoid) -> Subset:
        return _descend(rows, size, _nearest(fit.distances(rows), size), 0, fit)

    with single_threaded_blas():
        # Half of the rows leave more room to shed a cluster than the whole share does.
        half = min(size * len(scouts) // count, (len(scouts) + dim + 1) // 2)
        core = _search(scouts, half).fit
        subset = grown(core)
        if core.freedom.sum() < subset.fit.freedom.sum() - 0.5:
            # The half lies on a plane that holds too few rows, so being off it must not decide.
            variances, axes = np.linalg.eigh(core.cov)
            flat = axes[:, variances < LEAST_VARIANCE]
            thickened = core.cov + _GENEROUS_VARIANCE * flat @ flat.T
            subset = grown(Ellipsoid.of(core.mean, thickened))
        return _better(subset, _settled(rows, size, subset))


def _best_of_all(rows: Floats, size: int) -> Bools:
    subsets = np.array(list(combinations(range(len(rows)), size)))
    centred = rows[subsets] - rows[subsets].mean(axis=1, keepdims=True)
    covs = centred.swapaxes(1, 2) @ centred / size
    covs += LEAST_VARIANCE * (1 + covs) * np.eye(rows.shape[1])
    return np.isin(np.arange(len(rows)), subsets[np.linalg.slogdet(covs)[1].argmin()])


def _search(rows: Floats, size: int) -> Subset:
    """The best subset from six fixed starts, and then from splitting clusters off the best."""

    def best_from(starts: Iterable[Bools]) -> Subset:
        return reduce(_better, (_descend(rows, size, start, _TRIAL_STEPS) for start in starts))

    quarters = np.arange(len(rows)) * 4 // len(rows)
    starts = [quarters != left_out for left_out in range(5)]  # The fifth leaves nothing out.
    starts.append(_nearest(np.nanmean(rows**2, axis=1), size))
    best = _settled(rows, size, best_from(starts))
    for _ in range(_MOST_ROUNDS):
        rival = best_from(_splits(rows, size, best))
        if _better(best, rival) is rival:
            rival = _settled(rows, size, rival)
        if _better(best, rival) is best:
            break
        best = rival
    return best


def _better(held: Subset, rival: Subset) -> Subset:
    """The subset with the smaller determinant, unless it is stretched along one direction.

    On heavy-tailed data, trimming the tails of every column can lower the determinant more than
    dropping a biased sensor's rows does, though those rows spoil the fit far more.
    """
    spreads = np.linalg.svd(held.fit.form.whiten(rival.fit.form.root().T), compute_uv=False)
    stretch_over_squeeze = (spreads[0] * spreads[-1]) ** 2  # Of the rival's variances, by held's.
    if not 1 / _CLEARLY < stretch_over_squeeze < _CLEARLY:
        return held if stretch_over_squeeze > 1 else rival
    return rival if rival.fit.form.logdet < held.fit.form.logdet - _SETTLED else held


def _settled(rows: Floats, size: int, subset: Subset) -> Subset:
    return _descend(rows, size, _nearest(subset.distances, size), _MOST_STEPS, subset.fit)


def _descend(
    rows: Floats, size: int, trusted: Bools, steps: int, fit: Ellipsoid | None = None
) -> Subset:
    """Fit the trusted rows, and then take up to `steps` concentration steps."""
    chosen = rows.compress(trusted, axis=0)
    fit = _first_fit(chosen) if fit is None else fit.refitted(chosen)
    distances = fit.distances(rows)
    for _ in range(steps):
        trusted, last = _nearest(distances, size), fit
        fit = fit.refitted(rows.compress(trusted, axis=0))
        distances = fit.distances(rows)
        if abs(fit.form.logdet - last.form.logdet) < _SETTLED:
            break
    return Subset(trusted, fit, distances)


def _first_fit(rows: Floats) -> Ellipsoid:
    """Gaps start at the median with a generous variance, or a sparse column's rows would go."""
    if not (gaps := np.isnan(rows)).any():
        return Ellipsoid.around(rows)
    return Ellipsoid.around(zero_filled(rows), np.diag(_GENEROUS_VARIANCE * gaps.sum(axis=0)))


def _splits(rows: Floats, size: int, subset: Subset) -> list[Bools]:
    """Starts that cut off a cluster which the fit has swallowed.

    A sensor that is biased in a fifth of the rows stretches the fit until those rows look usual.
    Along one direction they still stand apart, and there `size` rows fit in a short interval.
    """
    along = _projections(rows, subset)
    ordered = np.sort(along, axis=1)
    widths = ordered[:, size - 1 :] - ordered[:, : len(rows) - size + 1]
    firsts, narrowest = widths.argmin(axis=1), widths.min(axis=1)
    narrowest[along[:, subset.trusted].var(axis=1) < 0.01] = np.inf  # Already an exact fit.
    chosen = np.argsort(narrowest, kind="stable")[:_SPLITS_A_ROUND]
    middles = ordered[chosen, firsts[chosen]] + widths[chosen, firsts[chosen]] / 2
    return [_nearest(offsets, size) for offsets in np.abs(along[chosen] - middles[:, None])]


def _projections(rows: Floats, subset: Subset) -> Floats:
    """(2 d + 3, n): where the whitened rows lie along each column, each column's residual given the
    rest, the direction of greatest skewness, and the two of extreme kurtosis."""
    fit, dim = subset.fit, rows.shape[1]
    white = fit.centred(rows) @ fit.whitener
    core, distances = white[subset.trusted], subset.distances[subset.trusted]
    _, kurtosis = np.linalg.eigh((core.T * distances) @ core)
    directions = np.vstack([fit.form.root(), fit.whitener, distances @ core, kurtosis.T[[0, -1]]])
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    along: Floats = (directions / np.maximum(lengths, 1e-300)) @ white.T
    if (gaps := np.isnan(rows)).any():
        # Filled cells would crowd the middle of their own column's directions.
        gaps = np.tile(gaps.T, (2, 1))
        along[: 2 * dim][gaps] = np.random.default_rng(0).standard_normal(gaps.sum())
    return along


def _nearest(distances: Floats, size: int) -> Bools:
    chosen = np.zeros(len(distances), bool)
    chosen[np.argpartition(distances, size - 1)[:size]] = True
    return chosen
