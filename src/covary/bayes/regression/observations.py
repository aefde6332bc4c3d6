"""What a regression needs to know of complete rows. The target is the table's last column."""

from dataclasses import dataclass

import numpy as np

from covary.estimate.columns import ColumnMoments
from covary.estimate.roots import accurate_form, centred_root, data_resolution
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.moments import Moments
from covary.tables import Table
from covary.typing import Floats

# Cross products lose twice the digits that QR does. That is accepted only where QR would take
# noticeable time, and no column's spread given the others is below this share of its own.
_QUICK_QR_WORK = 1e6
_SAFE_SPREAD = 1e-3


@dataclass(frozen=True)
class Observations:
    """Rows, reduced to their mean and a (columns, k) root of their scatter."""

    mean: Floats
    root: Floats
    weight: float
    """How many rows the mean is worth."""
    noise_weight: float
    """How many rows the residual variance is worth."""
    predictors: Gaussian
    resolution: Floats
    """For each predictor, the spread that rounding alone could have put into it."""
    count: int
    notes: tuple[str, ...] = ()


def is_wide(table: Table) -> bool:
    return table.rows <= table.dim


def of_wide(table: Table) -> Observations:
    """The rows are their own root, so no d x d matrix is needed."""
    require_dense(table.dim, table.rows)
    each = ColumnMoments.of(table)
    mean, variance = each.mean[:-1], each.variance[:-1]
    predictors = Gaussian.diagonal(mean, variance)
    resolution = data_resolution(table.epsilon[:-1], mean, np.sqrt(variance))
    root, weight = centred_root(table, each.origin, each.offset), float(each.weight[-1])
    return Observations(each.mean, root, weight, weight, predictors, resolution, each.count)


def of_tall(table: Table, moments: Moments) -> Observations:
    """`moments` are those of the table."""
    mean, weight = moments.mean, moments.divisor()
    std = np.sqrt(moments.scatter.diagonal() / weight)
    resolution = data_resolution(table.epsilon, mean, std)[:-1]
    root = _scatter_root(table, moments)
    spread = Dense.from_root(root[:-1] / np.sqrt(weight), resolution)
    predictors = Gaussian.from_form(mean[:-1], spread)
    return Observations(mean, root, weight, weight, predictors, resolution, moments.count)


def _scatter_root(table: Table, moments: Moments) -> Floats:
    """From the cross products where they are good enough, and otherwise from the rows, by QR."""
    if moments.count * table.dim**2 > _QUICK_QR_WORK:
        form = Dense.from_cov(moments.cov())
        if (form.basis_spread() > _SAFE_SPREAD * np.sqrt(form.diagonal()[form.basis])).all():
            form = form if form.rank == form.dim else accurate_form(table, moments)
            return np.asarray(form.root() * np.sqrt(moments.weight))
    return centred_root(table, moments.origin, moments.offset)
