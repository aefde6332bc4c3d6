"""`covary.fit`"""

from typing import Any, Literal

import numpy as np

from covary.errors import DataError, ParameterError
from covary.estimate.columns import ColumnMoments
from covary.estimate.summary import summarize
from covary.forms.base import Form
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.forms.diagonal import Isotropic
from covary.gaussian import Gaussian, arguments
from covary.moments import Moments
from covary.tables import Table, as_table
from covary.typing import Data, Floats

Structure = Literal["full", "diagonal", "isotropic"]


def fit(
    data: Data,
    covariance: Structure = "full",
    *,
    mean: Any = None,
    weights: Any = None,
    ddof: float = 0,
    ridge: float = 0.0,
) -> Gaussian:
    """The maximum-likelihood Gaussian of a table. Rows with gaps count for the cells they have.

    Args:
        data: Any table, or its `Moments`.
        covariance: Its structure.
        mean: The mean, if it is known.
        weights: How often each row counts: an array, or the name of a column.
        ddof: The covariance is divided by n - ddof.
        ridge: Added to each variance, giving S + ridge I.
    """
    if covariance not in ("full", "diagonal", "isotropic"):
        raise ParameterError(f"covariance is {covariance!r}; use 'full', 'diagonal' or 'isotropic'")
    if not 0 <= ridge < np.inf or not 0 <= ddof < np.inf:
        raise ParameterError(f"ridge and ddof must not be negative, but are {ridge} and {ddof}")
    if isinstance(data, Moments) and weights is not None:
        raise ParameterError("weights need rows; pass them to Moments.of instead")
    source = data if isinstance(data, Moments) else as_table(data, weights)
    known = None if mean is None else arguments.vector(mean, source.columns, "mean")
    if covariance == "full":
        centre, form = _fit_full(source, known, ddof, ridge)
    else:
        centre, form = _fit_independent(source, known, ddof, ridge, covariance == "isotropic")
    return Gaussian.from_form(centre, form, source.columns)


def _fit_full(
    source: Table | Moments, mean: Floats | None, ddof: float, ridge: float
) -> tuple[Floats, Form]:
    if not ridge:
        summary = summarize(source, mean=mean)
        growth = summary.moments.weight / summary.moments.divisor(ddof)
        form = summary.form.scale(np.full(source.dim, growth**0.5)) if ddof else summary.form
        return summary.moments.mean, form
    penalty = ridge * np.eye(source.dim)
    moments = summarize(source, lambda cov: cov + penalty, mean).moments
    return moments.mean, Dense.from_cov(moments.cov(ddof) + penalty)


def _fit_independent(
    source: Table | Moments, mean: Floats | None, ddof: float, ridge: float, isotropic: bool
) -> tuple[Floats, Form]:
    """Independent columns tell nothing of each other's gaps, so there is nothing to iterate."""
    of = ColumnMoments.from_moments if isinstance(source, Moments) else ColumnMoments.of
    columns = of(source).about(mean)  # type: ignore[arg-type]
    divisors = columns.weight - ddof
    if divisors.min() <= 0:
        name = source.columns[divisors.argmin()]
        raise DataError(f"ddof={ddof} needs more than {ddof} values in column {name!r}")
    if isotropic:
        variance = columns.scatter.sum() / divisors.sum() + ridge
        return columns.mean, independent(np.full(source.dim, variance), Isotropic)
    return columns.mean, independent(columns.scatter / divisors + ridge)
