"""What a regression needs to know of complete rows. The target is the table's last column."""

from dataclasses import dataclass

import numpy as np

from covary.bayes.regression.predictors import Predictors
from covary.estimate.columns import ColumnMoments
from covary.estimate.roots import accurate_form, centred_root, data_resolution
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.moments import Moments
from covary.tables import Table
from covary.typing import Floats

# Cross products lose twice the digits that QR does. The digits lost depend on the least spread of
# a column given the others, as a share of its own. The longer QR would take, the smaller a share
# is accepted: none up to this much work, and never less than this.
_QUICK_QR_WORK = 1e4
_LEAST_SPREAD = 1e-3


@dataclass(frozen=True)
class Observations:
    """Rows, reduced to their mean and a (columns, k) root of their scatter."""

    mean: Floats
    root: Floats
    weight: float
    """How many rows the mean is worth."""
    noise_weight: float
    """How many rows the residual variance is worth."""
    predictors: Predictors
    count: int
    notes: tuple[str, ...] = ()


def is_wide(table: Table) -> bool:
    return table.rows <= table.dim


def of_wide(table: Table) -> Observations:
    """The rows are their own root, so no d x d matrix is needed."""
    require_dense(table.dim, table.rows)
    each = ColumnMoments.of(table)
    mean, std = each.mean[:-1], np.sqrt(each.variance[:-1])
    predictors = Predictors(mean, std, data_resolution(table.epsilon[:-1], mean, std))
    root, weight = centred_root(table, each.origin, each.offset), float(each.weight[-1])
    return Observations(each.mean, root, weight, weight, predictors, each.count)


def of_tall(table: Table, moments: Moments) -> Observations:
    """`moments` are those of the table."""
    mean, weight = moments.mean, moments.divisor()
    std = np.sqrt(moments.scatter.diagonal() / weight)
    resolution = data_resolution(table.epsilon, mean, std)[:-1]
    root = _scatter_root(table, moments)
    predictors = Predictors(mean[:-1], root[:-1] / np.sqrt(weight), resolution)
    return Observations(mean, root, weight, weight, predictors, moments.count)


def _scatter_root(table: Table, moments: Moments) -> Floats:
    """From the cross products where they are good enough, and otherwise from the rows, by QR."""
    least = max(_QUICK_QR_WORK / (moments.count * table.dim**2), _LEAST_SPREAD)
    if least < 1:
        form = Dense.from_gram(moments.cov())
        if (form.basis_spread() > least * np.sqrt(form.diagonal()[form.basis])).all():
            form = form if form.rank == form.dim else accurate_form(table, moments)
            return np.asarray(form.root() * np.sqrt(moments.weight))
    return centred_root(table, moments.origin, moments.offset)
