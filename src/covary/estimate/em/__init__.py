"""Maximum likelihood for rows with gaps, by expectation and maximisation (EM)."""

from covary.estimate.em.acceleration import Anderson
from covary.estimate.em.ascent import Regularizer
from covary.estimate.em.fitting import expected_moments

__all__ = ["Anderson", "Regularizer", "expected_moments"]
