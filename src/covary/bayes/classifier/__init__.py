"""Bayes' rule with one Gaussian for each class.

A table and its labels become `classes`, which give the `gaussians` that the `model` compares.
"""

from covary.bayes.classifier.model import Classifier

__all__ = ["Classifier"]
