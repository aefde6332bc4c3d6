"""Maximum likelihood for rows with gaps, by expectation and maximisation (EM).

`fitting` is the way in. It hands over to `likelihood` or to `regularized`, which both climb by an
`ascent`: a sequence of `step`s, each from an `estimate` and the rows' `expectation` under it.
Plain maximum likelihood also needs the `support`, and checks of `identification`.
"""

from covary.estimate.em.acceleration import Anderson
from covary.estimate.em.fitting import expected_moments
from covary.estimate.em.step import Regularizer

__all__ = ["Anderson", "Regularizer", "expected_moments"]
