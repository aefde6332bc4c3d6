"""Plain maximum likelihood: find the support, climb, and check that the answer is unique."""

import numpy as np

from covary.estimate.em import identification
from covary.estimate.em.ascent import Ascent
from covary.estimate.em.estimate import Estimate
from covary.estimate.em.step import Step
from covary.estimate.em.support import FINEST_SPREAD, Support

# The complete rows' fit is the best start, unless they are so few that it is nearly flat by chance.
_SPARE_ROWS = 4
# The spread, in standard deviations, below which a direction is first tested for a dependence.
_FIRST_SUSPICION = 0.03
# Below this spread, a near dependence that rests on too few rows is a collapse.
_COLLAPSING = 0.01


def maximum_likelihood(ascent: Ascent) -> Step:
    """The last step. If the complete rows alone fix a fit, a maximum is sure to exist."""
    rows, support = ascent.rows, Support(ascent.rows)
    identification.require_rows(support)
    count, rank = rows.complete.count, len(support.basis)
    if count > rank and rows.complete_form.rank < rank:
        support = support.narrowed(support.suspects(rows.complete_form, FINEST_SPREAD))
        rank = len(support.basis)
    assured = count > rank and rows.complete_form.rank >= rank
    if not assured:
        support = support.narrowed_to_few()
    if assured and count >= rank + _SPARE_ROWS:
        start = support.estimate(rows.complete_mean, rows.complete_form.root())
    else:
        start = support.estimate(np.zeros(len(rows.std)), np.diag(rows.std))
    if not assured:
        return _searched(ascent, support, start)
    for progress in ascent.climb(start):
        if ascent.has_settled(progress):
            return progress.step
    raise identification.unsettled(rows)


def _searched(ascent: Ascent, support: Support, start: Estimate) -> Step:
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
                return _searched(ascent, narrower, narrower.estimate(here.mean, here.form.root()))
            if spread < _COLLAPSING and identification.overfits(ascent.rows, step, suspects):
                break
            spread /= 4
        if here.inflation * FINEST_SPREAD**2 > 1:
            break
        if ascent.has_settled(progress):
            identification.require_unique(ascent, step)
            return step
    raise identification.collapse(support, here)
