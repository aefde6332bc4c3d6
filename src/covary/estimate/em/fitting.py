"""Maximum likelihood with gaps: find the support, climb, and check that the answer is unique."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.em import identification
from covary.estimate.em.ascent import MAX_STEPS, Ascent, Progress
from covary.estimate.em.estimate import Estimate
from covary.estimate.em.expectation import GappyRows
from covary.estimate.em.step import Regularizer, Step
from covary.estimate.em.support import FINEST_SPREAD, Support
from covary.forms.dense import Dense
from covary.moments import Moments
from covary.tables import Table
from covary.threads import blas_for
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
        residual, noise = np.abs(progress.step.residual).max(), progress.step.noise
        small_step = residual <= max(self.distance * self.rarest_share, noise)
        return bool(small_step and progress.left <= max(self.distance, noise))


def expected_moments(
    table: Table,
    complete_rows: Moments,
    regularize: Regularizer | None,
    mean: Floats | None,
    tolerance: float,
) -> tuple[Moments, Dense]:
    """The moments at EM's fixed point, and the covariance fitted from them.

    `regularize` acts inside each step, `mean` is the mean if it is known, and `tolerance` is in
    standard deviations.
    """
    columns = ColumnMoments.of(table).about(mean)
    centre, weight = columns.mean, columns.weight
    enough = _Tolerance(tolerance, weight.min() / weight.max())
    cov = np.diag(columns.variance)
    with blas_for(table.dim):
        rows = GappyRows(table, complete_rows.about(mean), centre)
        ascent = Ascent(rows, regularize, known_mean=mean is not None)
        start = cov if regularize is None else regularize(cov.copy())
        if not start.any():
            shift, form = np.zeros(table.dim), Dense.from_cov(start)
        elif regularize is None:
            support = Support(table, mean, centre, np.sqrt(columns.variance))
            answer = _maximum_likelihood(ascent, support, columns.count, enough).image()
            shift, form, cov = answer.mean, answer.form, answer.form.cov()
        else:
            step = _regularized(ascent, Estimate.of(0 * centre, Dense.from_cov(start)), enough)
            shift, cov = step.image().mean, step.estimate.colored(step.cov)
            form = Dense.from_cov(cov + step.added)
    return Moments(
        table.columns, columns.count, rows.weight, centre, shift, cov * rows.weight
    ), form


def _maximum_likelihood(ascent: Ascent, support: Support, count: int, enough: _Tolerance) -> Step:
    """Start from the complete rows, if they alone fix a fit. Then its maximum is sure to exist."""
    rows, rank = ascent.rows, len(support.basis)
    if rows.complete.count > rank and rows.complete_form.rank < rank:
        support = support.narrowed(support.suspects(rows.complete_form, FINEST_SPREAD))
        rank = len(support.basis)
    fixed = rows.complete.count > rank and rows.complete_form.rank >= rank
    if fixed and rows.complete.count > 4 * rank:
        start = support.estimate(rows.complete_mean, rows.complete_form.root())
    else:
        start = support.estimate(np.zeros(len(support.std)), np.diag(support.std))
    if not fixed:
        return _searched(ascent, support, start, count, enough)
    for progress in ascent.climb(start):
        if enough.is_met(progress):
            return progress.step
    raise identification.collapse(support, progress.step.estimate)


def _searched(
    ascent: Ascent, support: Support, start: Estimate, count: int, enough: _Tolerance
) -> Step:
    """Climb with no such assurance, watching for a spread that keeps shrinking.

    It is either an exact dependence, and the climb goes on within a narrower support, or a collapse
    onto a few rows, which is an error.
    """
    identification.require_pairs(support)
    spread = _FIRST_SUSPICION
    for progress in ascent.climb(start):
        step, here = progress.step, progress.step.estimate
        near = here.inflation * spread**2 > 4  # Some column is fixed to within half the spread.
        if near and (suspects := support.suspects(here.form, spread)):
            if (narrower := support.narrowed(suspects)) is not support:
                start = narrower.estimate(here.mean, here.form.root())
                return _searched(ascent, narrower, start, count, enough)
            if spread < _COLLAPSING and identification.overfits(
                support.table, count, step, suspects
            ):
                break
            spread /= 4
        if here.inflation * FINEST_SPREAD**2 > 1:
            break
        if enough.is_met(progress):
            identification.require_unique(ascent, step)
            return step
    raise identification.collapse(support, here)


def _regularized(ascent: Ascent, start: Estimate, enough: _Tolerance) -> Step:
    for progress in islice(ascent.climb(start), _PATIENCE):
        if enough.is_met(progress):
            return progress.step
    for progress in ascent.climb(_eased(ascent, start)):
        if enough.is_met(progress):
            return progress.step
    raise ConvergenceError(
        f"the fit around the gaps did not settle in {MAX_STEPS:,} steps; regularise more strongly "
        '(shrinkage="oas" needs no tuning), or leave out the columns with the most gaps'
    )


def _eased(ascent: Ascent, start: Estimate) -> Estimate:
    """A start near a weak regulariser's answer, by way of ever weaker ridges on top of it.

    Where the rows could be fitted exactly, EM moves only as fast as the regulariser pulls.
    """
    variances = np.diag(start.std**2)

    def with_ridge(strength: float, cov: Floats) -> Floats:
        assert ascent.regularize is not None
        return ascent.regularize(cov) + strength * variances

    for strength in _EASING_RIDGES:
        stronger = replace(ascent, regularize=partial(with_ridge, strength))
        for progress in islice(stronger.climb(start), _PATIENCE):
            if progress.left < _ROUGHLY:
                break
        start = progress.step.image()
    return start
