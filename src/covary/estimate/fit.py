"""`covary.fit`"""

from typing import Any, Literal, NamedTuple

import numpy as np

from covary.errors import DataError, ParameterError
from covary.estimate.columns import ColumnMoments
from covary.estimate.roots import wide_fit
from covary.estimate.shrinkage import Shrinkage, choose_intensity, require_valid, shrink
from covary.estimate.summary import summarize
from covary.forms.base import Form
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.forms.diagonal import Isotropic
from covary.gaussian import Gaussian, arguments
from covary.moments import Moments, divisor
from covary.tables import Table, as_table
from covary.typing import Data, Floats
lazy from covary.estimate.robust import without_outliers

type Structure = Literal["full", "diagonal", "isotropic"]


def fit(
    data: Data,
    covariance: Structure = "full",
    *,
    mean: Any = None,
    weights: Any = None,
    ddof: float = 0,
    ridge: float = 0.0,
    shrinkage: Shrinkage = None,
    standardize: bool = True,
    robust: bool | float = False,
) -> Gaussian:
    """The maximum-likelihood Gaussian of a table. Rows with gaps count for the cells they have.

    Args:
        data: Any table, or its `Moments`.
        covariance: Its structure.
        mean: The mean, if it is known.
        weights: How often each row counts: an array, or the name of a column.
        ddof: The covariance is divided by n - ddof.
        ridge: Added to each variance, giving S + ridge I. It comes after any shrinkage.
        shrinkage: How far to move towards independent columns: 0 to 1, "ledoit-wolf" or "oas".
        standardize: Shrink the correlations, so that units don't matter. Otherwise the variances
            also move, towards their mean.
        robust: Ignore outliers. True trusts the best 75% of the rows; or give the share to trust.
    """
    if covariance not in ("full", "diagonal", "isotropic"):
        raise ParameterError(f"covariance is {covariance!r}; use 'full', 'diagonal' or 'isotropic'")
    arguments.require_amount(ridge, "ridge")
    arguments.require_amount(ddof, "ddof")
    if isinstance(data, Moments) and weights is not None:
        raise ParameterError("weights need rows; pass them to Moments.of instead")
    require_valid(shrinkage)
    source = data if isinstance(data, Moments) else as_table(data, weights)
    known = None if mean is None else arguments.vector(mean, source.columns, "mean")
    inflation = 1.0
    if robust:
        source, inflation = without_outliers(source, robust)
    if covariance == "isotropic" or (covariance == "diagonal" and standardize):
        shrinkage = None  # These already equal their target.
    intensity, source = choose_intensity(source, shrinkage, standardize, known)
    settings = _Settings(known, ddof, inflation, intensity, standardize, ridge)
    if covariance == "full":
        centre, form = _fit_full(source, settings)
    else:
        centre, form = _fit_independent(source, settings, covariance == "isotropic")
    return Gaussian.from_form(centre, form, source.columns)


class _Settings(NamedTuple):
    mean: Floats | None
    ddof: float
    inflation: float
    """Makes up for the tails that a robust fit trimmed."""
    intensity: float
    standardize: bool
    ridge: float

    def regularize(self, cov: Floats) -> Floats:
        shrunk = shrink(cov, self.intensity, self.standardize)
        shrunk[np.diag_indices_from(shrunk)] += self.ridge
        return shrunk


def _fit_full(source: Table | Moments, settings: _Settings) -> tuple[Floats, Form]:
    regularize = settings.regularize if settings.ridge or settings.intensity else None
    if regularize is not None:
        moments = summarize(source, regularize, settings.mean).moments
        cov = regularize(settings.inflation * moments.cov(settings.ddof))
        return moments.mean, Dense.from_cov(cov)
    if isinstance(source, Table) and (wide := wide_fit(source, settings.mean)):
        mean, weight, form = wide
    else:
        summary = summarize(source, mean=settings.mean)
        mean, weight, form = summary.moments.mean, summary.moments.weight, summary.form
    growth = settings.inflation * weight / divisor(weight, settings.ddof)
    return mean, form.times(growth)


def _fit_independent(
    source: Table | Moments, settings: _Settings, isotropic: bool
) -> tuple[Floats, Form]:
    """Independent columns tell nothing of each other's gaps, so there is nothing to iterate."""
    if isinstance(source, Moments):
        columns = ColumnMoments.from_moments(source).about(settings.mean)
    else:
        columns = ColumnMoments.of(source).about(settings.mean)
    ddof, ridge, intensity = settings.ddof, settings.ridge, settings.intensity
    scatter = settings.inflation * columns.scatter
    divisors = columns.weight - ddof
    if divisors.min() <= 0:
        name = source.columns[divisors.argmin()]
        raise DataError(f"ddof={ddof} needs more than {ddof} values in column {name!r}")
    if isotropic:
        variance = scatter.sum() / divisors.sum() + ridge
        return columns.mean, independent(np.full(source.dim, variance), Isotropic)
    variances = scatter / divisors
    if intensity:
        variances = (1 - intensity) * variances + intensity * variances.mean()
    return columns.mean, independent(variances + ridge)
