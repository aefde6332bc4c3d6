"""The multivariate normal distribution, with named columns."""

from covary.gaussian.conditioning import Conditionals
from covary.gaussian.marginals import Interval
from covary.gaussian.model import Gaussian

__all__ = ["Conditionals", "Gaussian", "Interval"]
