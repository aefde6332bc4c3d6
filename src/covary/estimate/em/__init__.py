"""Maximum likelihood for rows with gaps, by expectation and maximisation (EM)."""

from covary.estimate.em.acceleration import Anderson
from covary.estimate.em.fitting import expected_moments
from covary.estimate.em.step import Regularizer

__all__ = ["Anderson", "Regularizer", "expected_moments"]
