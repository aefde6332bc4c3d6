"""Fit a Gaussian to a table, of any size and with gaps, and answer questions with it."""

from covary import pickling as _pickling  # noqa: F401
lazy from covary import bayes as bayes
lazy from covary import errors as errors
lazy from covary import genotypes as genotypes
lazy from covary import images as images
lazy from covary import plot as plot
lazy from covary import sklearn as sklearn
lazy from covary.api import load, pca
lazy from covary.bayes import regress
lazy from covary.decomposition import PCA
lazy from covary.estimate.fit import fit
lazy from covary.estimate.lasso import graphical_lasso, graphical_lasso_path
lazy from covary.estimate.normality import normality
lazy from covary.gaussian import Gaussian
lazy from covary.moments import Moments
lazy from covary.reporting.building import simulate_building
lazy from covary.reporting.report import report
lazy from covary.sensors.fill import fill
lazy from covary.sensors.monitor import Monitor
lazy from covary.tables.files import read, scan

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "Gaussian",
    "Moments",
    "Monitor",
    "fill",
    "fit",
    "graphical_lasso",
    "graphical_lasso_path",
    "load",
    "normality",
    "pca",
    "read",
    "regress",
    "report",
    "scan",
    "simulate_building",
]
