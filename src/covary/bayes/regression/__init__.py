"""Bayesian linear regression.

`fitting` takes the steps: a table is reduced to `observations` (by way of `gaps` if it has any),
those give `equations`, one of the `priors` solves them for a `line`, and the `model` holds that.
"""

from covary.bayes.regression.fitting import regress
from covary.bayes.regression.model import Prediction, Regression

__all__ = ["Prediction", "Regression", "regress"]
