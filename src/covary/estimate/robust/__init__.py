"""Finding the rows that are not outliers, by the minimum covariance determinant."""

from covary.estimate.robust.concentration import Ellipsoid, Units, concentrate
from covary.estimate.robust.reweighting import without_outliers

__all__ = ["Ellipsoid", "Units", "concentrate", "without_outliers"]
