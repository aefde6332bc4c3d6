"""EM with a regulariser inside each step, which has an answer however few the rows are."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from covary.errors import ConvergenceError
from covary.estimate.em.ascent import MAX_STEPS, Ascent
from covary.estimate.em.estimate import Estimate
from covary.estimate.em.step import Step
from covary.typing import Floats

# A fit that takes more steps than this starts again, through these shares of ridge.
_PATIENCE = 150
_EASING_RIDGES = 0.1 / 4.0 ** np.arange(8)
_ROUGHLY = 1e-3


def regularized_fit(ascent: Ascent, start: Estimate) -> Step:
    """The last step."""
    for progress in islice(ascent.climb(start), _PATIENCE):
        if ascent.has_settled(progress):
            return progress.step
    for progress in ascent.climb(_eased(ascent, start)):
        if ascent.has_settled(progress):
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
        return np.asarray(ascent.regularize(cov) + strength * variances)

    for strength in _EASING_RIDGES:
        stronger = replace(ascent, regularize=partial(with_ridge, strength))
        for progress in islice(stronger.climb(start), _PATIENCE):
            if progress.left < _ROUGHLY:
                break
        start = progress.step.image()
    return start
