"""Bayesian learning: conjugate models, regression, Bayes' rule, and averages with error bars.

The conjugate models share one shape. Each is an immutable prior whose `update(data)` gives the
posterior, with `mean`, `map`, `interval`, `sample`, `predictive` and `log_evidence(data)`.
"""

from covary.bayes.beta import Beta
from covary.bayes.classifier import Classifier
from covary.bayes.dirichlet import Dirichlet, frequencies
from covary.bayes.estimation import Estimate, expectation, sample_size
from covary.bayes.gaussian_mean import GaussianMean
from covary.bayes.inverse_wishart import NormalInverseWishart
from covary.bayes.regression import Prediction, Regression, regress
from covary.bayes.rule import Posterior, posterior
from covary.bayes.student import StudentT

__all__ = [
    "Beta",
    "Classifier",
    "Dirichlet",
    "Estimate",
    "GaussianMean",
    "NormalInverseWishart",
    "Posterior",
    "Prediction",
    "Regression",
    "StudentT",
    "expectation",
    "frequencies",
    "posterior",
    "regress",
    "sample_size",
]
