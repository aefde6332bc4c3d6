"""Maximum likelihood with gaps: find the support, climb, and check that the answer is unique."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.em import identification
from covary.estimate.em.ascent import MAX_STEPS, Ascent, Estimate, Progress, Regularizer, Step
from covary.estimate.em.expectation import GappyRows
from covary.estimate.em.support import RESOLUTION, Support
from covary.forms.dense import Dense
from covary.moments import Moments
from covary.tables import Table
from covary.threads import single_threaded_blas
from covary.typing import Floats

# The spread, in standard deviations, below which a direction is first tested for a dependence.
_FIRST_SUSPICION = 0.03
# Below this spread, a near dependence that rests on too few rows is a collapse.
_COLLAPSING = 0.01
# A regularised fit that takes more steps than this starts again, through these shares of ridge.
_PATIENCE = 150
_EASING_RIDGES = 0.1 / 4.0 ** np.arange(8)
_ROUGHLY = 1e-3


@dataclass(frozen=True)
class _Tolerance:
    distance: float
    rarest_share: float
    """A column seen in a share of the rows converges at about that rate."""

    def is_met(self, progress: Progress) -> bool:
        step, left = progress
        residual = np.abs(step.residual).max(initial=0.0)
        small_step = residual <= max(self.distance * self.rarest_share, step.noise)
        return bool(small_step and left <= max(self.distance, step.noise))


def expected_moments(
    table: Table,
    complete_rows: Moments,
    regularize: Regularizer | None,
    mean: Floats | None,
    tolerance: float,
) -> tuple[Moments, Dense]:
    """The moments at EM's fixed point, and the covariance fitted from them."""
    columns = ColumnMoments.of(table).about(mean)
    centre, std = columns.mean, np.sqrt(columns.variance)
    enough = _Tolerance(tolerance, columns.weight.min() / columns.weight.max())
    # A regulariser may give even a constant column some variance.
    support = Support.of_constants(table, centre, std if regularize is None else np.ones(len(std)))
    ascent = Ascent(GappyRows(table, complete_rows, centre), support, regularize, mean is not None)
    with single_threaded_blas():
        if not len(support.basis):
            form = Dense.from_cov(np.zeros((table.dim, table.dim)))
            moments, _, _ = ascent.rows.expect(np.zeros(table.dim), form)
        else:
            if regularize is None:
                about_mean = complete_rows.about(mean)
                support, step = _maximum_likelihood(table, ascent, about_mean, mean, enough)
            else:
                start = np.vstack([np.zeros(table.dim), regularize(np.diag(std**2))])
                step = _regularized(ascent, start, enough)
            moments = step.moments
            _, form = support.lift(step.image[0], Dense.from_cov(step.image[1:]))
    return replace(moments, origin=centre, offset=moments.mean, count=columns.count), form


def _regularized(ascent: Ascent, start: Estimate, tolerance: _Tolerance) -> Step:
    for progress in islice(ascent.climb(start), _PATIENCE):
        if tolerance.is_met(progress):
            return progress.step
    for progress in ascent.climb(_eased(ascent, start)):
        if tolerance.is_met(progress):
            return progress.step
    raise ConvergenceError(
        f"the fit around the gaps did not settle in {MAX_STEPS:,} steps; regularise more strongly "
        '(shrinkage="oas" needs no tuning), or leave out the columns with the most gaps'
    )


def _eased(ascent: Ascent, start: Estimate) -> Estimate:
    """A start near a weak regulariser's answer, by way of ever weaker ridges on top of it.

    Where the rows could be fitted exactly, EM moves only as fast as the regulariser pulls.
    """
    variances = np.diag(start[1:].diagonal())

    def with_ridge(strength: float, cov: Floats) -> Floats:
        assert ascent.regularize is not None
        return ascent.regularize(cov) + strength * variances

    for strength in _EASING_RIDGES:
        stronger = replace(ascent, regularize=partial(with_ridge, strength))
        for step, left in islice(stronger.climb(start), _PATIENCE):
            start = step.image
            if left < _ROUGHLY:
                break
    return start


def _maximum_likelihood(
    table: Table, ascent: Ascent, complete_rows: Moments, mean: Floats | None, tolerance: _Tolerance
) -> tuple[Support, Step]:
    """Climb, and start again on a smaller support whenever an exact dependence shows itself."""

    def climb(support: Support) -> Step | Support:
        """The answer on this support, or else a smaller support."""
        within = replace(ascent, support=support)
        start, identified = _start(support, complete_rows)
        if not identified:
            identification.require_pairs(table, support)
        # A dependence shows itself as a covariance that keeps shrinking in one direction.
        spread = 0.0 if identified else _FIRST_SUSPICION
        for progress in within.climb(start):
            step = progress.step
            near = step.inflation * spread**2 > 4  # Some column is fixed to within half the spread.
            if near and (suspects := support.suspects(step.image[1:], spread)):
                if (smaller := support.confirming(table, suspects, mean)) is not support:
                    return smaller
                if spread < _COLLAPSING and identification.overfits(table, step, suspects):
                    break
                spread /= 4
            if tolerance.is_met(progress):
                if not identified:
                    identification.require_unique(table, within, step)
                return step
        raise identification.collapse(table, support, step)

    support = ascent.support
    if complete_rows.count > table.dim:
        cov = complete_rows.cov()[np.ix_(support.basis, support.basis)]
        support = support.confirming(table, support.suspects(cov, RESOLUTION), mean)
    while isinstance(outcome := climb(support), Support):
        support = outcome
    return support, outcome


def _start(support: Support, complete_rows: Moments) -> tuple[Estimate, bool]:
    """Where to begin, and whether the complete rows alone determine a full-rank answer."""
    basis, std = support.basis, support.std[support.basis]
    start = np.vstack([np.zeros(len(basis)), np.diag(std**2)])
    if complete_rows.count <= len(basis):
        return start, False
    cov = complete_rows.cov()[np.ix_(basis, basis)]
    if support.suspects(cov, RESOLUTION):
        return start, False
    if complete_rows.count > 4 * len(basis):
        start[0], start[1:] = (complete_rows.mean - support.centre)[basis], cov
    return start, True
