"""Fit a Gaussian to a table, of any size and with gaps, and answer questions with it."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:  # Editors follow these imports; at run time each name loads on first use.
    from covary import bayes as bayes
    from covary import errors as errors
    from covary import genotypes as genotypes
    from covary import images as images
    from covary import plot as plot
    from covary import sklearn as sklearn
    from covary.api import load as load
    from covary.api import pca as pca
    from covary.bayes import regress as regress
    from covary.decomposition import PCA as PCA
    from covary.estimate.fit import fit as fit
    from covary.estimate.lasso import graphical_lasso as graphical_lasso
    from covary.estimate.lasso import graphical_lasso_path as graphical_lasso_path
    from covary.estimate.normality import normality as normality
    from covary.gaussian import Gaussian as Gaussian
    from covary.moments import Moments as Moments
    from covary.reporting.building import simulate_building as simulate_building
    from covary.reporting.report import report as report
    from covary.sensors.fill import fill as fill
    from covary.sensors.monitor import Monitor as Monitor
    from covary.tables.files import read as read
    from covary.tables.files import scan as scan

_SUBMODULES = ("bayes", "errors", "genotypes", "images", "plot", "sklearn")
_HOMES = {
    "Gaussian": "gaussian",
    "Moments": "moments",
    "Monitor": "sensors.monitor",
    "PCA": "decomposition",
    "fill": "sensors.fill",
    "fit": "estimate.fit",
    "graphical_lasso": "estimate.lasso",
    "graphical_lasso_path": "estimate.lasso",
    "load": "api",
    "normality": "estimate.normality",
    "pca": "api",
    "read": "tables.files",
    "regress": "bayes",
    "report": "reporting.report",
    "scan": "tables.files",
    "simulate_building": "reporting.building",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f"covary.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'covary' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"covary.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted([*_HOMES, *_SUBMODULES])
