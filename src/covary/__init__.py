"""Fit a Gaussian to a table, of any size and with gaps, and answer questions with it."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:  # Editors follow these imports; at run time each name loads on first use.
    from covary import errors as errors
    from covary.api import load as load
    from covary.estimate.fit import fit as fit
    from covary.gaussian import Gaussian as Gaussian
    from covary.moments import Moments as Moments
    from covary.tables.files import read as read
    from covary.tables.files import scan as scan

_SUBMODULES = ("bayes", "errors", "plot", "sklearn")
_HOMES = {
    "Gaussian": "gaussian",
    "Moments": "moments",
    "fit": "estimate.fit",
    "load": "api",
    "read": "tables.files",
    "scan": "tables.files",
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
