"""Finding the rows that are not outliers, by the minimum covariance determinant."""

from covary.estimate.robust.concentration import concentrate
from covary.estimate.robust.ellipsoid import Ellipsoid
from covary.estimate.robust.reweighting import without_outliers
from covary.estimate.robust.units import Units

__all__ = ["Ellipsoid", "Units", "concentrate", "without_outliers"]
